"""SQLAlchemy's selects as relations."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import BindParameter, SelectBase, select, types
from sqlalchemy.dialects import registry

from deductdb.analysis.catalog import ColumnType
from deductdb.immutable import immutable
from deductdb.storage.connection import Connection, Connector, Route
from deductdb.storage.memory import MemoryTable
from deductdb.storage.spellings import read_as
from deductdb.storage.stored import StoredTable

_BYTES = {"sqlite": "x'{}'", "postgresql": "decode('{}', 'hex')", "generic": "unhex('{}')"}
_TYPES: dict[type, ColumnType] = {
    types.Boolean: "boolean",
    types.Integer: "integer",
    types.String: "text",
    types.DateTime: "timestamp",
    types.Date: "date",
    types.Time: "time",
    types.Uuid: "uuid",
}


@immutable
class CompiledSelect:
    sql: str
    types: tuple[ColumnType, ...]

    def describe(self, connection: Connection, name: str) -> StoredTable:
        """Only PostgreSQL says the types of the columns, but SQLAlchemy knows them too."""
        table = connection.describe_query(name, self.sql)
        if connection.dialect == "postgresql":
            return table
        return replace(table, columns=tuple(map(read_as, table.columns, self.types)))


class RegisteredSelect:
    """A select that each query runs as the caller's Session would run it at that moment."""

    def __init__(self, statement: SelectBase, names: Sequence[str]) -> None:
        self._statement = statement
        self._names = names
        self._last: tuple[object, CompiledSelect] | None = None

    def resolve(self, connector: Connector, connection: Connection) -> CompiledSelect | MemoryTable:
        """Its SQL or, if the Session sends it to another database, its rows."""
        route = connector.route(self._statement)
        if route.elsewhere is None:
            return self._compile(route, connection)
        with route.elsewhere as other, other.snapshot():
            table = self._compile(route, other).describe(other, "")
            columns: list[list[Any]] = [[] for _ in table.columns]
            for batch in other.read(table, range(len(columns)), threads=1):
                for column, values in zip(columns, batch.columns, strict=True):
                    assert isinstance(values, list)
                    column.extend(values)
        return MemoryTable(self._names, columns, [column.type for column in table.columns])

    def _compile(self, route: Route, connection: Connection) -> CompiledSelect:
        statement, lender = route.statement, connection.lender
        options = {
            **statement.get_execution_options(),
            **(lender.get_execution_options() if lender else {}),
            **route.options,
        }
        schemas = dict(options.get("schema_translate_map") or {})
        key, last = (statement, schemas, connection.dialect), self._last
        if last and last[0] == key:
            return last[1]
        columns = statement.subquery().columns
        labelled = select(*(c.label(name) for c, name in zip(columns, self._names, strict=True)))
        # SQLAlchemy looks for loader criteria only on the outermost statement.
        criteria = [each for each in statement._with_options if each._is_criteria_option]
        sql, is_constant = _standalone(labelled.options(*criteria), connection, schemas)
        compiled = CompiledSelect(sql, tuple(_type_of(column.type) for column in columns))
        self._last = (key, compiled) if is_constant else None
        return compiled


def _type_of(declared: types.TypeEngine[Any]) -> ColumnType:
    return next((kind for base, kind in _TYPES.items() if isinstance(declared, base)), "any")


def _standalone(
    query: SelectBase, connection: Connection, schemas: Mapping[str | None, str | None]
) -> tuple[str, bool]:
    """The SQL with its parameters written out, and whether none of them is a callable."""
    lender = connection.lender
    if connection.dialect == "generic":
        dialect = copy.copy(lender.dialect)
    else:
        dialect = registry.load(connection.dialect)(paramstyle="named")
        # Snapshots set standard_conforming_strings, which a dialect learns only by connecting.
        dialect._backslash_escapes = False
        dialect.default_schema_name = lender.dialect.default_schema_name if lender else "main"
    callables = []

    class LiteralCompiler(dialect.statement_compiler):  # type: ignore[name-defined]
        def visit_bindparam(self, parameter: BindParameter[Any], **options: Any) -> Any:
            callables.append(parameter.callable)
            return super().visit_bindparam(parameter, **options)

        def render_literal_value(self, value: object, type_: object) -> Any:
            """SQLAlchemy writes bytes as text, which equals no blob."""
            if isinstance(value, bytes | bytearray | memoryview):
                return _BYTES[connection.dialect].format(value.hex())
            return super().render_literal_value(value, type_)

    dialect.statement_compiler = LiteralCompiler
    compiled = query.compile(
        dialect=dialect,
        schema_translate_map=schemas or None,
        render_schema_translate=bool(schemas),
        compile_kwargs={"literal_binds": True},
    )
    return str(compiled), not any(callables)
