"""Cuts a key space into ranges of about equal row counts, however sparse or skewed the keys are."""

import heapq
from bisect import bisect_left
from itertools import accumulate, pairwise

from haulage.data.keys import Key, Span, shown
from haulage.data.schema import Kind
from haulage.stores.protocol import PartsFor
from haulage.stores.sql.relation import Relation

_FEW_ROWS = 50_000
_PROBES, _PROBE_ROWS = 8, 100
_PIECES_A_RANGE = 8

Piece = tuple[Key, int]
"""The last key of a run of rows, and how many they are."""


def split(
    rows: Relation, every_row: Relation, parts_for: PartsFor, within: Span, indexed: bool
) -> list[Span]:
    """`every_row` is `rows` without the job's filter. `indexed` says that an index leads with the key."""
    # Unless an index answers the filter, a range costs what it holds, whatever the filter leaves of it.
    narrowed = rows.is_narrowed
    rows = (rows.sized_up() if narrowed or not indexed else every_row).within(within)
    total = rows.count(_FEW_ROWS)
    if total < _FEW_ROWS:
        parts = max(1, min(parts_for(total), total))
        sizes = [total * (n + 1) // parts - total * n // parts for n in range(parts)]
        keys = [rows.key_at(end - 1) for end in accumulate(sizes[:-1])]
        cuts = [(key, size) for key, size in zip(keys, sizes, strict=False) if key]
    else:
        by_number = [column.ordering for column in rows.schema.key_columns] == ["number"] and indexed
        exact = not by_number or (narrowed and rows.count(20 * _FEW_ROWS) < 20 * _FEW_ROWS)
        pieces = _walk(rows, parts_for) if exact else _estimate(rows, parts_for)
        total = sum(size for _, size in pieces)
        cuts = _even_cuts(pieces, parts_for(total))
    return _spans(rows, within, dict(cuts), total)


def _walk(rows: Relation, parts_for: PartsFor) -> list[Piece]:
    """Steps along the index, for keys that cannot be halved."""
    pieces: list[Piece] = []
    seen, rest = 0, rows
    while True:
        reach = max(seen, _FEW_ROWS)
        step = max(1, reach // (2 * _PIECES_A_RANGE * parts_for(reach)))
        if (key := rest.key_at(step - 1)) is None:
            return [*pieces, (rows.key_at(0, descending=True) or (), rest.count())]
        pieces.append((key, step))
        seen, rest = seen + step, rows.within(Span(after=key))


def _estimate(rows: Relation, parts_for: PartsFor) -> list[Piece]:
    """Keeps halving the interval that seems fullest, until none matters much. Reads a few rows of each."""
    heap = _measured(rows, None, None)
    total = -sum(size for size, _, _ in heap)
    while heap and -heap[0][0] > max(1, total / (_PIECES_A_RANGE * parts_for(total))):
        size, low, high = heapq.heappop(heap)
        middle = (low + high) // 2
        total += size
        for half in (*_measured(rows, low, middle), *_measured(rows, middle + 1, high)):
            heapq.heappush(heap, half)
            total -= half[0]
    return [((str(high),), -size) for size, _, high in sorted(heap, key=lambda interval: interval[1])]


def _measured(rows: Relation, low: int | None, high: int | None) -> list[tuple[int, int, int]]:
    """Minus the rows that seem to lie in [low, high], with the first and last key, if there are any."""
    key = rows.key_sql
    inside = rows if low is None else rows.bounded(f"{key} >= {low}", f"{key} <= {high}")

    def key_from(some: Relation, offset: int = 0, order: str = "") -> str:
        return f"(SELECT {key} {some.rest} ORDER BY {key} {order} LIMIT 1 OFFSET {offset})"

    ends = f"SELECT {key_from(inside)}, {key_from(inside, order='DESC')}"
    ends += f", {key_from(inside, _PROBES * _PROBE_ROWS)}"
    first, last, many = rows.store.query(ends)[0]
    if first is None:
        return []
    first, last = int(first), int(last)
    if many is None:
        return [(-inside.count(), first, last)]
    width = last - first + 1
    starts = [first + width * n // _PROBES for n in range(_PROBES)]
    probes = ", ".join(key_from(inside.bounded(f"{key} >= {start}"), _PROBE_ROWS) for start in starts)
    reached = zip(starts, rows.store.query(f"SELECT {probes}")[0], strict=True)
    seen = sum(width * _PROBE_ROWS // (int(end) - start) for start, end in reached if end is not None)
    # Rows may crowd between the probes. Such an interval looks uneven, and must be looked at more closely.
    return [(-max(seen // _PROBES, _PROBES * _PROBE_ROWS), first, last)]


def _even_cuts(pieces: list[Piece], parts: int) -> list[Piece]:
    ends = list(accumulate(size for _, size in pieces))
    middles = [end - size / 2 for end, (_, size) in zip(ends, pieces, strict=True)]
    nearest = {bisect_left(middles, ends[-1] * n / parts) - 1 for n in range(1, parts)} if pieces else set()
    chosen = sorted(nearest - {-1, len(pieces) - 1})
    return [
        (pieces[at][0], ends[at] - (ends[before] if before >= 0 else 0))
        for before, at in pairwise([-1, *chosen])
    ]


def _spans(rows: Relation, within: Span, cuts: dict[Key, int], total: int) -> list[Span]:
    first, last = rows.key_at(0), rows.key_at(0, descending=True)
    numbers = [column.kind for column in rows.schema.key_columns] == [Kind.INT]

    def label(after: Key | None, upto: Key | None) -> str:
        if not (first and last):
            return "no rows"
        if numbers:
            return f"ids {int(after[0]) + 1 if after else int(first[0]):,}–{int((upto or last)[0]):,}"
        ends = f"{shown(after or first)[:40]} to {shown(upto or last)[:40]}"
        return f"keys {'after ' * bool(after)}{' '.join(ends.split())}"

    sizes = [*cuts.values(), max(0, total - sum(cuts.values()))]
    return [
        Span(after=after or within.after, upto=upto or within.upto, label=label(after, upto), rows=size)
        for (after, upto), size in zip(pairwise([None, *cuts, None]), sizes, strict=True)
    ]
