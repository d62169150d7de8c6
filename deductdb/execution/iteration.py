"""Runs an `Iteration` round by round, and makes its choices."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count

from deductdb.algebra import walk
from deductdb.algebra.plan import LEVEL, PREVIOUS_LEVEL, Define, Iteration, Project, Union, Values
from deductdb.execution.backend import Backend
from deductdb.execution.context import Context, StepStats
from deductdb.execution.limits import predicates_of
from deductdb.values.compare import sort_key
from deductdb.values.kinds import Row


def iterate(
    step: Iteration,
    backend: Backend,
    context: Context,
    stats: StepStats | None,
    audit: Callable[[Define], None],
) -> None:
    """`audit` is called at once where a row may have failed, since later rounds read other rows."""
    choosers = {each.kept: _Chooser(each.keys) for each in step.members if each.keys}
    sizes: Counter[str | None] = Counter()
    new_rows: list[int] = []
    names, kept = predicates_of(step), 0
    leaders = {id(each): _leading_relations(each) for each in step.defines}
    grown: dict[str, bool] = {}
    for level in count():
        if context.progress:
            context.progress(f"{names}: round {level + 1:,}")
        backend.set_parameter(LEVEL, level)
        backend.set_parameter(PREVIOUS_LEVEL, level - 1)
        for define in step.defines:
            if level and not any(map(grown.get, leaders[id(define)])):
                grown[define.relation] = False
                continue
            if chooser := choosers.get(define.relation):
                chosen: list[Row] = []
                for offered in walk.branches(define):
                    assert isinstance(offered, Project)
                    chosen += chooser.choose(backend.rows(offered))
                define = replace(define, source=Union((Values(chosen),)))
            added = backend.define(define, stats)
            sizes[define.relation] += added
            grown[define.relation] = added > 0
            if backend.take_failure():
                audit(define)
        before, kept = kept, sum(sizes[each.kept] for each in step.members)
        new_rows.append(kept - before)
        limited = (each for each in step.members if each.limit is not None)
        if kept == before or any(
            sizes[m.kept] - sizes[m.dropped] >= (m.limit or 0) for m in limited
        ):
            break
    if stats:
        stats.new_rows = new_rows


def _leading_relations(define: Define) -> set[str]:
    """After the first round, a branch gives rows only from the latest rows of its first scan."""
    branches = (each for each in walk.branches(define) if isinstance(each, Project))
    return {next(walk.scans(branch)).relation for branch in branches}


class _Chooser:
    """Takes the first row for each value of each key. Rows begin with their round."""

    def __init__(self, keys: Sequence[Sequence[int]]) -> None:
        self._keys = [[column + 1 for column in key] for key in keys]
        self._taken: set[tuple[object, ...]] = set()

    def choose(self, rows: Iterable[Row]) -> list[Row]:
        chosen = []
        for row in sorted(rows, key=lambda row: tuple(map(sort_key, row))):
            values = [(n, *map(row.__getitem__, key)) for n, key in enumerate(self._keys)]
            if self._taken.isdisjoint(values):
                self._taken.update(values)
                chosen.append(row)
        return chosen
