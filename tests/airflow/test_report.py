"""The report's text and page, from records that need no run."""

from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

from haulage.airflow.run_state import JobState, TaskState
from haulage.airflow.run_view import Links, run_view
from haulage.engine.records import Finding, Options, Outcome, Piece, Plan, Receipt, TablePlan, Tally, Task
from haulage.engine.verdict import PartitionReport, Report, TableReport, TargetReport
from haulage.report.html import page_html, report_html
from haulage.report.text import plan_text, report_text

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
HOSTILE = '"><img src=x onerror=alert(1)></style></title><script>alert(1)</script>'


def report_with(text, **changes):
    finding = Finding(target=text, field=text, reason=text, rows=12, keys=[text, "8"], detail=text)
    target = TargetReport(name=text, target_rows=1_988, inserted=1_900, updated=88, findings={text: 5})
    table = TableReport(
        name=text, source_rows=2_000, rejected=12, targets=[target], rejects=[finding], differences=[finding]
    )
    texts = {"job": text, "verdict": text, "problems": [text], "notes": [text], "rejects_folder": text}
    fields = {"action": "sync", "reconciled": False, "source_rows": 2_000, "rejected": 12, "seconds": 4}
    partition = PartitionReport(step="partition", index=0, label=text, state="wrong")
    return Report(
        **texts | fields | changes, watermark=text, planned_at=NOON, tables=[table], partitions=[partition]
    )


def plan_of(count):
    tasks = [Task(label=f"part {n}", pieces=[Piece(table=0, index=n)], rows=1_000) for n in range(count)]
    table = TablePlan(name="orders", targets=["warehouse/orders"])
    return Plan(
        id="p", job="job", meaning="m", options=Options(), planned_at=NOON, tables=[table], partitions=tasks
    )


def finished(index, plan="p", state="success", at=0):
    piece = Piece(table=0, index=index)
    outcome = Outcome(piece=piece, source_rows=1_000, tallies=[Tally(inserted=1_000)], target_rows=[1_000])
    receipt = Receipt(plan=plan, step="partition", index=index, outcomes=[outcome], seconds=10)
    started = NOON + timedelta(seconds=at)
    return TaskState(
        state, started, started + timedelta(seconds=10), {"receipt": receipt.model_dump(mode="json")}
    )


def view_of(partitions, after, **others):
    plan = TaskState("success", values={"plan": plan_of(len(partitions)).model_dump(mode="json")})
    tasks = {("partition", index): task for index, task in enumerate(partitions)}
    tasks |= {(step, -1): task for step, task in {"plan": plan, **others}.items()}
    return run_view(JobState("plan", tasks), Links("job", "run"), NOON + timedelta(seconds=after))


def structure(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.feed(page)
    return tags


def test_the_text_has_counts_side_by_side_and_rejects_by_reason():
    lines = report_text(report_with("orders", verdict="Not reconciled.")).splitlines()
    assert lines[0] == "orders: sync of 2,000 rows in 4.0 s, 500 rows/s"
    assert lines[2] == "source  target  source rows  target rows  inserted  updated  unchanged  rejected"
    assert lines[3] == "orders  orders        2,000        1,988     1,900       88          0        12"
    assert lines[5:8] == [
        "Rejected rows:",
        "  - 12 rows (orders, field orders): orders",
        "    keys: orders, 8, ...",
    ]
    assert "  - orders, orders: 5." in lines
    assert lines[-1] == "Not reconciled."


def test_only_a_sync_claims_to_have_written():
    assert "to insert  to update" in report_text(report_with("t", action="dry_run"))
    assert "missing  different  equal" in report_text(report_with("t", action="verify"))


def test_a_key_cannot_command_the_terminal():
    text = report_text(report_with("a\x1b[2J\rb"))
    assert "a\\x1b[2J\\rb" in text
    assert not {"\x1b", "\r"} & set(text)


def test_a_long_plan_is_cut_short():
    text = plan_text(plan_of(1_000))
    assert text.startswith("job: sync of about 1,000,000 rows in 1,000 partitions")
    assert text.endswith("  - part 19 (about 1,000 rows)\n  - and 980 more")


def test_data_stays_text_in_the_page():
    assert structure(report_html(report_with(HOSTILE))) == structure(report_html(report_with("plain")))


def test_the_saved_page_has_no_script_and_no_address():
    tags = structure(report_html(report_with("plain")))
    assert [tag for tag, names in tags if tag in ("script", "button") or {"src", "href"} & set(names)] == []


def test_a_running_job_shows_its_pace_and_the_time_left():
    running = TaskState("running", NOON + timedelta(seconds=10), values={"progress": 500})
    failed = TaskState("failed", NOON, NOON, {"failure": {"index": 2, "message": "Access denied."}})
    view = view_of([finished(0), running, failed, TaskState("scheduled")], after=15)
    assert [cell.state for cell in view.cells] == ["done", "running", "failed", "waiting"]
    assert (view.verdict, view.report.problems) == (
        "Running: 1 of 4 partitions done, 1 failed.",
        ["part 2: Access denied."],
    )
    assert (view.rows, view.seconds, round(view.seconds_left)) == (1_500, 15, 15)
    assert view.report.tables[0].targets[0].target_rows == 1_000
    assert view.cells[2].log_url == "../../dags/job/runs/run/tasks/partition/mapped/2"


def test_the_wait_before_a_re_run_is_not_counted_as_work():
    assert view_of([finished(0), finished(1, at=5), finished(2, at=9_000)], after=9_020).seconds == 25


def test_what_a_cleared_task_or_another_plan_left_is_not_shown():
    cleared = TaskState(None, values={"report": report_with("old").model_dump(mode="json")})
    view = view_of([finished(0, plan="other"), finished(1, state=None)], after=10, validate=cleared)
    assert (view.status, view.rows, view.report.source_rows) == ("running", 0, 0)


def test_a_thousand_partitions_make_a_small_page():
    page = page_html([view_of([finished(index) for index in range(1_000)], after=10)], live=True)
    assert page.count("/tasks/partition/mapped/") == 1_000
    assert len(page) < 200_000
