"""Projection pushdown: a part of a body becomes a predicate, without the variables that end there.

Before:

    third(A, D) :- edge(A, B), edge(B, C), edge(C, D).

After:

    third#1(A, C) :- edge(A, B), edge(B, C).
    third(A, D) :- third#1(A, C), edge(C, D).

A predicate is a set, so the last join meets each (A, C) once, however many B lie between them.
The cost model says whether storing it pays. In non-linear recursion and in long self-joins it
nearly always does, so there it must only not look much worse.

In a recursive rule, literals that share no variable with the rest become a predicate without
columns too, so that they are matched once and not for each new row.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    connected,
    counts_duplicates,
    fresh_predicates,
    has_totals,
    may_fail,
    variables,
    with_definitions,
    without,
)
from deductdb.analysis.strata import strata
from deductdb.analysis.variables import FreshNames, binds, needs, variables_of
from deductdb.cost.cardinality import Cardinalities
from deductdb.cost.join_order import JoinOrder, is_hurried, order_joins
from deductdb.immutable import immutable
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Atom, Condition, Literal, Negation
from deductdb.values.expressions import variable_names

_SHORTEST_SELF_JOIN = 3
_WIDEST_SET = 2
"""The native executor keeps a relation of so many columns as bitmaps, which join fastest."""
_TOLERATED_LOSS = 1.3
_TOLERATED_LOSS_IN_RECURSION = 3
_CLEAR_GAIN = 3
_NEAR_TIE = 1.1
"""Of two helpers that cost about the same, take the one without the head's last column. That column
then goes to the head straight from its own relation's bitmaps."""
_LEAST_COST = 100_000
_MOST_TRIED = 3
_LONGEST_PREFIX = 5


@immutable
class _Subjoin:
    literals: Sequence[Literal]
    kept: Sequence[str]
    """The variables that the rest of the rule uses."""


def push_projections(core: CoreProgram, context: PassContext) -> CoreProgram:
    names = fresh_predicates(core)
    changed: dict[str, Definition] = {}

    @cache
    def statistics() -> Cardinalities:
        estimates = context.tables.copy()
        estimates.add_program(core)
        return estimates

    for stratum in strata(core):
        members = [core.definitions[name] for name in stratum.names]
        if has_totals(members) if stratum.recursive else counts_duplicates(members[0].aggregates):
            continue
        recursive = set(stratum.names if stratum.recursive else ())
        # A helper would keep the values that a min or max later improves on.
        improving = stratum.recursive and any(each.aggregates for each in members)
        for each in members:
            projector = _Projector(each.name, names, recursive, None if improving else statistics)
            rules = tuple(map(projector.project, each.rules))
            if projector.helpers:
                changed |= {**projector.helpers, each.name: replace(each, rules=rules)}
    return with_definitions(core, changed)


