"""A query as SQL that runs without deductdb."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy
from sqlalchemy.types import NullType

from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import ColumnType, Table
from deductdb.errors import ProgramError, UsageError
from deductdb.execution.sql import single_statement
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.dialects.postgres import PostgresDialect
from deductdb.execution.sql.dialects.sqlite import SqliteDialect
from deductdb.execution.sql.fragments import alchemy_dialect, indented
from deductdb.execution.sql.refusals import TOO_DEEP, Unsupported
from deductdb.execution.sql.terms import Kind, Term, formula
from deductdb.execution.sql.translator import Query
from deductdb.options import DEFAULT_MAX_WORK
from deductdb.storage.store import Store
from deductdb.values.kinds import Value

_DIALECTS: Mapping[str, Callable[[], SqlDialect]] = {
    "sqlite": SqliteDialect,
    "postgresql": PostgresDialect,
}
_TOO_DEEP_FOR_SQLITE = ("parser stack overflow", "Expression tree is too large", "Recursion limit")
_ONLY_FOR_ASCII = ("lower", "upper")
"""These fail beyond ASCII. Unlike a query, exported SQL has no fallback."""
_OWN_TYPES: Mapping[ColumnType, sqlalchemy.types.TypeEngine[Any]] = {
    "boolean": sqlalchemy.Boolean(),
    "date": sqlalchemy.Date(),
    "time": sqlalchemy.Time(),
    "timestamp": sqlalchemy.DateTime(),
    "timestamptz": sqlalchemy.DateTime(timezone=True),
    "uuid": sqlalchemy.Uuid(),
}
_AS_SQLALCHEMY_STORES: Mapping[ColumnType, str] = {
    "uuid": "replace({0}, '-', '')",
    "time": "substr({0} || '.000000', 1, 15)",
    "timestamp": "substr({0} || '.000000', 1, 26)",
    "timestamptz": "substr(replace({0}, '+00:00', '') || '.000000', 1, 26)",
}
"""In SQLite, so that the caller can join and compare them with its own columns and objects."""


def to_sql(plan: Plan, store: Store, dialect: str | None, parameters: Mapping[str, Value]) -> str:
    name = "postgresql" if dialect == "postgres" else dialect or store.dialect
    if name not in _DIALECTS:
        raise UsageError(f"dialect must be one of {', '.join(_DIALECTS)}, not {dialect!r}")
    with _refusing(name):
        query = _query(plan, store, name, parameters)
        text = indented(str(query.compile(dialect=alchemy_dialect(name, "named"))))
        if name == "sqlite":
            _check_depth(text, plan.tables.values())
        return text


def _check_depth(statement: str, tables: Iterable[Table]) -> None:
    """Has SQLite compile the statement, over empty tables, since it limits how deep one nests."""
    quoted = alchemy_dialect("sqlite", "named").identifier_preparer.quote_identifier
    with closing(sqlite3.connect(":memory:")) as empty:
        try:
            for table in tables:
                columns = ", ".join(quoted(column.name) for column in table.columns)
                empty.execute(f"CREATE TABLE IF NOT EXISTS {quoted(table.name)} ({columns})")
            empty.execute(f"EXPLAIN {statement}")
        except sqlite3.Error as error:
            if str(error).startswith(_TOO_DEEP_FOR_SQLITE):
                raise Unsupported(TOO_DEEP) from None


def to_select(plan: Plan, store: Store, parameters: Mapping[str, Value]) -> Query:
    """Reads the statement as a subquery, so that the caller's clauses apply to its answer."""
    with _refusing(store.dialect):
        answer = _query(plan, store, store.dialect, parameters, for_sqlalchemy=True).subquery()
    goal = plan.goals[0]
    if not goal.columns:
        return sqlalchemy.select(answer)
    return sqlalchemy.select(
        *(
            sqlalchemy.type_coerce(column, _OWN_TYPES.get(kind, NullType())).label(column.name)
            for column, kind in zip(answer.columns, goal.types, strict=True)
        )
    )


def _query(
    plan: Plan,
    store: Store,
    name: str,
    parameters: Mapping[str, Value],
    for_sqlalchemy: bool = False,
) -> Query:
    if len(plan.goals) != 1:
        raise UsageError(f"one statement answers one query, not {len(plan.goals)}")
    dialect, [goal] = _DIALECTS[name](), plan.goals
    dialect.functions = {n: f for n, f in dialect.functions.items() if n not in _ONLY_FOR_ASCII}

    def in_own_type(term: Term, place: int) -> Term:
        declared = goal.types[place]
        if name == "sqlite":
            stored = _AS_SQLALCHEMY_STORES.get(declared)
            return formula(stored, Kind.ANY, term) if stored else term
        if declared not in _OWN_TYPES or term.kind is Kind.ANY:
            return term
        inner = "CAST({0} AS integer)" if declared == "boolean" else "{0}"
        return formula(f"CAST({inner} AS {declared})", Kind.ANY, term)

    most_rows = single_statement.most_rows(DEFAULT_MAX_WORK)
    writer = single_statement.SingleStatement(
        plan, store, dialect, lambda key: dialect.constant(parameters[key]), most_rows
    )
    return writer.query(goal, in_own_type if name == "postgresql" or for_sqlalchemy else None)


@contextmanager
def _refusing(dialect: str) -> Iterator[None]:
    try:
        yield
    except (Unsupported, RecursionError) as error:
        refusal = error if isinstance(error, Unsupported) else Unsupported(TOO_DEEP)
        raise ProgramError(
            f"this query cannot be one {_DIALECTS[dialect]().name} statement: {refusal}",
            refusal.position,
            "run it instead; --into (materialize in Python) writes the answer to a table",
        ) from None
