import zipfile
from datetime import date, datetime

import pytest

from haulage.data.schema import Kind
from haulage.errors import JobError
from haulage.stores.files import workbook

TABLE = [["id", "name"], [1, "Al"], [2, "Bo"]]
ROWS = [("1", "Al"), ("2", "Bo")]


def values(files, cells, **keys):
    good, bad = files.read(
        files.workbook([["id", "v"], *([at, cell] for at, cell in enumerate(cells))]), **keys
    )
    return [value for _, value in good], bad


def test_a_mixed_column_keeps_every_cell_exactly(files):
    cells = ["0870", 870, 1 / 3, 1e-12, -2.5, "NULL", "NA", True, "1234567890123456768", " a\nb ", None]
    texts = ["0870", "870", "0.3333333333333333", "0.000000000001", "-2.5", "NULL", "NA", "true"]
    assert values(files, cells) == ([*texts, "1234567890123456768", " a\nb ", None], [])


def test_dates_and_times_arrive_as_they_are_shown(files):
    assert values(files, [date(2024, 2, 1), "2024-02-01 00:00:00"])[0] == [
        "2024-02-01",
        "2024-02-01 00:00:00",
    ]
    assert values(files, [datetime(2024, 2, 1, 3, 4, 5, 678000)])[0] == ["2024-02-01 03:04:05.678"]
    assert values(files, [(0.5, "hh:mm"), (1.5, "[h]:mm")])[0] == ["12:00:00", "36:00:00"]


def test_an_error_cell_and_a_number_that_lost_digits_are_rejected(files):
    good, bad = values(files, [1, ("=1/0", None, "#DIV/0!"), 1234567890123456789, ("=1+1", None, 2)])
    assert good == ["1", "2"]
    assert [(row, field) for row, field, _ in bad] == [(3, "v"), (4, "v")]
    assert "error cell" in bad[0][2] and "store the column as text" in bad[1][2]


def test_a_row_of_nothing_but_errors_is_not_an_empty_row(files):
    error = ("=NA()", None, "#N/A")
    good, bad = files.read(files.workbook([[], *([None, *row] for row in [*TABLE, [error, error]])]))
    assert (good, [(row, field) for row, field, _ in bad]) == (ROWS, [(5, "id")])


def test_a_decimal_comma_applies_to_text_cells_only(files):
    cells, into = [1.234, "1.234", "2,5"], {"v": Kind.DECIMAL}
    assert values(files, cells, into=into, decimal=",") == (["1.234", "1234", "2.5"], [])
    with pytest.raises(JobError, match="Set `decimal`"):
        values(files, cells, into=into)


def test_a_title_empty_rows_and_a_cover_sheet_are_passed_over(files):
    table = [["Staff"], [], [None, " id", "name "], [None, 1, "Al"], [], [None, 2, "Bo"]]
    file = files.workbook({"Read me": [["Exported on Monday"]], "Data": table})
    assert files.read(file) == (ROWS, [])
    assert files.source(file).notes()[:2] == [
        "The column names are taken from row 3 of the sheet Data in data.xlsx.",
        "Only the sheet Data of data.xlsx is read. Set `sheet` for Read me.",
    ]


def test_a_table_over_several_sheets_is_never_read_by_half(files):
    file = files.workbook({"Part 1": TABLE, "Part 2": [["NAME", "Id"], ["Cy", 3]], "Empty": []})
    with pytest.raises(JobError, match=r"Part 1 and Part 2 .* Set `sheet`"):
        files.read(file)
    assert files.read(file, sheet="*") == ([*ROWS, ("3", "Cy")], [])
    assert files.read(file, sheet="part 1") == (ROWS, [])
    with pytest.raises(JobError, match=r"no sheet Sales. Set `sheet` to one of: Part 1, Part 2"):
        files.read(file, sheet="Sales")


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unread(files, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1 << 20)
    monkeypatch.delattr(workbook.fastexcel, "read_excel")
    with zipfile.ZipFile(files.folder / files.workbook(TABLE), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", " " * (3 << 20))
    with pytest.raises(JobError, match="unpacks to 3 MB, past the limit of 1 MB"):
        files.source("data.xlsx").schema  # noqa: B018


def test_one_far_cell_does_not_fill_the_memory(files):
    far = [*TABLE, *[[]] * 10_000, [*[None] * 16_383, "x"]]
    with pytest.raises(JobError, match="reaches to XFD10004"):
        files.read(files.workbook(far))


@pytest.mark.parametrize("content", [b"", b"id,name\n1,Al\n"])
def test_what_is_no_workbook_is_refused(files, content):
    with pytest.raises(JobError, match="not a readable workbook"):
        files.source(files.write(content, "data.xlsx")).notes()
