"""Finds the rows that make a whole batch fail, by halving it."""

from collections.abc import Callable
from typing import TypeVar

import polars as pl

from haulage.data.batch import ROW, all_rejects, rejects_for
from haulage.errors import BadRowsError, JobError

T = TypeVar("T")

_PROBES = 30
_PROBE_FROM = 200


def isolated(rows: pl.Series, work: Callable[[pl.Series | None], T]) -> tuple[list[T], pl.DataFrame]:
    """The results of `work` on the good ones among these ROW numbers, and rejects for the others.

    `work` gets the numbers to work on, or None for all.
    """
    try:
        return [work(None)], all_rejects([])
    except BadRowsError as error:
        rows, failure = rows.unique().sort(), error
    results: list[T] = []
    rejects: list[pl.DataFrame] = []

    def attempt(part: pl.Series) -> None:
        try:
            results.append(work(part))
        except BadRowsError as error:
            halve(part, error)

    def halve(part: pl.Series, error: BadRowsError) -> None:
        if len(part) > 1:
            attempt(part[: len(part) // 2])
            attempt(part[len(part) // 2 :])
        elif len(part):
            rejects.append(rejects_for(part.to_frame(ROW), error.field, error.reason, error.detail or None))
        else:
            raise _every_row_fails(error)

    # Halving costs two tries a row where every row is bad, so first make sure that some row is good.
    for row in rows.gather_every(len(rows) // _PROBES) if len(rows) >= _PROBE_FROM else ():
        attempt(rows.filter(rows == row))
        rows = rows.filter(rows != row)
        if results:
            attempt(rows)
            break
    else:
        if rejects:
            raise _every_row_fails(failure)
        halve(rows, failure)
    return results, all_rejects(rejects)


def only(frame: pl.DataFrame, rows: pl.Series | None) -> pl.DataFrame:
    return frame if rows is None else frame.filter(frame[ROW].is_in(rows.implode()))


def _every_row_fails(error: BadRowsError) -> JobError:
    subject = f"`{error.field}` " if error.field else ""
    return JobError(
        f"Every row that was tried failed in the same way: {subject}{error.reason}. {error.detail}".strip()
    )
