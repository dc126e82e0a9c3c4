"""The `plan` step: the preflight, the ranges, the cursor, and the targets that are missing."""

import logging
import math
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import PurePath

from haulage.data.keys import Span
from haulage.data.schema import Kind
from haulage.engine import work
from haulage.engine.cursor import resume_from
from haulage.engine.move import Move
from haulage.engine.preflight import Preflight
from haulage.engine.records import Options, Piece, Plan, TablePlan, Task, Watermark
from haulage.engine.run import LATEST_RUN, Run
from haulage.engine.shards import SHARD_COLUMNS
from haulage.engine.tables import chosen_tables
from haulage.errors import JobError
from haulage.job import Job
from haulage.stores.connection import Connections
from haulage.stores.protocol import PartsFor, Table

log = logging.getLogger(__name__)

_PARALLEL_FROM = 100_000
_SHARED_ROWS = 200_000
"""Small tables share a task, up to this many rows."""
_PARTITION_ROWS = 2_000_000
"""Tens of seconds of work, against a task's own cost of about one."""
_TABLE_COST = 2_000
"""What opening a table costs, in rows."""


def make_plan(
    job: Job,
    connections: Connections,
    options: Options,
    watermark: Watermark | None = None,
    *,
    max_tasks: int = 1024,
    create: bool = True,
) -> Plan:
    """Raises JobError before anything is written. Without `create`, and outside a sync, it writes nothing."""
    now = datetime.now(UTC)
    plan = Plan(
        id=f"{now:%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}",
        job=job.name,
        meaning=job.meaning,
        options=options,
        planned_at=now,
        watermark=watermark.token if watermark else None,
        tables=[],
        partitions=[],
    )
    run = Run(job, connections, plan)
    with run.connected():
        plan.tables = [TablePlan(name=name) for name in _table_names(run)]
        moves = []
        for table in plan.tables:
            with _refusing_only(run, table):
                moves.append(_plan_table(run, table, watermark, max_tasks))
        if not moves:
            raise JobError("\n".join(f"{table.name}: {table.refusal}" for table in plan.tables))
        if create and run.writes:
            _supersede_earlier_runs(run)
            for move in moves:
                with _refusing_only(run, move.plan):
                    for leg in move.legs:
                        leg.target.expected_rows = sum(span.rows for span in move.plan.spans)
                        leg.target.create()
    plan.notes = list(dict.fromkeys(plan.notes))
    plan.stages = _tasks(
        plan, [_source_pieces(plan, at) for at, t in enumerate(plan.tables) if t.key_ranges], max_tasks
    )
    plan.partitions = _tasks(plan, [_target_pieces(plan, at) for at in range(len(plan.tables))], max_tasks)
    if job.staged and not plan.stages:
        plan.stages = [Task(label="nothing to stage", pieces=[], rows=0)]
    return plan


def _table_names(run: Run) -> list[str]:
    source = run.job.source
    if not source.tables:
        return [source.table or source.topic or source.stream or PurePath(source.file or "query").name]
    store = run.stores(source.first_conn)
    tables = chosen_tables(run.job, store.tables())
    if left := store.left_behind():
        run.plan.notes.append(f"Not moved: {', '.join(left)}.")
    return tables


@contextmanager
def _refusing_only(run: Run, table: TablePlan) -> Iterator[None]:
    """One table of a whole database that cannot be moved does not stop the others."""
    try:
        yield
    except JobError as error:
        if not run.job.source.tables:
            raise
        table.refusal, table.spans, table.key_ranges = str(error), [], 0


def _plan_table(run: Run, table: TablePlan, watermark: Watermark | None, max_tasks: int) -> Move:
    move = run.new_move(table)
    preflight = Preflight(move)
    preflight.check_source()
    within, parts_for = _id_range(move), _parts_for(preflight, max_tasks)
    if isinstance(move.whole_source, Table):
        preflight.check_targets(move.whole_source.first_spans(within))
        table.meaning = move.meaning
        resume_from(watermark, preflight, run.plan.planned_at)
        table.spans = move.source.split(parts_for, within)
    else:
        table.spans = move.whole_source.split(parts_for, within)
        move.whole_source.pin(table.spans)
        preflight.check_targets(table.spans)
        table.meaning = move.meaning
    table.targets = [leg.label for leg in move.legs]
    if move.job.staged:
        rows = sum(span.rows for span in table.spans)
        table.key_ranges = parts_for(rows)
        preflight.note_space(rows)
    if run.parent_names is not None:
        lost = {key.parent for key in move.whole_source.schema.foreign_keys} - run.parent_names.keys()
        preflight.notes += [
            f"Not moved: the foreign key from {table.name} to {name}." for name in sorted(lost)
        ]
    run.plan.notes += preflight.notes
    return move


