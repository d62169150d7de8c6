"""Shallowest proofs under the rule `p(X, Z) :- p(X, Y), p(Y, Z)`, without trying every midpoint.

A path of n edges has about n³/6 instances of that rule. But if all edges have proofs of one height,
a shallowest proof is a balanced tree over a shortest path, which breadth-first search finds.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import atoms_of, base_rules, recursive_rules
from deductdb.analysis.strata import strata
from deductdb.provenance.show import is_step
from deductdb.rewrite.closures import is_closure
from deductdb.syntax.tree import Reduction
from deductdb.values.compare import canonical, sort_key
from deductdb.values.kinds import Row, Value


def doubling_closures(core: CoreProgram) -> set[str]:
    """The closures that recurse only by joining two paths, and whose edges have one height."""
    heights = dict.fromkeys(core.tables, 0)
    found = set()
    for stratum in strata(core):
        definition, *others = (core.definitions[name] for name in stratum.names)
        height = None if others else _only_height(definition, heights, core)
        if height is not None and not stratum.recursive:
            heights[definition.name] = height
        elif height is not None and is_closure(definition):
            joins = (atoms_of(rule.body, stratum.names) for rule in recursive_rules(definition))
            if all(len(each) == 2 for each in joins):
                found.add(definition.name)
    return found


def _only_height(
    definition: Definition, heights: Mapping[str, int], core: CoreProgram
) -> int | None:
    """The height of the proof of every row that the facts and base rules give, if there is one."""

    def of_rule(rule: Rule) -> int | None:
        below = [atom.predicate for atom in atoms_of(rule.body)]
        if any(isinstance(each, Reduction) for each in rule.body) or set(below) - heights.keys():
            return None
        own = is_step(definition.name, rule, core)
        return max((heights[name] for name in below), default=0) + own

    found = {*map(of_rule, base_rules(definition)), *[0] * bool(definition.facts)}
    return found.pop() if len(found) == 1 and not definition.aggregates else None


@dataclass(eq=False, slots=True)
class _PathStop:
    """A node of a search tree. As in a Fenwick tree, `jump` is its ancestor at the depth that is
    left when the lowest bit of its own is cleared."""

    value: Value
    depth: int = 0
    parent: "_PathStop | None" = None
    jump: "_PathStop | None" = None

    def child(self, value: Value) -> "_PathStop":
        depth, jump = self.depth + 1, self
        while jump.jump and jump.depth > depth & (depth - 1):
            jump = jump.jump
        return _PathStop(value, depth, self, jump)


class ShortestPaths:
    """Splits paths in two. Paths from one node are split at the same places, and share proofs."""

    def __init__(self, edges: Iterable[Row]) -> None:
        self._successors: dict[Value, list[Value]] = defaultdict(list)
        for start, end in sorted(edges, key=lambda edge: sort_key(edge[1])):
            self._successors[canonical(start)].append(end)
        self._searches: dict[Value, tuple[dict[Value, _PathStop], deque[_PathStop]]] = {}
        self._parts: dict[Row, tuple[_PathStop, _PathStop]] = {}

    def midpoint(self, start: Value, end: Value) -> Value:
        """A node at which to split a shortest path. None if that has fewer than two edges."""
        start, end = canonical(start), canonical(end)
        path = self._parts.get((start, end)) or self._search(start, end)
        if path is None:
            return None
        first, last = path
        if last.parent is None or last.parent is first:
            return None
        middle = last if last.jump and last.jump.depth > first.depth else last.parent
        while middle.jump and middle.jump.depth > first.depth:
            middle = middle.jump
        self._parts[start, canonical(middle.value)] = first, middle
        self._parts[canonical(middle.value), end] = middle, last
        return middle.value

    def _search(self, start: Value, end: Value) -> tuple[_PathStop, _PathStop] | None:
        """Goes on with the search from `start`, only until it has met `end`."""
        if start not in self._searches:
            self._searches[start] = {}, deque([_PathStop(start)])
        visits, queue = self._searches[start]
        while queue and end not in visits:
            visit = queue.popleft()
            for value in self._successors.get(canonical(visit.value), ()):
                if (key := canonical(value)) not in visits:
                    visits[key] = visit.child(value)
                    if value is not None:
                        queue.append(visits[key])
        root = last = visits.get(end)
        while root and root.jump:
            root = root.jump
        return (root, last) if root and last else None
