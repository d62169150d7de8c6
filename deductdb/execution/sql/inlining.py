"""Which relations of a single statement need not be stored, or rid of their duplicates.

The database sets up a temporary b-tree or hash table for each MATERIALIZED and each DISTINCT. In a
small query, that costs more than the joins do.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from deductdb.algebra import walk
from deductdb.algebra.plan import (
    Aggregate,
    AntiJoin,
    Define,
    Expand,
    Fixpoint,
    Join,
    Operator,
    Project,
    Reduce,
    Scan,
    SemiJoin,
    Step,
    Unit,
    Values,
)
from deductdb.immutable import immutable
from deductdb.values.compare import canonical
from deductdb.values.functions import is_fallible

_FEW_FACTS = 16


@immutable
class _Use:
    once: bool
    """The relation is read from start to end one time, and never searched."""
    ignores_duplicates: bool
    """A duplicate row changes no answer, and sets off no further join."""


class Inlining:
    """`builds_sets` says that a membership test reads its relation once, as SQLite's IN does."""

    def __init__(self, steps: Sequence[Step], goal: str, *, builds_sets: bool) -> None:
        self._builds_sets = builds_sets
        self._uses: defaultdict[str, list[_Use]] = defaultdict(list)
        self._uses[goal].append(_Use(once=True, ignores_duplicates=False))
        for step in steps:
            own = walk.relations(step)
            for define in walk.defines(step):
                repeated = isinstance(step, Fixpoint) and any(define is d for d in step.rounds)
                # A test that can fail must not move in front of the filters of what it reads.
                movable = not repeated and not _may_fail(define)
                is_set = not isinstance(define.source, Aggregate) and not keeps_duplicates(step)
                for branch in _rules(define):
                    for relation, use in self._uses_in(branch.input, movable, is_set):
                        if relation not in own:
                            self._uses[relation].append(use)

    def inlines(self, step: Step) -> bool:
        """Whether the database may compute the relation where it is read."""
        if _few_facts(step):
            return True
        [relation, *others] = walk.relations(step)
        uses = self._uses[relation]
        fallible = any(map(_may_fail, walk.defines(step)))
        return not others and not fallible and len(uses) == 1 and uses[0].once

    def needs_distinct(self, step: Define) -> bool:
        if facts := _few_facts(step):
            return len({tuple(map(canonical, row)) for row in facts.rows}) < len(facts.rows)
        uses = self._uses[step.relation]
        return not (self.inlines(step) and uses[0].ignores_duplicates)

    def _uses_in(self, operator: Operator, once: bool, is_set: bool) -> Iterator[tuple[str, _Use]]:
        stages = walk.pipeline(operator)
        loops = sum(isinstance(stage, Scan | Join | Expand | Reduce) for stage in stages)
        first = once
        for stage in stages:
            if isinstance(stage, Scan | Join):
                scan = stage if isinstance(stage, Scan) else walk.pipeline(stage.right)[0]
                assert isinstance(scan, Scan)
                yield scan.relation, _Use(first, is_set and loops == 1)
            elif isinstance(stage, SemiJoin | AntiJoin):
                as_set = once and self._builds_sets and membership(stage) is not None
                yield from self._uses_in(stage.right, first or as_set, is_set=True)
            elif isinstance(stage, Reduce):
                yield from self._uses_in(stage.right, once=False, is_set=False)
            first &= not isinstance(stage, Scan | Join | Expand)


def membership(stage: SemiJoin | AntiJoin) -> Join | None:
    """The one lookup that the nested plan consists of, if that is all it does."""
    right = stage.right
    if isinstance(right, Join) and isinstance(right.left, Unit) and right.keys:
        return right
    return None


def keeps_duplicates(step: Step) -> bool:
    return isinstance(step, Fixpoint) and step.most_paths is not None


def _rules(define: Define) -> list[Project]:
    return [branch for branch in walk.branches(define) if isinstance(branch, Project)]


def _few_facts(step: Step) -> Values | None:
    if isinstance(step, Define) and not isinstance(step.source, Aggregate):
        match walk.branches(step):
            case [Values() as facts] if len(facts.rows) <= _FEW_FACTS:
                return facts
    return None


def _may_fail(define: Define) -> bool:
    operators = [each for branch in _rules(define) for each in walk.operators(branch.input)]
    return isinstance(define.source, Aggregate) or any(
        isinstance(each, Expand | Reduce) or any(map(is_fallible, walk.expressions(each)))
        for each in operators
    )
