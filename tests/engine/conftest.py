"""Helpers for tests that step into a run, between its tasks."""

import pytest

from haulage.airflow.connections import resolve
from haulage.engine import steps
from haulage.engine.planning import make_plan
from haulage.engine.records import Options
from haulage.engine.run import Run
from haulage.engine.validation import validate
from haulage.job import load_job


class Stepped:
    def __init__(self, path, **options):
        job = load_job(path)
        connections = resolve(job)
        self.run = Run(job, connections, make_plan(job, connections, Options(**options)))
        self.plan, self.receipts = self.run.plan, {}

    def stage(self, *indexes):
        for index in indexes or range(len(self.plan.stages)):
            self.receipts["stage", index] = steps.stage(self.run, index)
        return self

    def partition(self, *indexes):
        for index in indexes or range(len(self.plan.partitions)):
            self.receipts["partition", index] = steps.partition(self.run, index)
        return self

    def validate(self):
        return validate(self.run, list(self.receipts.values()))


@pytest.fixture
def planned(haulage):
    return lambda job, **options: Stepped(haulage.job(job), **options)


def counts(outcome, *names):
    assert outcome.code == 0, outcome.output
    return tuple(outcome.report[name] for name in names)


def refused(outcome, *phrases):
    assert outcome.code == 2, outcome.output
    return all(phrase in outcome.output for phrase in phrases)


def selects(database):
    """How many SELECT statements the server has run."""
    return int(database.rows("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])


def rows_read(database):
    reads = database.rows("SHOW GLOBAL STATUS LIKE 'Handler_read%'")
    return sum(int(value) for _, value in reads)
