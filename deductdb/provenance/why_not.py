"""For each rule that could have given a fact, the furthest partial match and what fails there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    copied_by,
    group_columns,
    numbered,
    variables,
)
from deductdb.analysis.variables import Body, binds, variables_of
from deductdb.errors import Position, UsageError
from deductdb.provenance.attempts import Attempt, WhyNot
from deductdb.provenance.instances import identity, stated_rules
from deductdb.provenance.keys import naming_columns
from deductdb.provenance.queries import (
    AuxiliaryProgram,
    Evaluate,
    example,
    with_parameters,
    with_values,
)
from deductdb.provenance.show import (
    Binding,
    is_copy,
    is_helper,
    named,
    row_of,
    show_fact,
    show_instance,
    show_written,
    written_name,
)
from deductdb.provenance.stages import Stage, stages_of
from deductdb.provenance.wanted import Wanted, asked_fact, unified, values_of
from deductdb.syntax.retention import Retention
from deductdb.syntax.tree import Assignment, Atom, Negation
from deductdb.values.expressions import Constant, Variable
from deductdb.values.kinds import Row, Value
from deductdb.values.names import given_pairs
from deductdb.values.show import show_value


def why_not(core: CoreProgram, parameters: Mapping[str, Value], evaluate: Evaluate) -> WhyNot:
    """Explains why the program's one goal has no answer."""
    core = with_parameters(core, parameters)
    goal = core.definitions[core.goals[0].predicate]
    asked = goal.rules[0].position if goal.rules else None
    if len(evaluate(core)[0]):
        raise UsageError("this holds", asked, "ask why")
    search = _FailureSearch(core, evaluate)
    if len(goal.rules) == 1 and not goal.window and (fact := asked_fact(goal.rules[0].body)):
        search.explain(*fact)
        text = show_written(goal.rules[0].body, {}, core)
    else:
        search.explain(goal.name, Wanted({}))
        text = " ".join(asked.text.split()) if asked else "false"
    return WhyNot(text, _distinct(search.attempts), search.stored, tuple(search.instead))


def _distinct(attempts: list[Attempt]) -> tuple[Attempt, ...]:
    """Alternatives of a rule that fail at a literal that they share are one attempt."""
    return tuple({(each.position, each.matched, each.failed): each for each in attempts}.values())


def _what_retains(retention: Retention) -> str:
    """What a row that a rule gives must still pass."""
    conditions = {
        "chosen": retention.keys,
        "not subsumed": retention.subsumption,
        "within the size limit": retention.limit is not None,
    }
    return "the row is " + " and ".join(text for text, applies in conditions.items() if applies)


@dataclass(frozen=True, slots=True)
class _PartialMatches:
    """The relation of the bindings that satisfy a rule's body up to some stage."""

    name: str
    columns: list[str]


