"""Related rows, fetched with one query a batch and attached as a struct or a list of structs."""

from dataclasses import replace

import polars as pl

from haulage.data.batch import ROW, Batch, rejects_for
from haulage.data.convert import can_convert, convert
from haulage.data.schema import Column, Kind, Schema
from haulage.errors import JobError
from haulage.job import LookupSpec, SourceSpec
from haulage.stores.protocol import MATCH, Store, Table, TooLargeError


class Lookup:
    def __init__(self, name: str, spec: LookupSpec, store: Store, given: Schema) -> None:
        if name in given:
            raise JobError(f"The lookup `{name}` has the name of a column. Rename the lookup.")
        table = store.source(SourceSpec(conn=[store.connection.id], table=spec.table))
        if not isinstance(table, Table):
            raise JobError(f"The lookup `{name}` needs a connection that has tables, such as MySQL.")
        self.name, self.spec, self.table = name, spec, table
        for ours, theirs in spec.match.items():
            if not can_convert(given[ours], table.schema[theirs]):
                raise JobError(
                    f"The lookup `{name}` matches `{ours}` with `{theirs}`, which is of another type."
                )
        schema = table.schema
        self._fields = schema.only(
            spec.columns or [column for column in schema.names if column not in schema.hidden]
        )
        row = Column(name, Kind.STRUCT, children=self._fields.columns)
        self.column = Column(name, Kind.LIST, children=(row,)) if spec.many else row

    def check(self) -> None:
        if self.spec.many and not self.table.schema.key:
            raise JobError(
                f"{self.table.schema.owner} has no primary key to order the rows of `{self.name}` by. "
                "Add one."
            )
        self.table.require_index(list(self.spec.match.values()))

    def attach(self, batch: Batch) -> Batch:
        wanted = self._wanted(batch)
        values = wanted.drop_nulls().unique(maintain_order=True)
        try:
            page = self.table.fetch(values, self._fields.names)
        except TooLargeError as error:
            raise TooLargeError(str(error), self.name) from None
        found = page.frame
        related = pl.DataFrame([found[MATCH], found[self._fields.names].to_struct(self.name)])
        problems = page.rejects.select(
            found[MATCH].gather(page.rejects[ROW]),
            _problem=pl.format("has a row whose `{}` {}", "field", "reason"),
        )
        if self.spec.many:
            related = related.group_by(MATCH).agg(self.name)
        elif (repeated := related[MATCH].is_duplicated()).any():
            reason = pl.lit("matches more than one row; set `many: true` to get them all")
            problems = pl.concat([problems, related.filter(repeated).select(MATCH, _problem=reason)])
            related = related.filter(~repeated)

        positions = values.with_row_index(MATCH).cast({MATCH: related[MATCH].dtype})
        matches = wanted.join(positions, wanted.columns, "left", maintain_order="left")[[MATCH]]
        attached = matches.join(related, MATCH, "left", maintain_order="left")[self.name]
        if self.spec.many:
            attached = attached.fill_null(pl.lit([], attached.dtype))
        reasons = matches.join(problems.unique(MATCH), MATCH, "left", maintain_order="left")["_problem"]
        enriched = Batch(batch.frame.with_columns(attached), batch.schema.plus(self.column), batch.rejects)
        return enriched.rejecting(rejects_for(batch.frame, self.name, reasons))

    def _wanted(self, batch: Batch) -> pl.DataFrame:
        """The values to match, in the looked-up columns' types. One that does not fit can match nothing."""
        wanted = []
        for ours, theirs in self.spec.match.items():
            done = convert(
                batch.frame[ours], batch.schema[ours], replace(self.table.schema[theirs], length=None)
            )
            wanted.append(done.good_or_null.alias(theirs))
        return pl.DataFrame(wanted)
