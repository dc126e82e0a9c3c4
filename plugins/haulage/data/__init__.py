"""Rows in flight: their logical types, and conversions that are exact or say why not."""

from contextlib import suppress
from importlib import import_module

# A process keeps the first C++ runtime that it loads. Arrow's wheel takes the system's, which can be too old
# for a mysqlclient from conda-forge, so the driver goes first.
with suppress(ImportError):
    import_module("MySQLdb")
