"""What differs from one database to another in writing values and expressions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from deductdb.algebra.plan import Define, Reduce
from deductdb.analysis.catalog import Column
from deductdb.execution.sql.fragments import Fragment, Sql, joined
from deductdb.execution.sql.refusals import NO_LISTS, Unsupported
from deductdb.execution.sql.terms import KIND_OF_TYPE, Kind, Term, formula
from deductdb.values.expressions import Call
from deductdb.values.functions import LIST_FUNCTIONS, USER_PREFIX
from deductdb.values.kinds import Value
from deductdb.values.nested import COMPOUND_TYPES

FAILURE = "'deductdb: this value is an error, or SQL cannot compute it exactly'"
ENDLESS = "'deductdb: the recursion keeps inventing values'"
# SQLAlchemy would take these for its own placeholders, even inside quotes.
PLACEHOLDER_MIDDLE = re.compile(r"(?<=%)(?=\()|(?<=__)(?=\[)")


class SqlDialect(ABC):
    """Writes SQL that computes exactly what deductdb would, or else fails.

    One instance serves one statement. A `Term` carries the guards under which it must fail.
    """

    name: str
    functions: Mapping[str, Callable[..., Term]]
    one_recursive_reference = False
    """Whether a recursive common table expression may refer to itself only once."""
    reorders_joins = False
    """Whether the database orders a CROSS JOIN by its own estimates. If not, it is taken to plan as
    SQLite does: nested loops in the order given, and a set for each IN."""
    no_limit = "-1"
    sorts_distinct_rows_by_index = False
    """Whether SELECT DISTINCT with NULLS LAST and a LIMIT reads only a page of an index."""
    fails_statement = True
    """Whether a failed expression ends the statement, rather than dropping its row."""
    has_fallback = False
    """Whether the native executor answers once a statement has failed. Exported SQL has none."""

    @abstractmethod
    def literal(self, value: Value) -> str: ...

    @abstractmethod
    def unify(self, first: Kind, second: Kind) -> Kind:
        """The kind of a column that holds both."""

    @abstractmethod
    def column(self, column: Column, alias: str) -> Term:
        """A column of a table in the database."""

    @abstractmethod
    def compare(self, symbol: str, left: Term, right: Term) -> Term:
        """A comparison of two terms that have no guards."""

    @abstractmethod
    def sortable(self, value: Term, *, not_null: bool = False) -> Sql:
        """What to ORDER BY for the engine's order of a term, in a form that an index can serve."""

    @abstractmethod
    def failure(self, message: str, kind: Kind) -> str:
        """An expression that fails if it is ever evaluated."""

    @abstractmethod
    def integers(self, start: Sql, stop: Sql, step: Sql, alias: str) -> tuple[Sql, Term]:
        """A source of the integers in a range, and its column."""

    @abstractmethod
    def extreme(self, function: str, value: Term) -> Term:
        """The aggregate `min` or `max`."""

    @abstractmethod
    def total(self, function: str, value: Term, splitter: Term, where: Define | Reduce) -> Term:
        """An aggregate that adds. `splitter`, for `float_total`, is given if `needs_splitter`."""

    @abstractmethod
    def needs_splitter(self, kind: Kind) -> bool: ...

    @abstractmethod
    def length_of(self, value: Term) -> Term:
        """The approximate size of a value in bytes, and 0 for null."""

    def cast(self, term: Term, kind: Kind) -> Term:
        """Converts a term for a column of this kind."""
        return term

    def in_python(self, call: Call, operand: Callable[..., Term]) -> Term | None:
        """The whole expression as one call of Python, if that is how it is computed."""
        return None

    def succeeded(self, term: Term) -> Term:
        """A test that forces a term to be evaluated, and is true unless that fails."""
        return formula("CASE WHEN {0} IS NULL THEN 0 ELSE 1 END >= 0", Kind.TEST, self.safe(term))

    def kind_of(self, types: Iterable[type]) -> Kind:
        types = set(types)
        if not COMPOUND_TYPES.isdisjoint(types):
            raise Unsupported(NO_LISTS)
        return reduce(self.unify, (KIND_OF_TYPE[each] for each in types), Kind.NULL)

    def constant(self, value: Value) -> Term:
        kind = self.kind_of([type(value)])
        return Term(Fragment(self.literal(value)), kind, constant=value)

    def call(self, name: str, operands: Sequence[Term]) -> Term:
        if name.startswith(USER_PREFIX):
            raise Unsupported(f"{name.removeprefix(USER_PREFIX)} is a Python function")
        if name == "attempt" and (self.has_fallback or operands[0].bare is not None):
            return self.safe(operands[0])
        if name == "fails" and self.has_fallback:
            # Where the operand does fail, so does the statement.
            return formula("({0} IS NULL AND {0} IS NOT NULL)", Kind.TEST, self.safe(operands[0]))
        if name in ("attempt", "fails"):
            raise Unsupported(f"{self.name} cannot go on after an expression fails")
        if name in LIST_FUNCTIONS:
            raise Unsupported(NO_LISTS)
        if name not in self.functions:
            raise Unsupported(f"{self.name} has nothing that means exactly what {name} does")
        return self.functions[name](*operands)

    def safe(self, term: Term) -> Term:
        """The term in a form that fails the statement under any of its guards."""
        if not term.guards:
            return term
        template = f"CASE\nWHEN {{0}}\nTHEN {self.failure(FAILURE, term.kind)}\nELSE {{1}} END"
        sql = Fragment(template, joined("\nOR ", term.guards), term.sql)
        size = term.size * (1 + len(term.guards))
        return replace(term, sql=sql, guards=(), size=size, bare=None, stored=None)


def float_total(value: Term, splitter: Term, where: str = "") -> Term:
    """The sum of floats rounded only once, as the engine's is.

    Adding and subtracting `splitter`, which exceeds any partial sum, splits each float into a high
    and a low part. The high parts add exactly. So do the low ones, unless their sum exceeds the
    smallest input, which a guard checks.
    """
    high, low = "{0} + {1} - {1}", "{0} - ({0} + {1} - {1})"
    inexact = f"({where}sum(abs({low})) > min(abs(nullif({{0}}, 0))))"
    return formula(f"(sum({high}) + sum({low}))", Kind.FLOAT, value, splitter, unless=[inexact])
