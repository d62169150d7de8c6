"""Suspects: the rows that a change may have added to an answer, for checking constraints.

Before:

    bad(C) :- sale(C), not customer(C).

After, for a change that inserts into `sale` and deletes from `customer`:

    bad#new(C) :- sale#new(C), not customer(C).
    bad#new(C) :- customer#old(C), sale(C), not customer(C).

There are two *states*, `new` and `old`. The delta `p#new` holds rows of `p` in the new state, and
among them all that the old state lacks. `p#old` is the reverse. For tables, the caller defines
them. Every rule starts from such a seed, so magic sets make bound queries of the rest, and nothing
has to be kept between changes. Views do keep their relations, and use `incremental.delta_rules`.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal

from deductdb.analysis.core import CoreProgram, Definition, Goal, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    counts_duplicates,
    equality,
    fresh_variables,
    group_columns,
    numbered,
    recursions,
    rename_predicates,
    without,
)
from deductdb.analysis.strata import dependencies, reachable
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    binds,
    map_atoms,
    signed_atoms,
    substitute_body,
    variables_of,
    walk_literals,
)
from deductdb.rewrite.closures import is_closure
from deductdb.syntax.tree import Atom, Condition, Negation, Reduction
from deductdb.values.expressions import Expression, Variable
from deductdb.values.names import generated

State = Literal["new", "old"]
Seed = tuple[str, State]
"""A table, and a state that has rows of it which the other lacks."""

_OTHER: dict[State, State] = {"new": "old", "old": "new"}
_UNSURE = generated("change", "unsure")


class NoDeltaRules(Exception):
    """The change reaches a predicate that has to be evaluated whole."""


def difference_name(relation: str, state: State) -> str:
    return generated(relation, state)


def former_name(relation: str) -> str:
    """The relation in the old state. For a table that has changed, the caller fills it in."""
    return generated(relation, "former")


def may_gain(core: CoreProgram, seeds: Collection[Seed]) -> bool:
    """Whether such a change can add to the answer at all. A deletion cannot, without negation."""
    return (core.goals[0].predicate, "new") in _possible_deltas(core, seeds)


def suspect_rows(core: CoreProgram, seeds: Collection[Seed], *, proof: bool) -> CoreProgram:
    """A program for the goal's delta. Where a second goal has a row, that delta is incomplete.

    Without `proof`, the first goal only has a row if the delta has, which may be much cheaper.
    """
    rewriter = _DeltaRewriter(core, seeds, any_row=not proof)
    return rewriter.program(rewriter.delta(core.goals[0].predicate, "new"))


def former_suspects(core: CoreProgram, seeds: Collection[Seed]) -> CoreProgram:
    """A program for the rows of the goal's delta that were in the old answer too, nulls aside."""
    rewriter, goal = _DeltaRewriter(core, seeds, any_row=False), core.goals[0].predicate
    row = numbered("X", core.definitions[goal].arity)
    body = Atom(rewriter.delta(goal, "new"), row), Atom(rewriter.relation(goal, "old"), row)
    name = generated(goal, "kept")
    rewriter.made[name] = Definition(name, len(row), (Rule(row, body),))
    return rewriter.program(name)


def _possible_deltas(core: CoreProgram, seeds: Collection[Seed]) -> set[Seed]:
    """A negation or an aggregate can turn a gain into a loss, and the reverse."""
    causes: dict[Seed, list[Seed]] = {}

    def visit(name: str, body: Body, states: Collection[tuple[State, State]]) -> None:
        for literal in body:
            if isinstance(literal, Atom):
                for own, read in states:
                    causes.setdefault((literal.predicate, read), []).append((name, own))
            elif isinstance(literal, Negation):
                visit(name, literal.body, [(own, _OTHER[read]) for own, read in states])
            elif isinstance(literal, Reduction):
                visit(name, literal.body, every_pair)

    every_pair = [(own, read) for own in _OTHER for read in _OTHER]
    for name, definition in core.definitions.items():
        is_plain = not (definition.aggregates or definition.retention)
        for rule in definition.rules:
            visit(name, rule.body, [(each, each) for each in _OTHER] if is_plain else every_pair)
    return reachable(causes, seeds)


