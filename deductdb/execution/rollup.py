"""Runs a roll-up: orders its groups by what they need, then totals them a level at a time."""

from collections.abc import Iterator, Sequence

from deductdb.algebra.plan import (
    LEVEL,
    Aggregate,
    Define,
    Level,
    Project,
    RollUp,
    Scan,
    Union,
    Values,
)
from deductdb.errors import EvaluationError
from deductdb.execution.backend import Backend
from deductdb.execution.context import Context, StepStats
from deductdb.execution.limits import endless, predicates_of
from deductdb.values.compare import canonical
from deductdb.values.expressions import Variable
from deductdb.values.kinds import Row
from deductdb.values.names import user_name
from deductdb.values.show import show_briefly

_WORK_OF_A_PASS = 25_000
"""About the steps that an executor takes in the time that starting one more pass costs."""
_LONGEST_CYCLE_SHOWN = 12


def roll_up(step: RollUp, backend: Backend, context: Context, stats: StepStats | None) -> None:
    groups = _Groups(step, backend)
    due: list[set[int]] = [set() for _ in range(max(groups.levels, default=0) + 1)]
    rows: list[list[Row]] = [[] for _ in step.members]
    for (member, key), level in zip(groups.keys, groups.levels, strict=True):
        due[level].add(member)
        rows[member].append((level, *key))
    # A member with no group still runs once, so that its relation exists.
    due[0].update(member for member, own in enumerate(rows) if not own)
    for each, own in zip(step.members, rows, strict=True):
        backend.define(Define(each.levels, each.width + 1, Union((Values(own),))), None)
    new_rows = []
    for level, members in enumerate(due):
        if context.progress:
            context.progress(f"{predicates_of(step)}: level {level + 1:,} of {len(due):,}")
        backend.set_parameter(LEVEL, level)
        defines = [step.members[member].define for member in sorted(members)]
        added = sum(backend.define(define, stats) for define in defines)
        if level in groups.cyclic_levels:
            added += _repeat(step, defines, backend, context, stats)
        new_rows.append(added)
    if stats:
        stats.new_rows = new_rows


def _repeat(
    step: RollUp,
    defines: Sequence[Define],
    backend: Backend,
    context: Context,
    stats: StepStats | None,
) -> int:
    """Takes the plain rules of a level, whose groups need each other, to their fixpoint."""
    plain = [define for define in defines if not isinstance(define.source, Aggregate)]
    total = work = 0
    while added := sum(backend.define(define, stats) for define in plain):
        total += added
        work += _WORK_OF_A_PASS + 10 * total
        if step.invents and work > context.options.max_work:
            raise endless(step, context.options)
    return total


class _Numbers(dict[Row, int]):
    """By canonical key. Python's own equality finds all but a decimal that stands for a float."""

    def __missing__(self, key: Row) -> int:
        alike = tuple(map(canonical, key))
        if alike not in self:
            raise KeyError(key)
        return self[alike]


class _Groups:
    """The groups of a roll-up by number, each with a level above those of all that it needs."""

    def __init__(self, step: RollUp, backend: Backend) -> None:
        self._step = step
        self._numbers = [_Numbers() for _ in step.members]
        self.keys: list[tuple[int, Row]] = []
        for member, each in enumerate(step.members):
            for key in _read(backend, each.groups, each.width):
                self._numbers[member][tuple(map(canonical, key))] = len(self.keys)
                self.keys.append((member, key))
        self._users: list[list[int]] = [[] for _ in self.keys]
        self._waiting = [0] * len(self.keys)
        self._read_needs(backend)
        self.levels = [0] * len(self.keys)
        self.cyclic_levels: set[int] = set()
        self._level_acyclic()
        if any(self._waiting):
            self._level_cyclic()

    def _read_needs(self, backend: Backend) -> None:
        members = self._step.members
        places = {each.define.relation: index for index, each in enumerate(members)}
        for member, each in enumerate(members):
            for relation, name in each.needs:
                other, width = places[name], each.width
                own, needed = self._numbers[member], self._numbers[other]
                for row in _read(backend, relation, width + members[other].width):
                    user = own[row[:width]]
                    self._users[needed[row[width:]]].append(user)
                    self._waiting[user] += 1

    def _level_acyclic(self) -> None:
        levels, waiting = self.levels, self._waiting
        ready = [group for group, count in enumerate(waiting) if not count]
        for group in ready:
            above = levels[group] + 1
            for user in self._users[group]:
                if levels[user] < above:
                    levels[user] = above
                waiting[user] -= 1
                if not waiting[user]:
                    ready.append(user)

    def _level_cyclic(self) -> None:
        """Levels the groups on and above cycles. Only a cycle that holds no total is allowed."""
        import networkx

        left = [group for group, count in enumerate(self._waiting) if count]
        graph = networkx.DiGraph({group: self._users[group] for group in left})
        condensed = networkx.condensation(graph)
        for node in networkx.topological_sort(condensed):
            groups = condensed.nodes[node]["members"]
            level = max(self.levels[group] for group in groups)
            if any(user in groups for user in self._users[min(groups)]):
                self.cyclic_levels.add(level)
                for total in filter(self._is_total, sorted(groups)):
                    paths = networkx.shortest_path_length(graph.subgraph(groups), target=total)
                    start = min(groups.intersection(self._users[total]), key=paths.__getitem__)
                    raise self._cycle_error([total, *networkx.shortest_path(graph, start, total)])
            for group in groups:
                self.levels[group] = level
                for user in self._users[group]:
                    if user not in groups:
                        self.levels[user] = max(self.levels[user], level + 1)

    def _member(self, group: int) -> Level:
        return self._step.members[self.keys[group][0]]

    def _is_total(self, group: int) -> bool:
        return isinstance(self._member(group).define.source, Aggregate)

    def _cycle_error(self, cycle: Sequence[int]) -> EvaluationError:
        shown = [self._show(group) for group in cycle[: -_LONGEST_CYCLE_SHOWN - 1 : -1]]
        if len(cycle) > len(shown):
            shown += f"... ({len(cycle) - 1:,} in all)", shown[0]
        name = user_name(self._member(cycle[0]).define.relation)
        return EvaluationError(
            f"{name} cannot be totalled, because the data has a cycle: {' needs '.join(shown)}",
            self._step.position,
            "a total is computed from final values only; remove the cycle from the data",
        )

    def _show(self, group: int) -> str:
        name = user_name(self._member(group).define.relation)
        return f"{name}({', '.join(map(show_briefly, self.keys[group][1]))})"


def _read(backend: Backend, relation: str, width: int) -> Iterator[Row]:
    columns = tuple(f"K{index}" for index in range(width))
    return backend.rows(Project(Scan(relation, columns), tuple(map(Variable, columns))))
