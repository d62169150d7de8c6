"""Programs as they were written. Every dialect is read onto this tree."""

from dataclasses import field

from deductdb.errors import Position
from deductdb.immutable import immutable
from deductdb.syntax.retention import Retention
from deductdb.values.expressions import Expression, Variable


@immutable
class Atom:
    """`p(X, 1)`. Each `_` is a variable of its own."""

    predicate: str
    arguments: tuple[Expression, ...]
    columns: tuple[str, ...] | None = None
    """The column that each argument names, as in `employee(id: E)`."""
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Condition:
    """A test that must hold. As written, `X = expr` is one of these."""

    test: Expression
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Assignment:
    """The one place that binds a variable which no atom binds. The value may be null."""

    variable: Variable
    value: Expression
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Range:
    """Binds each integer from `start` up to (for a negative step, down to) but without `stop`."""

    variable: Variable
    start: Expression
    stop: Expression
    step: Expression
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Negation:
    """Holds where the body has no match. Variables that occur nowhere else are local to it."""

    body: tuple["Literal", ...]
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Disjunction:
    alternatives: tuple[tuple["Literal", ...], ...]
    position: Position | None = field(default=None, compare=False, repr=False)


PAIR = ","
"""Joins the value and the key in `arg_min { V, K : ... }`."""


@immutable
class Reduction:
    """An aggregate in a body: binds `variable` to `function` of `value` over the inner matches.

    Variables that occur nowhere else are local to it. The functions are those of `HeadAggregate`.
    As written, the value of one that takes a key is a call of `PAIR`.
    """

    variable: Variable
    function: str
    value: Expression
    body: tuple["Literal", ...]
    position: Position | None = field(default=None, compare=False, repr=False)
    breaks_ties: bool = field(default=False, compare=False, repr=False)
    """It only picks one of the equally good values of an `arg_min` or `arg_max`."""


Literal = Atom | Condition | Assignment | Range | Negation | Disjunction | Reduction


@immutable
class HeadAggregate:
    """An aggregate in a head. `count()` is read as `count(1)`.

    The function is a key of `deductdb.values.aggregates.AGGREGATES`.
    """

    function: str
    value: Expression
    position: Position | None = field(default=None, compare=False, repr=False)
    key: Expression | None = None
    """The second argument, as in `arg_min(V, Key)`."""


@immutable
class Head:
    predicate: str
    arguments: tuple[Expression | HeadAggregate, ...]
    position: Position | None = field(default=None, compare=False, repr=False)
    columns: tuple[str, ...] | None = None
    """The name that it gives each column."""


@immutable
class SortKey:
    value: Expression
    descending: bool = False


@immutable
class Ordering:
    """`per S order by K desc limit 3 offset 6`, at the end of a rule or a query."""

    per: tuple[Expression, ...] = ()
    keys: tuple[SortKey, ...] = ()
    limit: Expression | None = None
    offset: Expression | None = None
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Weight:
    value: float | None
    """None is `?`, a weight that is to be learned."""


@immutable
class Clause:
    """A rule, a fact (no body) or a constraint (no head). The position spans all of it."""

    head: Head | None
    body: tuple[Literal, ...]
    position: Position | None = field(default=None, compare=False, repr=False)
    ordering: Ordering | None = None
    weight: Weight | None = None


@immutable
class Query:
    body: tuple[Literal, ...]
    position: Position | None = field(default=None, compare=False, repr=False)
    ordering: Ordering | None = None
    certain: bool = False
    """It may read uncertain predicates directly, and matches what holds in every world."""


@immutable
class Declaration:
    """A predicate that exists, with these columns, even where it has no clauses.

    It is always a set. It hides a table of its name, unless `stored` names the table it reads.
    """

    predicate: str
    columns: tuple[str, ...]
    stored: str | None = None
    unlimited: bool = False
    """Its recursion may invent values without a limit on work."""
    position: Position | None = field(default=None, compare=False, repr=False)
    retention: Retention | None = None


@immutable
class Program:
    clauses: tuple[Clause, ...] = ()
    queries: tuple[Query, ...] = ()
    declarations: tuple[Declaration, ...] = ()
