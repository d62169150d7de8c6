"""Rule decomposition: cuts a long body into a left-deep chain of helper predicates.

Before:

    far(N0, N15) :- e(N0, N1), e(N1, N2), ..., e(N14, N15).

After:

    far#1(N0, N10) :- e(N0, N1), ..., e(N9, N10).
    far(N0, N15) :- far#1(N0, N10), e(N10, N11), ..., e(N14, N15).

Each atom or range is a nested loop or a joined table, and executors limit how many they take.

Only literals that cannot fail move into a helper. An error counts only where the rest of the body
matches, and the rule that is left still decides that.
"""

from collections.abc import Collection, Container, Iterable
from dataclasses import replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    call,
    connected,
    counts_duplicates,
    fresh_predicates,
    fresh_variables,
    has_totals,
    may_fail,
    ranges_as_tests,
    recursions,
    variables,
    with_definitions,
)
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    binds,
    inner_bodies,
    map_bodies,
    needs,
    variables_of,
    walk_literals,
)
from deductdb.rewrite.context import PassContext
from deductdb.syntax.tree import Atom, Condition, Literal, Range, Reduction
from deductdb.values.aggregates import COUNT
from deductdb.values.expressions import Constant, Variable, variable_names

_LONGEST_BODY = 14
_LOOPS_IN_A_HELPER = 10


def split_long_bodies(core: CoreProgram, _: PassContext) -> CoreProgram:
    long = [
        each
        for each in core.definitions.values()
        if any(_loops(rule.body) > _LONGEST_BODY for rule in each.rules)
    ]
    if not long:
        return core
    roll_ups = (members for members in recursions(core) if has_totals(members.values()))
    unfinished = {name: members for members in roll_ups for name in members}
    names = fresh_predicates(core)
    changed: dict[str, Definition] = {}
    for each in long:
        rules = []
        for rule in each.rules:
            splitter = _BodySplitter(each, rule, names, unfinished.get(each.name, ()))
            body = splitter.split(rule.body, (), variable_names(*rule.head), each.aggregates)
            rules.append(replace(rule, body=body))
            changed |= {helper.name: helper for helper in splitter.helpers}
        changed[each.name] = replace(each, rules=tuple(rules))
    return with_definitions(core, changed)


def _loops(body: Iterable[Literal]) -> int:
    return sum(isinstance(literal, Atom | Range) for literal in walk_literals(body))


class _BodySplitter:
    """Splits one rule. Atoms of `pinned`, the members of its own roll-up, stay in the rule."""

    def __init__(self, owner: Definition, rule: Rule, names: FreshNames, pinned: Container[str]):
        self._owner, self._position, self._names = owner, rule.position, names
        self._pinned = pinned
        self._fresh = fresh_variables(rule)
        self.helpers: list[Definition] = []

    def split(
        self,
        body: Body,
        outer: Collection[str],
        outputs: Collection[str],
        functions: Iterable[str | None] | None,
    ) -> Body:
        """A short body with the same matches, and as many of each if `functions` count duplicates.

        `outer` holds the variables that enclosing bodies bind, and `outputs` those used afterwards.
        """
        if _loops(body) <= _LONGEST_BODY:
            return body
        visible = {*outer, *binds(*body)}
        pending = [self._split_inside(each, visible) for each in ranges_as_tests(body, outer)]
        pending = _in_joining_order(pending)
        bag = counts_duplicates(functions)
        start: Body = ()
        while _loops((*start, *pending)) > _LONGEST_BODY:
            moved = self._take(pending, set(binds(*start)), visible)
            if not _loops(moved):
                pending += moved
                break
            start = self._helper((*start, *moved), pending, {*outer, *outputs}, bag)
        return (*start, *pending)

    def _split_inside(self, literal: Literal, visible: Collection[str]) -> Literal:
        if not inner_bodies(literal):
            return literal
        outputs, functions = [], None
        if isinstance(literal, Reduction):
            outputs, functions = variable_names(literal.value), [literal.function]
        return map_bodies(literal, lambda inner: self.split(inner, visible, outputs, functions))

    def _take(self, pending: list[Literal], bound: set[str], visible: set[str]) -> list[Literal]:
        """Removes the literals of the next helper from `pending`, and gives them."""
        movable = [
            (literal, set(needs(literal, visible)))
            for literal in pending
            if not may_fail(literal) and not atoms_of([literal], self._pinned)
        ]
        moved: list[Literal] = []
        loops = 0
        while loops < _LOOPS_IN_A_HELPER:
            index = next((i for i, (_, needed) in enumerate(movable) if needed <= bound), None)
            if index is None:
                break
            literal, _ = movable.pop(index)
            moved.append(literal)
            bound.update(binds(literal))
            loops += _loops([literal])
        gone = set(map(id, moved))
        pending[:] = (literal for literal in pending if id(literal) not in gone)
        return moved

    def _helper(self, body: Body, rest: list[Literal], kept: set[str], bag: bool) -> Body:
        """Defines a helper, and gives the literals that stand for its body."""
        bound = binds(*body)
        kept.update(variables_of(*rest))
        head = variables(name for name in bound if name in kept)
        rule = Rule(head, (*body, *_early_tests(rest, set(bound))), self._position)
        name = self._names.name(self._owner.name)
        helper = Definition(name, len(head), (rule,), unlimited=self._owner.unlimited)
        if not bag:
            self.helpers.append(helper)
            return (Atom(name, head),)
        # The helper counts the matches that it merges, and a range repeats them.
        counting = replace(rule, head=(*head, Constant(1)))
        functions = (*[None] * len(head), COUNT.name)
        self.helpers.append(Definition(name, len(head) + 1, (counting,), aggregates=functions))
        matches, repeat = self._fresh.variable("Matches"), self._fresh.variable("Repeat")
        return Atom(name, (*head, matches)), Range(repeat, Constant(0), matches, Constant(1))


def _in_joining_order(body: list[Literal]) -> list[Literal]:
    """Tests and other literals first, then atoms outward from the one with the most constants."""

    def constants(literal: Literal) -> int:
        atoms = atoms_of([literal])
        return sum(not isinstance(part, Variable) for atom in atoms for part in atom.arguments)

    groups = connected(sorted(body, key=constants, reverse=True), variables_of)
    ordered = (literal for group in groups for literal in group)
    return sorted(ordered, key=lambda literal: isinstance(literal, Atom))


def _early_tests(rest: Iterable[Literal], bound: set[str]) -> list[Condition]:
    """Copies of the remaining tests, to filter a helper. A row that raises an error is kept."""
    tests = (literal.test for literal in rest if isinstance(literal, Condition))
    ready = (test for test in tests if bound.issuperset(variable_names(test)))
    return [Condition(call("or", call("fails", test), test)) for test in ready]
