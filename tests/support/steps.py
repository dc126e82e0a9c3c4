"""A run taken step by step, so that a test can act between two steps."""

from haulage.airflow.connections import resolve
from haulage.engine import steps
from haulage.engine.planning import make_plan
from haulage.engine.records import Options
from haulage.engine.run import Run
from haulage.engine.validation import validate
from haulage.job.loader import load_job


def planned(haulage, settings, **options):
    job = load_job(haulage.job(settings))
    connections = resolve(job)
    return Run(job, connections, make_plan(job, connections, Options(**options)))


def work(run, progress=None):
    """The receipt of each partition."""
    return [steps.partition(run, index, progress) for index in range(len(run.plan.partitions))]


class Stepped:
    def __init__(self, run):
        self.run, self.plan, self.receipts = run, run.plan, {}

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
