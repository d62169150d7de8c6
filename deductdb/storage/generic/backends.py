"""What SQLAlchemy leaves to each database: its catalog, its isolation, and stopping a statement."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from deductdb.analysis.catalog import ColumnType
from deductdb.storage.connection import TableName
from deductdb.storage.generic import values
from deductdb.storage.stored import StoredColumn

_DUCKDB_TYPES: dict[str, tuple[ColumnType, str]] = {
    **{
        f"{sign}{name}": ("integer", values.EXACT_NUMBER)
        for sign in ("", "U")
        for name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
    },
    "BOOLEAN": ("boolean", ""),
    "DOUBLE": ("float", values.EXACT_NUMBER),
    "FLOAT": ("float", values.SINGLE),
    "VARCHAR": ("text", values.PLAIN_TEXT),
    "BLOB": ("bytes", ""),
    "UUID": ("uuid", values.CAST_TEXT),
    # As Python's objects, they would lose their nanoseconds and their infinities.
    "DATE": ("date", values.CAST_CALENDAR),
    "TIME": ("time", values.CAST_TEXT),
    "TIMESTAMP": ("timestamp", values.CAST_CALENDAR),
    **{f"TIMESTAMP_{unit}": ("timestamp", values.CAST_TEXT) for unit in ("S", "MS", "NS")},
    "TIMESTAMP WITH TIME ZONE": ("timestamptz", values.CAST_TEXT),
}


class AnyDatabase:
    """Uses only SQLAlchemy's reflection."""

    def __init__(self, lender: sqlalchemy.Connection) -> None:
        self.lender = lender

    def isolate(self) -> None:
        """Has a statement on a connection from a pool read one committed state."""
        with suppress(NotImplementedError):
            levels = self.lender.dialect.get_isolation_level_values(self.lender.connection)
            if "SERIALIZABLE" in levels:
                self.lender.execution_options(isolation_level="SERIALIZABLE")

    def schema(self) -> str | None:
        """The default schema now. SQLAlchemy remembers only that of its first connection."""
        with suppress(NotImplementedError, AttributeError):
            return self.lender.dialect._get_default_schema_name(self.lender)
        return None

    def table_names(self, schema: str | None) -> Mapping[str, TableName]:
        inspector = sqlalchemy.inspect(self.lender)
        names = inspector.get_table_names(schema)
        with suppress(NotImplementedError):
            names += inspector.get_view_names(schema)
        return {name: (None, name) for name in names}

    def columns(self, name: TableName, schema: str | None) -> list[StoredColumn]:
        reflected = sqlalchemy.inspect(self.lender).get_columns(name[1], schema)
        mysql = isinstance(self, MariaDB)
        return [values.column_of(each["name"], each["type"], mysql=mysql) for each in reflected]

    def is_view(self, name: TableName, schema: str | None) -> bool:
        with suppress(NotImplementedError):
            return name[1] in sqlalchemy.inspect(self.lender).get_view_names(schema)
        return False

    def stop(self, *, own_transaction: bool) -> None:
        """Ends the running statement, from another thread, if the database has a way."""


class MariaDB(AnyDatabase):
    """And MySQL."""

    def __init__(self, lender: sqlalchemy.Connection) -> None:
        super().__init__(lender)
        if "deductdb_id" not in lender.info:
            lender.info["deductdb_id"] = lender.exec_driver_sql("SELECT CONNECTION_ID()").scalar()
        self._id = int(lender.info["deductdb_id"])

    def isolate(self) -> None:
        """SERIALIZABLE would lock the rows."""
        self.lender.execution_options(isolation_level="REPEATABLE READ")

    def stop(self, *, own_transaction: bool) -> None:
        # The engine's own pool may have no connection left.
        pool = self.lender.engine.pool.recreate()
        with suppress(SQLAlchemyError):
            other = pool.connect()
            try:
                other.cursor().execute(f"KILL QUERY {self._id}")
            finally:
                other.invalidate()


class DuckDB(AnyDatabase):
    """Its dialect reflects with PostgreSQL's catalog, of which DuckDB has only a part."""

    def __init__(self, lender: sqlalchemy.Connection) -> None:
        super().__init__(lender)
        self._driver: Any = lender.connection.driver_connection

    def isolate(self) -> None:
        """Each transaction has a snapshot."""

    def _rows(self, sql: str, **arguments: object) -> list[Any]:
        return list(self.lender.execute(sqlalchemy.text(sql), arguments))

    def schema(self) -> str | None:
        return str(self._rows("SELECT current_database() || '.' || current_schema()")[0][0])

    def _listing(self) -> list[Any]:
        return self._rows(
            "SELECT table_schema, table_name, table_type = 'VIEW',"
            " table_schema = current_schema() OR table_catalog = 'temp'"
            " FROM information_schema.tables WHERE table_catalog IN (current_database(), 'temp')"
            " ORDER BY ALL"
        )

    def table_names(self, schema: str | None) -> Mapping[str, TableName]:
        names: dict[str, TableName] = {}
        for home, name, _, visible in self._listing():
            if visible:
                names[name] = (None, name)
            names.setdefault(f"{home}.{name}", (None if visible else home, name))
        return names

    def is_view(self, name: TableName, schema: str | None) -> bool:
        return any(view and table == name[1] for _, table, view, _ in self._listing())

    def columns(self, name: TableName, schema: str | None) -> list[StoredColumn]:
        quote = self.lender.dialect.identifier_preparer.quote_identifier
        table = ".".join(map(quote, filter(None, name)))
        described = self.lender.exec_driver_sql(f"DESCRIBE {table}")
        return [_duckdb_column(column, declared) for column, declared, *_ in described]

    def stop(self, *, own_transaction: bool) -> None:
        """An interruption fails the transaction, so the caller's is left to finish."""
        if own_transaction:
            self._driver.interrupt()


def _duckdb_column(name: str, declared: str) -> StoredColumn:
    kind, trait = _DUCKDB_TYPES.get(declared, ("text", values.CAST_TEXT))
    if declared.startswith("DECIMAL(") and declared.endswith(")"):
        kind, trait = "decimal", values.decimal_trait(int(declared[:-1].partition(",")[2]))
    return StoredColumn(name, kind, declared=trait)


def backend_of(lender: sqlalchemy.Connection) -> AnyDatabase:
    known = {"mysql": MariaDB, "mariadb": MariaDB, "duckdb": DuckDB}
    return known.get(lender.dialect.name, AnyDatabase)(lender)
