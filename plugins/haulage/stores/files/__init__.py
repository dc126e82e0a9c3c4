"""CSV, Excel and Parquet files as a source."""

from haulage.stores.files.source import FileSource

__all__ = ["FileSource"]
