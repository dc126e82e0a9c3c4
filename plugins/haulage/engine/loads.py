"""Takes one batch to a job's targets: in list order, and in as few transactions as they allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import polars as pl

from haulage.data.batch import ROW, no_rejects, without
from haulage.data.keys import Span, not_matching, shown_keys
from haulage.engine.isolate import isolated, only
from haulage.engine.ledger import Entry
from haulage.engine.leg import Leg
from haulage.engine.records import DIFFERING_KEYS, Finding
from haulage.engine.settle import Settled, StillYields, settle, tally_of
from haulage.stores.protocol import Difference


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


class _UndoError(Exception):
    def __init__(self, load: Load, rejects: pl.DataFrame) -> None:
        self.load, self.rejects = load, rejects


def compare_all(loads: Sequence[Load], entry: Entry, audit: bool) -> None:
    """Stops after the difference, as a dry run and `verify` do."""
    for load in loads:
        leg, difference = load.leg, load.leg.target.compare(load.rows, load.span)
        surplus = _surplus_children(load, None, no_rejects())
        entry.tallies[load.position].add(tally_of(load.rows, difference)).deleted += surplus.height
        if audit:
            held = not_matching(load.rows, difference.missing[leg.key])
            entry.audits[load.position].update(leg.target.audit(held))
        changed = difference.changed.partition_by(Difference.FIELD, as_dict=True)
        kinds = [(str(name), "differs", rows) for (name,), rows in changed.items()]
        kinds += [
            ("", "is missing from the target", difference.missing),
            ("", "is no longer yielded", surplus),
        ]
        for name, reason, rows in kinds:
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
            entry.overwritten += filter(len, settled.overwritten)
            entry.reject(settled.rejects, load.leg.label)

    def attempt(load: Load, chosen: pl.Series | None) -> Settled:
        rejected = entry.rejected
        # Deleting first frees unique values for the new rows, but is safe only where it can be undone.
        deleted = _delete_children(load, chosen, rejected) if store.transactional else 0
        settled = settle(load.leg, without(only(load.rows, chosen), rejected), load.span, still_yields)
        if not store.transactional:
            deleted = _delete_children(load, chosen, pl.concat([rejected[[ROW]], settled.rejects[[ROW]]]))
        elif settled.rejects.height and (settled.altered or whole or deleted):
            raise _UndoError(load, settled.rejects)
        settled.tally.deleted = deleted
        return settled

    numbers = [frame[ROW] for load in group for frame in (load.rows, load.parents) if frame is not None]
    if sum(map(len, numbers)):
        entry.reject(isolated(pl.concat(numbers), write)[1], group[0].leg.label if len(group) == 1 else "")


def _surplus_children(load: Load, chosen: pl.Series | None, rejected: pl.DataFrame) -> pl.DataFrame:
    keys = load.rows[load.leg.key]
    if load.parents is None or (parents := without(only(load.parents, chosen), rejected)).is_empty():
        return keys.clear()
    return not_matching(load.leg.target.keys_under(parents.drop(ROW)), keys)


def _delete_children(load: Load, chosen: pl.Series | None, rejected: pl.DataFrame) -> int:
    if (surplus := _surplus_children(load, chosen, rejected)).height:
        load.leg.target.delete(surplus)
    return surplus.height