class _Projector:
    """Without `statistics`, it only takes out independent parts."""

    def __init__(
        self,
        owner: str,
        names: FreshNames,
        recursive: set[str],
        statistics: Callable[[], Cardinalities] | None,
    ) -> None:
        self._owner, self._names, self._recursive = owner, names, recursive
        self._statistics = statistics
        self.helpers: dict[str, Definition] = {}

    def project(self, rule: Rule) -> Rule:
        while part := _independent_part(rule, self._recursive):
            rule = self._extract(rule, part)
        reads = Counter(atom.predicate for atom in atoms_of(rule.body))
        multiplies = (
            len(atoms_of(rule.body, self._recursive)) > 1
            or max(reads.values(), default=0) >= _SHORTEST_SELF_JOIN
        )
        while part := self._best_subjoin(rule, multiplies):
            rule = self._extract(rule, part)
        return rule

    def _extract(self, rule: Rule, part: _Subjoin) -> Rule:
        helper, rest = _split(rule, part, self._names.name(self._owner))
        self.helpers[helper.name] = helper
        if atoms_of(part.literals, self._recursive):
            self._recursive.add(helper.name)
        if self._statistics:
            self._statistics().add([helper])
        return rest

    def _best_subjoin(self, rule: Rule, multiplies: bool) -> _Subjoin | None:
        if not self._statistics or len(atoms_of(rule.body)) < 3:
            return None
        recurses = bool(atoms_of(rule.body, self._recursive))
        if recurses and not multiplies:
            return None
        statistics = self._statistics()
        whole = _cost(rule, self._recursive, statistics)
        # The estimates of a recursion are too rough to stake a helper on them alone.
        trusted = whole > _LEAST_COST and not recurses
        if not trusted and not multiplies:
            return None
        parts = list(self._narrowing_subjoins(rule, statistics))
        if not trusted and all(len(part.kept) > _WIDEST_SET for part in parts):
            return None
        parts.sort(key=lambda part: _estimated_order(tuple(part.literals), statistics).cost)
        tolerated = _TOLERATED_LOSS_IN_RECURSION if recurses else _TOLERATED_LOSS
        found = []
        for place, part in enumerate(parts[:_MOST_TRIED]):
            favoured = multiplies and len(part.kept) <= _WIDEST_SET
            helper, rest = _split(rule, part, "")
            if not favoured and not (trusted and _merges_rows(part, statistics)):
                continue
            statistics.add([helper])
            recursive = self._recursive | (
                {""} if atoms_of(part.literals, self._recursive) else set()
            )
            own = _cost(helper.rules[0], recursive, statistics)
            cost = own + _cost(rest, recursive, statistics)
            # A helper that does most of the work has left out what makes the rule selective.
            favoured &= recurses or 2 * own < whole
            if cost < (whole * tolerated if favoured else whole / _CLEAR_GAIN):
                copies_last = not set(part.kept).isdisjoint(variable_names(*rule.head[-1:]))
                found.append((not favoured, cost * (_NEAR_TIE if copies_last else 1), place))
        return parts[min(found)[2]] if found else None

    def _narrowing_subjoins(self, rule: Rule, statistics: Cardinalities) -> Iterator[_Subjoin]:
        """Atoms, with their tests, that join on a variable which nothing else uses.

        They are two that share a variable, or the first few in the best order of the whole body.
        """
        atoms = sorted(atoms_of(rule.body), key=lambda atom: (atom.predicate, binds(atom)))
        # A helper's last column should come from the new rows, which are bitmaps.
        atoms.sort(key=lambda atom: atom.predicate in self._recursive)
        visible = set(binds(*rule.body))
        tests = [
            (literal, needs(literal, visible))
            for literal in rule.body
            if isinstance(literal, Condition | Negation) and not may_fail(literal)
        ]
        # A part without a recursive atom would not be restricted to a round's new rows.
        driven = bool(atoms_of(atoms, self._recursive))
        steps = () if driven or len(atoms) < 4 else _estimated_order(rule.body, statistics).steps
        ordered = atoms_of(step.literal for step in steps)
        prefixes = (ordered[:length] for length in range(3, min(len(ordered), _LONGEST_PREFIX + 1)))
        names_of = {id(literal): variables_of(literal) for literal in rule.body}
        for joined in chain(combinations(atoms, 2), prefixes):
            uses, bound = Counter(name for atom in joined for name in binds(atom)), binds(*joined)
            shared = {name for name, count in uses.items() if count > 1}
            if not shared or (driven and not atoms_of(joined, self._recursive)):
                continue
            literals = [*joined, *(test for test, needed in tests if set(needed) <= set(bound))]
            rest = without(rule.body, *literals)
            used = set(variable_names(*rule.head)).union(*(names_of[id(each)] for each in rest))
            # The head's last column stays last, where it is copied as whole bitmaps.
            last = variable_names(*rule.head[-1:])
            kept = sorted((name for name in bound if name in used), key=last.__contains__)
            # The atom that closes a triangle is best used at once, as an intersection.
            closes = len(kept) > 1 and any(set(kept) <= set(binds(a)) for a in atoms_of(rest))
            if not shared <= used and not closes:
                yield _Subjoin(literals, kept)


def _split(rule: Rule, part: _Subjoin, name: str) -> tuple[Definition, Rule]:
    """The helper predicate for a part of a rule, and the rule that reads it."""
    helper = Atom(name, variables(part.kept))
    own = Rule(helper.arguments, tuple(part.literals), rule.position)
    rest = replace(rule, body=(helper, *without(rule.body, *part.literals)))
    return Definition(name, len(part.kept), (own,)), rest


def _estimated_order(
    body: tuple[Literal, ...], statistics: Cardinalities, first: Atom | None = None
) -> JoinOrder:
    return order_joins(body, statistics, first=first, greedy=is_hurried())


def _merges_rows(part: _Subjoin, statistics: Cardinalities) -> bool:
    matches = _estimated_order(tuple(part.literals), statistics).result
    return matches.rows > _CLEAR_GAIN * matches.distinct(variables(part.kept))


def _cost(rule: Rule, recursive: Container[str], statistics: Cardinalities) -> float:
    """A recursive rule runs for the new rows of each recursive atom, but finds a match once."""
    leaders: Sequence[Atom | None] = atoms_of(rule.body, recursive) or [None]
    return sum(_estimated_order(rule.body, statistics, first=a).cost for a in leaders) / len(
        leaders
    )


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
