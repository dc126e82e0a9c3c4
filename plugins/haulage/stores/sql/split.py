"""Cuts a key space into ranges of about equal row counts, however sparse or skewed the keys are."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from haulage.data.keys import Key, Span, shown
from haulage.data.schema import Kind
from haulage.stores.protocol import PartsFor
from haulage.stores.sql.relation import Relation

_FEW_ROWS = 50_000
_PROBES, _PROBE_ROWS = 8, 100
_PIECES_A_RANGE = 8
_HALVED_AT_ONCE = 16

Piece = tuple[Key, int]
"""The last key of a run of rows, and how many they are."""


class _Interval(NamedTuple):
    first: int
    last: int
    rows: int

    @property
    def probes(self) -> list[int]:
        return [self.first + (self.last - self.first + 1) * n // _PROBES for n in range(_PROBES)]

    def judged_by(self, reached: Sequence[int | None]) -> "_Interval":
        """`reached` are the keys that lie _PROBE_ROWS rows past each probe."""
        width, pairs = self.last - self.first + 1, zip(self.probes, reached, strict=True)
        seen = sum(width * _PROBE_ROWS // (end - start) for start, end in pairs if end is not None)
        # Rows may crowd between the probes, so never fewer than were counted.
        return self._replace(rows=max(seen // _PROBES, self.rows))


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
    """Keeps halving the intervals that seem fullest, until none matters much. Reads a few rows of each."""
    intervals = _measured(rows, [rows])
    while True:
        total = sum(interval.rows for interval in intervals)
        most = max(1, total / (_PIECES_A_RANGE * parts_for(total)))
        if not (full := [interval for interval in intervals if interval.rows > most][:_HALVED_AT_ONCE]):
            return [((str(last),), size) for _, last, size in sorted(intervals)]
        halves = [
            rows.bounded(f"{rows.key_sql} >= {low}", f"{rows.key_sql} <= {high}")
            for first, last, _ in full
            for low, high in ((first, (first + last) // 2), ((first + last) // 2 + 1, last))
        ]
        intervals = [*set(intervals) - set(full), *_measured(rows, halves)]


def _measured(rows: Relation, parts: Sequence[Relation]) -> list[_Interval]:
    """Those that hold any row. Two statements do for all of them, which spares round trips."""
    key, many = rows.key_sql, _PROBES * _PROBE_ROWS

    def key_from(some: Relation, offset: int = 0, order: str = "") -> str:
        return f"(SELECT {key} {some.rest} ORDER BY {key} {order} LIMIT 1 OFFSET {offset})"

    def ask(questions: Iterable[Sequence[str]]) -> list[list[Any]]:
        asked = " UNION ALL ".join(f"SELECT {at}, {', '.join(some)}" for at, some in enumerate(questions))
        answers = rows.store.query(f"{asked} ORDER BY 1") if asked else []
        return [[value and int(value) for value in answer] for _, *answer in answers]

    ends = ask([key_from(part), key_from(part, order="DESC"), f"({part.count_sql(many)})"] for part in parts)
    found = [(part, _Interval(*answer)) for part, answer in zip(parts, ends, strict=True) if answer[2]]
    large = [(part, interval) for part, interval in found if interval.rows == many]
    reached = ask(
        [key_from(part.bounded(f"{key} >= {start}"), _PROBE_ROWS) for start in interval.probes]
        for part, interval in large
    )
    estimated = (interval.judged_by(keys) for (_, interval), keys in zip(large, reached, strict=True))
    return [*(interval for _, interval in found if interval.rows < many), *estimated]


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
