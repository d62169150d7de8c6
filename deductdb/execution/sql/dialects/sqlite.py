"""Plain SQLite, kept from applying its affinities and collations."""

import math
import re
import sqlite3
from functools import cache

from deductdb.algebra.plan import Define, Reduce
from deductdb.analysis.catalog import Column
from deductdb.execution.sql.dialects.base import PLACEHOLDER_MIDDLE, SqlDialect, float_total
from deductdb.execution.sql.dialects.sqlite_functions import FUNCTIONS, common_kind
from deductdb.execution.sql.fragments import Fragment, Sql
from deductdb.execution.sql.refusals import Unsupported
from deductdb.execution.sql.terms import (
    EXACT_AS_FLOAT,
    NUMBERS,
    Kind,
    Term,
    beyond,
    formula,
)
from deductdb.storage.spellings import UUID_SEARCH
from deductdb.storage.stored import StoredColumn, quote, value_sql
from deductdb.values.aggregates import AGGREGATES
from deductdb.values.kinds import Value

_KIND_OF_AFFINITY = {
    "integer": Kind.INTEGER,
    "real": Kind.FLOAT,
    "numeric": Kind.NUMBER,
    "text": Kind.TEXT,
}
_AS_STORED = "+{} COLLATE BINARY"
_NO_DECIMALS = "SQLite has no exact decimals"
_RANGE = (
    "json_each((WITH RECURSIVE steps(i) AS (SELECT {0} WHERE {within_first} UNION ALL"
    " SELECT i + {2} FROM steps WHERE {within_next}) SELECT json_group_array(i) FROM steps))"
)


class SqliteDialect(SqlDialect):
    name = "SQLite"
    functions = FUNCTIONS
    sorts_distinct_rows_by_index = True

    def literal(self, value: Value) -> str:
        match value:
            case None:
                return "NULL"
            case int():
                return str(value)
            case float():
                return _float(value)
            case str():
                return _text(value)
            case bytes():
                return f"x'{value.hex()}'"
        raise Unsupported(_NO_DECIMALS)

    def unify(self, first: Kind, second: Kind) -> Kind:
        if Kind.DECIMAL in (first, second):
            raise Unsupported(_NO_DECIMALS)
        return common_kind([first, second])

    def column(self, column: Column, alias: str) -> Term:
        if not (isinstance(column, StoredColumn) and column.reading.startswith("+")):
            column = StoredColumn(column.name, reading=_AS_STORED)
        bare = f"{alias}.{quote(column.name)}"
        searched = f"{bare} COLLATE {column.collation}" if column.collation else bare
        kind = _KIND_OF_AFFINITY.get(column.declared, Kind.ANY)
        value = Fragment(value_sql(column, alias))
        if column.respelled and not column.indexed:
            return Term(value, kind)
        return Term(value, kind, bare=Fragment(searched), stored=column)

    def compare(self, symbol: str, left: Term, right: Term) -> Term:
        if left.bare is None and right.bare is not None and symbol == "=":
            left, right = right, left
        exact = formula(f"{{0}} {symbol} {{1}}", Kind.TEST, left, right)
        if left.bare is None:
            return exact
        respelled = left.stored is not None and left.stored.respelled
        search = UUID_SEARCH if respelled else f"{{0}} {symbol} {{1}}"
        searched = formula(search, Kind.TEST, Term(left.bare, left.kind), right)
        if not respelled and _compares_exactly(left, right):
            return searched
        # Affinity and collation only make more values equal, so an index may narrow the search.
        return formula("{0} AND {1}", Kind.TEST, searched, exact) if symbol == "=" else exact

    def sortable(self, value: Term, *, not_null: bool = False) -> Sql:
        if value.bare is not None and value.stored and value.stored.reading in (_AS_STORED, "+{}"):
            return Fragment("{0} COLLATE BINARY", value.bare)
        return value.sql

    def failure(self, message: str, kind: Kind) -> str:
        return f"json_extract('0', {message})"

    def integers(self, start: Sql, stop: Sql, step: Sql, alias: str) -> tuple[Sql, Term]:
        within = "({2} > 0 AND @ < {1} OR {2} < 0 AND @ > {1})"
        template = _RANGE.replace("{within_first}", within.replace("@", "{0}"))
        template = template.replace("{within_next}", within.replace("@", "i + {2}"))
        source = Fragment(f"{template} AS {alias}", start, stop, step)
        return source, Term(Fragment(f"+{alias}.value"), Kind.INTEGER)

    def extreme(self, function: str, value: Term) -> Term:
        return formula(f"{function}({{0}})", value.kind, value)

    def needs_splitter(self, kind: Kind) -> bool:
        return kind is not Kind.INTEGER

    def total(self, function: str, value: Term, splitter: Term, where: Define | Reduce) -> Term:
        if self.needs_splitter(value.kind):
            real = "typeof(sum({0})) = 'real'"
            large = f"{real} AND max(abs({{0}})) > {EXACT_AS_FLOAT}"
            total = formula(
                f"CASE WHEN {real} THEN {{1}} ELSE sum({{0}}) END",
                Kind.NUMBER,
                value,
                float_total(value, splitter, f"{real} AND "),
                unless=["max({0}) > 1e308", large],
            )
        else:
            others = "sum(typeof({0}) NOT IN ('integer', 'null')) > 0"
            total = formula("sum({0})", Kind.INTEGER, value, unless=[others])
        if not AGGREGATES[function].divides:
            return formula("coalesce({0}, 0)", total.kind, total)
        inexact = beyond("{0}", EXACT_AS_FLOAT)
        return formula("({0} * 1.0 / count({1}))", Kind.FLOAT, total, value, unless=[inexact])

    def length_of(self, value: Term) -> Term:
        return formula("coalesce(length({0}), 0)", Kind.INTEGER, value)


def _compares_exactly(column: Term, other: Term) -> bool:
    """Whether comparing the bare column converts nothing and uses the binary collation."""
    stored = column.stored
    if stored is None:
        return True
    if not stored.declared or stored.collation not in (None, "BINARY"):
        return False
    both = {column.kind, other.kind}
    return column.kind is Kind.ANY or both == {Kind.TEXT} or both <= NUMBERS


def _text(text: str) -> str:
    pieces = [
        "char(0)" if piece == "\0" else "'" + piece.replace("'", "''") + "'"
        for part in re.split("(\0)", text)
        for piece in PLACEHOLDER_MIDDLE.split(part)
    ]
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


@cache
def _parser() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)


def _float(number: float) -> str:
    """SQLite misreads some decimals by one bit. Those are written with powers of two."""
    if math.isinf(number):
        return "9e999" if number > 0 else "-9e999"
    if _parser().execute(f"SELECT {number!r}").fetchone()[0] == number:
        return repr(number)
    fraction, exponent = math.frexp(number)
    operator = " * " if exponent > 53 else " / "
    whole, rest = divmod(abs(exponent - 53), 62)
    powers = [str(2**62)] * whole + [str(2**rest)]
    return f"({int(fraction * 2**53)} * 1.0{operator}{operator.join(powers)})"
