"""PostgreSQL, where each column of a derived relation needs one type."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from deductdb.algebra.plan import Define, Reduce
from deductdb.analysis.catalog import Column
from deductdb.execution.sql.dialects.base import PLACEHOLDER_MIDDLE, SqlDialect, float_total
from deductdb.execution.sql.dialects.postgres_functions import (
    FUNCTIONS,
    SQL_TYPES,
    as_numeric,
    by_code_point,
    divide,
    one_kind,
    typed,
)
from deductdb.execution.sql.fragments import Fragment, Sql
from deductdb.execution.sql.refusals import NO_LISTS, Unsupported
from deductdb.execution.sql.terms import EXACT_AS_FLOAT, NUMBERS, Kind, Term, formula, outside
from deductdb.storage.postgres.schema import column_of_type
from deductdb.storage.stored import StoredColumn, quote, value_sql
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.compare import COMPARISONS
from deductdb.values.kinds import Value

_KIND_OF_COLUMN = {
    "integer": Kind.INTEGER,
    "boolean": Kind.INTEGER,
    "float": Kind.FLOAT,
    "decimal": Kind.DECIMAL,
    "bytes": Kind.BYTES,
    "any": Kind.ANY,
}
_CHOICES = {"if": 1, "coalesce": 0, "least": 0, "greatest": 0}
"""The functions that give one of their arguments, from this place on."""
_EXAMPLES: dict[Kind, Value] = {Kind.TEXT: "", Kind.BYTES: b""}
_EQUAL_AS_READ = frozenset({"bool", "uuid", "date", "timestamp", "timestamptz"})
_INTEGER_TYPES = frozenset({"int2", "int4"})
_ORDERED_AS_READ = _EQUAL_AS_READ | _INTEGER_TYPES | {"int8", "numeric", "float4", "float8"}
_SPELLINGS = {
    "uuid": "^[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}$",
    "date": "^([0-9]{{4}}|[1-9][0-9]{{4,}})-[0-9][0-9]-[0-9][0-9]( BC)?$|^-?infinity$",
}


class PostgresDialect(SqlDialect):
    name = "PostgreSQL"
    functions = FUNCTIONS
    one_recursive_reference = True
    reorders_joins = True
    no_limit = "NULL"

    def literal(self, value: Value) -> str:
        match value:
            case None:
                return "NULL"
            case int():
                return str(value)
            case float():
                return f"CAST('{value!r}' AS float8)"
            case Decimal():
                return f"CAST('{value}' AS numeric)"
            case bytes():
                return f"decode('{value.hex()}', 'hex')"
        if not isinstance(value, str):
            raise Unsupported(NO_LISTS)
        if "\0" in value:
            raise Unsupported("PostgreSQL's text cannot hold a NUL")
        pieces = [_quoted(piece) for piece in PLACEHOLDER_MIDDLE.split(value)]
        return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"

    def unify(self, first: Kind, second: Kind) -> Kind:
        return one_kind([first, second])

    def cast(self, term: Term, kind: Kind) -> Term:
        return typed(term, kind)

    def column(self, column: Column, alias: str) -> Term:
        if not isinstance(column, StoredColumn) or column.reading.startswith("+"):
            column = column_of_type(column)
        return Term(
            Fragment(value_sql(column, alias)),
            _KIND_OF_COLUMN.get(column.type, Kind.TEXT),
            bare=Fragment(f"{alias}.{quote(column.name)}"),
            stored=column,
        )

    def call(self, name: str, operands: Sequence[Term]) -> Term:
        if name in _CHOICES and not self.has_fallback:
            first = _CHOICES[name]
            operands = [*operands[:first], *_as_floats(operands[first:])]
        if name == "if":
            return self.functions[name](*operands)
        nulls = [operand.kind is Kind.NULL for operand in operands]
        if name in self.functions and (all(nulls) if name == "coalesce" else any(nulls)):
            return self.constant(None)
        return super().call(name, [typed(operand, operand.kind) for operand in operands])

    def compare(self, symbol: str, left: Term, right: Term) -> Term:
        kinds = {left.kind, right.kind}
        if Kind.NULL in kinds:
            return Term(Fragment("false"), Kind.TEST)
        if Kind.ANY in kinds:
            left, right = _of_unknown_type(symbol, left, right)
        elif len(kinds) > 1 and not kinds <= NUMBERS:
            holds = COMPARISONS[symbol](_EXAMPLES.get(left.kind, 0), _EXAMPLES.get(right.kind, 0))
            template = "{0} IS NOT NULL AND {1} IS NOT NULL" if holds else "false"
            return formula(template, Kind.TEST, left, right)
        elif Kind.FLOAT in kinds and not all(map(_is_float_exactly, (left, right))):
            left, right = self.safe(as_numeric(left)), self.safe(as_numeric(right))
        elif symbol == "=":
            left, right = _searchable(left, right)
        if symbol not in ("=", "!=") and Kind.TEXT in kinds:
            left, right = by_code_point(left), by_code_point(right)
        return formula(f"{{0}} {symbol} {{1}}", Kind.TEST, _unwidened(left), _unwidened(right))

    def sortable(self, value: Term, *, not_null: bool = False) -> Sql:
        if value.kind is Kind.ANY:
            raise Unsupported("columns of unknown type cannot be ordered as the engine orders them")
        # Some stored values, such as NaN, are read as null.
        if not_null and value.stored and value.stored.declared in _ORDERED_AS_READ:
            return _bare(value).sql
        return by_code_point(value).sql if value.kind is Kind.TEXT else value.sql

    def failure(self, message: str, kind: Kind) -> str:
        # The subquery keeps the planner from evaluating it ahead of time.
        if kind is Kind.TEXT:
            return f"CAST({self.failure(message, Kind.INTEGER)} AS text)"
        return f"CAST((SELECT {message}) AS {SQL_TYPES[kind]})"

    def integers(self, start: Sql, stop: Sql, step: Sql, alias: str) -> tuple[Sql, Term]:
        last = "{1} - CASE WHEN {2} > 0 THEN 1 ELSE -1 END"
        template = f"generate_series({{0}}, {last}, nullif({{2}}, 0)) AS {alias}(i)"
        return Fragment(template, start, stop, step), Term(Fragment(f"{alias}.i"), Kind.INTEGER)

    def extreme(self, function: str, value: Term) -> Term:
        if value.kind is Kind.TEXT:
            return formula(f'{function}({{0}}) COLLATE "default"', Kind.TEXT, by_code_point(value))
        if value.kind in (Kind.ANY, Kind.BYTES):
            raise Unsupported(f"PostgreSQL cannot take the {function} of {value.kind.value}")
        return formula(f"{function}({{0}})", value.kind, value)

    def needs_splitter(self, kind: Kind) -> bool:
        return kind is Kind.FLOAT

    def total(self, function: str, value: Term, splitter: Term, where: Define | Reduce) -> Term:
        if value.kind is Kind.NULL:
            total = formula("CAST(nullif(count({0}), 0) AS bigint)", Kind.INTEGER, value)
        elif value.kind is Kind.FLOAT:
            total = float_total(value, splitter)
        elif value.kind in NUMBERS:
            total = formula(f"CAST(sum({{0}}) AS {SQL_TYPES[value.kind]})", value.kind, value)
        else:
            raise Unsupported(f"{function} is applied to {value.kind.value}")
        if AGGREGATES[function].divides:
            return divide(total, formula("count({0})", Kind.INTEGER, value))
        return formula("coalesce({0}, 0)", total.kind, total)

    def length_of(self, value: Term) -> Term:
        return formula("coalesce(length(CAST({0} AS text)), 0)", Kind.INTEGER, value)


def _quoted(text: str) -> str:
    """A string literal that means the same whatever `standard_conforming_strings` is."""
    escaped = text.replace("'", "''").replace("\\", "\\\\")
    return f"E'{escaped}'" if "\\" in text else f"'{escaped}'"


def _of_unknown_type(symbol: str, left: Term, right: Term) -> tuple[Term, Term]:
    """A typed constant makes the database check the column's type instead of adopting it."""
    if symbol not in ("=", "!=") and left.kind is right.kind:
        raise Unsupported("columns of unknown type cannot be ordered as the engine orders them")
    return typed(left, left.kind), typed(right, right.kind)


