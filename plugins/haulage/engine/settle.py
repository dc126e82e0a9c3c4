"""The one operation on a target: compare, write only the difference, and read back what was written."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from haulage.data.batch import ROW, all_rejects, no_rejects, rejects_for, without
from haulage.data.keys import Span, matching, not_matching, shown_keys
from haulage.engine.isolate import only
from haulage.engine.leg import Leg
from haulage.engine.records import Tally
from haulage.stores.protocol import MATCH, Difference

StillYields = Callable[[Leg, pl.DataFrame], pl.DataFrame]
"""Which of some keys of a target the job yields."""

_NOT_KEPT = "was not kept by the target, or not under this key"
_ALTERED = "would be stored as another value by the target"
_NAMESAKE = "equals another row's key in the target's collation; give the target's key a binary collation"


@dataclass
class Settled:
    tally: Tally = field(default_factory=Tally)
    rejects: pl.DataFrame = field(default_factory=no_rejects)
    altered: bool = False
    """Whether the target may now hold something that is neither the old row nor ours."""
    overwritten: list[pl.Series] = field(default_factory=list)


def tally_of(rows: pl.DataFrame, difference: Difference) -> Tally:
    inserted, updated = difference.missing.height, difference.changed.height
    return Tally(inserted=inserted, updated=updated, unchanged=rows.height - inserted - updated)


def settle(leg: Leg, rows: pl.DataFrame, span: Span | None, still_yields: StillYields) -> Settled:
    target = leg.target
    if rows.is_empty() or not len(difference := target.pending(rows, span)):
        return Settled(Tally(unchanged=rows.height))
    refused = target.write(difference)
    written = rows
    if len(difference) < rows.height:
        written = matching(rows, pl.concat([difference.missing[leg.key], difference.changed[leg.key]]))
    after = target.compare(without(written, refused), span if 2 * written.height > rows.height else None)
    if not len(after) and refused.is_empty():
        return Settled(tally_of(rows, difference), overwritten=[difference.changed[ROW]])
    return _mend(leg, rows, difference, refused, after, still_yields)


def _mend(
    leg: Leg,
    rows: pl.DataFrame,
    sent: Difference,
    refused: pl.DataFrame,
    after: Difference,
    still_yields: StillYields,
) -> Settled:
    """Gives a second write to the rows that it can help, and rejects what is wrong after that."""
    target, key = leg.target, leg.key
    lost = pl.concat([after.missing[rows.columns], only(sent.missing[rows.columns], refused[ROW])])
    respelt, clashes = _sort_out_namesakes(leg, lost, still_yields)
    refused = all_rejects([clashes, without(refused, respelt)])
    failures = [rejects_for(without(not_matching(after.missing, respelt[key]), refused), "", _NOT_KEPT)]

    # A key that is there and differs was respelt just now, or another writer inserted it first.
    again = matching(rows, pl.concat([respelt[key], after.changed[key]]))
    if again.height:
        second = Difference(again.clear(), target.pending(again).changed)
        refused = all_rejects([refused, target.write(second)])
        wrong = target.compare(without(again, refused))
        failures.append(rejects_for(wrong.missing, "", _NOT_KEPT))
        failures.append(rejects_for(wrong.changed, wrong.changed[Difference.FIELD], _ALTERED))
        if wrong.changed.height and not (leg.store.transactional or target.stores_exactly):
            target.delete(matching(wrong.changed, sent.missing[key]))

    rejects = all_rejects([refused, *failures])
    inserted = not_matching(without(sent.missing, rejects), again[key]).height
    updated = without(sent.missing, rejects).height - inserted + without(sent.changed, rejects).height
    unchanged = without(rows, rejects).height - inserted - updated
    tally = Tally(inserted=inserted, updated=updated, unchanged=unchanged)
    return Settled(tally, rejects, any(part.height for part in failures), [sent.changed[ROW], again[ROW]])


def _sort_out_namesakes(
    leg: Leg, rows: pl.DataFrame, still_yields: StillYields
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For rows whose key the target holds in another spelling: those that now replace it, and rejects."""
    if rows.is_empty() or (held := leg.target.namesakes(rows)).is_empty():
        return rows.clear(), no_rejects()
    # A spelling that the job no longer yields gives way to the first new one. Any others then
    # clash with that.
    outdated = not_matching(held, still_yields(leg, held[leg.key])).unique(leg.key, keep="first")
    respelt = rows[outdated[MATCH]]
    if respelt.height:
        leg.target.respell(respelt)
        rows = not_matching(rows, respelt[leg.key])
        if rows.is_empty() or (held := leg.target.namesakes(rows)).is_empty():
            return respelt, no_rejects()
    clashing = rows[held[MATCH]]
    pairs = zip(shown_keys(clashing, leg.key), shown_keys(held, leg.key), strict=True)
    detail = pl.Series([f"{mine!r} and {theirs!r} are the same key in the target" for mine, theirs in pairs])
    return respelt, rejects_for(clashing, ", ".join(leg.key), _NAMESAKE, detail)
