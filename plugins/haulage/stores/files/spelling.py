"""Turns the numbers and dates of one file, as people wrote them, into their plain form."""

from collections.abc import Mapping
from dataclasses import dataclass

from haulage.data.batch import Batch
from haulage.data.checked import Checked
from haulage.data.schema import Column, Kind
from haulage.stores.files.dates import Dates
from haulage.stores.files.numerals import Numerals
from haulage.stores.loose import blank_as_null

_NUMBERS = (Kind.INT, Kind.FLOAT, Kind.DECIMAL)
_MOMENTS = (Kind.DATE, Kind.DATETIME)


@dataclass(frozen=True)
class Spelling:
    """What one batch proves about a decimal mark or a date's order holds for the rest of the file."""

    numerals: Numerals
    dates: Dates

    def plain(self, batch: Batch, wanted: Mapping[str, Column]) -> Batch:
        """With the loose cells that go to these columns respelt, less the rows that cannot be."""
        wanted = {name: to for name, to in wanted.items() if batch.schema[name].loose}
        if not wanted:
            return batch
        cells = {name: blank_as_null(batch.frame[name], to) for name, to in wanted.items()}
        numeric = {name: to for name, to in wanted.items() if to.kind in _NUMBERS}
        done = {name: Checked(values) for name, values in cells.items()}
        done |= self.numerals.plain({name: cells[name] for name in numeric}, numeric)
        done |= {name: self.dates.plain(cells[name]) for name, to in wanted.items() if to.kind in _MOMENTS}
        return batch.with_checked(done)
