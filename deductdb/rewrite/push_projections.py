"""Projection pushdown: a part of a body becomes a predicate, without the variables that end there.

Before:

    third(A, D) :- edge(A, B), edge(B, C), edge(C, D).

After:

    third#1(A, C) :- edge(A, B), edge(B, C).
    third(A, D) :- third#1(A, C), edge(C, D).

A predicate is a set, so the last join meets each (A, C) once, however many B lie between them.
Storing it pays only where joins multiply rows: in non-linear recursion and in long self-joins.

In a recursive rule, literals that share no variable with the rest become a predicate without
columns too, so that they are matched once and not for each new row.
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
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Atom, Condition, Literal, Negation
from deductdb.values.expressions import variable_names

_SHORTEST_SELF_JOIN = 3
_WIDEST_HELPER = 2


@dataclass(frozen=True, slots=True)
class _Subjoin:
    literals: Sequence[Literal]
    kept: Sequence[str]
    """The variables that the rest of the rule uses."""


def push_projections(core: CoreProgram, _: PassContext) -> CoreProgram:
    names = fresh_predicates(core)
    changed: dict[str, Definition] = {}
    for stratum in strata(core):
        members = [core.definitions[name] for name in stratum.names]
        if has_totals(members) if stratum.recursive else counts_duplicates(members[0].aggregates):
            continue
        recursive = set(stratum.names if stratum.recursive else ())
        # A helper would keep the values that a min or max later improves on.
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
        """The predicate of the current rule's long self-join, unless that rule is recursive."""
        self.helpers: dict[str, Definition] = {}

    def project(self, rule: Rule) -> Rule:
        while part := _independent_part(rule, self._recursive):
            rule = self._extract(rule, part)
        paths, graph = len(atoms_of(rule.body, self._recursive)), _self_joined(rule)
        self._graph = None if paths else graph
        # Most joins follow keys. A non-linear recursion or a long self-join multiplies rows.
        if self._narrows and (paths > 1 or graph):
            while part := min(self._narrowing_pairs(rule), key=self._cost, default=None):
                rule = self._extract(rule, part)
        return rule

    def _extract(self, rule: Rule, part: _Subjoin) -> Rule:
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

    def _narrowing_pairs(self, rule: Rule) -> Iterator[_Subjoin]:
        """Each pair of atoms, with its tests, whose join can be projected to few variables."""
        atoms, visible = atoms_of(rule.body), set(binds(*rule.body))
        if len(atoms) < _SHORTEST_SELF_JOIN:
            return
        filters = self._filters(rule)
        tests = [
            (literal, needs(literal, visible))
            for literal in rule.body
            if isinstance(literal, Condition | Negation) and not may_fail(literal)
        ]
        # A pair without a recursive atom would not be restricted to a round's new rows.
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
                yield _Subjoin(literals, kept)

    def _cost(self, part: _Subjoin) -> tuple[int, int]:
        return len(part.kept), len(atoms_of(part.literals, self._recursive))


def _self_joined(rule: Rule) -> str | None:
    """A predicate that the body reads three times or more."""
    reads = Counter(atom.predicate for atom in atoms_of(rule.body))
    return next((name for name, count in reads.items() if count >= _SHORTEST_SELF_JOIN), None)


def _independent_part(rule: Rule, recursive: Container[str]) -> _Subjoin | None:
    """Literals of a recursive rule that share no variable with its head or its other literals."""
    if len(atoms_of(rule.body)) < 2 or not atoms_of(rule.body, recursive):
        return None
    outputs = set(variable_names(*rule.head))
    groups = [group for group in connected(rule.body, variables_of) if binds(*group)]
    for group in groups if len(groups) > 1 else ():
        if outputs.isdisjoint(binds(*group)) and not any(map(may_fail, group)):
            return _Subjoin(group, ())
    return None
