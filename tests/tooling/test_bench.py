from dataclasses import replace

import pytest

from benchmarks import table
from benchmarks.case import FIRST_LOAD, Rival
from benchmarks.cases import all_cases
from benchmarks.contest import run_case


def test_a_case_gives_a_line_for_each_phase():
    result = run_case(all_cases()["j1"], rows=500, repeat=1, via="cli")
    assert [line.split(" | ")[0] for line in table.lines(result)] == [
        "| j1, first load",
        "| j1, 1% changed",
        "| j1, verify",
    ]
    assert all(cost.client_cpu > 0 and cost.peak_mb > 0 for [cost] in result.costs.values())


def test_a_side_that_moves_no_rows_fails_the_case():
    j1 = all_cases()["j1"]
    idle = Rival("idler", lambda _: ["true"], j1.rivals[0].prepare)
    with pytest.raises(RuntimeError, match="idler got j1, first load wrong"):
        run_case(replace(j1, rivals=[idle], phases=[FIRST_LOAD]), rows=500, repeat=1, via="cli")
