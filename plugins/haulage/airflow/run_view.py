"""Turns the state of a job's tasks into what the Report tab shows."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

from haulage.airflow.names import FAILURE, PLAN, PROGRESS, RECEIPT, REPORT
from haulage.airflow.run_state import JobState, TaskState
from haulage.engine.records import Plan, Receipt, Task
from haulage.engine.verdict import Report
from haulage.report.so_far import report_so_far
from haulage.report.view import Cell, CellState, RunView
from haulage.report.wording import counted

_STATES: dict[str | None, CellState] = {"running": "running", "up_for_retry": "retrying", "failed": "failed"}


@dataclass(frozen=True)
class Links:
    """Addresses relative to the page, since Airflow may live under any path. The ids are URL-encoded."""

    dag: str
    run: str

    @property
    def retry(self) -> str:
        return f"../../api/v2/dags/{self.dag}/dagRuns/{self.run}/clear"

    def log(self, task_id: str, index: int = -1) -> str:
        mapped = f"/mapped/{index}" if index >= 0 else ""
        return f"../../dags/{self.dag}/runs/{self.run}/tasks/{quote(task_id)}{mapped}"

    def rejects(self, plan_task: str) -> str:
        return f"../rejects/{self.dag}?run_id={self.run}&task_id={quote(plan_task)}"


def run_view(job: JobState, links: Links, now: datetime) -> RunView:
    planning, validating = job.task("plan"), job.task("validate")
    if not planning.left(PLAN):
        return _unplanned(job, links)
    plan = Plan.model_validate(planning.left(PLAN))
    if validating.ended and validating.left(REPORT):
        view = RunView.of(Report.model_validate(validating.left(REPORT)))
    else:
        view = _unjudged(job, plan)
    mapped = [job.task(cell.step, cell.index) for cell in view.cells]
    view.seconds = _busy_seconds([planning, *mapped, validating], now)
    if view.status == "running":
        _estimate(view, plan)
    for cell in view.cells:
        if job.task(cell.step, cell.index).started:
            cell.log_url = links.log(job.task_id(cell.step), cell.index)
    view.log_url = links.log(job.task_id("validate")) if validating.ended else None
    view.rejects_url = links.rejects(job.plan_task)
    return view


def _unplanned(job: JobState, links: Links) -> RunView:
    planning = job.task("plan")
    name, log_url = job.plan_task.rpartition(".")[0] or links.dag, links.log(job.plan_task)
    if planning.state == "skipped":
        return RunView(name, "skipped", "The job was skipped in this run.")
    if planning.ended:
        verdict = f"Not reconciled: nothing was moved. {_cause(planning)}"
        return RunView(name, "not reconciled", verdict, log_url=log_url)
    if planning.state == "up_for_retry":
        return RunView(name, "running", f"Planning will be tried again. {_cause(planning)}", log_url=log_url)
    if planning.state == "running":
        return RunView(name, "running", "Checking the job and cutting it into partitions.")
    return RunView(name, "running", "Waiting to start.")


def _unjudged(job: JobState, plan: Plan) -> RunView:
    cells, receipts = [], []
    causes: dict[str, list[str]] = defaultdict(list)
    for step, planned in (("stage", plan.stages), ("partition", plan.partitions)):
        for index, task in enumerate(planned):
            state = job.task(step, index)
            left = state.left(RECEIPT)
            receipt = Receipt.model_validate(left) if left and left["plan"] == plan.id else None
            receipts += [receipt] if receipt else []
            cells.append(_cell(step, index, task, state, receipt))
            if state.state in ("failed", "up_for_retry"):
                causes[_cause(state)].append(task.label)
    problems = [
        f"{labels[0]}{f' and {len(labels) - 1:,} more' if labels[1:] else ''}: {cause}"
        for cause, labels in causes.items()
    ]
    view = RunView(
        plan.job, "running", f"Running: {_doing(cells)}", report_so_far(plan, receipts, problems), cells
    )
    view.rows = sum(cell.rows for cell in cells if cell.step == cells[0].step)
    if (validating := job.task("validate")).ended:
        view.status = "not reconciled"
        view.verdict = f"Not reconciled: `validate` did not finish. {_cause(validating)}"
    return view


def _cell(step: str, index: int, task: Task, state: TaskState, receipt: Receipt | None) -> Cell:
    if receipt and state.state == "success":
        wrong = receipt.rejected or any(outcome.differences for outcome in receipt.outcomes)
        return Cell(step, index, task.label, "wrong" if wrong else "done", receipt.source_rows)
    rows = state.values.get(PROGRESS, 0) if state.state == "running" else 0
    return Cell(step, index, task.label, _STATES.get(state.state, "waiting"), rows)


def _doing(cells: list[Cell]) -> str:
    unfinished = [cell.step for cell in cells if cell.state in ("running", "waiting", "retrying")]
    if not unfinished:
        return "counting source and target again."
    current = [cell for cell in cells if cell.step == unfinished[0]]
    done = sum(cell.state in ("done", "wrong") for cell in current)
    failed = sum(cell.state == "failed" for cell in current)
    failures = f", {failed:,} failed" if failed else ""
    return f"{done:,} of {counted(len(current), unfinished[0])} done{failures}."


def _estimate(view: RunView, plan: Plan) -> None:
    view.expected_rows = max(view.rows, sum(task.rows for task in plan.stages or plan.partitions))
    # A staged job goes over its rows twice, and each pass counts as half of the work.
    done = left = 0.0
    for step, planned in (("stage", plan.stages), ("partition", plan.partitions)):
        total = sum(task.rows + 1 for task in planned)
        for cell in (cell for cell in view.cells if cell.step == step and cell.state != "failed"):
            size = planned[cell.index].rows + 1
            share = 1 if cell.state in ("done", "wrong") else min(cell.rows / size, 0.99)
            done += size / total * share
            left += size / total * (1 - share)
    view.seconds_left = view.seconds * left / done if done and left else None


def _busy_seconds(tasks: list[TaskState], now: datetime) -> float:
    """The time in which some task ran: the night between a failure and its re-run does not count."""
    spans = sorted(
        (task.started, task.finished if task.ended and task.finished else now)
        for task in tasks
        if task.started and (task.ended or task.state == "running")
    )
    seconds, reached = 0.0, None
    for start, end in spans:
        start = max(start, reached or start)
        seconds += max(0, (end - start).total_seconds())
        reached = max(start, end)
    return seconds


def _cause(task: TaskState) -> str:
    if failure := task.left(FAILURE):
        return str(failure["message"])
    if task.state == "upstream_failed":
        return "A task before it failed."
    return "Its task was stopped or lost its worker."
