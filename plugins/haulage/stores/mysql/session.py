"""One connection: its settings, its time-outs, and what its errors mean."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import MySQLdb
from MySQLdb.connections import Connection as Driver

from haulage.errors import BadRowsError, HaulageError, JobError, TransientError
from haulage.stores.connection import Connection

_TIMEOUT = 120
_TRANSIENT = {
    *(1205, 1213, 1412, 1615, 1180, 3101),  # lock wait, deadlock, changed definition, failed commit
    *(1040, 1203, 1226, 1053, 1317, 1927, 3169, 4031),  # server full, stopping, or it ended our session
    *(1158, 1159, 1160, 1161, 2002, 2003, 2005, 2006, 2013, 2014, 2027, 2055),  # the network
}
_BAD_ROW = {
    *(1048, 1264, 1265, 1292, 1365, 1366, 1406, 1416, 1690, 1118, 3140, 3157, 3643, 3752),  # a value
    *(1062, 1451, 1452, 1644, 3819, 4025),  # a constraint or a trigger
}
_ADVICE = {
    1044: "Grant the account what it lacks.",
    1045: "Check the connection's login and password.",
    1046: "Set the connection's schema, or write the table as database.table.",
    1049: "Create the database, or correct the connection's schema.",
    1054: "Check the names in `where` and `query`.",
    1064: "Check the SQL in `where` and `query`.",
    1142: "Grant the account what it lacks.",
    1143: "Grant the account what it lacks, or list only the `columns` that it may read.",
    1290: "Point the connection at a server that takes writes.",
    2002: "Check the connection's host and port, and that the server is up.",
    2003: "Check the connection's host and port, and that the server is up.",
    2005: "Check the connection's host.",
    2026: "Check `ssl` and `ssl_mode` in the connection's extra.",
}
# Zero dates and a zero in an AUTO_INCREMENT column are values like any other.
_MODE = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"
# The user's `where` is written for a server with these.
_KEPT_MODES = "ANSI_QUOTES", "PIPES_AS_CONCAT", "HIGH_NOT_PRECEDENCE", "IGNORE_SPACE"


def timeout_of(connection: Connection) -> int:
    """How many seconds of silence end a session, on our side and on the server's."""
    try:
        return max(1, int(connection.extra.get("read_timeout") or _TIMEOUT))
    except (TypeError, ValueError):
        raise JobError(f"`read_timeout` in the extra of `{connection.id}` must be whole seconds.") from None


def connect(connection: Connection, batch_folder: str | None, patient: bool) -> Driver:
    """With a `batch_folder`, the server may ask for the files in it, and for no other."""
    extra = connection.extra
    timeout = 0 if patient else timeout_of(connection)
    settings: dict[str, Any] = {
        "host": connection.host or "localhost",
        "port": connection.port or 3306,
        "user": connection.login,
        "password": connection.password,
        "database": connection.schema,
        "unix_socket": extra.get("unix_socket"),
        "connect_timeout": int(extra.get("connect_timeout", 10)),
        "read_timeout": timeout,
        "write_timeout": timeout,
        "local_infile_dir": batch_folder,
        **_tls(connection),
    }
    driver = Driver(
        **{name: value for name, value in settings.items() if value},
        charset="utf8mb4",
        conv={},
        use_unicode=False,
        autocommit=True,
        multi_statements=False,
        local_infile=False,
    )
    kept = ", ".join(f"IF(FIND_IN_SET('{mode}', @@sql_mode), '{mode}', NULL)" for mode in _KEPT_MODES)
    driver.query(
        f"SET time_zone = '+00:00', sql_mode = CONCAT_WS(',', '{_MODE}', {kept}), sql_safe_updates = 0, "
        "sql_select_limit = 18446744073709551615, sql_quote_show_create = 1, "
        # Texts that differ only past this many bytes would otherwise sort as equal, and paging skip one.
        f"max_sort_length = 4096, lock_wait_timeout = {_TIMEOUT // 2}"
        # Past this memory, MySQL answers a long list of keys by scanning the table.
        + ("" if is_mariadb(driver) else ", range_optimizer_max_mem_size = 0")
        # Or a session that was cut off without a word keeps its locks from its successor for hours.
        + "".join(f", {name}_timeout = {timeout}" for name in ("wait", "net_read", "net_write") if timeout)
    )
    # No gap locks between partitions, and a read-back that sees what another attempt has committed.
    driver.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
    return driver


def is_mariadb(driver: Driver) -> bool:
    return "MariaDB" in driver.get_server_info()


def _tls(connection: Connection) -> dict[str, Any]:
    """Any TLS setting makes TLS a must, and a CA makes the certificate's check one."""
    extra = connection.extra
    if extra.get("iam"):
        raise JobError(f"`{connection.id}` logs in with IAM, which Haulage cannot. Give it a password.")
    given = extra.get("ssl") or {}
    try:
        given = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        raise JobError(
            f'`ssl` in the extra of `{connection.id}` must be JSON, such as {{"ca": "ca.pem"}}.'
        ) from None
    files = {name: extra[f"ssl_{name}"] for name in ("ca", "cert", "key") if extra.get(f"ssl_{name}")}
    files |= given if isinstance(given, dict) else {}
    implied = "VERIFY_CA" if files.keys() & {"ca", "capath"} else "REQUIRED" if given or files else ""
    return {"ssl": files, "ssl_mode": str(extra.get("ssl_mode") or implied).upper()}


def meaning_of(error: MySQLdb.Error, connection: Connection, writing: bool) -> HaulageError:
    code, text = error.args if len(error.args) == 2 else (0, str(error))
    said = f"MySQL at `{connection.id}` said: {str(text).rstrip('.')} (error {code})."
    message = f"{said} {_ADVICE.get(code, '')}".strip()
    # A TLS connection that breaks is reported as a TLS error, as a bad certificate is.
    broken_tls = code == 2026 and any(word in text for word in ("eof", "reset", "00000000", "0A000126"))
    if code in _TRANSIENT or broken_tls or isinstance(error, MySQLdb.InterfaceError):
        return TransientError(message)
    if writing and code in _BAD_ROW:
        return BadRowsError(f"was refused by the target (MySQL error {code})", detail=text)
    return JobError(message)


@contextmanager
def translated(connection: Connection, writing: bool = False) -> Iterator[None]:
    try:
        yield
    except MySQLdb.Error as error:
        raise meaning_of(error, connection, writing) from None
