"""Writes to MySQL.

Inserts and updates say IGNORE, so that one bad row costs no more statements: the server skips or alters it
with a warning. Skipped rows are rejected here. The engine's read-back finds altered ones, and rolls back.
Neither REPLACE nor ON DUPLICATE KEY UPDATE is used, since both touch a row that clashes on another index.
"""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import polars as pl

from haulage.data.batch import Batch, all_rejects, no_rejects, rejects_for
from haulage.data.schema import Column, Kind
from haulage.errors import BadRowsError, JobError
from haulage.stores.mysql.catalog import MySQLTable
from haulage.stores.mysql.ddl import UNFINISHED, NewTable
from haulage.stores.mysql.json_numbers import at_risk
from haulage.stores.mysql.sending import Statements
from haulage.stores.mysql.values import definition_of, text_literal, value_sizes, write_batch_file
from haulage.stores.protocol import Difference, Shape
from haulage.stores.sql.target import SqlTarget

if TYPE_CHECKING:
    from haulage.stores.mysql.store import MySQLStore

Warnings = list[tuple[int, str]]

_INDEX_BYTES_A_ROW, _BUFFER_SHARE = 50, 4
_LOAD_DATA_FROM = 50
_DUPLICATE, _NO_PARTITION = 1062, 1526
_SKIPPED = {_DUPLICATE, _NO_PARTITION, 1451, 1452, 3819, 4025}
_DEPRECATED = {1287, 1681, 3719, 3778}
_NO_TRANSACTIONS = {"myisam", "memory", "aria", "csv", "archive", "blackhole", "mrg_myisam"}
_STATEMENT_ROOM = 1 << 16


