"""MySQL and MariaDB, through mysqlclient."""

from haulage.stores.mysql.store import MySQLStore

__all__ = ["MySQLStore"]
