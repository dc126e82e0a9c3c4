"""Each conversion gives the exact value, or a reason."""

from dataclasses import replace

import polars as pl
import pytest

from haulage.data.batch import ROW, Batch
from haulage.data.convert import can_convert, convert, fit
from haulage.data.schema import Column, Kind, Schema


def of(kind, **details):
    return Column("v", kind, **details)


def decimal(precision, scale, **details):
    return of(Kind.DECIMAL, precision=precision, scale=scale, **details)


def moment(scale, **details):
    return of(Kind.DATETIME, scale=scale, **details)


INT, BYTE, UNSIGNED = of(Kind.INT), of(Kind.INT, bits=8), of(Kind.INT, unsigned=True)
DOUBLE, FLOAT, BOOL = of(Kind.FLOAT), of(Kind.FLOAT, bits=32), of(Kind.BOOL)
TEXT, TYPED, BYTES, JSON = of(Kind.TEXT), of(Kind.TEXT, loose=True), of(Kind.BYTES), of(Kind.JSON)
DATE, ZERO_DATE = of(Kind.DATE), of(Kind.DATE, zero_dates=True)
INTS, BYTE_LIST = of(Kind.LIST, children=(INT,)), of(Kind.LIST, children=(BYTE,))
PAIR = of(Kind.STRUCT, children=(TEXT.named('"a"'), decimal(3, 2).named("b")))


def converted(value, given, to, lossy=False):
    """The result and the reason, beside a null that must stay one."""
    done = convert(pl.Series("v", [value, None], given.dtype), given, to, lossy)
    reasons = [None, None] if done.reasons is None else done.reasons.to_list()
    assert done.values.dtype == to.dtype and done.values[1] is None and reasons[1] is None
    return done.values.to_list()[0], reasons[0]


@pytest.mark.parametrize(
    ("value", "given", "to", "expected"),
    [
        (-128, INT, BYTE, -128),
        (2**63 - 1, UNSIGNED, INT, 2**63 - 1),
        (2**64 - 1, UNSIGNED, decimal(22, 2), "18446744073709551615.00"),
        (2**53, INT, DOUBLE, 2.0**53),
        (2**62, INT, DOUBLE, 2.0**62),
        (2.0**62, DOUBLE, INT, 2**62),
        (-0.0, DOUBLE, INT, 0),
        (0.5, DOUBLE, FLOAT, 0.5),
        (0.1, DOUBLE, decimal(3, 2), "0.10"),
        (1e-7, DOUBLE, decimal(9, 8), "0.00000010"),
        (1e22, DOUBLE, decimal(30, 0), "1" + "0" * 22),
        ("-0.50", decimal(3, 2), decimal(1, 1), "-0.5"),
        ("9" * 35 + ".000", decimal(38, 3), decimal(35, 0), "9" * 35),
        ("12.00", decimal(4, 2), BYTE, 12),
        ("0.10", decimal(3, 2), DOUBLE, 0.1),
        (True, BOOL, BYTE, 1),
        (0, INT, BOOL, False),
        ("12", TEXT, INT, 12),
        (" +007 ", TYPED, INT, 7),
        ("1.5E3", TYPED, INT, 1500),
        ("-.0", TYPED, decimal(2, 1), "0.0"),
        ("TRUE", TYPED, BYTE, 1),
        ("0.10000000000000001", TYPED, DOUBLE, 0.1),
        ("😀😀", TEXT, of(Kind.TEXT, length=2), "😀😀"),
        ("é".encode(), BYTES, TEXT, "é"),
        ("é", TEXT, of(Kind.BYTES, max_bytes=2), "é".encode()),
        ("2024-01-31", DATE, moment(3), "2024-01-31 00:00:00.000"),
        ("2024-01-31 00:00:00.000", moment(3), DATE, "2024-01-31"),
        ("2024-01-31 10:00:00.120000", moment(6), moment(2), "2024-01-31 10:00:00.12"),
        ("2024-01-01T00:30:00.5+01:00", TEXT, moment(1), "2023-12-31 23:30:00.5"),
        ("0000-00-00", ZERO_DATE, moment(0, zero_dates=True), "0000-00-00 00:00:00"),
        ("-838:59:59", of(Kind.TIME, scale=0), of(Kind.TIME, scale=2), "-838:59:59.00"),
        ("9:05", TYPED, of(Kind.TIME, scale=0), "09:05:00"),
        ("null", TEXT, JSON, "null"),
        ([1, None], INTS, JSON, "[1, null]"),
        ([], INTS, TEXT, "[]"),
        ({'"a"': "x\n", "b": "1.50"}, PAIR, JSON, '{"\\"a\\"": "x\\n", "b": 1.50}'),
    ],
)
def test_exact(value, given, to, expected):
    assert can_convert(given, to)
    assert converted(value, given, to) == (expected, None)


