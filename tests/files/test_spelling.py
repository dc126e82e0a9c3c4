import pytest

from haulage.data.schema import Kind
from haulage.errors import JobError


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.50", "-7.25"],
        ["1,234.5", "(7.25)"],
        ["1234,5", "7,25-"],
        ["1.234,50", "−7,25"],
        ["1\u00a0234,5", " -7,25 "],
        ["1'234.50", "-725E-2"],
    ],
)
def test_numbers_that_show_their_decimal_mark_need_no_key(files, cells):
    assert files.column([*cells, "", " "]) == (["1234.5", "-7.25", None, None], [])


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [("1,234", "\t", "1234", "1.234"), ("1.234", ";", "1.234", "1234")],
)
def test_a_mark_that_may_be_either_is_asked_for(files, cell, separator, point, comma):
    with pytest.raises(JobError, match=f"`v` holds {cell}.*Set `decimal`"):
        files.column([cell], separator=separator)
    assert files.column([cell], separator=separator, decimal=".") == ([point], [])
    assert files.column([cell], separator=separator, decimal=",") == ([comma], [])


def test_a_thousand_is_not_taken_for_one(files):
    with pytest.raises(JobError, match="Set `decimal`"):
        files.column(["1.000"], Kind.INT)


def test_a_proof_holds_for_the_whole_file(files):
    assert files.column(["2,5", "1.234"], rows=1) == (["2.5", "1234"], [])
    with pytest.raises(JobError, match="Set `decimal`"):
        files.column(["1.234", "2,5"], rows=1)


def test_a_cell_that_is_no_number_is_rejected_and_never_null(files):
    good, bad = files.column(["1.5", "2.5", "3,5", "n/a", "12 kg", "1,2,3", "#N/A"])
    assert (good, len(bad)) == (["1.5", "2.5"], 5)
    assert bad[0] == 'is not a number with "." as its `decimal` mark'


def test_one_slip_does_not_multiply_a_column_by_a_thousand(files):
    with pytest.raises(JobError, match="Set `decimal`"):
        files.column([*["1.234"] * 9, "2,5"])


def test_true_and_false_fit_an_integer(files):
    assert files.column(["TRUE", "false"], Kind.INT) == ([1, 0], [])


def test_an_id_that_a_spreadsheet_cut_short_is_rejected(files):
    good, (reason,) = files.column(["1234567890123456789", "1.2E+3", "1.23457E+18"], Kind.INT)
    assert good == [1234567890123456789, 1200]
    assert "cut short" in reason


def test_text_is_never_respelt(files):
    assert files.column(["1,5", "01/02/2024"], Kind.TEXT, decimal=",") == (["1,5", "01/02/2024"], [])


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "25/03/2024"],
        ["2/1/2024", "3/25/2024"],
        ["01.02.2024", "25.03.2024"],
        ["2024/02/01", "2024-03-25"],
        ["1 Feb 2024", "March 25, 2024"],
    ],
)
def test_dates_that_show_their_order_need_no_key(files, cells):
    assert files.column([*cells, ""], Kind.DATE) == (["2024-02-01", "2024-03-25", None], [])


@pytest.mark.parametrize("cells", [["01/02/2024"], ["25/03/2024", "03/25/2024", "01/02/2024"]])
def test_an_order_that_the_dates_do_not_show_is_asked_for(files, cells):
    with pytest.raises(JobError, match='Set `date_format` to "%d/%m/%Y" or "%m/%d/%Y"'):
        files.column(cells, Kind.DATE)


def test_date_format_also_covers_times_of_day(files):
    cells = ["01/02/2024", "01/02/2024 13:05", "1/2/2024 1:05:06 PM", "2024-02-01", "31/02/2024", "1/2/24"]
    good, bad = files.column(cells, Kind.DATETIME, date_format="%d/%m/%Y")
    assert good == [f"2024-02-01 {clock}" for clock in ("00:00:00", "13:05:00", "13:05:06", "00:00:00")]
    assert bad == ["is not a date in the `date_format` %d/%m/%Y"] * 2


def test_a_column_with_a_type_is_respelt_once(files):
    good, bad = files.column(["1.234,5", "x", "0,125"], types={"v": "decimal"}, decimal=",")
    assert (good, len(bad)) == (["1234.5", "0.125"], 1)
