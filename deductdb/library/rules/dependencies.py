"""The predicate dependency graph, updated rule by rule for incremental stratification checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from deductdb.analysis.sugar.head_aggregates import Grouper, has_rank
from deductdb.analysis.variables import walk_literals
from deductdb.syntax.readings import false_atoms_name, inner_atom
from deductdb.syntax.tree import Atom, Clause, Negation, Query, Reduction


def used_predicates(clause: Clause | Query) -> set[str]:
    atoms = [part for part in walk_literals(clause.body) if isinstance(part, Atom)]
    return {atom.predicate for atom in (*atoms, *filter(None, map(inner_atom, atoms)))}


def named_relations(rule: Clause) -> set[str]:
    """Those of its body and its head, and for a weighted rule that of the head's false atoms."""
    head = [rule.head.predicate] if rule.head else []
    return used_predicates(rule).union(head, map(false_atoms_name, head if rule.weight else ()))


def has_aggregate(clause: Clause) -> bool:
    """Whether it needs all its matches at once, to aggregate or to order them."""
    arguments = clause.head.arguments if clause.head else ()
    return bool(clause.ordering) or any(
        Grouper(()).aggregates(argument) or has_rank(argument) for argument in arguments
    )


class Dependencies:
    """Edges are never removed. A stale one only makes a check look at more rules."""

    def __init__(self) -> None:
        self._uses: defaultdict[str, set[str]] = defaultdict(set)
        self._used_by: defaultdict[str, set[str]] = defaultdict(set)
        self._restricted: set[str] = set()
        """The predicates that negate or aggregate, and so may not recurse freely."""

    def add(self, rule: Clause) -> None:
        if rule.head is None:
            return
        name = rule.head.predicate
        for used in used_predicates(rule):
            self._uses[name].add(used)
            self._used_by[used].add(name)
        if has_aggregate(rule) or any(
            isinstance(part, Negation | Reduction) for part in walk_literals(rule.body)
        ):
            self._restricted.add(name)

    def restricted_recursion(self, names: set[str]) -> set[str]:
        """The predicates on cycles through these, if any of them negates or aggregates.

        It searches both ways at once and stops with the shorter search, so that a long chain of
        rules is cheap to extend at either end.
        """
        if not self._restricted:
            return set()
        below: set[str] = set()
        above: set[str] = set()
        downward, upward = _search(names, self._uses, below), _search(names, self._used_by, above)
        while (more_below := next(downward, False)) and next(upward, False):
            pass
        reached, back = (above, self._uses) if more_below else (below, self._used_by)
        cycles: set[str] = set()
        pending = list(names)
        while pending:
            found = (back[pending.pop()] & reached) - cycles
            cycles |= found
            pending.extend(found)
        return set() if self._restricted.isdisjoint(cycles) else cycles


def _search(starts: Iterable[str], edges: Mapping[str, set[str]], seen: set[str]) -> Iterator[bool]:
    """Fills `seen` with what lies one edge or more away, pausing after each edge."""
    pending = list(starts)
    while pending:
        for name in edges[pending.pop()]:
            if name not in seen:
                seen.add(name)
                pending.append(name)
            yield True
