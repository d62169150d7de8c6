"""The core form: a checked program with its sugar resolved, as the rewrites take and give it.

In a core rule:

- An atom names a key of `definitions` or `tables`, and has one argument per column: a variable,
  a constant other than null, or a parameter. A variable that stands in several arguments of
  positive atoms is a join, which null never satisfies.
- There is no disjunction. Tests alone are joined by the `or` function.
- A variable is bound either by positive atoms or by exactly one assignment, range or reduction.
  The literals are in no particular order.
- Variables local to a negation or a reduction have names that the rest of the rule does not use.
- The head holds variables, constants and parameters.
"""

from collections.abc import Mapping
from dataclasses import field

from deductdb.analysis.catalog import ColumnType, Table
from deductdb.analysis.window import Window
from deductdb.errors import Position
from deductdb.immutable import immutable
from deductdb.syntax.retention import Retention
from deductdb.syntax.tree import Literal
from deductdb.values.expressions import Expression
from deductdb.values.kinds import Row


@immutable
class Rule:
    head: tuple[Expression, ...]
    body: tuple[Literal, ...]
    position: Position | None = field(default=None, compare=False, repr=False)


@immutable
class Definition:
    """A derived predicate: the set of its facts and of all that its rules give.

    With `aggregates`, each fact and each match of each rule is one input to the aggregation.
    A name that the compiler makes knows its origin: see `deductdb.values.names`.
    """

    name: str
    arity: int
    rules: tuple[Rule, ...] = ()
    facts: tuple[Row, ...] = ()
    aggregates: tuple[str | None, ...] | None = None
    """The function of each column, or None for a column of the group."""
    unlimited: bool = False
    window: Window | None = None
    """Picks and ranks the rows that the rules give. There are then no facts and no recursion, and
    `aggregates` holds only the mark `WINDOWED`."""
    retention: Retention | None = None
    """It holds only some of the rows that its rules give. The rewrite passes never see one."""

    @property
    def functions(self) -> tuple[str | None, ...]:
        """`aggregates`, with None for every column of a predicate that has none."""
        return self.aggregates or (None,) * self.arity


@immutable
class Goal:
    """The definition that holds a query's answer, with the names and types of its columns."""

    predicate: str
    columns: tuple[str, ...]
    types: tuple[ColumnType, ...]
    ordered: bool = False
    """The definition has a window, whose order the answer keeps. It may have further columns."""


@immutable
class CoreProgram:
    """The goals, with the definitions and tables that they need and no others."""

    definitions: Mapping[str, Definition]
    tables: Mapping[str, Table]
    goals: tuple[Goal, ...]
