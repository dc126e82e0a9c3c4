"""The one operation on a target: compare, write only the difference, and read back what was written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import polars as pl

from haulage.data.batch import ROW, all_rejects, no_rejects, rejects_for, without
from haulage.data.keys import Span, matching, not_matching, shown_keys
from haulage.engine.isolate import isolated, only
from haulage.engine.ledger import Entry
from haulage.engine.leg import Leg
from haulage.engine.records import DIFFERING_KEYS, Finding, Tally
from haulage.stores.protocol import MATCH, Difference

StillYields = Callable[[Leg, pl.DataFrame], pl.DataFrame]
"""Which of some keys of a target the job yields."""


@dataclass
class Load:
    """What one batch has for one target."""

    position: int
    leg: Leg
    rows: pl.DataFrame
    """Encoded, with one row a key."""
    span: Span | None
    parents: pl.DataFrame | None = None
    """With `children_of`: those fields of every source row, also of one that yields nothing."""


@dataclass
class Settled:
    tally: Tally = field(default_factory=Tally)
    rejects: pl.DataFrame = field(default_factory=no_rejects)
    altered: bool = False
    """Whether the target may now hold something that is neither the old row nor ours."""


class _UndoError(Exception):
    def __init__(self, load: Load, rejects: pl.DataFrame) -> None:
        self.load, self.rejects = load, rejects


def compare_all(loads: Sequence[Load], entry: Entry, audit: bool) -> None:
    """Stops after the difference, as a dry run and `verify` do."""
    for load in loads:
        leg, difference = load.leg, load.leg.target.compare(load.rows, load.span)
        surplus = _surplus_children(load, None, no_rejects())
        entry.tallies[load.position].add(_tally(load.rows, difference)).deleted += surplus.height
        if audit:
            held = not_matching(load.rows, difference.missing[leg.key])
            entry.audits[load.position].update(leg.target.audit(held))
        changed = difference.changed.partition_by(Difference.FIELD, as_dict=True)
        kinds = [
            ("", "is missing from the target", difference.missing),
            ("", "is no longer yielded", surplus),
        ]
        for name, reason, rows in [
            *kinds,
            *((str(name), "differs", rows) for (name,), rows in changed.items()),
        ]:
            if rows.height:
                keys = shown_keys(rows.head(DIFFERING_KEYS), leg.key)
                entry.differences.append(
                    Finding(target=leg.label, field=name, reason=reason, rows=rows.height, keys=keys)
                )


def write_all(loads: Sequence[Load], entry: Entry, still_yields: StillYields, multiplied: bool) -> None:
    """In list order. Neighbours in one connection commit together, and a rejected row goes no further."""
    for _, neighbours in groupby(loads, lambda load: load.leg.store):
        group = list(neighbours)
        for together in [group] if group[0].leg.store.transactional else [[load] for load in group]:
            _write_group(together, entry, still_yields, multiplied or len(together) > 1)


def _write_group(group: Sequence[Load], entry: Entry, still_yields: StillYields, whole: bool) -> None:
    """`whole` says that a source row has several results, which must land all or not at all."""
    store = group[0].leg.store

    def write(chosen: pl.Series | None) -> None:
        while True:
            try:
                with store.transaction():
                    results = [attempt(load, chosen) for load in group]
                break
            except _UndoError as undo:
                entry.reject(undo.rejects, undo.load.leg.label)
        for load, settled in zip(group, results, strict=True):
            entry.tallies[load.position].add(settled.tally)
            entry.reject(settled.rejects, load.leg.label)

    def attempt(load: Load, chosen: pl.Series | None) -> Settled:
        rejected = entry.rejected
        # Deleting first frees unique values for the new rows, but is safe only where it can be undone.
        deleted = _delete_children(load, chosen, rejected) if store.transactional else 0
        settled = _settle(load.leg, without(only(load.rows, chosen), rejected), load.span, still_yields)
        if not store.transactional:
            deleted = _delete_children(load, chosen, pl.concat([rejected[[ROW]], settled.rejects[[ROW]]]))
        elif settled.rejects.height and (settled.altered or whole or deleted):
            raise _UndoError(load, settled.rejects)
        settled.tally.deleted = deleted
        return settled

    numbers = [frame[ROW] for load in group for frame in (load.rows, load.parents) if frame is not None]
    if sum(map(len, numbers)):
        entry.reject(isolated(pl.concat(numbers), write)[1], group[0].leg.label if len(group) == 1 else "")


def _settle(leg: Leg, rows: pl.DataFrame, span: Span | None, still_yields: StillYields) -> Settled:
    target = leg.target
    if rows.is_empty() or not len(difference := target.pending(rows, span)):
        return Settled(Tally(unchanged=rows.height))
    refused = target.write(difference)
    written = rows
    if len(difference) < rows.height:
        written = matching(rows, pl.concat([difference.missing[leg.key], difference.changed[leg.key]]))
    after = target.compare(without(written, refused), span if 2 * written.height > rows.height else None)
    settled = Settled(_tally(rows, difference), refused)
    if not len(after) and refused.is_empty():
        return settled

    lost = pl.concat([after.missing[rows.columns], only(difference.missing[rows.columns], refused[ROW])])
    respelt, clashes = _sort_out_namesakes(leg, lost, still_yields)
    refused = all_rejects([clashes, without(refused, respelt)])
    # A key that is there and differs was respelt just now, or another writer inserted it first.
    again = matching(written, pl.concat([respelt[leg.key], after.changed[leg.key]]))
    unwritten = without(not_matching(after.missing, respelt[leg.key]), refused)
    wrong = Difference(unwritten.clear(), after.changed.clear())
    if again.height:
        refused = all_rejects(
            [refused, target.write(Difference(again.clear(), target.pending(again).changed))]
        )
        wrong = target.compare(without(again, refused))
    failures = [
        rejects_for(unwritten, "", "was not kept by the target, or not under this key"),
        rejects_for(wrong.missing, "", "was not kept by the target, or not under this key"),
        rejects_for(
            wrong.changed, wrong.changed[Difference.FIELD], "would be stored as another value by the target"
        ),
    ]
    if not leg.store.transactional and wrong.changed.height:
        target.delete(matching(wrong.changed, difference.missing[leg.key]))
    rejects = all_rejects([refused, *failures])
    tally = _tally(
        without(rows, rejects),
        Difference(without(difference.missing, rejects), without(difference.changed, rejects)),
    )
    became_updates = matching(without(again, rejects), difference.missing[leg.key]).height
    tally.add(Tally(inserted=-became_updates, updated=became_updates))
    return Settled(tally, rejects, altered=any(part.height for part in failures))


def _sort_out_namesakes(
    leg: Leg, rows: pl.DataFrame, still_yields: StillYields
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For rows whose key the target holds in another spelling: those that now replace it, and rejects."""
    held = leg.target.namesakes(rows) if rows.height else rows
    if held.is_empty():
        return rows.clear(), no_rejects()
    ours = rows[held[MATCH]]
    rivals = held.with_row_index(_AT).join(still_yields(leg, held[leg.key]).unique(), leg.key, "semi")[_AT]
    # Of several new spellings one may replace the old. The others then clash with it.
    is_free = ~pl.int_range(held.height, eager=True).is_in(rivals.cast(pl.Int64).implode())
    respelt = ours.filter(is_free & held[leg.key].to_struct().is_first_distinct())
    if respelt.height:
        leg.target.respell(respelt)
    others = not_matching(rows, respelt[leg.key])
    if respelt.height and (held := leg.target.namesakes(others)).is_empty():
        return respelt, no_rejects()
    clashing = (others if respelt.height else rows)[held[MATCH]]
    pairs = zip(shown_keys(clashing, leg.key), shown_keys(held, leg.key), strict=True)
    detail = pl.Series([f"{mine!r} and {theirs!r} are the same key in the target" for mine, theirs in pairs])
    reason = "equals another row's key in the target's collation; give the target's key a binary collation"
    return respelt, rejects_for(clashing, ", ".join(leg.key), reason, detail)


_AT = "__haulage_at"


def _tally(rows: pl.DataFrame, difference: Difference) -> Tally:
    inserted, updated = difference.missing.height, difference.changed.height
    return Tally(inserted=inserted, updated=updated, unchanged=rows.height - inserted - updated)


def _surplus_children(load: Load, chosen: pl.Series | None, rejected: pl.DataFrame) -> pl.DataFrame:
    keys = load.rows[load.leg.key]
    if load.parents is None or (parents := without(only(load.parents, chosen), rejected)).is_empty():
        return keys.clear()
    return not_matching(load.leg.target.keys_under(parents.drop(ROW)), keys)


def _delete_children(load: Load, chosen: pl.Series | None, rejected: pl.DataFrame) -> int:
    if (surplus := _surplus_children(load, chosen, rejected)).height:
        load.leg.target.delete(surplus)
    return surplus.height
