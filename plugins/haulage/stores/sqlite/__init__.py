"""SQLite, through Python's own module."""

from haulage.stores.sqlite.store import SQLiteStore

__all__ = ["SQLiteStore"]
