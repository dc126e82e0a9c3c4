"""Helpers for tests that step into a run, between its tasks."""

import pytest

from tests.support.outcomes import refusal
from tests.support.steps import Stepped, planned


@pytest.fixture(name="planned")
def stepped(haulage):
    return lambda job, **options: Stepped(planned(haulage, job, **options))


def counts(outcome, *names):
    assert outcome.code == 0, outcome.output
    return tuple(outcome.report[name] for name in names)


def refused(outcome, *phrases):
    return all(phrase in refusal(outcome) for phrase in phrases)


def selects(database):
    """How many SELECT statements the server has run."""
    return int(database.rows("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])


def rows_read(database):
    reads = database.rows("SHOW GLOBAL STATUS LIKE 'Handler_read%'")
    return sum(int(value) for _, value in reads)
