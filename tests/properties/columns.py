"""Random MySQL column types. Each has its values as SQL, and says how to read one from any store."""

import json
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from hypothesis import strategies as st

from tests.hazards.jobs import EXACT_COLLATION


@dataclass(frozen=True, repr=False)
class Type:
    sql: str
    literals: st.SearchStrategy
    plain: Callable = lambda value: value
    """Makes what the drivers return for one value equal."""
    selected: str = "{}"
    can_be_key: bool = True

    def __repr__(self):
        return self.sql


def number(value):
    return Decimal(str(value))


def moment(value):
    return datetime.fromisoformat(str(value))


def duration(value):
    hours, minutes, seconds = value.removeprefix("-").split(":")
    return (int(hours) * 3600 + int(minutes) * 60 + Decimal(seconds)) * (-1 if value[0] == "-" else 1)


def double(value):
    return struct.pack("d", value)


def text_sql(text):
    return f"_utf8mb4 x'{text.encode().hex()}'"


def bytes_sql(raw):
    return f"x'{raw.hex()}'"


def integer(name, bits, unsigned):
    least = 0 if unsigned else -(2 ** (bits - 1))
    greatest = least + 2**bits - 1
    values = st.integers(least, greatest) | st.sampled_from([least, greatest])
    return Type(name + " unsigned" * unsigned, values.map(str), number)


def decimal(precision, scale):
    scale = min(scale, precision)
    digits = st.integers(1 - 10**precision, 10**precision - 1)
    return Type(
        f"decimal({precision},{scale})", digits.map(lambda n: f"{Decimal(f'{n}e-{scale}'):f}"), number
    )


def floats(width):
    # SQLite has no negative zero.
    finite = st.floats(width=width, allow_nan=False, allow_infinity=False)
    return finite.map(lambda value: value + 0.0)


def floating(width):
    return Type({32: "float", 64: "double"}[width], floats(width).map("{:.17e}".format), double, "{} * 1e0")


def moments(name, scale):
    years = (1971, 2037) if name == "timestamp" else (1, 9999)
    values = st.datetimes(datetime(years[0], 1, 1), datetime(years[1], 12, 31))
    literals = values.map(lambda value: repr(value.isoformat(" ", "microseconds")[: 20 + scale].rstrip(".")))
    return Type(f"{name}({scale})", literals, moment)


def times(scale):
    def literal(ticks):
        seconds, fraction = divmod(abs(ticks), 10**scale)
        return (
            f"'{'-' * (ticks < 0)}{seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}.{fraction:0{scale}}'"
        )

    most = (839 * 3600 - 1) * 10**scale
    return Type(f"time({scale})", st.integers(-most, most).map(literal), duration, "CAST({} AS CHAR)")


AWKWARD = st.sampled_from("aAbá \t\n\r\0\\'\"N,%_?$.")
ALPHABETS = {
    "utf8mb4_general_ci": AWKWARD | st.characters(codec="utf-8"),
    "utf8mb4_unicode_ci": AWKWARD | st.characters(codec="utf-8"),
    EXACT_COLLATION: AWKWARD | st.characters(codec="utf-8"),
    "utf8mb3_bin": AWKWARD | st.characters(codec="utf-8", max_codepoint=0xFFFF),
    "latin1_swedish_ci": AWKWARD | st.characters(codec="cp1252"),
    "gbk_chinese_ci": AWKWARD | st.sampled_from("中文啊乗"),
}


def text(name, collation):
    literals = st.text(ALPHABETS[collation], max_size=12).map(text_sql)
    return Type(f"{name} COLLATE {collation}", literals, can_be_key="char" in name)


def binary(name):
    return Type(name, st.binary(max_size=12).map(bytes_sql), can_be_key="binary" in name)


def members(name, words):
    numbers = st.integers(1, len(words)) if name == "enum" else st.integers(0, 2 ** len(words) - 1)
    return Type(f"{name}({', '.join(map(repr, words))})", numbers.map(str))


def bit(size):
    return Type(f"bit({size})", st.integers(0, 2**size - 1).map(str), number, "{} + 0")


WORDS = st.text(AWKWARD | st.sampled_from("é😀"), max_size=4)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | floats(64) | WORDS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(WORDS.filter(lambda w: "\0" not in w), inner, max_size=3)
    ),
    max_leaves=5,
)
JSON = Type(
    "json",
    st.lists(DOCUMENTS, max_size=2).map(lambda value: text_sql(json.dumps(value))),
    lambda value: json.loads(value) if isinstance(value, str) else value,
    can_be_key=False,
)
POINTS = st.tuples(floats(64), floats(64)).map(lambda xy: "POINT({:.17e}, {:.17e})".format(*xy))


def types(digits=65, second_digits=6):
    """Within what a target holds without `lossy`."""
    sizes = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
    words = st.lists(st.sampled_from(["b", "a", "2", "10", "z y", "é"]), min_size=1, unique=True)
    return st.one_of(
        st.builds(
            lambda name, unsigned: integer(name, sizes[name], unsigned),
            st.sampled_from(list(sizes)),
            st.booleans(),
        ),
        st.builds(decimal, st.integers(1, digits), st.integers(0, 30)),
        st.builds(floating, st.sampled_from([32, 64])),
        st.builds(moments, st.sampled_from(["datetime", "timestamp"]), st.integers(0, second_digits)),
        st.builds(times, st.integers(0, 6)),
        st.builds(
            text,
            st.sampled_from(["varchar(12)", "char(12)", "text", "longtext"]),
            st.sampled_from(list(ALPHABETS)),
        ),
        st.builds(binary, st.sampled_from(["varbinary(12)", "binary(12)", "blob"])),
        st.builds(members, st.sampled_from(["enum", "set"]), words),
        st.builds(bit, st.integers(1, 64)),
        st.just(Type("date", st.dates().map(lambda day: repr(day.isoformat())), moment)),
        st.just(Type("year", (st.just(0) | st.integers(1901, 2155)).map(str), number, "{} + 0")),
        st.just(JSON),
        st.just(Type("geometry", POINTS, can_be_key=False)),
    )