class _DeltaRewriter:
    def __init__(self, core: CoreProgram, seeds: Collection[Seed], any_row: bool) -> None:
        self._core = core
        self._possible = _possible_deltas(core, seeds)
        self._changed = {name for name, _ in self._possible}
        self._recursions = {name: members for members in recursions(core) for name in members}
        self._any_row = any_row
        self._pending: list[tuple[str, State | None]] = []
        """The deltas to define. With no state, it is the relation's former self."""
        self._unsure: list[Rule] = []
        self.made: dict[str, Definition] = {}

    def program(self, answer: str) -> CoreProgram:
        done = set()
        while self._pending:
            name, state = wanted = self._pending.pop()
            if state is None and name in self._core.tables:
                arity = len(self._core.tables[name].columns)
                self.made[former_name(name)] = Definition(former_name(name), arity)
            if wanted not in done and name in self._core.definitions:
                done.add(wanted)
                definition = self._core.definitions[name]
                made = self._delta_of(definition, state) if state else self._former(definition)
                self.made[made.name] = made
        goals = [replace(self._core.goals[0], predicate=answer)]
        if self._unsure:
            self.made[_UNSURE] = Definition(_UNSURE, 0, tuple(self._unsure))
            goals.append(Goal(_UNSURE, (), ()))
        return CoreProgram({**self._core.definitions, **self.made}, self._core.tables, tuple(goals))

    def delta(self, name: str, state: State) -> str:
        self._pending.append((name, state))
        return difference_name(name, state)

    def relation(self, name: str, state: State) -> str:
        if state == "new" or name not in self._changed:
            return name
        self._pending.append((name, None))
        return former_name(name)

    def _former(self, definition: Definition) -> Definition:
        """The former rows of a table are a set, so its duplicates cannot be counted."""
        bodies = [rule.body for rule in definition.rules]
        counted = [
            literal.body
            for body in bodies
            for literal in walk_literals(body)
            if isinstance(literal, Reduction) and counts_duplicates([literal.function])
        ]
        if definition.window or definition.retention or counts_duplicates(definition.aggregates):
            counted += bodies
        tables = self._changed.intersection(self._core.tables)
        if any(atoms_of(body, tables) for body in counted):
            raise NoDeltaRules
        names = {name: self.relation(name, "old") for name in dependencies(definition)}
        return replace(rename_predicates(definition, names), name=former_name(definition.name))

    def _delta_of(self, definition: Definition, state: State) -> Definition:
        recursion = self._recursions.get(definition.name, {})
        if definition.window or any(each.aggregates for each in recursion.values()):
            raise NoDeltaRules
        if any(each.retention for each in (definition, *recursion.values())):
            raise NoDeltaRules
        if definition.aggregates:
            rules = [self._changed_groups(definition, state)]
        elif self._is_closure(definition.name):
            rules = self._paths(definition, state)
        else:
            rules = [each for rule in definition.rules for each in self._rules(rule, state)]
        return Definition(difference_name(definition.name, state), definition.arity, tuple(rules))

    def _rules(self, rule: Rule, state: State) -> Iterator[Rule]:
        for body in self._bodies(rule.body, state, set(), fresh_variables(rule)):
            yield replace(rule, body=body)

    def _bodies(
        self, body: Body, state: State, outer: set[str], fresh: FreshNames
    ) -> Iterator[Body]:
        """Bodies that give every match that this one has in `state` alone, and only matches."""

        def in_state(literals: Body) -> Body:
            return map_atoms(
                literals, lambda atom: replace(atom, predicate=self.relation(atom.predicate, state))
            )

        visible = outer.union(binds(*body))
        for literal in body:
            if isinstance(literal, Atom) and (literal.predicate, state) in self._possible:
                yield *self._seeded(literal, state, fresh), *in_state(without(body, literal))
            elif isinstance(literal, Negation | Reduction) and any(
                atom.predicate in self._changed for atom, _ in signed_atoms(literal.body)
            ):
                own = [name for name in variables_of(*literal.body) if name not in visible]
                inner = substitute_body(literal.body, {name: fresh.variable(name) for name in own})
                computed = visible.difference(binds(*atoms_of(body)))
                for side in _OTHER if isinstance(literal, Reduction) else [_OTHER[state]]:
                    for cause in self._bodies(inner, side, visible, fresh):
                        yield *_joined_by_equality(cause, computed, fresh), *in_state(body)

    def _seeded(self, atom: Atom, state: State, fresh: FreshNames) -> Body:
        """What stands for an atom's delta. For `path(X, X)`, that is a new edge on a cycle."""
        ends = atom.arguments
        if not (self._is_closure(atom.predicate) and ends[0] == ends[1]):
            return (replace(atom, predicate=self.delta(atom.predicate, state)),)
        closure = self._core.definitions[atom.predicate]
        edges, path = self._edges(closure, state), self.relation(closure.name, state)
        start, end = numbered("X", 2)
        looped = generated(edges, "looped")
        rules = (
            Rule((start,), (Atom(edges, (start, start)),)),
            Rule((start,), (Atom(edges, (start, end)), Atom(path, (end, start)))),
        )
        self.made[looped] = Definition(looped, 1, rules)
        goal = self._core.definitions[self._core.goals[0].predicate]
        is_all = [rule.body for rule in goal.rules] == [(atom,)]
        if self._any_row and is_all and isinstance(ends[0], Variable):
            return (Atom(looped, ends[:1]),)
        node = fresh.variable("Node")
        return Atom(looped, (node,)), Atom(path, (node, ends[0])), Atom(path, (ends[0], node))

    def _is_closure(self, name: str) -> bool:
        members = self._recursions.get(name, {})
        return len(members) == 1 and not members[name].retention and is_closure(members[name])

    def _edges(self, closure: Definition, state: State) -> str:
        name = generated(difference_name(closure.name, state), "edges")
        rules = (each for rule in base_rules(closure) for each in self._rules(rule, state))
        self.made[name] = Definition(name, 2, tuple(rules))
        return name

    def _paths(self, closure: Definition, state: State) -> list[Rule]:
        """The paths through a changed edge. Each half is searched from that edge."""
        first, start, end, last = numbered("X", 4)
        edge = Atom(self._edges(closure, state), (start, end))
        path = self.relation(closure.name, state)
        starts: list[tuple[Variable, Body]] = [(start, ()), (first, (Atom(path, (first, start)),))]
        ends: list[tuple[Variable, Body]] = [(end, ()), (last, (Atom(path, (end, last)),))]
        return [Rule((x, y), (edge, *before, *after)) for x, before in starts for y, after in ends]

    def _changed_groups(self, definition: Definition, state: State) -> Rule:
        """The rows of the groups that gained or lost an input. No join finds a group of null."""
        keys = group_columns(definition)
        groups = generated(definition.name, "touched")
        row = numbered("X", definition.arity)
        touched = Atom(groups, tuple(row[key] for key in keys))
        if groups not in self.made:
            rules = [
                replace(each, head=tuple(each.head[key] for key in keys))
                for rule in definition.rules
                for side in _OTHER
                for each in self._rules(rule, side)
            ]
            self.made[groups] = Definition(groups, len(keys), tuple(rules))
            nulls = (Condition(call("is_null", key)) for key in touched.arguments)
            self._unsure += (Rule((), (touched, is_null)) for is_null in nulls)
        return Rule(row, (touched, Atom(self.relation(definition.name, state), row)))


def _joined_by_equality(body: Body, computed: Collection[str], fresh: FreshNames) -> Body:
    """Keeps the atoms of an inner body from binding variables that the outer one computes."""
    tests: list[Condition] = []

    def apart(argument: Expression) -> Expression:
        if not (isinstance(argument, Variable) and argument.name in computed):
            return argument
        own = fresh.variable(argument.name)
        tests.append(equality(own, argument))
        return own

    changed = [
        replace(each, arguments=tuple(map(apart, each.arguments)))
        if isinstance(each, Atom)
        else each
        for each in body
    ]
    return *changed, *tests
