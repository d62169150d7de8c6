"""A query as SQL that runs without deductdb."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy
from sqlalchemy.sql import quoted_name
from sqlalchemy.types import NullType

from deductdb.algebra.plan import Plan
from deductdb.analysis.catalog import ColumnType, Table
from deductdb.errors import ProgramError, UsageError
from deductdb.execution.sql import single_statement
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.dialects.postgres import PostgresDialect
from deductdb.execution.sql.dialects.sqlite import SqliteDialect
from deductdb.execution.sql.fragments import Fragment, Sql, fill_gaps, gap, indented
from deductdb.execution.sql.refusals import TOO_DEEP, Unsupported
from deductdb.execution.sql.selectables import TextSource
from deductdb.execution.sql.terms import Kind, Term, formula
from deductdb.immutable import immutable
from deductdb.options import DEFAULT_MAX_WORK
from deductdb.storage.store import Store
from deductdb.storage.stored import quote
from deductdb.values.kinds import Value
from deductdb.values.names import NOW, TODAY

_DIALECTS: Mapping[str, Callable[[], SqlDialect]] = {
    "sqlite": SqliteDialect,
    "postgresql": PostgresDialect,
}
_TOO_DEEP_FOR_SQLITE = ("parser stack overflow", "Expression tree is too large", "Recursion limit")
_ONLY_FOR_ASCII = ("lower", "upper")
"""These fail beyond ASCII. Unlike a query, exported SQL has no fallback."""
_IN_UTC = "to_char(statement_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD%s')"
_CLOCK = {
    ("sqlite", TODAY): "date('now')",
    (
        "sqlite",
        NOW,
    ): "(replace(strftime('%Y-%m-%d %H:%M:%f000', 'now'), '.000000', '') || '+00:00')",
    ("postgresql", TODAY): _IN_UTC % "",
    ("postgresql", NOW): f"(replace({_IN_UTC % ' HH24:MI:SS.US'}, '.000000', '') || '+00:00')",
}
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


@immutable
class _ExportedStatement:
    text: str
    parameters: tuple[str, ...]
    """The names of those that `{0}`, `{1}` and so on stand for."""


_TEMPLATES: WeakKeyDictionary[Plan, _ExportedStatement] = WeakKeyDictionary()


def to_sql(plan: Plan, store: Store, dialect: str | None, parameters: Mapping[str, Value]) -> str:
    name = "postgresql" if dialect == "postgres" else dialect or store.dialect
    if store.dialect == "generic":
        raise _not_exported(store)
    if name not in _DIALECTS:
        raise UsageError(f"dialect must be one of {', '.join(_DIALECTS)}, not {dialect!r}")
    with _refusing(name):
        query = _query(plan, store, name, lambda dialect, key: dialect.constant(parameters[key]))
        text = indented(query.text())
        if name == "sqlite":
            _check_depth(text, plan.tables.values())
        return text


def _not_exported(store: Store) -> UsageError:
    return UsageError(
        f"SQL is written only for tables of SQLite and PostgreSQL, not for {store.name}",
        hint="run the query instead",
    )


def _check_depth(statement: str, tables: Iterable[Table]) -> None:
    """Has SQLite compile the statement, over empty tables, since it limits how deep one nests."""
    with closing(sqlite3.connect(":memory:")) as empty:
        try:
            for table in tables:
                columns = ", ".join(quote(column.name) for column in table.columns)
                empty.execute(f"CREATE TABLE IF NOT EXISTS {quote(table.name)} ({columns})")
            empty.execute(f"EXPLAIN {statement}")
        except sqlite3.Error as error:
            if str(error).startswith(_TOO_DEEP_FOR_SQLITE):
                raise Unsupported(TOO_DEEP) from None


def to_select(plan: Plan, store: Store, parameters: Mapping[str, Value]) -> sqlalchemy.Select[Any]:
    """Reads the statement as a subquery, so that the caller's clauses apply to its answer."""
    if store.dialect == "generic":
        raise _not_exported(store)
    with _refusing(store.dialect):
        template = _template(plan, store, parameters)
        for name in template.parameters:
            _DIALECTS[store.dialect]().literal(parameters[name])  # Refuses what it cannot hold.
    values = (_bound(parameters[name]) for name in template.parameters)
    source = TextSource(template.text, *values)
    goal = plan.goals[0]
    names = (quoted_name(name, True) for name in goal.columns or ["holds"])
    columns: list[sqlalchemy.ColumnClause[Any]] = [sqlalchemy.column(name) for name in names]
    answer = sqlalchemy.select(*columns).select_from(source).subquery()
    if not goal.columns:
        return sqlalchemy.select(answer)
    return sqlalchemy.select(
        *(
            sqlalchemy.type_coerce(column, _OWN_TYPES.get(kind, NullType())).label(column.name)
            for column, kind in zip(answer.columns, goal.types, strict=True)
        )
    )


def _bound(value: Value) -> sqlalchemy.BindParameter[Any]:
    return sqlalchemy.literal(value, sqlalchemy.BigInteger() if isinstance(value, int) else None)


def _template(plan: Plan, store: Store, parameters: Mapping[str, Value]) -> _ExportedStatement:
    """The statement with gaps for its parameters. A plan is for one type of each."""
    if plan in _TEMPLATES:
        return _TEMPLATES[plan]
    places: dict[str, int] = {}

    def placeholder(dialect: SqlDialect, key: str) -> Term:
        mark = gap(places.setdefault(key, len(places)))
        kind = dialect.kind_of([type(parameters[key])])
        return Term(dialect.cast(Term(mark, Kind.NULL), kind).sql, kind)

    def written(parameter: Callable[[SqlDialect, str], Term]) -> str:
        query = _query(plan, store, store.dialect, parameter, for_sqlalchemy=True)
        return f"({query.text()}) AS answer"

    try:
        text = written(placeholder)
    except Unsupported:
        # Some functions can be written only for a constant, such as the places to round to.
        return _ExportedStatement(
            written(lambda dialect, key: dialect.constant(parameters[key])), ()
        )
    if places:
        text = fill_gaps(text.replace("{", "{{").replace("}", "}}"), "{", "}")
    template = _TEMPLATES[plan] = _ExportedStatement(text, tuple(places))
    return template


def _query(
    plan: Plan,
    store: Store,
    name: str,
    parameter: Callable[[SqlDialect, str], Term],
    for_sqlalchemy: bool = False,
) -> Sql:
    if len(plan.goals) != 1:
        raise UsageError(f"one statement answers one query, not {len(plan.goals)}")
    dialect, [goal] = _DIALECTS[name](), plan.goals
    dialect.functions = {n: f for n, f in dialect.functions.items() if n not in _ONLY_FOR_ASCII}

    def value_of(key: str) -> Term:
        """Exported SQL may be kept, as in a view, so it reads the database's own clock."""
        clock = _CLOCK.get((name, key))
        return Term(Fragment(clock), Kind.TEXT) if clock else parameter(dialect, key)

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
    writer = single_statement.SingleStatement(plan, store, dialect, value_of, most_rows)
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
