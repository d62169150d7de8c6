"""SQL expressions, with what is known of their values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum

from deductdb.execution.sql.fragments import Fragment, Sql
from deductdb.execution.sql.refusals import Unsupported
from deductdb.storage.stored import StoredColumn
from deductdb.values.kinds import Value

EXACT_AS_FLOAT = 2**53
_LARGEST_TERM = 5000


class Kind(Enum):
    """The static type of a term.

    On PostgreSQL it is the SQL type. SQLite's affinities promise less: TEXT is never a number, and
    a numeric kind is never text that looks like a number.
    """

    NULL = "null"
    TEST = "a truth value"
    INTEGER = "an integer"
    FLOAT = "a float"
    DECIMAL = "a decimal"
    NUMBER = "a number"
    TEXT = "text"
    BYTES = "bytes"
    ANY = "a value of unknown type"


NUMBERS = frozenset({Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL, Kind.NUMBER})
KIND_OF_TYPE: dict[type, Kind] = {
    type(None): Kind.NULL,
    int: Kind.INTEGER,
    float: Kind.FLOAT,
    Decimal: Kind.DECIMAL,
    str: Kind.TEXT,
    bytes: Kind.BYTES,
}


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    sql: Sql
    kind: Kind
    guards: tuple[Sql, ...] = ()
    """Conditions, such as overflow, under which `sql` is wrong and the statement must fail."""
    size: int = 1
    """An estimate of the length of the SQL, which repeats an expression at each use."""
    constant: Value = None
    in_range: bool = False
    """Unless a guard holds, it is null or a number within the range of 64-bit integers."""
    bare: Sql | None = None
    """The column itself, if the term is one: the form that an index can serve."""
    stored: StoredColumn | None = None

    def __post_init__(self) -> None:
        if self.size > _LARGEST_TERM:
            raise Unsupported("an expression would be too long in SQL")


def formula(template: str, kind: Kind, *operands: Term, unless: Iterable[str] = ()) -> Term:
    """Fills in a template. `unless` adds guards, in which `{result}` is the formula itself."""
    parts = [operand.sql for operand in operands]
    own = [guard.replace("{result}", template) for guard in unless]
    inherited = dict.fromkeys(guard for operand in operands for guard in operand.guards)
    size = 1 + sum(
        operand.size * max(template.count(f"{{{index}}}"), 1)
        for index, operand in enumerate(operands)
    )
    guards = (*inherited, *(Fragment(guard, *parts) for guard in own))
    return Term(Fragment(template, *parts), kind, guards, size)


def places(count: int, separator: str = ", ", each: str = "{}") -> str:
    """A template for this many operands."""
    return separator.join(each.replace("{}", f"{{{index}}}") for index in range(count))


def beyond(subject: str, bound: int) -> str:
    return f"{subject} NOT BETWEEN -{bound} AND {bound}"


def outside(bound: int, *operands: Term) -> list[str]:
    """Guards that hold when an operand is not a number of at most this magnitude."""
    return [
        beyond(f"{{{index}}}", bound)
        for index, operand in enumerate(operands)
        if not (isinstance(operand.constant, int | float) and abs(operand.constant) <= bound)
        and not (operand.in_range and bound > EXACT_AS_FLOAT)
    ]


def truth_as_integer(term: Term) -> Term:
    if term.kind is not Kind.TEST:
        return term
    return formula("CASE WHEN {0} THEN 1 ELSE 0 END", Kind.INTEGER, term)


def choice(kind: Kind, test: Term, one: Term, other: Term) -> Term:
    """`if`, for a test that gives 1 or 0. A branch's guards count only where it is chosen."""
    plain = [replace(branch, guards=()) for branch in (one, other)]
    term = formula("CASE WHEN {0} = 1 THEN {1} ELSE {2} END", kind, test, *plain)
    guards = (
        Fragment(f"CASE WHEN {{0}} = {outcome} THEN {{1}} END", test.sql, guard)
        for outcome, branch in ((1, one), (0, other))
        for guard in branch.guards
    )
    return replace(term, guards=(*term.guards, *guards))
