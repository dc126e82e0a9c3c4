"""Files through the whole engine."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from bson import Decimal128

from devtools.sample_connections import EXAMPLE_JOBS
from haulage.data.keys import Span
from haulage.errors import JobError
from haulage.job import SourceSpec
from haulage.stores.connection import Connection
from haulage.stores.files import FileSource

ITEMS = "CREATE TABLE items (id BIGINT PRIMARY KEY, code VARCHAR(8), unit_price DECIMAL(8,2), day DATE)"


def job(database, file, target=None, **source):
    return {
        "source": {"file": file, **source},
        "target": {"conn": database.conn, "table": "items", **(target or {})},
    }


def test_a_file_as_a_german_spreadsheet_saves_it_fits_an_existing_table(haulage, files, mysql):
    mysql.run(ITEMS)
    text = "\ufeffPreise;;;\r\n;;;\r\nID; Code ;Unit Price;DAY\r\n"
    file = files.write(text + "1234567890123456789;0870;1.234,50;31.01.2024\r\n;;;\r\n2;;;01.02.2024\r\n")
    outcome = haulage.run(job(mysql, file))
    assert outcome.code == 0, outcome.output
    assert mysql.rows("SELECT * FROM items") == [
        (2, None, None, date(2024, 2, 1)),
        (1234567890123456789, "0870", Decimal("1234.50"), date(2024, 1, 31)),
    ]
    assert haulage.run(job(mysql, file)).report["unchanged"] == 2


def test_an_ambiguous_file_is_refused_before_any_write(haulage, files, mysql):
    mysql.run(ITEMS)
    file = files.write("id,day\n1,01/02/2024\n")
    outcome = haulage.run(job(mysql, file))
    assert (outcome.code, mysql.rows("SELECT * FROM items")) == (2, [])
    assert "date_format" in outcome.output
    assert haulage.run(job(mysql, file, date_format="%m/%d/%Y")).code == 0
    assert mysql.rows("SELECT day FROM items") == [(date(2024, 1, 2),)]


def test_a_column_that_turns_to_text_far_down_is_kept(haulage, files, sqlite):
    rows = "".join(f"{n},{n},\n" for n in range(200_000))
    outcome = haulage.run(job(sqlite, files.write(f"id,code,late\n{rows}200000,0870,here\n"), key="id"))
    assert (outcome.code, outcome.report["inserted"]) == (0, 200_001)
    assert sqlite.rows("SELECT code, late FROM items WHERE id = '200000'") == [("0870", "here")]


def test_sixty_workbooks_are_one_job_and_a_reject_names_file_sheet_and_row(haulage, files, mysql):
    mysql.run(ITEMS)
    for n in range(60):
        price = "n/a" if n == 41 else n + 0.5
        files.workbook({"Items": [["id", "unit_price"], [2 * n, 1], [2 * n + 1, price]]}, f"part{n}.xlsx")
    outcome = haulage.run(job(mysql, "part*.xlsx"))
    assert (outcome.code, outcome.report["inserted"], outcome.report["rejected"]) == (1, 119, 1)
    assert "(part41.xlsx, Items, 3)" in outcome.output


def test_rows_that_share_a_key_are_rejected_unless_the_job_says_which_wins(haulage, files, sqlite):
    files.write("id,code\n1,old\n2,b\n", "part2.csv")
    files.write("id,code\n1,new\n", "part10.csv")
    assert haulage.run(job(sqlite, "*.csv", key="id")).code == 1
    assert haulage.run(job(sqlite, "*.csv", {"duplicates": "last"}, key="id")).code == 0
    assert sqlite.rows("SELECT id, code FROM items ORDER BY id") == [("1", "new"), ("2", "b")]


def test_select_finds_columns_whatever_the_case_of_the_header(haulage, files, mongo):
    file = files.write("ID;First Name;PRICE\n7;Al;2,5\n")
    select = ["id AS _id", "upper(first_name) AS name", "price * 2 AS total"]
    source = {"file": file, "types": {"id": "integer", "price": "decimal(6,2)"}}
    outcome = haulage.run(
        {"source": source, "target": {"conn": "mongo", "collection": "c", "select": select}}
    )
    assert outcome.code == 0, outcome.output
    (document,) = mongo.db.c.find()
    assert (document["_id"], document["name"], document["total"].to_decimal()) == (7, "AL", 5)


def test_parquet_keeps_its_types(haulage, files, mongo):
    moment = datetime(2024, 1, 31, 12, tzinfo=UTC)
    columns = {"id": [2**62], "price": [Decimal("0.10")], "at": [moment], "tags": [["a"]], "raw": [b"\xff"]}
    pq.write_table(pa.table(columns), files.folder / "a.parquet")
    outcome = haulage.run(
        {"source": {"file": "*.parquet", "key": "id"}, "target": {"conn": "mongo", "collection": "c"}}
    )
    assert outcome.code == 0, outcome.output
    assert list(mongo.db.c.find()) == [
        {
            "_id": 2**62,
            "price": Decimal128("0.10"),
            "at": moment.replace(tzinfo=None),
            "tags": ["a"],
            "raw": b"\xff",
        }
    ]


def test_a_file_that_changes_after_it_was_staged_fails_the_run(haulage, files, sqlite, monkeypatch):
    read = FileSource.read

    def read_and_change(*arguments):
        yield from read(*arguments)
        files.write("id\n1\n2\n")

    monkeypatch.setattr(FileSource, "read", read_and_change)
    outcome = haulage.run(job(sqlite, files.write("id\n1\n"), key="id"))
    assert outcome.code != 0
    assert "data.csv was changed or removed during the run" in outcome.output


def test_files_in_an_object_store(haulage, files, sqlite, s3_server, export_connection):
    bucket, settings = s3_server.bucket(), s3_server.settings()
    files.write("id,code\n1,a\n", "a.csv")
    files.workbook([["id", "code"], [2, "b"]], "b.xlsx")
    pq.write_table(pa.table({"id": [3], "code": ["c"]}), files.folder / "c.parquet")
    for name in "a.csv", "b.xlsx", "c.parquet":
        s3_server.client().upload_file(files.folder / name, bucket, f"in/{name}")
    url = f"s3://{export_connection('lake', settings)}@{bucket}/in/*"
    outcome = haulage.run(job(sqlite, url, key="id"))
    assert outcome.code == 0, outcome.output
    assert sqlite.rows("SELECT * FROM items ORDER BY id") == [("1", "a"), ("2", "b"), ("3", "c")]

    def planned(other_file):
        connections = {"lake": Connection("lake", settings.pop("conn_type", "aws"), **settings)}
        return FileSource(SourceSpec(file=url), files.folder, connections, other_file).split(len, Span())

    assert [span.part for span in planned(f"s3://{bucket}/in/b.xlsx")] == ["b.xlsx"]
    for outside in f"s3://{bucket}/in2/a.csv", "../a.csv", "/etc/hostname":
        with pytest.raises(JobError, match="lies outside"):
            planned(outside)


def test_the_example(haulage, new_database, mysql_server):
    warehouse = new_database("warehouse", mysql_server)
    outcome = haulage.run(EXAMPLE_JOBS / "load_price_lists.yaml")
    assert outcome.code == 0, outcome.output
    assert warehouse.rows("SELECT sku, price, valid_from FROM prices ORDER BY sku") == [
        ("0870", Decimal("24.90"), date(2025, 1, 1)),
        ("0871", Decimal("7.90"), date(2025, 2, 1)),
        ("1204", Decimal("1299.00"), date(2025, 1, 15)),
        ("1310", Decimal("18.00"), date(2025, 2, 10)),
    ]
    assert haulage.verify(EXAMPLE_JOBS / "load_price_lists.yaml").code == 0
