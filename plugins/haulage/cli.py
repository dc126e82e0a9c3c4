"""The `haulage` command. Its heavy imports wait until a command needs them."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from haulage.errors import HaulageError
from haulage.tuning import tune_process

if TYPE_CHECKING:
    from haulage.job import Job

NOT_RECONCILED, WRONG_JOB = 1, 2

app = typer.Typer(
    help="Move very large tables between databases, and prove that they arrived.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job's name, or the path of its file.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: the job's concurrency.")]
FromId = Annotated[str | None, typer.Option(help="The first id to cover.")]
ToId = Annotated[str | None, typer.Option(help="The last id to cover.")]
Since = Annotated[
    str | None, typer.Option(metavar="WATERMARK", help="The watermark of an earlier run's report.")
]
File = Annotated[str | None, typer.Option(help="Another file in the folder of the job's `file`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the report as a page.")
]


@app.command()
def check(
    job: JobName,
    workers: Annotated[int | None, typer.Option(hidden=True)] = None,
    from_id: FromId = None,
    to_id: ToId = None,
    since: Since = None,
    file: File = None,
    as_json: AsJson = False,
) -> None:
    """Run the preflight and show the plan. Writes nothing."""
    from haulage.airflow.connections import resolve
    from haulage.engine.planning import make_plan
    from haulage.engine.records import Options, Watermark
    from haulage.report.text import plan_text

    with _refusals():
        loaded = _load(job, since, file)
        options = Options(from_id=from_id, to_id=to_id, file=file)
        plan = make_plan(
            loaded, resolve(loaded), options, Watermark.from_token(since) if since else None, create=False
        )
    typer.echo(plan.model_dump_json() if as_json else plan_text(plan))
    if any(table.refusal for table in plan.tables):
        raise typer.Exit(WRONG_JOB)


@app.command()
def run(
    job: JobName,
    workers: Workers = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what a run would do, and write nothing.")
    ] = False,
    from_id: FromId = None,
    to_id: ToId = None,
    since: Since = None,
    file: File = None,
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Sync the target with the source, and reconcile the two."""
    action = "dry_run" if dry_run else "sync"
    _execute(job, workers, since, as_json, html, action=action, from_id=from_id, to_id=to_id, file=file)


@app.command()
def verify(
    job: JobName,
    workers: Workers = None,
    from_id: FromId = None,
    to_id: ToId = None,
    file: File = None,
    as_json: AsJson = False,
    html: Html = None,
) -> None:
    """Compare every field of every row, and list the keys that differ. Writes nothing."""
    _execute(job, workers, None, as_json, html, action="verify", from_id=from_id, to_id=to_id, file=file)


@app.command()
def init(
    name: Annotated[
        str | None, typer.Argument(help="The job's name, or a path. Default: the table's name.")
    ] = None,
    source: Annotated[
        str, typer.Option(prompt="Source connection id", help="The source's connection id.")
    ] = "",
    table: Annotated[str, typer.Option(prompt="Source table", help="The table to move.")] = "",
    target: Annotated[
        str, typer.Option(prompt="Target connection id", help="The target's connection id.")
    ] = "",
    target_name: Annotated[str | None, typer.Option(help="The target's name. Default: the table's.")] = None,
) -> None:
    """Write a commented job file from a live table."""
    from haulage.airflow.connections import resolve_ids
    from haulage.engine.draft import write_job

    with _refusals():
        path = write_job(
            name or table, source, table, target, target_name or table, resolve_ids([source, target])
        )
    typer.echo(f"Wrote {path}. Next: haulage run {path}")


@app.command()
def retry(
    dag_id: str, run_id: Annotated[str | None, typer.Argument(help="Default: the latest run.")] = None
) -> None:
    """Have Airflow re-run only the failed partitions, and validation."""
    from haulage.airflow.retry import retry_failed

    with _refusals():
        typer.echo(retry_failed(dag_id, run_id))


@app.command()
def schema() -> None:
    """Print the JSON Schema of a job file, for completion in an editor."""
    from haulage.job.json_schema import json_schema

    typer.echo(json_schema(), nl=False)


def _load(name: str, since: str | None, file: str | None) -> "Job":
    from haulage.job import find_job, load_job

    job = load_job(find_job(name))
    if since and not job.has_changed_at:
        raise HaulageError("--since needs a source with `changed_at`, and this job has none. Leave it out.")
    if file and not job.source.file:
        raise HaulageError("--file needs a source with `file`, and this job has none. Leave it out.")
    return job


def _execute(
    name: str, workers: int | None, since: str | None, as_json: bool, html: Path | None, **options: Any
) -> None:
    from haulage.airflow.connections import resolve
    from haulage.engine.planning import make_plan
    from haulage.engine.records import Options, Watermark
    from haulage.engine.retrying import retried_briefly
    from haulage.engine.run import Run
    from haulage.pool import execute, worker_pool
    from haulage.report.text import report_text
    from haulage.stores import store_class

    with _refusals():
        job = _load(name, since, options["file"])
        watermark = Watermark.from_token(since) if since else None
        if html and not html.parent.is_dir():
            raise HaulageError(f"The folder of {html} does not exist.")
        connections = resolve(job)
        # Imported once here, and not again in every worker.
        for conn in job.connection_ids:
            store_class(connections[conn])
    workers = workers or job.concurrency
    with worker_pool(workers) as pool:
        with _refusals():
            plan = retried_briefly(lambda: make_plan(job, connections, Options(**options), watermark))
        with _progress_bar() as show:
            report = execute(Run(job, connections, plan, workers), pool, show)
    typer.echo(report.model_dump_json() if as_json else report_text(report))
    if as_json and not report.reconciled:
        typer.echo(report.verdict, err=True)
    if html:
        from haulage.report.html import report_html

        with _refusals():
            html.write_text(report_html(report), encoding="utf-8")
    raise typer.Exit(0 if report.reconciled else NOT_RECONCILED)


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (HaulageError, OSError) as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(WRONG_JOB) from None


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    columns = (
        "{task.description}",
        BarColumn(),
        "{task.completed:,} rows",
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("plan", total=None)

        def show(step: str, done: int, expected: int) -> None:
            counts: dict[str, Any] = {"completed": done, "total": max(done + 1, expected)} if expected else {}
            bar.update(task, description=step, **counts)

        yield show


def main() -> None:
    tune_process()
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger = logging.getLogger("haulage")
    logger.addHandler(handler)
    logger.propagate = False
    app()
