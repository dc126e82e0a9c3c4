"""Results as a Markdown table."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from statistics import median

from benchmarks.contest import HAULAGE, Result
from benchmarks.measure import Cost

HEADER = (
    "| case | rows | against | times as fast | wall s, ours | theirs "
    "| CPU s (client + servers), ours | theirs | peak MB, ours | theirs |\n"
    "| --- | --: | --- | --: | --: | --: | --: | --: | --: | --: |"
)


def _typical(costs: Sequence[Cost]) -> Cost:
    """The median of each time, and the worst memory."""
    wall, client_cpu, server_cpu, peak_mb = zip(*map(astuple, costs), strict=True)
    return Cost(median(wall), median(client_cpu), median(server_cpu), max(peak_mb))


def lines(result: Result) -> Iterator[str]:
    for rival in result.case.rivals:
        sampled = rival.sample_rows is not None and rival.sample_rows < result.rows
        for phase in result.case.phases:
            both = ours, theirs = [_typical(result.costs[phase.name, side]) for side in (HAULAGE, rival.name)]
            cells = [
                f"{result.case.name}, {phase.name}",
                f"{result.rows:,}",
                rival.name + (f" (scaled up from {rival.sample_rows:,} rows)" if sampled else ""),
                f"**{theirs.wall / ours.wall:.1f}**",
                *(f"{cost.wall:.1f}" for cost in both),
                *(f"{cost.client_cpu:.1f} + {cost.server_cpu:.1f}" for cost in both),
                *(f"{cost.peak_mb:.0f}" for cost in both),
            ]
            yield f"| {' | '.join(cells)} |"