def _as_floats(terms: Sequence[Term]) -> Sequence[Term]:
    """Integers among floats become the floats that they equal, so that one type holds them all."""
    if {term.kind for term in terms} - {Kind.NULL} != {Kind.INTEGER, Kind.FLOAT}:
        return terms
    return [
        formula("CAST({0} AS float8)", Kind.FLOAT, term, unless=outside(EXACT_AS_FLOAT, term))
        if term.kind is Kind.INTEGER
        else term
        for term in terms
    ]


def _is_float_exactly(term: Term) -> bool:
    whole = isinstance(term.constant, int) and abs(term.constant) <= EXACT_AS_FLOAT
    return whole or term.kind is Kind.FLOAT


def _bare(term: Term) -> Term:
    assert term.bare is not None
    return replace(term, sql=term.bare)


def _unwidened(term: Term) -> Term:
    return _bare(term) if term.stored and term.stored.declared in _INTEGER_TYPES else term


def _searchable(left: Term, right: Term) -> tuple[Term, Term]:
    """The sides of an equality, rewritten so that a column's index can serve it."""
    if left.stored and right.stored and left.stored.declared == right.stored.declared:
        if left.stored.declared in _EQUAL_AS_READ:
            return _bare(left), _bare(right)
    elif right.stored and not left.stored:
        left, right = right, left
    declared = left.stored.declared if left.stored else None
    if declared in _SPELLINGS:
        text = "CAST({0} AS text)"
        template = (
            f"CASE WHEN {text} ~ '{_SPELLINGS[declared]}' THEN CAST({text} AS {declared}) END"
        )
        return _bare(left), formula(template, right.kind, right)
    return (_bare(left) if declared in ("numeric", "float8") else left), right
