"""What users stored with a release must open, whole, in every later one. Add folders here; change none."""

import json
import shutil
from pathlib import Path

import pytest

from haulage.engine.records import Plan, Receipt, Watermark
from haulage.engine.verdict import Report
from tests.support.steps import Stepped, planned

V1 = Path(__file__).parent / "v1"
TARGET = {"conn": "sqlite2", "table": "codes", "select": "code, n", "key": "code", "duplicates": "last"}


def holds(opened, stored):
    if isinstance(stored, dict):
        return all(name in opened and holds(opened[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored))
    return opened == stored


@pytest.fixture
def job(sqlite, sqlite2):
    sqlite.run("CREATE TABLE orders (id INTEGER PRIMARY KEY, code TEXT, n INTEGER, at DATETIME)")
    return {"source": {"conn": "sqlite", "table": "orders", "changed_at": "at"}, "target": TARGET}


@pytest.mark.parametrize("model", [Plan, Receipt, Report])
def test_records_open_whole(model):
    text = (V1 / f"{model.__name__.lower()}.json").read_text()
    assert holds(model.model_validate_json(text).model_dump(mode="json"), json.loads(text))


def test_a_watermark_opens_with_its_rejected_keys():
    mark = Watermark.from_token((V1 / "watermark.txt").read_text().strip()).tables["orders"]
    assert (mark.changed_at, mark.rows, mark.retry_keys) == ("2024-01-04 10:00:00", 4, [("4",)])


def test_staged_rows_load(haulage, job, sqlite2):
    run = Stepped(planned(haulage, job))
    shutil.copytree(V1 / "staged", run.run.staged_folder / "0-0")
    assert run.partition().receipts["partition", 0].source_rows == 3
    assert sqlite2.rows("SELECT * FROM codes ORDER BY code") == [("a", 2), ("b", 3)]


def test_a_rejected_row_is_still_written_with_every_field(haulage, job, sqlite):
    sqlite.run("INSERT INTO orders VALUES (4, 'c', 'four', NULL)")
    haulage.run(job)
    written = json.loads(next(haulage.work_dir.rglob("*.jsonl")).read_text())
    stored = json.loads((V1 / "rejected.jsonl").read_text())
    assert holds(written, stored | {"reason": written["reason"]})
