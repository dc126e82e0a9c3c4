"""How far a watermark may go: to the newest row, but never past a transaction that is still open."""

from datetime import datetime, timedelta

from haulage.data.schema import Column, Kind
from haulage.errors import JobError
from haulage.job import SourceSpec
from haulage.stores.mysql.values import definition_of
from haulage.stores.sql.store import SqlStore

EPOCH = datetime(1970, 1, 1)
_MARGIN = timedelta(seconds=2)
"""Transactions are timed in whole seconds, and a statement takes its time just before it opens one."""

# Where clocks go back within the hour, local time is about to repeat.
_CLOCKS = """SELECT UTC_TIMESTAMP(6), LEAST(
    CONVERT_TZ(UTC_TIMESTAMP(6), '+00:00', @@global.time_zone),
    CONVERT_TZ(UTC_TIMESTAMP(6) + INTERVAL 1 HOUR, '+00:00', @@global.time_zone) - INTERVAL 1 HOUR)"""
# trx_started is in the system's zone, whatever the session's is.
_OLDEST = """SELECT MAX(TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', 'SYSTEM')))
    FROM information_schema.innodb_trx WHERE trx_autocommit_non_locking = 0"""


def moment_sql(column: Column, moment: datetime) -> str:
    if column.kind is Kind.INT:
        return str((moment - EPOCH) // timedelta(seconds=1))
    # A coarser column stamps a later row with an earlier time.
    width = 10 if column.kind is Kind.DATE else 20 + column.scale if column.scale else 19
    return f"'{moment.isoformat(' ', 'microseconds')[:width]}'"


def settled_until(store: SqlStore, relation: str, column: Column, spec: SourceSpec) -> datetime | None:
    definition, name = definition_of(column), store.quote(column.name)
    utc, local = map(datetime.fromisoformat, store.query(_CLOCKS)[0])
    is_instant = definition.base == "timestamp" or column.kind is Kind.INT
    by_server = "on update" in definition.extra
    now = utc if is_instant else local if by_server else min(utc, local)

    past = f"{name} <= {moment_sql(column, now)} AND {name} > {moment_sql(column, EPOCH)}"
    newest = store.query(f"SELECT MAX({name}) FROM {relation} WHERE {past}")[0][0]
    # Asked after the newest row, so that a transaction is either seen here or committed before we read.
    age = _oldest_transaction(store, spec)
    if newest is None:
        return None
    stamp = (
        EPOCH + timedelta(seconds=int(newest)) if column.kind is Kind.INT else datetime.fromisoformat(newest)
    )
    if age is not None and not (is_instant or by_server):
        # We do not know the writers' zone, only that the newest row is not ahead of their clock.
        stamp -= age + _MARGIN
    return min(stamp, now - (age or timedelta()) - _MARGIN)


def _oldest_transaction(store: SqlStore, spec: SourceSpec) -> timedelta | None:
    fix = "set `overlap` to the longest that a transaction can take, such as `overlap: 10m`"
    try:
        seconds = store.query(_OLDEST)[0][0]
    except JobError:
        if spec.overlap is None:
            raise JobError(
                f"The account of `{store.connection.id}` cannot see open transactions, "
                f"so `changed_at` could miss a row that commits late. Grant it PROCESS, or {fix}."
            ) from None
        return None
    replicating = (
        "SELECT 1 FROM information_schema.processlist WHERE user = 'system user' AND command <> 'Daemon'"
    )
    if spec.overlap is None and (
        store.query("SELECT @@read_only")[0][0] not in ("0", "OFF") or store.query(replicating)
    ):
        raise JobError(
            f"`{store.connection.id}` is a replica, which cannot see the transactions that are open on its "
            "primary, so `changed_at` could miss a row that commits late. "
            f"Read from the primary, or {fix}."
        )
    return None if seconds is None else timedelta(seconds=max(0, int(seconds)))
