import pytest
import xlsxwriter

from haulage.data.convert import fit
from haulage.data.keys import Span
from haulage.data.schema import Column, Kind, Schema
from haulage.job import SourceSpec
from haulage.stores.files import FileSource


class Files:
    """A folder of files, read as the engine reads them."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="data.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def workbook(self, sheets, name="data.xlsx"):
        """A cell is a value, or (value, number format), or (formula, None, result)."""
        with xlsxwriter.Workbook(self.folder / name, {"default_date_format": "dd/mm/yyyy"}) as book:
            for title, rows in (sheets if isinstance(sheets, dict) else {"Data": sheets}).items():
                sheet = book.add_worksheet(title)
                for row, cells in enumerate(rows):
                    for column, cell in enumerate(cells):
                        value, style, *result = cell if isinstance(cell, tuple) else (cell, None)
                        sheet.write(
                            row, column, value, style and book.add_format({"num_format": style}), *result
                        )
        return name

    def source(self, file, other_file=None, **keys):
        return FileSource(SourceSpec(file=file, **keys), self.folder, {}, other_file)

    def read(self, file, into=None, rows=1000, **keys):
        """The rows, and the rejects as (row, field, reason). `into` gives the kinds of a target's columns."""
        spans = self.source(file, **keys).split(lambda _: 1, Span())
        good, bad = [], []
        for span in spans:
            source = self.source(file, **keys)
            source.pin(spans)
            names = [name for name in source.schema.names if name not in source.schema.hidden]
            wanted = {name: Column(name, (into or {}).get(name, source.schema[name].kind)) for name in names}
            for page in source.read(span, rows):
                batch = source.respelt(page.batch, wanted)
                batch = fit(batch, Schema(tuple(wanted.values()))) if into else batch
                good += batch.frame.select(names).rows()
                lines = page.frame["source_row"]
                bad += sorted((lines[at], field, reason) for at, field, reason, _ in batch.rejects.rows())
        return good, bad

    def column(self, cells, kind=Kind.DECIMAL, separator="\t", **keys):
        """One column of a CSV file, into a target column of this kind."""
        lines = [f"id{separator}v", *(f"{at}{separator}{cell}" for at, cell in enumerate(cells))]
        good, bad = self.read(self.write("\n".join(lines)), {"v": kind}, **keys)
        return [value for _, value in good], [reason for _, _, reason in bad]


@pytest.fixture
def files(haulage):
    return Files(haulage.jobs_dir)