class MySQLTarget(SqlTarget):
    store: "MySQLStore"

    def __init__(self, store: "MySQLStore", shape: Shape) -> None:
        super().__init__(store, shape)
        self._new = NewTable(store, shape)

    def new_column(self, field: Column) -> Column:
        return self._new.column(field)

    def create_sql(self) -> list[str]:
        named = [
            (self.store.quote(key.name) if key.name else "", key) for key in self.shape.fields.foreign_keys
        ]
        keys = [f"CONSTRAINT {name} {self.foreign_key_sql(key)}" for name, key in named]
        return [self._new.create_sql(self.table, keys, self._indexes_outgrow_memory)]

    @property
    def _indexes_outgrow_memory(self) -> bool:
        """Until they do, keeping them up row by row is quicker than building them at the end."""
        others = sum(not index.unique for index in self.shape.fields.indexes)
        room = int(self.store.variables["innodb_buffer_pool_size"]) // _BUFFER_SHARE
        return self.expected_rows * others * _INDEX_BYTES_A_ROW > room

    def add_column_sql(self, field: Column) -> str:
        return f"ALTER TABLE {self.table} ADD COLUMN {self._new.column_sql(field)}"

    def change_column_advice(self, stored: Column, field: Column | None) -> str:
        wanted = definition_of(self._new.column(field) if field else stored).type
        not_null = " NOT NULL" if field and not stored.nullable else ""
        return f"run: ALTER TABLE {self.table} MODIFY {self.store.quote(stored.name)} {wanted}{not_null};"

    def define(self, statements: Sequence[str]) -> None:
        with self.store.patient() as store:
            # A parent table may be created after its child.
            store.query("SET foreign_key_checks = 0")
            for statement in statements:
                try:
                    store.query(statement)
                except JobError as error:
                    raise JobError(f"{error} The statement was: {statement}") from None

    @property
    def _loads_files(self) -> bool:
        return self.store.variables["local_infile"] == "ON" and self.store.batch_file is not None

    def check(self) -> list[str]:
        table = self.stored.definition if self.stored else None
        if isinstance(table, MySQLTable) and table.engine.lower() in _NO_TRANSACTIONS:
            raise JobError(
                f"{self.label} is a {table.engine} table, which cannot take back a row that it altered. "
                f"Run: ALTER TABLE {self.table} ENGINE=InnoDB;"
            )
        notes = super().check()
        if self.store.variables["local_infile"] != "ON":
            notes.append(
                f"local_infile is off at `{self.store.connection.id}`, so rows go in by INSERT. "
                "LOAD DATA is faster: SET GLOBAL local_infile = ON;"
            )
        return notes

    def encode(self, batch: Batch) -> Batch:
        batch = super().encode(batch)
        for column in self.schema:
            values, definition = batch.frame[column.name], definition_of(column)
            if column.kind is Kind.FLOAT:
                batch = batch.rejecting_where(
                    ~values.is_finite(), column.name, "is not a number that MySQL holds"
                )
            elif definition.charset in ("utf8", "utf8mb3"):
                reason = "has a character, such as an emoji, that the target's 3-byte utf8 cannot hold"
                batch = batch.rejecting_where(
                    values.str.contains("[\U00010000-\U0010ffff]"), column.name, reason
                )
        if batch.frame.estimated_size() > self.store.packet_bytes - _STATEMENT_ROOM:
            batch = batch.rejecting(self._too_large(batch.frame))
        return batch

    def _too_large(self, rows: pl.DataFrame) -> pl.DataFrame:
        sizes = value_sizes(rows, self.schema.columns)
        over = sizes.sum_horizontal() > self.store.packet_bytes - _STATEMENT_ROOM
        largest = [max(row, key=lambda name: row[name] or 0) for row in sizes.filter(over).to_dicts()]
        reason = f"makes the row larger than the target's max_allowed_packet of {self.store.packet_bytes}"
        return rejects_for(rows.filter(over), pl.Series(largest, dtype=pl.String), reason)

    def write(self, difference: Difference) -> pl.DataFrame:
        self._check_foreign_keys_or_not()
        return super().write(difference)

    def delete(self, keys: pl.DataFrame) -> None:
        self._check_foreign_keys_or_not()
        super().delete(keys)

    def _check_foreign_keys_or_not(self) -> None:
        if self.shape.whole_database:
            self.store.query("SET foreign_key_checks = 0")

    @property
    def _statements(self) -> Statements:
        return Statements(self.store, self.rows)

    def _run(self, statements: Iterable[str]) -> Warnings:
        return [warning for statement in statements for warning in self.store.write(statement)]

    def insert(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        names = self.rows.sql_names([column.name for column in columns])
        if (
            rows.height >= _LOAD_DATA_FROM
            and self._loads_files
            and not self._statements.large_rows(rows, columns)
            and (warnings := self._load(rows, columns, names)) is not None
        ):
            self._correct_json(rows, columns)
        else:
            warnings = self._run(self._statements.inserts(rows, columns))
        return self._skipped(self.absent(rows), warnings) if self._explains(warnings) else no_rejects()

    def _load(self, rows: pl.DataFrame, columns: Sequence[Column], names: Sequence[str]) -> Warnings | None:
        """None if the temporary folder has no room for the batch."""
        path = self.store.batch_file
        assert path
        try:
            into = write_batch_file(rows, columns, names, path)
            file = text_literal(str(path))
            return self.store.write(
                f"LOAD DATA LOCAL INFILE {file} IGNORE INTO TABLE {self.table} CHARACTER SET utf8mb4 {into}"
            )
        except OSError:
            return None
        finally:
            path.unlink(missing_ok=True)

    def _correct_json(self, rows: pl.DataFrame, columns: Sequence[Column]) -> None:
        """LOAD DATA has only the JSON parser, which may change long numbers."""
        for column in (column for column in columns if definition_of(column).base == "json"):
            if (risky := rows.filter(at_risk(rows[column.name]))).height:
                self.update(self.compare(risky).changed, [column])

    def update(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        warnings = self._run(self._statements.updates(rows, columns))
        rows = rows.drop(Difference.FIELD, strict=False)
        if self.store.is_mariadb and self.stored and sum(index.unique for index in self.stored.indexes) > 1:
            return self._clashes(self.compare(rows).changed, columns)
        return (
            self._skipped(self.compare(rows).changed, warnings) if self._explains(warnings) else no_rejects()
        )

    def _clashes(self, rows: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
        """MariaDB gives no warning for an update that clashes. Without IGNORE it names the index."""
        rejects = []
        for row in rows.iter_slices(1):
            try:
                self._run(self._statements.updates(row, columns, "UPDATE"))
            except BadRowsError as error:
                if error.detail.startswith("Duplicate entry"):
                    rejects.append(self._skipped(row, [(_DUPLICATE, error.detail)]))
        return all_rejects(rejects)

    def _explains(self, warnings: Warnings) -> bool:
        """Whether rows were skipped, and for that reason alone are not as we sent them."""
        codes = {code for code, _ in warnings} - _DEPRECATED
        if codes & _SKIPPED and codes - _SKIPPED:
            raise BadRowsError("was refused by the target", detail=warnings[0][1])
        return bool(codes & _SKIPPED)

    def _skipped(self, rows: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
        causes = [self._cause(code, text) for code, text in warnings if code in _SKIPPED]
        distinct = set(causes) - {None}
        if len(causes) != rows.height and len(distinct) > 1:
            raise BadRowsError("was refused by the target", detail=warnings[0][1])
        if len(causes) != rows.height:
            causes = [next(iter(distinct), None)] * rows.height
        fields, reasons = (
            pl.Series([cause and cause[at] for cause in causes], dtype=pl.String) for at in (0, 1)
        )
        return all_rejects([rejects_for(rows, fields, reasons)])

    def _cause(self, code: int, text: str) -> tuple[str, str] | None:
        """The field and the reason. None for a key that is taken, which is the engine's to settle."""
        if code == _NO_PARTITION:
            return "", "falls in none of the target table's partitions"
        if code != _DUPLICATE:
            return "".join(
                re.findall(r"FOREIGN KEY \(`([^`]+)`", text)
            ), f"was refused by the target: {text.rstrip('.')}"
        named = text.rpartition(" for key '")[2].removesuffix("'")
        indexes = self.stored.indexes if self.stored else ()
        index = next(
            (index for index in indexes if named == index.name or named.endswith(f".{index.name}")), None
        )
        if index and set(index.columns) == {self.rows.stored_names[name] for name in self.key}:
            return None
        reason = f"clashes with another row on the unique index {index.name if index else named}"
        return ", ".join(index.columns) if index else "", reason

    def finish(self) -> None:
        stored = self.store.describe(self.shape.spec.name)
        if stored and isinstance(stored.definition, MySQLTable) and stored.definition.comment == UNFINISHED:
            with self.store.patient() as store:
                # The default of 1 MB makes MySQL sort an index in many more passes.
                store.query("/*!80027 SET innodb_ddl_buffer_size = 67108864 */")
            self.define([self._new.finish_sql(self.table, {index.name for index in stored.indexes})])
