"""Names and text as nGQL, and rows as requests. Every user's byte passes through one of these escapes."""

from collections.abc import Iterator
from functools import reduce
from operator import add

import polars as pl

from haulage.data.runs import runs
from haulage.errors import JobError

Parts = list[pl.Series | str]
"""What each row's text is made of, in order."""

# A raw NUL zeroes the text after it, and \000 before a digit is a syntax error.
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\0": "\\u0000"}
_HEX_ESCAPES = {f"{raw.encode().hex()} ": escape.encode().hex() for raw, escape in _ESCAPES.items()}
_SPECIAL = r'[\\"\n\x00]'
_MAX_NAME_BYTES = 4096

REQUEST_BYTES = 1 << 20
REQUEST_ROWS = 10_000
"""Larger requests are no faster, and the server holds each in memory many times over."""


def quoted_name(name: str) -> str:
    if not name or "." in name or "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
        raise JobError(
            f"NebulaGraph takes no name that is empty, huge, or holds a dot or a NUL, so not {name[:80]!r}. "
            "Choose another; a field is renamed with AS in `select`."
        )
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`").replace("\n", "\\n") + "`"


def quoted_text(text: str) -> str:
    return '"' + text.translate(str.maketrans(_ESCAPES)) + '"'


def quoted(values: pl.Series) -> pl.Series:
    """String literals of text or bytes. They are text unless some value is not UTF-8."""
    try:
        text = values.cast(pl.String)
    except pl.exceptions.ComputeError:
        # Polars replaces only in text, so the bytes are escaped as hexadecimal pairs.
        pairs = values.bin.encode("hex").str.replace_all("..", "$0 ").str.replace_many(_HEX_ESCAPES)
        return ("22" + pairs.str.replace_all(" ", "", literal=True) + "22").str.decode("hex")
    return concatenated(['"', escaped(text), '"'])


def escaped(text: pl.Series) -> pl.Series:
    # Most columns need no escape, and one search is five times as fast as a replacement in each value.
    return text.str.replace_many(_ESCAPES) if text.str.join("").str.contains(_SPECIAL).item() else text


def concatenated(parts: Parts) -> pl.Series:
    literals = [pl.lit(part) for part in parts]
    if any(isinstance(part, pl.Series) and part.dtype == pl.Binary for part in parts):
        return pl.select(reduce(add, (literal.cast(pl.Binary) for literal in literals))).to_series()
    return pl.select(pl.concat_str(literals)).to_series()


def sizes(items: pl.Series) -> pl.Series:
    return items.cast(pl.Binary).bin.size().cast(pl.Int64)


def listed(items: pl.Series, room: int) -> Iterator[bytes]:
    """Comma-separated lists of the items, each of at most `room` bytes unless it is of one item."""
    for _, some in runs(items, min(room, REQUEST_BYTES), REQUEST_ROWS, overhead=1):
        yield b",".join(some) if some.dtype == pl.Binary else some.str.join(",").item().encode()
