"""The transform of the flagged job."""

import polars as pl


def score(filings: pl.DataFrame) -> pl.DataFrame:
    figures = filings.explode("figures").select("id", pl.col("figures").struct.field("metric", "amount"))
    return figures.select("id", "metric", score=pl.col("amount") * 2, total=pl.col("amount").sum().over("id"))
