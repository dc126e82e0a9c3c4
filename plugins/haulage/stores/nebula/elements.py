"""The statements that read and write the rows of one tag or one edge type."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import ClassVar

import polars as pl

from haulage.stores.nebula.client import Rows
from haulage.stores.nebula.fields import DST, RANK, SRC, VID, Field
from haulage.stores.nebula.ngql import Parts, concatenated, escaped, listed, quoted_name, quoted_text, sizes
from haulage.stores.nebula.space import Space, Word

KEY_PAGE_ROWS = 250_000
_PROBE_IDS = 500
"""Enough to reach all of a hundred partitions, or nearly."""
_KEY_FUNCTIONS = {VID: "id(vertex)", SRC: "src(edge)", DST: "dst(edge)", RANK: "rank(edge)"}


class Elements(ABC):
    word: ClassVar[Word]
    noun: ClassVar[str]
    _INSERT: ClassVar[str]
    _DELETE: ClassVar[str]

    def __init__(self, space: Space, name: str, key: Sequence[Field]) -> None:
        self.space, self.name, self.key = space, name, list(key)
        self._label = quoted_name(name)

    @abstractmethod
    def _identity(self, literals: Sequence[Parts]) -> Parts:
        """The parts that name a row, from the literals of its key."""

    @abstractmethod
    def _is_ours(self) -> str | None:
        """A test of whether a row that the server yields is one of these, if it may not be."""

    def fetch(self, keys: pl.DataFrame, properties: Sequence[Field] = ()) -> pl.DataFrame:
        """The key and these properties of the rows that exist, in any order."""
        return self._asked(f"FETCH PROP ON {self._label} ", self._identities(keys), "", properties)

    def values(self, rows: pl.DataFrame, properties: Sequence[Field]) -> pl.Series:
        """Each row as an entry of an INSERT's list."""
        literals = [part for field in properties for part in (",", field.literals(rows[field.name]))]
        return concatenated([*self._named(rows), ":(", *literals[1:], ")"])

    def insert(self, rows: pl.DataFrame, properties: Sequence[Field], overwrite: bool = True) -> pl.DataFrame:
        """Returns the rows that no request can hold."""
        names = ", ".join(quoted_name(field.name) for field in properties)
        head = f"{self._INSERT} {'' if overwrite else 'IF NOT EXISTS '}{self._label}({names}) VALUES "
        values = self.values(rows, properties)
        fits = sizes(values) <= self._room(head)
        self._change(head, values.filter(fits))
        return rows.filter(~fits)

    def delete(self, keys: pl.DataFrame) -> None:
        self._change(self._DELETE.format(self._label), self._identities(keys))

    def listing(self) -> Iterator[pl.DataFrame]:
        """Every key, through an index. LOOKUP cannot start at a key, so a page is the keys of one hash."""
        total = self.space.run(f"{self.lookup} | YIELD count(*) AS n")[0][0]
        pages = -(-total // KEY_PAGE_ROWS)
        columns = [f"$-.c{at}" for at in range(len(self._readings(())))]
        kept = ", ".join(f"{column} AS c{at}" for at, column in enumerate(columns))
        text = " + ".join(f"toString({column})" for column in columns[: len(self.key)])
        for page in range(pages):
            which = f"abs(hash({text}) % {pages}) == {page}"
            yield self._frame(self.space.run(f"{self.lookup} | YIELD {kept} WHERE {which}"), ())

    @property
    def lookup(self) -> str:
        return f"LOOKUP ON {self._label}{self._yielding(())}"

    def probe(self, properties: Sequence[Field]) -> str:
        """A read that needs every service to know these properties, and leaders for its ids."""
        numbers = pl.int_range(_PROBE_IDS, eager=True)
        keys = pl.DataFrame(
            {
                f.name: numbers.cast(pl.String).str.tail(f.max_bytes) if f.max_bytes else numbers
                for f in self.key
            }
        )
        return f"FETCH PROP ON {self._label} {','.join(self._identities(keys))}{self._yielding(properties)}"

    def _named(self, rows: pl.DataFrame) -> Parts:
        def literal(field: Field) -> Parts:
            values = rows[field.name]
            return ['"', escaped(values), '"'] if field.max_bytes else [field.literals(values)]

        return self._identity([*map(literal, self.key)])

    def _identities(self, keys: pl.DataFrame) -> pl.Series:
        return concatenated(self._named(keys))

    def _readings(self, properties: Sequence[Field]) -> list[str]:
        return [
            *(_KEY_FUNCTIONS[field.name] for field in self.key),
            *(field.reading(f"{self._label}.{quoted_name(field.name)}") for field in properties),
            *filter(None, [self._is_ours()]),
        ]

    def _yielding(self, properties: Sequence[Field]) -> str:
        return " YIELD " + ", ".join(f"{text} AS c{at}" for at, text in enumerate(self._readings(properties)))

    def _asked(self, head: str, items: pl.Series, clause: str, properties: Sequence[Field]) -> pl.DataFrame:
        tail = clause + self._yielding(properties)
        requests = (head.encode() + some + tail.encode() for some in listed(items, self._room(head + tail)))
        frames = [self._frame(self.space.run(request), properties) for request in requests]
        return pl.concat(frames or [self._frame([], properties)], rechunk=True)

    def _frame(self, rows: Rows, properties: Sequence[Field]) -> pl.DataFrame:
        fields = [*self.key, *properties]
        if self._is_ours():
            rows = [*filter(itemgetter(-1), rows)]
        return pl.DataFrame([field.read([*map(itemgetter(at), rows)]) for at, field in enumerate(fields)])

    def _change(self, head: str, items: pl.Series) -> None:
        for some in listed(items, self._room(head)):
            self.space.run(head.encode() + some)

    def _room(self, around: str) -> int:
        return self.space.client.extras.max_request_bytes - len((self.space.use + around).encode())


class Vertices(Elements):
    word, noun = "TAG", "tag"
    _INSERT = "INSERT VERTEX"
    # DELETE VERTEX would take the vertex's other tags too.
    _DELETE = "DELETE TAG {} FROM "

    def _identity(self, literals: Sequence[Parts]) -> Parts:
        return literals[0]

    def _is_ours(self) -> str:
        # FETCH also yields a vertex that has only other tags.
        return f"{quoted_text(self.name)} IN labels(vertex)"


class Edges(Elements):
    word, noun = "EDGE", "edge type"
    _INSERT = "INSERT EDGE"
    _DELETE = "DELETE EDGE {} "

    def _identity(self, literals: Sequence[Parts]) -> Parts:
        source, destination, *rank = literals
        ends: Parts = [*source, "->", *destination]
        return [*ends, "@", *rank[0]] if rank else ends

    def _is_ours(self) -> str | None:
        # A job without ranks has no say over edges of another rank.
        return None if self.key[-1].name == RANK else "rank(edge) == 0"

    def at(self, ends: pl.Series) -> pl.DataFrame:
        """The keys of the edges that leave these vertices, or if the series is `_dst`, that reach them."""
        direction = " REVERSELY" if ends.name == DST else ""
        return self._asked("GO FROM ", self.key[0].literals(ends), f" OVER {self._label}{direction}", ())

    def with_missing_end(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Those of these edges that start or end at an id that has no tag."""
        end, head, tail = self.key[0], "FETCH PROP ON * ", " YIELD id(vertex) AS c0"
        ids = end.literals(pl.concat([keys[SRC], keys[DST]]).unique())
        replies = (
            self.space.run(head + some.decode() + tail) for some in listed(ids, self._room(head + tail))
        )
        found = end.read([vid for rows in replies for (vid,) in rows]).implode()
        return keys.filter(~(keys[SRC].is_in(found) & keys[DST].is_in(found)))
