"""The transform of the `score_filings` job: a frame in, a frame out, and no I/O."""

import polars as pl


def score(filings: pl.DataFrame) -> pl.DataFrame:
    """One row for each metric of each filing, scored as its share of the filing's total.

    A filing without figures yields no rows, and a total of zero gives no score.
    """
    total = pl.col("amount").sum().over("id")
    return (
        filings.filter(pl.col("figures").list.len() > 0)
        .explode("figures")
        .select("id", pl.col("figures").struct.field("metric", "amount"))
        .group_by("id", "metric", maintain_order=True)
        .agg(pl.col("amount").cast(pl.Int64).sum())
        .select("id", "metric", score=pl.when(total != 0).then(pl.col("amount") / total), total=total)
    )
