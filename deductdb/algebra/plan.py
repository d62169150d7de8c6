"""The plan language. A plan is data, and all that an executor needs to know.

Operators give bags of rows with named columns, each name unique within a branch. Duplicates
go only where a step stores rows in a relation. Equality is by value, and in a join null equals
nothing.

An operator drops a row for which one of its expressions fails. The executor only notes that this
happened; the step's audits then decide whether it is an error.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

from deductdb.analysis.catalog import Table
from deductdb.analysis.column_types import Columns
from deductdb.analysis.core import CoreProgram, Goal
from deductdb.analysis.window import Window
from deductdb.cost.join_order import StatisticsOf
from deductdb.cost.statistics import Statistics
from deductdb.errors import Position
from deductdb.immutable import entity, immutable
from deductdb.options import Strategy
from deductdb.values.expressions import Expression
from deductdb.values.kinds import Row

Part = Literal["all", "delta", "old"]
"""Within a fixpoint: all rows at the start of the round, those that the last round added, or
the rest. `old` only saves work, so an executor may read `all` in its place."""


@immutable
class Unit:
    """One row with no columns. On the right of a nested operator, it is the current left row."""


@immutable
class Scan:
    """The rows of a table or a derived relation. A column named None is not read."""

    relation: str
    columns: tuple[str | None, ...]
    part: Part = "all"


@immutable
class Select:
    input: "Operator"
    test: Expression


@immutable
class Extend:
    """Adds a computed column."""

    input: "Operator"
    column: str
    value: Expression


@immutable
class Expand:
    """Adds a column with each integer of a range; no row if a bound is null or the step is 0.

    The bounds and the step are integers or null.
    """

    input: "Operator"
    column: str
    start: Expression
    stop: Expression
    step: Expression


@immutable
class Join:
    """Plans are left-deep: `right` is a scan, under any selections on its own columns.

    Each key pairs a column of the left (or of an enclosing row) with a column of the right.
    """

    left: "Operator"
    right: "Scan | Select"
    keys: tuple[tuple[str, str], ...]


@immutable
class SemiJoin:
    """The left rows for which `right`, a nested plan that starts at `Unit`, gives a row."""

    left: "Operator"
    right: "Operator"


@immutable
class AntiJoin:
    """The left rows for which `right`, a nested plan that starts at `Unit`, gives no row."""

    left: "Operator"
    right: "Operator"


@immutable
class Reduce:
    """Adds to each left row an aggregate of a column of `right`, a nested plan as above."""

    left: "Operator"
    right: "Operator"
    column: str
    function: str
    argument: str
    position: Position | None = field(default=None, compare=False, repr=False)


Operator = Unit | Scan | Select | Extend | Expand | Join | SemiJoin | AntiJoin | Reduce


@immutable
class Project:
    """One branch of a union, usually one rule: columns, constants and parameters by position."""

    input: Operator
    outputs: tuple[Expression, ...]
    position: Position | None = field(default=None, compare=False, repr=False)
    cost: float = field(default=0, compare=False, repr=False)
    """The rows that it is expected to touch. In a fixpoint, that is over all rounds."""
    replan: "Replan | None" = field(default=None, compare=False, repr=False)
    """None if its joins have only one order."""
    prefixes: tuple[int, ...] = field(default=(), compare=False, repr=False)
    """Identifies each of its intermediate results, for `replan`."""


class Replan(Protocol):
    def __call__(self, statistics: StatisticsOf, *, avoided: Container[int] = ()) -> Project:
        """The same rule ordered for other statistics, without the `avoided` prefixes if it can."""


@entity
class Values:
    rows: Sequence[Row] = field(repr=False)


@immutable
class Union:
    branches: tuple[Project | Values, ...]


@immutable
class Aggregate:
    """One row per group: the columns whose function is None. With none there is always a row."""

    input: Union
    functions: tuple[str | None, ...]


@immutable
class ITC:
    """Iterative transitive closure: D = T = R, then D = (D∘R) − T and T = T ∪ D until D is empty.

    Closure operators take two-column scans.
    """

    edges: Scan


@immutable
class CondensedClosure:
    """The closure by way of the strongly connected components. An executor may run ITC instead."""

    edges: Scan


@immutable
class TCCR:
    """The closure of the union of two closed relations, which composes them only alternately."""

    first: Scan
    second: Scan


@immutable
class TCPO:
    """ITC on the sites of a cluster. Unless `partitioned`, each site gets a copy of the edges."""

    edges: Scan
    partitioned: bool = True


Closure = ITC | CondensedClosure | TCCR | TCPO


@immutable
class Audit:
    """Finds bindings for which `expression` fails and the rest of a rule's body holds.

    The branch gives the values of `variable_names(expression)`.
    """

    branch: Project
    expression: Expression


@immutable
class Define:
    """Adds rows to a relation, which is a set in which nulls are alike."""

    relation: str
    arity: int
    source: Union | Aggregate | Closure
    audits: Callable[[], Sequence[Audit]] = field(default=tuple, compare=False, repr=False)
    """Planned only when asked for, since few runs have a failure to look into."""
    window: Window | None = None
    """Picks and ranks the rows of a union, outside any recursion. The relation keeps its order."""
    guards: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """Earlier relations. If one is empty no rule will use this one, which may then stay empty."""

    @property
    def functions(self) -> tuple[str | None, ...]:
        """The aggregate of each column, or None for a column that has none."""
        return self.source.functions if isinstance(self.source, Aggregate) else (None,) * self.arity


@immutable
class Fixpoint:
    """Runs `seeds` once, then `rounds` until a round adds nothing.

    Each relation has one seed, which reads none of them, and at most one definition in `rounds`.
    A round reads the relations as they were when it began. Semi-naive, each of its branches has
    exactly one `delta` scan, outside any nested plan; naive, none has.

    The sources are unions, or aggregates of `min` and `max`. Those keep the best values of each
    group, and a group is in the delta when one of its values has improved.
    """

    seeds: tuple[Define, ...]
    rounds: tuple[Define, ...]
    strategy: Strategy = "seminaive"
    invents: Literal["nothing", "values", "rows"] = "nothing"
    """What may grow without end, and so falls under the limit on work. `values` means only the
    best values of a bounded number of groups."""
    position: Position | None = field(default=None, compare=False, repr=False)
    """A rule that invents them."""
    most_paths: int | None = None
    """If set, a row is kept once for each way to derive it, and the run fails past so many rows.
    Only a single SQL statement is given such a step: see `algebra.paths`."""


@immutable
class Level:
    """One relation of a roll-up. Its groups are identified by `width` key values."""

    define: Define
    """Gives the rows of the groups whose level is the parameter `LEVEL`."""
    width: int
    groups: str
    """An earlier relation: the key of every group that may exist."""
    needs: tuple[tuple[str, str], ...]
    """An earlier relation of (own key..., other key...), and the relation of that other key."""
    levels: str
    """The relation of (level, key...) that the roll-up fills and `define` reads."""


LEVEL = "#level"


@immutable
class RollUp:
    """Recursion through totals: each group is computed once, after all that it needs."""

    members: tuple[Level, ...]
    invents: bool = False
    """A cycle among the members that are not aggregates may invent values without end."""
    position: Position | None = field(default=None, compare=False, repr=False)


PREVIOUS_LEVEL = "#previous"


@immutable
class Iterated:
    """One predicate of an iteration. Its rows are those of `kept` that are not in `dropped`."""

    kept: str
    """A relation of (round, row...)."""
    dropped: str | None = None
    keys: tuple[tuple[int, ...], ...] = ()
    """Of the rows equal in one of these, the first is kept: by round, by branch, then ascending."""
    limit: int | None = None
    """The iteration ends with the round in which the predicate reaches this many rows."""


@immutable
class Iteration:
    """Recursion that chooses or drops rows: runs `defines` in turn, until a round keeps no row.

    The parameter `LEVEL` is the number of the round, from 0, and `PREVIOUS_LEVEL` is one less.
    """

    defines: tuple[Define, ...]
    members: tuple[Iterated, ...]


Step = Define | Fixpoint | RollUp | Iteration


@dataclass(frozen=True, eq=False)
class Plan:
    """Plans compare by identity, so that executors can keep what they compiled for one."""

    steps: tuple[Step, ...]
    tables: Mapping[str, Table]
    goals: tuple[Goal, ...]
    notes: tuple[str, ...] = ()
    """What the planner chose, and why."""
    program: CoreProgram | None = field(default=None, repr=False)
    """The rules as rewritten, for `explain`."""
    types: Columns = field(default_factory=dict, repr=False)
    """The types of the columns of every table and derived relation."""
    statistics: Mapping[str, Statistics] = field(default_factory=dict, repr=False)
    """What the planner expected of each relation that it planned for."""

    @cached_property
    def windows(self) -> Mapping[str, Window]:
        defines = (step for step in self.steps if isinstance(step, Define))
        return {each.relation: each.window for each in defines if each.window}

    factored: "Plan | None" = field(default=None, repr=False)
    """A cheaper plan to try first. It gives the same answers, or an error that may be its own."""
    fallback: "Callable[[], Plan] | None" = field(default=None, repr=False)
    """Gives a plan that may have an answer where this one fails. If that fails too, the first
    error stands."""