class _FailureSearch:
    def __init__(self, core: CoreProgram, evaluate: Evaluate) -> None:
        self._core = core
        self._evaluate = evaluate
        self.attempts: list[Attempt] = []
        self.stored = False
        self.instead: list[str] = []

    def explain(self, name: str, wanted: Wanted) -> None:
        definition = self._core.definitions.get(name)
        if definition is None:
            self.stored = True
            return
        rules = stated_rules(definition)
        copies = [rule for rule in rules if is_copy(rule) and not definition.window]
        if definition.retention and (row := self._stored_row(definition, copies, wanted)):
            stored = f"{show_fact(written_name(name, self._core), row)} is given"
            self.attempts.append(self._not_retained(definition, None, (stored,), row))
            return
        self.stored |= bool(definition.facts or not definition.rules)
        if (pairs := given_pairs(name)) in self._core.definitions:
            self.explain(pairs, wanted)
            return
        if (group := self._group_of(definition)) is not None:
            wanted = wanted.within(group)
            if self._has_other_total(definition, wanted):
                self.stored = False
                return
        for rule in copies:
            self.explain(copied_by(rule) or "", wanted)
        own = [rule for rule in rules if rule not in copies]
        attempts = list(self._attempts(own, wanted, definition))
        if not attempts and definition.window and (at := definition.window.position):
            attempts.append(Attempt(own[0].position, (), " ".join(at.text.split()), at, {}))
        self.attempts += attempts

    def _stored_row(
        self, definition: Definition, copies: Sequence[Rule], wanted: Wanted
    ) -> Row | None:
        """A wanted row among a predicate's facts and stored rows, before any of them is dropped."""
        auxiliary = AuxiliaryProgram(self._core)
        given = auxiliary.declare("given", definition.arity, facts=definition.facts)
        for rule in copies:
            auxiliary.add(given, rule)
        return self._one_row(given, definition.arity, wanted, auxiliary)

    def _not_retained(
        self, definition: Definition, at: Position | None, matched: tuple[str, ...], row: Row | None
    ) -> Attempt:
        assert definition.retention is not None
        better = self._subsuming(definition, row) if row else None
        if better is None:
            return Attempt(at, matched, _what_retains(definition.retention), at, {})
        fact, position = better
        return Attempt(at or position, matched, "the row is not subsumed", position, {}, (fact,))

    def _subsuming(self, definition: Definition, row: Row) -> tuple[str, Position | None] | None:
        """A fact that subsumes the row, and the rule by which it does."""
        subsumption = definition.retention.subsumption if definition.retention else None
        if subsumption is None:
            return None
        for rule in self._core.definitions[subsumption.subsumed].rules:
            auxiliary = AuxiliaryProgram(self._core)
            worse = auxiliary.declare("worse", definition.arity, facts=[row])
            names = {subsumption.worse: worse, subsumption.better: definition.name}
            body = tuple(
                replace(each, predicate=names.get(each.predicate, each.predicate))
                if isinstance(each, Atom)
                else each
                for each in rule.body
            )
            if (found := self._one_match(body, {}, auxiliary=auxiliary)) is not None:
                [better] = atoms_of(rule.body, [subsumption.better])
                name = written_name(definition.name, self._core)
                return show_fact(name, row_of(better.arguments, found)), rule.position
        return None

    def _other_rank(self, atom: Atom, binding: Binding) -> tuple[str, str] | None:
        """If the row is kept with another rank: that rank, and the comparison that fails."""
        definition = self._core.definitions.get(atom.predicate)
        if definition is None or definition.window is None:
            return None
        ranks, pattern = dict(definition.window.ranks), values_of(atom, binding)
        asked = [column for column in pattern if column in ranks]
        columns = numbered("X", definition.arity)
        values = {columns[i].name: value for i, value in pattern.items() if i not in ranks}
        if asked and (found := self._one_match((Atom(definition.name, columns),), values)):
            for column in asked:
                if (rank := found[columns[column].name]) != pattern[column]:
                    has, wanted = show_value(rank), show_value(pattern[column])
                    return f"{has} = {ranks[column]}()", f"{has} = {wanted}"
        return None

    def _group_of(self, definition: Definition) -> list[int] | None:
        """The columns that name a group, if the predicate aggregates, itself or in a helper."""
        if definition.aggregates:
            return None if definition.window else group_columns(definition)
        rule = definition.rules[0] if len(definition.rules) == 1 else Rule((), ())
        match atoms_of(rule.body):
            case [Atom(name, arguments)] if is_helper(name, self._core):
                helper = self._core.definitions[name]
                if helper.aggregates and not helper.window:
                    group = [arguments[column] for column in group_columns(helper)]
                    return [column for column, each in enumerate(rule.head) if each in group]
        return None

    def _has_other_total(self, definition: Definition, group: Wanted) -> bool:
        row = self._one_row(definition.name, definition.arity, group)
        if row is not None:
            self.instead.append(show_fact(written_name(definition.name, self._core), row))
        return row is not None

    def _one_row(
        self, name: str, arity: int, wanted: Wanted, auxiliary: AuxiliaryProgram | None = None
    ) -> Row | None:
        columns = numbered("X", arity)
        values = {columns[column].name: value for column, value in wanted.values.items()}
        body = (Atom(name, columns), *wanted.tests_of(columns))
        found = self._one_match(body, values, auxiliary=auxiliary)
        return None if found is None else row_of(columns, found)

    def _one_match(
        self,
        body: Body,
        values: Binding,
        outer: Binding | None = None,
        auxiliary: AuxiliaryProgram | None = None,
    ) -> Binding | None:
        """One match of a body with these `values`, inside a rule that has bound `outer`."""
        matched = set(binds(*atoms_of(body)))
        outer = outer or {}
        around = [
            Assignment(Variable(n), Constant(v)) for n, v in outer.items() if n not in matched
        ]
        values = {**{name: outer[name] for name in matched.intersection(outer)}, **values}
        body = (*around, *with_values(body, values))
        auxiliary, names = auxiliary or AuxiliaryProgram(self._core), binds(*body)
        name = auxiliary.define("match", Rule(variables(names), body))
        answer = auxiliary.ask([name], self._evaluate)[name]
        return {**values, **dict(zip(names, example(answer), strict=True))} if len(answer) else None

    def _attempts(
        self, rules: Sequence[Rule], wanted: Wanted, definition: Definition | None = None
    ) -> Iterator[Attempt]:
        auxiliary = AuxiliaryProgram(self._core)
        queries = _StageQueries(auxiliary)
        staged = [
            (rule, stages := stages_of(*instance), queries.define(stages))
            for rule in rules
            if (instance := unified(rule, wanted)) is not None
        ]
        names = list(dict.fromkeys(each.name for _, _, matches in staged for each in matches))
        answers = auxiliary.ask(names, self._evaluate)
        for rule, stages, matches in staged:
            reached = next((i for i, m in enumerate(matches) if not len(answers[m.name])), None)
            if reached is None:
                if definition and definition.retention:
                    is_whole = len(wanted.values) == definition.arity
                    row = tuple(wanted.values.values()) if is_whole else None
                    yield self._not_retained(definition, rule.position, (), row)
                continue
            binding: dict[str, Value] = {}
            for each in reversed(matches[:reached]):
                places = [i for i, name in enumerate(each.columns) if name in binding]
                key = identity(tuple(binding[each.columns[i]] for i in places))
                rows = (
                    r for r in answers[each.name] if identity(tuple(r[i] for i in places)) == key
                )
                binding = dict(zip(each.columns, example(rows), strict=True)) | binding
            yield from self._stopped(rule, stages[:reached], stages[reached], binding)

    def _stopped(
        self, rule: Rule, passed: Sequence[Stage], failed: Stage, binding: Binding
    ) -> Iterator[Attempt]:
        matched = tuple(
            show_written(each.written, {**each.wanted, **binding}, self._core) for each in passed
        )
        values = {**binding, **failed.wanted}
        first = failed.written[0]
        if isinstance(first, Atom) and (inner := self._inside(first, rule, values)):
            for each in inner:
                bindings = {**named(values), **each.bindings}
                yield replace(each, matched=(*matched, *each.matched), bindings=bindings)
            return
        text = show_written(failed.written, values, self._core)
        if isinstance(first, Atom) and (other := self._other_rank(first, values)):
            matched, text = (*matched, text, other[0]), other[1]
        blockers = self._blockers(failed, values) if isinstance(first, Negation) else ()
        yield Attempt(rule.position, matched, text, first.position, named(values), blockers)

    def _inside(self, atom: Atom, rule: Rule, binding: Binding) -> list[Attempt]:
        """The attempts of a helper that holds a part of this same rule."""
        if not is_helper(atom.predicate, self._core):
            return []
        helper = self._core.definitions[atom.predicate]
        parts = [
            each for each in helper.rules if helper.aggregates or each.position == rule.position
        ]
        pattern = values_of(atom, binding)
        given = {column: pattern[column] for column in naming_columns(helper) if column in pattern}
        return list(self._attempts(parts, Wanted(given)))

    def _blockers(self, stage: Stage, binding: Binding) -> tuple[str, ...]:
        for written, negation in zip(stage.written, stage.body, strict=False):
            if isinstance(written, Negation) and isinstance(negation, Negation):
                outer = {name: binding[name] for name in variables_of(negation) if name in binding}
                if (found := self._one_match(negation.body, {}, outer)) is not None:
                    atoms = atoms_of(written.body)
                    return tuple(show_instance(a, {**binding, **found}, self._core) for a in atoms)
        return ()


class _StageQueries:
    """Defines the matches of each stage. Rules that begin alike share those of their first ones."""

    def __init__(self, auxiliary: AuxiliaryProgram) -> None:
        self._auxiliary = auxiliary
        self._names: dict[Rule, str] = {}

    def define(self, stages: Sequence[Stage]) -> list[_PartialMatches]:
        """Each stage goes on from only the variables that are still needed."""
        used = enumerate(variables_of(*stage.body) for stage in stages)
        last_use = {name: index for index, names in used for name in names}
        matches = []
        before: Body = ()
        for index, stage in enumerate(stages):
            columns = binds(*before, *stage.body)
            every = self._atom("stage", columns, (*before, *stage.body))
            matches.append(_PartialMatches(every.predicate, columns))
            before = (self._atom("kept", [n for n in columns if last_use[n] > index], (every,)),)
        return matches

    def _atom(self, stem: str, columns: list[str], body: Body) -> Atom:
        rule = Rule(variables(columns), body)
        if rule not in self._names:
            self._names[rule] = self._auxiliary.define(stem, rule)
        return Atom(self._names[rule], rule.head)