@pytest.mark.parametrize(
    ("value", "given", "to", "nearest"),
    [
        (2**53 + 1, INT, DOUBLE, 2.0**53),
        (0.1, DOUBLE, FLOAT, 0.10000000149011612),
        (1e-60, DOUBLE, FLOAT, 0.0),
        (2.5, DOUBLE, INT, 3),
        ("-1.005", decimal(4, 3), decimal(3, 2), "-1.01"),
        ("-0.004", decimal(4, 3), decimal(3, 2), "0.00"),
        ("0." + "3" * 20, decimal(21, 20), DOUBLE, 1 / 3),
        ("2024-01-31 10:00:00.000999", moment(6), moment(3), "2024-01-31 10:00:00.000"),
        ("2024-01-31 00:00:01", moment(0), DATE, "2024-01-31"),
        ("-00:00:00.4", of(Kind.TIME, scale=1), of(Kind.TIME, scale=0), "00:00:00"),
        ("2021-02-30", ZERO_DATE, DATE, None),
        ("0000-00-00", ZERO_DATE, replace(DATE, loose=True), None),
    ],
)
def test_only_with_lossy(value, given, to, nearest):
    assert "lossy" in converted(value, given, to)[1]
    assert converted(value, given, to, lossy=True) == (nearest, None)


@pytest.mark.parametrize(
    ("value", "given", "to", "reason"),
    [
        (128, INT, BYTE, "out of range"),
        (-1, INT, UNSIGNED, "out of range"),
        (2**63, UNSIGNED, INT, "out of range"),
        (2.0**63, DOUBLE, INT, "out of range"),
        (1e39, DOUBLE, FLOAT, "out of range"),
        (float("nan"), DOUBLE, INT, "not a number"),
        (float("inf"), DOUBLE, decimal(9, 0), "not a number"),
        (float("inf"), DOUBLE, JSON, "JSON"),
        ("9.999", decimal(4, 3), decimal(3, 2), "out of range"),
        ("-1.0", decimal(2, 1), decimal(2, 1, unsigned=True), "negative"),
        (2, INT, BOOL, "neither true nor false"),
        ("007", TEXT, INT, "would not read the same"),
        ("", TEXT, INT, "not a number"),
        ("1,5", TYPED, DOUBLE, "not a number"),
        ("1e999", TYPED, DOUBLE, "out of range"),
        ("abc", TEXT, of(Kind.TEXT, length=2), "longer than 2 characters"),
        ("éé", TEXT, of(Kind.TEXT, max_bytes=3), "longer than 3 bytes"),
        (b"\xff", BYTES, TEXT, "not UTF-8"),
        ("31/01/2024", TYPED, DATE, "not a date"),
        ("2024-01-31 24:00:00", TYPED, moment(0), "not a date"),
        ("10:60", TYPED, of(Kind.TIME, scale=0), "not a time"),
        *((text, TEXT, JSON, "not valid JSON") for text in ("", "NaN", "[1,]", "{'a': 1}", "1 2", "01")),
        ([1, 300], INTS, BYTE_LIST, "out of range"),
    ],
)
def test_not_even_with_lossy(value, given, to, reason):
    assert reason in converted(value, given, to, lossy=True)[1]


def test_no_date_is_a_number():
    assert not can_convert(DATE, INT)
    assert "is of type date" in converted("2024-01-31", DATE, INT)[1]


def test_fit_sets_a_row_aside_once_with_its_first_fault():
    given = Schema((INT.named("id"), INT.named("a"), INT.named("b")))
    wanted = Schema((INT.named("id"), BYTE.named("a"), replace(BYTE, name="b", nullable=False)), key=("id",))
    frame = pl.DataFrame({"id": [None, 1, 2, 3], "a": [1, 300, 1, None], "b": [1, 300, None, 1]})
    fitted = fit(Batch.numbered(frame, given), wanted)
    assert fitted.frame.drop(ROW).rows() == [(3, None, 1)]
    assert fitted.rejects.select(ROW, "field").rows() == [(0, "id"), (1, "a"), (2, "b")]


@pytest.mark.parametrize("unsigned", [False, True])
@pytest.mark.parametrize(
    "text", ["0.00", "-0.00", "-0.01", "99.99", "100.00", "01.50", "1.5", "1.500", "1.50\n"]
)
def test_a_decimal_converts_alike_alone_and_beside_one_that_needs_respelling(text, unsigned):
    given = Column("v", Kind.TEXT, loose=True)
    to = Column("v", Kind.DECIMAL, precision=4, scale=2, unsigned=unsigned)

    alone, beside = (convert(pl.Series(texts), given, to) for texts in ([text], [text, "+1"]))

    assert alone.good_or_null[0] == beside.good_or_null[0]
