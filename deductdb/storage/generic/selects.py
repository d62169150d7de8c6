"""SQLAlchemy's selects as relations."""

from dataclasses import replace
from typing import Any

from sqlalchemy import SelectBase, select, types
from sqlalchemy.dialects import registry

from deductdb.analysis.catalog import ColumnType
from deductdb.storage.connection import Connection, DialectName
from deductdb.storage.spellings import read_as
from deductdb.storage.stored import StoredTable

_BYTES = {"sqlite": "x'{}'", "postgresql": "decode('{}', 'hex')"}
_TYPES: dict[type, ColumnType] = {
    types.Boolean: "boolean",
    types.Integer: "integer",
    types.String: "text",
    types.DateTime: "timestamp",
    types.Date: "date",
    types.Time: "time",
    types.Uuid: "uuid",
}


def describe_select(connection: Connection, name: str, query: SelectBase) -> StoredTable:
    """SQLite does not know the types of the columns, but SQLAlchemy does."""
    table = connection.describe_query(name, _standalone(query, connection.dialect))
    if connection.dialect != "sqlite":
        return table
    kinds = [_type_of(column.type) for column in query.subquery().columns]
    return replace(table, columns=tuple(map(read_as, table.columns, kinds)))


def _type_of(declared: types.TypeEngine[Any]) -> ColumnType:
    return next((kind for base, kind in _TYPES.items() if isinstance(declared, base)), "any")


def _standalone(query: SelectBase, dialect: DialectName) -> str:
    """The SQL of a query, with its parameters written out."""
    columns = query.subquery().columns
    labelled = select(*(column.label(name) for name, column in columns.items()))
    compiler = registry.load(dialect)(paramstyle="named")

    class WithBytes(compiler.statement_compiler):  # type: ignore[name-defined]
        """SQLAlchemy writes bytes as text, which equals no blob."""

        def render_literal_value(self, value: object, type_: object) -> Any:
            if isinstance(value, bytes | bytearray | memoryview):
                return _BYTES[dialect].format(value.hex())
            return super().render_literal_value(value, type_)

    compiler.statement_compiler = WithBytes
    # Snapshots set standard_conforming_strings, which a dialect learns only by connecting.
    compiler._backslash_escapes = False
    return str(labelled.compile(dialect=compiler, compile_kwargs={"literal_binds": True}))