def _id_range(move: Move) -> Span:
    options, schema = move.options, move.whole_source.schema
    if not options.partial:
        return Span()
    first = next(column for column in schema.key_columns if column.name not in SHARD_COLUMNS)
    if not move.job.source.is_table or first.kind is not Kind.INT:
        raise JobError(
            "An id range needs a table whose key starts with an integer. Narrow this source with `where`."
        )
    least, greatest = first.limits
    try:
        low = least if options.from_id is None else int(options.from_id.replace(",", ""))
        high = greatest if options.to_id is None else int(options.to_id.replace(",", ""))
    except ValueError:
        raise JobError("The ends of an id range must be whole numbers, such as 1000000.") from None
    if max(low, least) > min(high, greatest):
        raise JobError(f"No `{first.name}` can lie from {low} to {high}. Give the lower id first.")
    return Span(
        after=(str(low - 1),) if low > least else None, upto=(str(high),) if high < greatest else None
    )


def _parts_for(preflight: Preflight, max_tasks: int) -> PartsFor:
    move, job = preflight.move, preflight.move.job

    def parts(rows: int) -> int:
        plain_rows = rows * preflight.row_weight
        # A multiple of the concurrency, so that no worker is left idle at the end.
        rounds = math.ceil(plain_rows / (job.concurrency * _PARTITION_ROWS))
        slow_rows = plain_rows * (4 if job.lookups or job.source.mark_done else 1)
        automatic = rounds * job.concurrency if slow_rows >= _PARALLEL_FROM else 1
        return min(max_tasks, move.options.partitions or job.partitions or automatic)

    return parts


def _supersede_earlier_runs(run: Run) -> None:
    """Their staged rows can no longer be loaded, so they only take space."""
    if not run.job.staged:
        return
    if earlier := work.note(run.job_folder / LATEST_RUN):
        work.remove(run.job_folder / earlier / "staged")
    work.leave_note(run.job_folder / LATEST_RUN, run.plan.id)


def _source_pieces(plan: Plan, table: int) -> list[Task]:
    spans = enumerate(plan.tables[table].spans)
    return [
        Task(label=span.label, pieces=[Piece(table=table, index=at)], rows=span.rows) for at, span in spans
    ]


def _target_pieces(plan: Plan, table: int) -> list[Task]:
    if not (ranges := plan.tables[table].key_ranges):
        return _source_pieces(plan, table)
    rows = sum(span.rows for span in plan.tables[table].spans) // ranges
    return [
        Task(
            label=f"target keys, part {at + 1} of {ranges}", pieces=[Piece(table=table, index=at)], rows=rows
        )
        for at in range(ranges)
    ]


def _tasks(plan: Plan, tables: Sequence[list[Task]], max_tasks: int) -> list[Task]:
    """Small tables share a task, and so do neighbouring ranges if Airflow could not map them all."""
    singles = [task for tasks in tables for task in tasks]
    if len(plan.tables) > 1:
        for task in singles:
            task.label = f"{plan.tables[task.pieces[0].table].name}: {task.label}"
    alone = {tasks[0].pieces[0] for tasks in tables if len(tasks) == 1}
    room = _SHARED_ROWS
    while len(groups := _packed(singles, room, alone if room == _SHARED_ROWS else None)) > max_tasks:
        room *= 2
    return [_joined(plan, group) for group in groups]


def _packed(tasks: Sequence[Task], room: int, sharing: set[Piece] | None) -> list[list[Task]]:
    groups: list[list[Task]] = []
    shared: list[Task] = []
    used = room
    for task in tasks:
        if sharing is not None and task.pieces[0] not in sharing:
            groups.append([task])
            continue
        if used + task.rows + _TABLE_COST > room:
            shared, used = [], 0
            groups.append(shared)
        shared.append(task)
        used += task.rows + _TABLE_COST
    return groups


def _joined(plan: Plan, group: Sequence[Task]) -> Task:
    names = list(dict.fromkeys(plan.tables[task.pieces[0].table].name for task in group))
    several = (
        f"{len(names)} tables, {names[0]} to {names[-1]}"
        if len(names) > 1
        else f"{group[0].label} and {len(group) - 1} more"
    )
    pieces = [piece for task in group for piece in task.pieces]
    return Task(
        label=several if len(group) > 1 else group[0].label, pieces=pieces, rows=sum(t.rows for t in group)
    )
