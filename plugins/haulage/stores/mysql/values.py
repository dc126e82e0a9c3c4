"""Values between frames and MySQL's text: what to select, how to read it, and how to write it."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from haulage.data.checked import Checked, patched
from haulage.data.convert import utf8_text
from haulage.data.schema import Column, Kind
from haulage.stores.mysql.catalog import MySQLColumn
from haulage.stores.mysql.json_numbers import at_risk, exact_numbers

ANY_SIZE = 4 << 20
"""What to assume of a value that has no limit."""
_ESCAPES = {"\\": "\\\\", "'": "\\'", "\0": "\\0"}
_FILE_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\0": "\\0"}
_X_IN_POINT = 9, 17
_PLAIN = MySQLColumn("", "", "")


def definition_of(column: Column) -> MySQLColumn:
    return column.definition if isinstance(column.definition, MySQLColumn) else _PLAIN


def selected(column: Column, name: str) -> str:
    """An expression whose bytes hold the whole value."""
    definition = definition_of(column)
    if column.kind is Kind.FLOAT:
        # A point holds the number's own bytes. As text a FLOAT has six digits, and a DOUBLE is slow to print.
        return f"POINT({name}, 0e0)"
    if definition.base == "bit" or (column.kind is Kind.DECIMAL and "zerofill" in definition.type):
        return f"{name} + 0"
    if column.kind is Kind.TEXT and not (definition.charset or "utf").startswith(("utf", "latin1")):
        # A character that Unicode lacks would come as a question mark. As a stray byte it rejects its row.
        text = f"CONVERT({name} USING utf8mb4)"
        lost = f"CHAR_LENGTH(REPLACE({text}, '?', '')) < CHAR_LENGTH(REPLACE({name}, '?', ''))"
        return f"IF({lost}, x'ff', CAST({text} AS BINARY))"
    return name


def largest_row(columns: Sequence[Column]) -> int:
    def largest(column: Column) -> int:
        if definition_of(column).base in ("enum", "set"):
            return len(definition_of(column).type)
        if column.kind in (Kind.TEXT, Kind.BYTES, Kind.JSON):
            return min(ANY_SIZE, column.max_bytes or 4 * (column.length or ANY_SIZE)) + 16
        return 40

    return sum(map(largest, columns))


def value_sizes(rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """In bytes, of the columns that can be long."""
    long = (rows[column.name] for column in columns if column.kind in (Kind.TEXT, Kind.BYTES, Kind.JSON))
    return pl.DataFrame(
        [values.cast(pl.Binary).bin.size().cast(pl.Int64) for values in long]
        or pl.zeros(rows.height, pl.Int64, eager=True)
    )


def parse(chunks: Sequence[pa.StructArray], columns: Sequence[Column]) -> list[Checked]:
    """From the driver's bytes, a struct a row."""
    return list(map(_typed, pa.concat_arrays(chunks).flatten(), columns))


def _typed(raw: pa.LargeBinaryArray, column: Column) -> Checked:
    match column.kind:
        case Kind.BYTES:
            return Checked(pl.Series(raw))
        case Kind.INT:
            return Checked(pl.Series(raw.cast(pa.uint64() if column.dtype == pl.UInt64 else pa.int64())))
        case Kind.FLOAT:
            x = pl.Series(pc.binary_slice(raw, *_X_IN_POINT))
            return Checked(x.bin.reinterpret(dtype=pl.Float64).cast(column.dtype))
    return utf8_text(pl.Series(raw))


def literals(values: pl.Series, column: Column) -> pl.Series:
    match column.kind:
        case Kind.BYTES:
            return "x'" + values.bin.encode("hex") + "'"
        case Kind.FLOAT:
            text = values.cast(pl.Float64).cast(pl.String)
            return text.zip_with(text.str.contains("e").fill_null(True), text + "e0")
        case Kind.INT | Kind.DECIMAL | Kind.BOOL:
            return values.cast(pl.String)
        case Kind.JSON if definition_of(column).base == "json":
            return _documents(values)
        case Kind.TEXT | Kind.JSON:
            return _quoted(values)
    return "'" + values + "'"


def text_literal(text: str) -> str:
    return "'" + text.translate(str.maketrans(_ESCAPES)) + "'"


def _quoted(texts: pl.Series) -> pl.Series:
    return "'" + _escaped(texts, _ESCAPES) + "'"


def _escaped(texts: pl.Series, escapes: dict[str, str]) -> pl.Series:
    # Looking costs a third of replacing, and most columns have nothing to escape.
    needed = texts.str.contains(f"[{pl.escape_regex(''.join(escapes))}]").any()
    return texts.str.replace_many(escapes) if needed else texts


def _documents(texts: pl.Series) -> pl.Series:
    def with_exact_numbers(text: str) -> str:
        numbers = "".join(f", {text_literal(path)}, {sql}" for path, sql in exact_numbers(text))
        parsed = f"CAST({text_literal(text)} AS JSON)"
        return f"JSON_REPLACE({parsed}{numbers})" if numbers else parsed

    risky = at_risk(texts)
    return patched(texts, risky, with_exact_numbers).zip_with(risky, "CAST(" + _quoted(texts) + " AS JSON)")


def write_batch_file(rows: pl.DataFrame, columns: Sequence[Column], names: Sequence[str], path: Path) -> str:
    """Writes rows for LOAD DATA, and returns the statement's list of columns."""
    cells, into, assignments = [], [], []
    for at, (column, name) in enumerate(zip(columns, names, strict=True)):
        values, base = rows[column.name], definition_of(column).base
        if column.kind is Kind.BYTES or base == "bit":
            assignments.append(
                f"{name} = " + (f"CAST(@v{at} AS UNSIGNED)" if base == "bit" else f"UNHEX(@v{at})")
            )
            values, name = values if base == "bit" else values.bin.encode("hex"), f"@v{at}"
        elif column.kind in (Kind.TEXT, Kind.JSON):
            values = _escaped(values, _FILE_ESCAPES)
        elif column.kind is Kind.FLOAT:
            values = values.cast(pl.Float64)
        elif base == "year":
            values = values.cast(pl.String).str.zfill(4)  # The text "0" is the year 2000.
        cells.append(values)
        into.append(name)
    pl.DataFrame(cells).write_csv(
        path, include_header=False, separator="\t", null_value="\\N", quote_style="never"
    )
    return f"({', '.join(into)})" + (f" SET {', '.join(assignments)}" if assignments else "")
