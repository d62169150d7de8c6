"""Statements compiled for a driver, which can be run again with other parameters."""

from collections.abc import Mapping, Sequence

from deductdb.execution.sql.callbacks import Callback, CallbackDialect
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.dialects.postgres import PostgresDialect
from deductdb.execution.sql.fragments import Fragment, Sql, fill_gaps, gap
from deductdb.execution.sql.terms import Kind, Term
from deductdb.immutable import immutable
from deductdb.values.kinds import Value


@immutable
class SqlStatement:
    sql: str
    parameters: Sequence[str] = ()
    """The plan's names for the placeholders p0, p1 and so on."""
    callbacks: Sequence[Callback] = ()

    def arguments(self, values: Mapping[str, Value]) -> dict[str, Value]:
        return {f"p{place}": values[name] for place, name in enumerate(self.parameters)}


class StatementBuilder:
    """Collects the placeholders of a statement, which suits any values of the same kinds."""

    def __init__(self, dialect: SqlDialect, values: Mapping[str, Value]) -> None:
        self.dialect = dialect
        self._values = values
        self._placeholders: dict[str, Sql] = {}

    def placeholder(self, name: str) -> Sql:
        return self._placeholders.setdefault(name, gap(len(self._placeholders)))

    def parameter(self, name: str) -> Term:
        kind = self.dialect.kind_of([type(self._values[name])])
        return Term(self.dialect.cast(Term(self.placeholder(name), Kind.NULL), kind).sql, kind)

    def finish(self, template: str, *parts: Sql) -> SqlStatement:
        sql = Fragment(template, *parts).text()
        if not isinstance(self.dialect, PostgresDialect):
            sql = fill_gaps(sql, ":p")
        elif self._placeholders:
            sql = fill_gaps(sql.replace("%", "%%"), "%(p", ")s")
        callbacks = self.dialect.callbacks if isinstance(self.dialect, CallbackDialect) else ()
        return SqlStatement(sql, tuple(self._placeholders), callbacks)
