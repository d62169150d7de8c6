"""Chooses the order of a body's joins, by the cost of the rows that each of them touches.

This is System R's dynamic programming over left-deep orders, with only the cheapest few prefixes of
each length kept (a beam search). It is exact up to five atoms, and greedy for very long bodies.
Costs are in rows: producing one row costs 1.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from deductdb.analysis.variables import Body, binds, needs
from deductdb.cost import selectivity
from deductdb.cost.selectivity import Bindings
from deductdb.cost.statistics import Statistics
from deductdb.immutable import immutable
from deductdb.syntax.tree import Atom, Condition, Literal, Range
from deductdb.values.expressions import Call, Expression, Variable, variable_names

StatisticsOf = Callable[[str], Statistics]
"""The statistics of each relation, by its name."""

ExtraCost = Callable[[Atom, Bindings], float]
"""What it costs to make an atom's rows available, given what is bound before it."""


@immutable
class _WaitingLiteral:
    """A literal other than an atom or a range."""

    literal: Literal
    needs: frozenset[str]
    equates: tuple[tuple[str, Expression, frozenset[str]], ...]
    """For `X = value`: X, the value and the variables in it."""


_Waiting = tuple[_WaitingLiteral, ...]

_LOOKUP = 2.0
_INDEXING_A_ROW = 2.0
_SKIPPING_A_ROW = 0.3
_WIDEST_BEAM = 10
_EXTENSIONS_PER_BODY = 600
_COST_OF_A_SEARCH = 100_000
_HURRIED = ContextVar("hurried", default=False)
is_hurried = _HURRIED.get


@contextmanager
def hurried(on: bool) -> Iterator[None]:
    """Within it, a greedy order is kept if it costs less than the search for a better one."""
    token = _HURRIED.set(on)
    try:
        yield
    finally:
        _HURRIED.reset(token)


@immutable
class JoinStep:
    """An atom or a range, with the matches that it meets."""

    literal: Atom | Range
    before: Bindings
    used: int = 0
    """As `JoinOrder.used`, for the steps up to this one."""


@immutable
class JoinOrder:
    steps: tuple[JoinStep, ...]
    result: Bindings
    cost: float
    """Without that of the bodies inside negations and reductions."""
    waiting: _Waiting = ()
    used: int = 0
    """A bit for each atom and range among the steps."""

    @property
    def prefixes(self) -> tuple[int, ...]:
        """The `used` of each intermediate result: of two steps or more, but not of all."""
        return tuple(step.used for step in self.steps[1:-1])


