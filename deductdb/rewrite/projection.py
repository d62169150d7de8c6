"""Projects between joins, by giving a part of a body a predicate of its own.

A predicate is a set, so the rest of the body then meets each result of that part only once.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    connected,
    counts_duplicates,
    distinct_variables,
    fresh_predicates,
    has_totals,
    may_fail,
    variables,
    with_definitions,
    without,
)
from deductdb.analysis.strata import strata
from deductdb.analysis.variables import FreshNames, binds, needs, variables_of
from deductdb.syntax.tree import Atom, Condition, Literal, Negation
from deductdb.values.expressions import variable_names

_SHORTEST_WALK = 3
_WIDEST_HELPER = 2


@dataclass(frozen=True, slots=True)
class _Part:
    literals: Sequence[Literal]
    kept: Sequence[str]
    """The variables that the rest of the rule uses."""


def project_between_joins(core: CoreProgram) -> CoreProgram:
    names = fresh_predicates(core)
    changed: dict[str, Definition] = {}
    for stratum in strata(core):
        members = [core.definitions[name] for name in stratum.names]
        if has_totals(members) if stratum.recursive else counts_duplicates(members[0].aggregates):
            continue
        recursive = set(stratum.names if stratum.recursive else ())
        # A helper would keep every value that a min or max has bettered since.
        improving = stratum.recursive and any(each.aggregates for each in members)
        for each in members:
            projector = _Projector(each.name, names, recursive, narrows=not improving)
            rules = tuple(map(projector.project, each.rules))
            if projector.helpers:
                changed |= {**projector.helpers, each.name: replace(each, rules=rules)}
    return with_definitions(core, changed)


class _Projector:
    def __init__(self, owner: str, names: FreshNames, recursive: set[str], narrows: bool) -> None:
        self._owner, self._names, self._recursive, self._narrows = owner, names, recursive, narrows
        self._filtered: set[str] = set()
        self._graph: str | None = None
        """The predicate that the current rule walks through, unless that rule is recursive."""
        self.helpers: dict[str, Definition] = {}

    def project(self, rule: Rule) -> Rule:
        while part := _independent_part(rule, self._recursive):
            rule = self._extract(rule, part)
        paths, graph = len(atoms_of(rule.body, self._recursive)), _walked(rule)
        self._graph = None if paths else graph
        # Most joins follow keys. Those of a non-linear recursion or of a walk multiply rows.
        if self._narrows and (paths > 1 or graph):
            while part := min(self._narrowing_pairs(rule), key=self._expense, default=None):
                rule = self._extract(rule, part)
        return rule

    def _extract(self, rule: Rule, part: _Part) -> Rule:
        helper = Atom(self._names.name(self._owner), variables(part.kept))
        own = Rule(helper.arguments, tuple(part.literals), rule.position)
        self.helpers[helper.predicate] = Definition(helper.predicate, len(part.kept), (own,))
        if atoms_of(own.body, self._recursive):
            self._recursive.add(helper.predicate)
        if self._filters(own):
            self._filtered.add(helper.predicate)
        return replace(rule, body=(helper, *without(rule.body, *part.literals)))

    def _filters(self, rule: Rule) -> list[Literal]:
        """The literals that may leave few rows. A helper without them could be far larger."""
        return [
            literal
            for literal in rule.body
            if (isinstance(literal, Condition) and len(variables_of(literal)) == 1)
            or (isinstance(literal, Atom) and self._is_selective(literal))
        ]

    def _is_selective(self, atom: Atom) -> bool:
        if atom.predicate in self.helpers:
            return atom.predicate in self._filtered
        foreign = self._graph not in (None, atom.predicate)
        return foreign or len(atom.arguments) == 1 or not distinct_variables(atom.arguments)

    def _narrowing_pairs(self, rule: Rule) -> Iterator[_Part]:
        """Two atoms, with their tests, whose join leaves few of their variables in use."""
        atoms, visible = atoms_of(rule.body), set(binds(*rule.body))
        if len(atoms) < _SHORTEST_WALK:
            return
        filters = self._filters(rule)
        tests = [
            (literal, needs(literal, visible))
            for literal in rule.body
            if isinstance(literal, Condition | Negation) and not may_fail(literal)
        ]
        # The new rows of a round are a filter too.
        driven = bool(atoms_of(atoms, self._recursive))
        for pair in combinations(atoms, 2):
            shared, bound = set(binds(pair[0])).intersection(binds(pair[1])), binds(*pair)
            if not shared or (driven and not atoms_of(pair, self._recursive)):
                continue
            literals = [*pair, *(test for test, needed in tests if set(needed) <= set(bound))]
            rest = without(rule.body, *literals)
            used = {*variable_names(*rule.head), *variables_of(*rest)}
            kept = [name for name in bound if name in used]
            narrows = len(kept) <= _WIDEST_HELPER and not shared <= used
            # The atom that closes a triangle is best used at once, as an intersection.
            closes = len(kept) > 1 and any(set(kept) <= set(binds(a)) for a in atoms_of(rest))
            if narrows and not closes and not without(filters, *literals):
                yield _Part(literals, kept)

    def _expense(self, part: _Part) -> tuple[int, int]:
        return len(part.kept), len(atoms_of(part.literals, self._recursive))


def _walked(rule: Rule) -> str | None:
    reads = Counter(atom.predicate for atom in atoms_of(rule.body))
    return next((name for name, count in reads.items() if count >= _SHORTEST_WALK), None)


def _independent_part(rule: Rule, recursive: Container[str]) -> _Part | None:
    """Literals that share no variable with the rest, and would be matched for each new row."""
    if len(atoms_of(rule.body)) < 2 or not atoms_of(rule.body, recursive):
        return None
    outputs = set(variable_names(*rule.head))
    groups = [group for group in connected(rule.body, variables_of) if binds(*group)]
    for group in groups if len(groups) > 1 else ():
        if outputs.isdisjoint(binds(*group)) and not any(map(may_fail, group)):
            return _Part(group, ())
    return None
