"""Turns the instances of rules into a graph of the ways to derive each fact."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

from deductdb.analysis.core import CoreProgram, Rule
from deductdb.analysis.rules import (
    atoms_of,
    counts_duplicates,
)
from deductdb.provenance.instances import (
    Instances,
    Match,
    identity,
)
from deductdb.provenance.keys import naming_columns
from deductdb.provenance.lists import as_written
from deductdb.provenance.queries import (
    row_order,
)
from deductdb.provenance.shallowest import Derivation, Proofs, Subgoal
from deductdb.provenance.show import (
    Binding,
    is_copy,
    is_helper,
    is_step,
    named,
    row_of,
    show_fact,
    show_instance,
    written_name,
)
from deductdb.provenance.thresholds import passing
from deductdb.provenance.tree import Kind, Proof
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation, Reduction
from deductdb.values.aggregates import aggregates_in, key_column
from deductdb.values.compare import equal
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import (
    LIST,
    PACKED,
    RECORD,
    Call,
    Constant,
    Expression,
    Variable,
    walk,
)
from deductdb.values.kinds import Row
from deductdb.values.names import given_pairs
from deductdb.values.show import show_value


def proof_step(kind: Kind, text: str, premises: Proofs, **details: Any) -> Proof:
    depth = 1 + max((each.depth for each in premises), default=0)
    return Proof(kind, text, premises=premises, depth=depth, **details)


class DerivationGraph:
    """The AND-OR graph of the goal: each fact, with the rule instances that derive it."""

    def __init__(
        self,
        core: CoreProgram,
        instances: dict[str, list[Instances]],
        partial_totals: Container[tuple[str, str]] = (),
    ) -> None:
        """`partial_totals` pairs predicates with the totals that they need only a part of."""
        self._partial_totals = partial_totals
        self._core = core
        self._instances = instances
        self._subgoals: dict[tuple[str, Row], Subgoal] = {}
        self._pending: list[tuple[Subgoal, str, Row]] = []
        self._facts = cache(self._facts_by_group)

    def goal(self, name: str) -> Subgoal:
        goal = self._subgoal(name, ())
        while self._pending:
            subgoal, name, row = self._pending.pop()
            subgoal.derivations = self._derivations(name, row)
        return goal

    def _subgoal(self, name: str, row: Row) -> Subgoal:
        key = name, identity(row)
        if key not in self._subgoals:
            self._subgoals[key] = Subgoal()
            self._pending.append((self._subgoals[key], name, row))
        return self._subgoals[key]

    def _facts_by_group(self, name: str) -> dict[Row, list[Row]]:
        definition = self._core.definitions[name]
        columns = naming_columns(definition)
        groups: dict[Row, list[Row]] = {}
        for row in definition.facts:
            groups.setdefault(identity(tuple(row[i] for i in columns)), []).append(row)
        return groups

    def _derivations(self, name: str, row: Row) -> list[Derivation]:
        if name in self._core.tables:
            return [self._leaf("row", name, row)]
        definition = self._core.definitions[name]
        group = tuple(row[column] for column in naming_columns(definition))
        functions = None if definition.window else definition.aggregates
        kind: Kind = "input" if functions and not _is_choice(functions) else "rule"
        derivations = self._by_each_clause(kind, name, group)
        if window := definition.window:
            text = " ".join(window.position.text.split()) if window.position else ""
            chosen = Proof("test", text, position=window.position)
            inputs = [Subgoal([derivation for _, derivation in derivations])]
            return [Derivation(inputs, 0, lambda proofs: (*_spliced(proofs), chosen))]
        if not functions:
            return [derivation for _, derivation in derivations]
        inputs = _inputs(functions, row, derivations)
        if is_helper(name, self._core) and not counts_duplicates(functions):
            return [Derivation(inputs, 0, lambda proofs: tuple(dict.fromkeys(_spliced(proofs))))]
        if is_helper(name, self._core) or (kind == "rule" and len(inputs) == 1 and None not in row):
            return [Derivation(inputs, 0, _spliced)]
        return [Derivation(inputs, 1, partial(self._total, name, row))]

    def _by_each_clause(self, kind: Kind, name: str, group: Row) -> list[tuple[Row, Derivation]]:
        derivations = [
            (fact, self._leaf("fact", name, fact))
            for fact in self._facts(name).get(identity(group), ())
        ]
        for instances in self._instances.get(name, ()):
            for match in _in_order(instances.of(group)):
                head = row_of(instances.rule.head, match.binding)
                derivations.append((head, self._by_rule(kind, name, head, instances, match)))
        return derivations

    def _part_of_total(self, rule: Rule, atom: Atom, binding: Binding) -> Subgoal:
        total, row = self._core.definitions[atom.predicate], row_of(atom.arguments, binding)
        group = tuple(row[column] for column in naming_columns(total))
        inputs = self._by_each_clause("input", total.name, group)

        def build(proofs: list[Proofs]) -> Proofs:
            (step,) = self._total(total.name, row, proofs)
            rest = len(proofs) < len(inputs)
            return (replace(step, text=f"{step.text}, of which these suffice") if rest else step,)

        suffices = passing(total, [head for head, _ in inputs], rule, atom, binding)
        return Subgoal([Derivation([Subgoal([each]) for _, each in inputs], 1, build, suffices)])

    def _leaf(self, kind: Kind, name: str, row: Row) -> Derivation:
        def build(_: list[Proofs]) -> Proofs:
            if is_helper(name, self._core):
                return ()
            written = written_name(name, self._core)
            return (Proof(kind, show_fact(written, row), written, row),)

        return Derivation((), 0, build)

    def _total(self, name: str, row: Row, inputs: list[Proofs]) -> Proofs:
        written = written_name(name, self._core)
        text, premises = show_fact(written, row), _merged(_spliced(inputs))
        return (proof_step("aggregate", text, premises, predicate=written, values=row),)

    def _by_rule(
        self, kind: Kind, name: str, head: Row, instances: Instances, match: Match
    ) -> Derivation:
        rule = instances.rule
        shown = is_step(name, rule, self._core)
        if kind == "input" and is_copy(rule):
            # The helper holds the inputs of one clause, and each is a step.
            shown = is_helper(atoms_of(rule.body)[0].predicate, self._core)

        def build(proofs: list[Proofs]) -> Proofs:
            premises = self._premises(rule, match.binding, proofs)
            if not shown and match.times > 1:
                return tuple(replace(each, times=match.times) for each in premises)
            if not shown:
                return premises
            written = written_name(name, self._core)
            details = {"predicate": written, "values": head, **_origin(rule, match)}
            if given_pairs(name) in self._core.definitions:
                return _equated(show_fact(written, head), premises, details)
            return (proof_step(kind, show_fact(written, head), premises, **details),)

        return Derivation(self._needs(instances, match.binding, name), int(shown), build)

    def _needs(self, instances: Instances, binding: Binding, owner: str = "") -> list[Subgoal]:
        needs = []
        for index, literal in enumerate(instances.rule.body):
            if isinstance(literal, Atom) and (owner, literal.predicate) in self._partial_totals:
                needs.append(self._part_of_total(instances.rule, literal, binding))
            elif isinstance(literal, Atom):
                needs.append(self._subgoal(literal.predicate, row_of(literal.arguments, binding)))
            elif isinstance(literal, Reduction):
                needs.append(self._reduction(literal, instances.inner[index], binding))
        return needs

    def _reduction(self, reduction: Reduction, inner: Instances, binding: Binding) -> Subgoal:
        result = binding[reduction.variable.name]

        def build_input(match: Match, proofs: list[Proofs]) -> Proofs:
            names = list(match.binding)
            value = compile_expression(reduction.value, names, {}, {})(list(match.binding.values()))
            premises = self._premises(inner.rule, match.binding, proofs)
            origin = _origin(inner.rule, match)
            return (proof_step("input", show_value(value), premises, values=(value,), **origin),)

        def build(inputs: list[Proofs]) -> Proofs:
            read = [is_helper(atom.predicate, self._core) for atom in atoms_of(reduction.body)]
            if result is None and read == [True]:
                return ()  # It only looks up a total, and that of no input is not stored.
            text = show_instance(reduction, binding, self._core)
            at = reduction.position
            return (proof_step("aggregate", text, _spliced(inputs), values=(result,), position=at),)

        derivations = [
            (
                (result,),
                Derivation(self._needs(inner, match.binding), 1, partial(build_input, match)),
            )
            for match in _in_order(inner.of(row_of(inner.group, binding)))
        ]
        return Subgoal(
            [Derivation(_inputs([reduction.function], (result,), derivations), 1, build)]
        )

    def _premises(self, rule: Rule, binding: Binding, proofs: list[Proofs]) -> Proofs:
        premises: list[Proof] = []
        remaining = iter(proofs)
        for literal in as_written(rule.body):
            if isinstance(literal, Atom | Reduction):
                premises += next(remaining)
            elif _is_worth_showing(literal, rule):
                kind: Kind = "absence" if isinstance(literal, Negation) else "test"
                text = show_instance(literal, binding, self._core)
                premises.append(Proof(kind, text, position=literal.position))
        return tuple(premises)


def _equated(text: str, premises: Proofs, details: dict[str, Any]) -> Proofs:
    """A pair of an `eqrel` follows in one step from a chain of the pairs that rules gave."""
    links = (each.premises if each.kind == "eqrel" else (each,) for each in premises)
    given = tuple(dict.fromkeys(chain.from_iterable(links)))
    if [each.text for each in given] == [text]:
        return given
    return (proof_step("eqrel", text, given, **{**details, "bindings": {}}),)


def _origin(rule: Rule, match: Match) -> dict[str, Any]:
    bindings = {} if is_copy(rule) else named(match.binding)
    return {"position": rule.position, "bindings": bindings, "times": match.times}


def _is_worth_showing(literal: Literal, rule: Rule) -> bool:
    """Leaves out what the compiler added, and what the rows themselves show."""
    match literal:
        case Assignment(_, Variable() | Constant()):
            return False
        case Assignment(_, value) | Condition(Call("=", (Variable(), value))) if _is_listing(value):
            return False
        case Condition(Call("is_null") | Call("not", (Call("is_null"),))):
            return False
        case Condition(Call("=", (Variable(), Variable() | Constant()) | (Constant(), Variable()))):
            return False
    return literal.position is not None and (
        literal.position != rule.position or not rule.head and len(rule.body) == 1
    )


def _is_listing(value: Expression) -> bool:
    """Whether it only lists its parts, so that with their values it would read `[1] = [1]`."""
    calls = [part.function for part in walk(value) if isinstance(part, Call)]
    return bool(calls) and {LIST, PACKED, RECORD}.issuperset(calls)


def _in_order(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda match: row_order(tuple(match.binding.values())))


def _is_choice(functions: Sequence[str | None]) -> bool:
    """Whether the aggregates are a lone `min` or `max`, which just picks one input."""
    return [each.result for each in aggregates_in(functions)] == ["argument"]


def _inputs(
    functions: Sequence[str | None], row: Row, derivations: Sequence[tuple[Row, Derivation]]
) -> list[Subgoal]:
    """A total needs every input. A `min` or `max` needs any one that attains it."""
    columns = [column for column, function in enumerate(functions) if function]
    picks = all(each.result == "argument" for each in aggregates_in(functions))
    if not picks or any(row[column] is None for column in columns):
        return [Subgoal([derivation]) for _, derivation in derivations]
    keys = {column: key_column(functions, column) for column in columns}
    # The input that gives `arg_min` its value must have the best key, and so attains that too.
    wanted = [
        (i,) if key is None else (i, key) for i, key in keys.items() if i not in keys.values()
    ]
    return [
        Subgoal([each for given, each in derivations if all(equal(given[i], row[i]) for i in own)])
        for own in wanted
    ]


def _spliced(proofs: list[Proofs]) -> Proofs:
    return tuple(chain.from_iterable(proofs))


def _merged(inputs: Proofs) -> Proofs:
    """Inputs that rest on the same premises are one, met several times."""
    first: dict[object, Proof] = {}
    times: Counter[Proof] = Counter()
    for each in inputs:
        reasons = [premise if premise.predicate else premise.text for premise in each.premises]
        key = (each.kind, each.position, each.text, *each.bindings.values(), *reasons)
        times[first.setdefault(key, each)] += each.times
    return tuple(each if n == each.times else replace(each, times=n) for each, n in times.items())