def order_joins(
    body: Body,
    statistics: StatisticsOf,
    start: Bindings | None = None,
    *,
    first: Literal | None = None,
    extra: ExtraCost | None = None,
    greedy: bool = False,
    avoided: Container[int] = (),
) -> JoinOrder:
    """The cheapest order found. `start` is what an enclosing body binds, and `first` must lead.

    It has one of the `avoided` prefixes only where the search finds no other of that length.
    """
    start = start or Bindings()
    visible = {*start.values, *binds(*body)}
    others = (each for each in body if not isinstance(each, Atom | Range))
    waiting = tuple(
        _WaitingLiteral(each, frozenset(needs(each, visible)), _equations(each)) for each in others
    )
    # Ties go by name, so the order in which a body is written does not matter.
    loops = sorted((each for each in body if isinstance(each, Atom | Range)), key=_name)
    search = _BeamSearch(loops, statistics, extra)
    prefix = JoinOrder((), *_settle(start, waiting))
    if first is not None:
        prefix = search.extend(prefix, next(i for i, each in enumerate(loops) if each is first))
    # The factors of a cross product do not affect each other, so there is little to search.
    greedy |= search.is_product and not waiting
    if greedy or (is_hurried() and len(loops) - len(prefix.steps) > 2):
        order = search.complete(prefix, 1, avoided)
        if greedy or order.cost < _COST_OF_A_SEARCH:
            return order
    width = min(_EXTENSIONS_PER_BODY // max(len(loops), 1) ** 2 + 1, _WIDEST_BEAM)
    return search.complete(prefix, width, avoided)


def _name(literal: Atom | Range) -> tuple[str, ...]:
    if isinstance(literal, Range):
        return "", literal.variable.name
    names = (each.name if isinstance(each, Variable) else "" for each in literal.arguments)
    return literal.predicate, *names


def _promise(order: JoinOrder) -> float:
    """Each row of a prefix will cost at least one more lookup."""
    return order.cost + _LOOKUP * order.result.rows


class _BeamSearch:
    def __init__(
        self, loops: Sequence[Atom | Range], statistics: StatisticsOf, extra: ExtraCost | None
    ) -> None:
        self._loops, self._statistics, self._extra = loops, statistics, extra
        self._names = [binds(each) for each in loops]
        self.is_product = sum(map(len, self._names)) == len(set().union(*self._names))
        self._exhaustive = len(loops) ** 2 <= _EXTENSIONS_PER_BODY

    def complete(self, start: JoinOrder, width: int, avoided: Container[int]) -> JoinOrder:
        beam = [start]
        for _ in range(len(self._loops) - len(start.steps)):
            cheapest: dict[int, JoinOrder] = {}
            for order in (each for prefix in beam for each in self.extensions(prefix, width)):
                if order.used not in cheapest or _promise(order) < _promise(cheapest[order.used]):
                    cheapest[order.used] = order
            allowed = [order for order in cheapest.values() if order.used not in avoided]
            beam = sorted(allowed or cheapest.values(), key=_promise)[:width] or beam
        return beam[0]

    def extensions(self, prefix: JoinOrder, width: int) -> Iterator[JoinOrder]:
        known = prefix.result
        ready = [
            place
            for place, each in enumerate(self._loops)
            if not prefix.used >> place & 1
            and (
                isinstance(each, Atom) or all(map(known.knows, (each.start, each.stop, each.step)))
            )
        ]
        if not self._exhaustive or (width == 1 and is_hurried()):
            linked = [i for i in ready if not known.values.keys().isdisjoint(self._names[i])]
            ready = (linked or ready)[: 2 * _WIDEST_BEAM] if prefix.steps else ready
        return (self.extend(prefix, place) for place in ready)

    def extend(self, prefix: JoinOrder, place: int) -> JoinOrder:
        literal, before = self._loops[place], prefix.result
        if isinstance(literal, Atom):
            relation = self._statistics(literal.predicate)
            after, keys = selectivity.join(before, literal, relation)
            if prefix.waiting and relation.indexed and not keys:
                conditions = [
                    each.literal.test
                    for each in prefix.waiting
                    if isinstance(each.literal, Condition)
                ]
                if keys := selectivity.ranges(literal, relation, conditions):
                    after = after.resized(after.rows * min(keys.values()))
            cost = _access_cost(before.rows, relation, keys)
            cost += self._extra(literal, before) if self._extra else 0
        else:
            after, cost = selectivity.apply(before, literal), 0
        result, tests, waiting = _settle(after, prefix.waiting)
        used = prefix.used | 1 << place
        steps = (*prefix.steps, JoinStep(literal, before, used))
        cost += prefix.cost + after.rows + tests
        return JoinOrder(steps, result, cost, waiting, used)


def _access_cost(probes: float, relation: Statistics, keys: dict[int, float]) -> float:
    """By the cheapest of a scan for each probe, an index that exists and one that is built."""
    scan = probes * relation.rows * _SKIPPING_A_ROW
    if not keys:
        return scan
    built = relation.rows * _INDEXING_A_ROW + probes * _LOOKUP
    if not relation.indexed:
        return min(scan, built)
    found = (relation.rows * share for place, share in keys.items() if place in relation.indexed)
    return min(scan, built, *(probes * (_LOOKUP + rows * _SKIPPING_A_ROW) for rows in found))


def _settle(bindings: Bindings, waiting: _Waiting) -> tuple[Bindings, float, _Waiting]:
    """Runs the literals that can run. Gives the matches, the cost and those that are left."""
    cost = 0.0
    while waiting:
        left = []
        known = set(bindings.values)
        for each in waiting:
            if each.needs <= known:
                cost += bindings.rows * _SKIPPING_A_ROW
                bindings = selectivity.apply(bindings, each.literal)
                known.update(bindings.values)
                continue
            for name, value, needed in each.equates:
                if needed <= known:
                    bindings = bindings.resized(bindings.rows, {name: bindings.of(value)})
                    known.add(name)
                    break
            else:
                left.append(each)
        if len(left) == len(waiting):
            break
        waiting = tuple(left)
    return bindings, cost, waiting


def _equations(literal: Literal) -> tuple[tuple[str, Expression, frozenset[str]], ...]:
    """`X = value` makes X as good as bound: the atom that binds it will look the value up."""
    match literal:
        case Condition(Call("=", (left, right))):
            return tuple(
                (variable.name, value, frozenset(variable_names(value)))
                for variable, value in ((left, right), (right, left))
                if isinstance(variable, Variable)
            )
    return ()
