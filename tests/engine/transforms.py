"""Transforms that the tests' jobs name."""

import polars as pl

on_call = []
"""Each is called once, in the middle of a batch."""


def scores(filings):
    while on_call and filings.height:
        on_call.pop()()
    totals = filings.with_columns(
        total=pl.col("figures").list.eval(pl.element().struct.field("amount")).list.sum()
    )
    lines = totals.explode("figures", empty_as_null=False).select(
        "id", "total", pl.col("figures").struct.unnest()
    )
    return lines.rename({"amount": "score"})


def divide(rows):
    return rows.with_columns(pl.Series("inverse", [1 / n for n in rows["n"]], dtype=pl.Float64))


def renumber(rows):
    return rows.with_columns(pl.col("id") + 1000)


def drop_key(rows):
    return rows.drop("id")


def twice(rows):
    return pl.concat([rows, rows.with_columns(pl.col("n").replace(2, 99))])


def row_by_row(rows):
    return pl.DataFrame([{"id": row["id"], "half": row["n"] / 2} for row in rows.iter_rows(named=True)])
