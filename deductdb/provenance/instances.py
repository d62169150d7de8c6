"""Finds the ground rule instances that a shallowest proof may use, by running more Datalog.

The rules run backward from the goal, as in magic sets: a fact is *wanted* if it is a premise of an
instance that derives a wanted fact. A recursion can have very many such instances. So there each
fact that is *relevant* to the goal first gets its least proof height, by a recursive `min`, and
only the instances of that height are kept.

Where a rule recurses twice, nearly every fact is relevant. A closure is then proved from its edges
(see `paths`), and any other recursion is first derived bottom-up to a low height only.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from deductdb.analysis.core import CoreProgram, Definition, Rule
from deductdb.analysis.rules import (
    atoms_of,
    base_rules,
    call,
    copied_by,
    counts_duplicates,
    equality,
    fresh_variables,
    guarded,
    recursions,
    recursive_rules,
    variables,
    with_literals,
)
from deductdb.analysis.strata import reachable, stratify
from deductdb.analysis.variables import Body, binds, needs
from deductdb.errors import EvaluationError
from deductdb.provenance.keys import fixed_columns, key_columns, naming_columns, premises
from deductdb.provenance.paths import ShortestPaths, doubling_closures
from deductdb.provenance.queries import AuxiliaryProgram, Evaluate
from deductdb.provenance.show import Binding, is_step, row_of
from deductdb.rewrite.magic.transformation import restrict_to_demanded
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Negation, Reduction
from deductdb.values.aggregates import AGGREGATES, COUNT, MIN
from deductdb.values.compare import canonical
from deductdb.values.expressions import Constant, Expression, Variable, variable_names
from deductdb.values.kinds import Row

_FEW_ROWS = 100


@dataclass(frozen=True, slots=True)
class Match:
    binding: Binding
    times: int


@dataclass(eq=False, slots=True)
class Instances:
    """The matches of the body of a rule or a reduction, by the values of their group."""

    rule: Rule
    group: tuple[Expression, ...]
    inner: dict[int, "Instances"] = field(default_factory=dict)
    """Those of each reduction, by its place in the body."""
    matches: defaultdict[Row, list[Match]] = field(default_factory=lambda: defaultdict(list))

    def of(self, group: Row) -> list[Match]:
        return self.matches.get(identity(group), [])


def identity(row: Row) -> Row:
    """A key that is the same for equal rows."""
    return tuple(map(canonical, row))


@dataclass(eq=False, slots=True)
class _Halves(Instances):
    """The instances of a rule that joins two paths: one for each path, made when asked for."""

    edges: Callable[[], Iterable[Row]] = tuple
    paths: ShortestPaths | None = None

    def of(self, group: Row) -> list[Match]:
        self.paths = self.paths or ShortestPaths(self.edges())
        if (middle := self.paths.midpoint(*group)) is None:
            return []
        ends = dict(zip(variable_names(*self.group), group, strict=True))
        return [Match({**ends, **{n: middle for n in binds(*self.rule.body) if n not in ends}}, 1)]


def suits_low_heights(core: CoreProgram) -> bool:
    """Whether to look for a low proof first: a rule has too many instances to find them all."""
    definitions = core.definitions.values()
    rows = sum(t.size for t in core.tables.values()) + sum(len(d.facts) for d in definitions)
    if rows < _FEW_ROWS or any(map(_aggregates, definitions)):
        return False
    halved = doubling_closures(core)
    return any(
        len(atoms_of(rule.body, members)) > 1
        for members in recursions(core)
        for name in members.keys() - halved
        for rule in members[name].rules
    )


def gather_low(
    core: CoreProgram, goal: str, evaluate: Evaluate, highest: int
) -> dict[str, list[Instances]]:
    """Like `gather`, but only for the facts of recursions that have proofs up to some height."""
    return _gather(_InstanceSearch(core, goal, core, highest), evaluate)


def gather(core: CoreProgram, goal: str, evaluate: Evaluate) -> dict[str, list[Instances]]:
    """The instances of each rule of each predicate that the goal's proof may use."""
    try:
        return _gather(_InstanceSearch(core, goal, core), evaluate)
    except EvaluationError:
        if any(each.retention for each in core.definitions.values()):
            raise
        # Whole predicates are quicker to search, but may fail in rows that the goal does not need.
        return _gather(_InstanceSearch(core, goal, restrict_to_demanded(core)), evaluate)


def _gather(search: "_InstanceSearch", evaluate: Evaluate) -> dict[str, list[Instances]]:
    answers = search.auxiliary.ask(list(search.reports), evaluate)
    for name, (instances, names) in search.reports.items():
        for row in answers[name]:
            binding = dict(zip(names, row, strict=False))
            times = row[-1] if len(row) > len(names) else 1
            if times and isinstance(times, int):
                group = identity(row_of(instances.group, binding))
                instances.matches[group].append(Match(binding, times))
    return search.instances


def _aggregates(definition: Definition) -> bool:
    literals = (literal for rule in definition.rules for literal in rule.body)
    picks_rows = bool(definition.aggregates or definition.retention)
    return picks_rows or any(isinstance(each, Reduction) for each in literals)


def stated_rules(definition: Definition) -> tuple[Rule, ...]:
    """Its rules, without the one that only links it to its subsumptive rules."""
    subsumption = definition.retention and definition.retention.subsumption
    if not subsumption:
        return definition.rules
    return tuple(rule for rule in definition.rules if copied_by(rule) != subsumption.subsumed)


def _with_heights(core: CoreProgram, reads: dict[str, set[str]]) -> set[str]:
    """The predicates whose facts get heights: recursions over no aggregate, and their inputs."""
    plain: set[str] = set()
    recursive: list[str] = []
    for stratum in stratify(reads):
        below = {other for name in stratum.names for other in reads[name] if other in reads}
        members = (core.definitions[name] for name in stratum.names)
        if below.difference(stratum.names) <= plain and not any(map(_aggregates, members)):
            plain.update(stratum.names)
            recursive += stratum.names * stratum.recursive
    return reachable(reads, recursive) & plain


class _InstanceSearch:
    def __init__(
        self, core: CoreProgram, goal: str, facts: CoreProgram, highest: int | None = None
    ) -> None:
        """`facts` is the program that gives the rows of the predicates of `core`."""
        self._core, self._highest = core, highest
        reads = {
            name: {atom.predicate for rule in stated_rules(each) for atom in premises(rule.body)}
            for name, each in core.definitions.items()
            if each.rules
        }
        used = reachable(reads, [goal])
        reads = {name: read for name, read in reads.items() if name in used}
        self._keys = key_columns(core)
        self._fixed = fixed_columns(core, goal, self._keys)
        self.auxiliary = AuxiliaryProgram(facts)
        halved = doubling_closures(core)
        measured = _with_heights(core, {n: read - ({n} & halved) for n, read in reads.items()})
        halved -= measured
        self._wanted = {name: self._demand(name, [()] * (name == goal)) for name in reads}
        self._relevant = {name: self._demand(name, []) for name in reads if name in measured}
        self._heights = {name: self._height(core.definitions[name]) for name in self._relevant}
        self.reports: dict[str, tuple[Instances, list[str]]] = {}
        self.instances = {
            name: self._halve(core.definitions[name])
            if name in halved
            else [self._follow(name, rule) for rule in stated_rules(core.definitions[name])]
            for name in reads
        }

    def _halve(self, closure: Definition) -> list[Instances]:
        """Wants every edge that the start of a wanted path reaches."""
        name, keys = closure.name, self._keys[closure.name]
        reached = self.auxiliary.declare(name, 1)
        ends = variables(("Start", "End"))
        wanted = Atom(self._wanted[name], self._key(name, ends))
        start = (ends[0],) if 0 in keys else None
        if start:
            self.auxiliary.add(reached, Rule(start, (wanted,)))
        if start and closure.facts:
            given = Atom(self.auxiliary.declare(name, 2, facts=closure.facts), ends)
            self.auxiliary.add(reached, Rule(ends[1:], (Atom(reached, start), given)))
        found = [Instances(rule, rule.head) for rule in base_rules(closure)]
        for each in found:
            rule = each.rule
            if start:
                rule = guarded(rule, reached, rule.head[:1], fresh_variables(rule))
                self.auxiliary.add(reached, replace(rule, head=rule.head[1:]))
            self._explore(each, rule.body, counted=False)

        def edges() -> Iterator[Row]:
            yield from closure.facts
            for each in found:
                yield from (
                    row_of(each.group, first.binding) for first, *_ in each.matches.values()
                )

        joining = recursive_rules(closure)[0]
        return [*found, _Halves(joining, joining.head, edges=edges)]

    def _demand(self, name: str, facts: list[Row]) -> str:
        return self.auxiliary.declare(name, len(self._keys[name]), None, facts)

    def _height(self, definition: Definition) -> str:
        functions = (*[None] * definition.arity, MIN.name)
        facts = ((*row, 0) for row in definition.facts)
        return self.auxiliary.declare(definition.name, definition.arity + 1, functions, facts)

    def _key(self, predicate: str, arguments: Sequence[Expression]) -> tuple[Expression, ...]:
        return tuple(arguments[column] for column in self._keys[predicate])

    def _follow(self, name: str, rule: Rule) -> Instances:
        definition = self._core.definitions[name]
        instances = Instances(rule, tuple(rule.head[i] for i in naming_columns(definition)))
        if name in self._heights:
            if self._highest is None:
                relevant = self._restricted(name, rule, self._relevant)
                self._pass_on(rule.body, relevant, [self._relevant])
            body = self._restricted(name, self._shallowest(name, rule), self._wanted)
            self._pass_on(rule.body, body, [self._wanted])
            self._report(instances, body, counted=False)
        else:
            # These tests change nothing, but let magic sets narrow what the body reads.
            fixed = (equality(rule.head[i], each) for i, each in self._fixed[name].items())
            attaining = replace(rule, body=(*rule.body, *fixed, *_attains(definition, rule)))
            if self._highest is not None:
                attaining = replace(rule, body=self._measured(attaining)[0])
            body = self._restricted(name, attaining, self._wanted)
            self._explore(instances, body, counts_duplicates(definition.aggregates))
        return instances

    def _restricted(self, name: str, rule: Rule, demands: dict[str, str]) -> Body:
        """The rule's body, for only the facts that a demand lists."""
        key, body = self._key(name, rule.head), rule.body
        computed = set(variable_names(*key)).difference(binds(*atoms_of(body)))
        if (
            computed
            and atoms_of(body)
            and not counts_duplicates(self._core.definitions[name].aggregates)
        ):
            # No index leads back from a computed value, until the matches are a relation.
            columns = variables(binds(*body))
            body = (Atom(self.auxiliary.define(name, replace(rule, head=columns)), columns),)
        return guarded(replace(rule, body=body), demands[name], key, fresh_variables(rule)).body

    def _measured(self, rule: Rule) -> tuple[Body, list[Expression]]:
        """The body with each atom reading the heights of its facts, and their variables."""
        fresh = fresh_variables(rule)
        literals: list[Literal] = []
        below: list[Expression] = []
        for literal in rule.body:
            if isinstance(literal, Atom) and literal.predicate in self._heights:
                below.append(fresh.variable("Height"))
                literal = Atom(self._heights[literal.predicate], (*literal.arguments, below[-1]))
            literals.append(literal)
        return tuple(literals), below

    def _shallowest(self, name: str, rule: Rule) -> Rule:
        """Defines the heights that a rule gives, and keeps it to the instances of least height."""
        literals, below = self._measured(rule)
        fresh = fresh_variables(replace(rule, body=literals))
        height, least = fresh.variable("Height"), fresh.variable("Least")
        value = call("greatest", *below) if below[1:] else next(iter(below), Constant(0))
        if is_step(name, rule, self._core):
            value = call("+", value, Constant(1))
        measuring = Rule(
            (*rule.head, height), (*literals, Assignment(height, value)), rule.position
        )
        key = self._key(name, rule.head)
        if self._highest is None:
            limited = guarded(measuring, self._relevant[name], key, fresh)
        else:
            limited = with_literals(
                measuring, Condition(call("<=", height, Constant(self._highest)))
            )
        self.auxiliary.add(self._heights[name], limited)
        lower = Atom(self._heights[name], (*rule.head, least)), Condition(call("<", least, height))
        return replace(rule, body=(*measuring.body, Negation(lower)))

    def _pass_on(self, written: Body, body: Body, demands: list[dict[str, str]]) -> None:
        """Wherever `body` matches, the facts of the atoms of `written` are in demand."""
        for atom in atoms_of(written):
            for demand in demands:
                if atom.predicate in demand:
                    key = self._key(atom.predicate, atom.arguments)
                    self.auxiliary.add(demand[atom.predicate], Rule(key, body, atom.position))

    def _explore(self, instances: Instances, body: Body, counted: bool) -> None:
        written = instances.rule.body
        self._pass_on(written, body, [self._wanted, self._relevant])
        self._report(instances, body, counted)
        for index, literal in enumerate(written):
            if isinstance(literal, Reduction):
                shared = variables(needs(literal, binds(*body)))
                instances.inner[index] = self._reduction(literal, shared, body)

    def _reduction(
        self, reduction: Reduction, shared: tuple[Variable, ...], body: Body
    ) -> Instances:
        result, value = reduction.variable, reduction.value
        outer = self.auxiliary.define("aggregate", Rule((*shared, result), body))
        inner: Body = (Atom(outer, (*shared, result)), *reduction.body)
        if AGGREGATES[reduction.function].result == "argument":
            inner += (Condition(call("=", value, result)),)
        instances = Instances(Rule((value,), reduction.body, reduction.position), shared)
        self._explore(instances, inner, counts_duplicates([reduction.function]))
        return instances

    def _report(self, instances: Instances, body: Body, counted: bool) -> None:
        rule = instances.rule
        names = list(dict.fromkeys([*variable_names(*instances.group), *binds(*rule.body)]))
        head: tuple[Expression, ...] = variables(names)
        functions = None
        if counted and atoms_of(rule.body, self._core.tables):
            head, functions = (*head, Constant(1)), (*[None] * len(names), COUNT.name)
        name = self.auxiliary.define("instance", Rule(head, body, rule.position), functions)
        self.reports[name] = instances, names


def _attains(definition: Definition, rule: Rule) -> Body:
    """Leaves out the inputs that do not attain a lone `min` or `max`."""
    functions = definition.aggregates or ()
    totals = [(column, function) for column, function in enumerate(functions) if function]
    if definition.window or len(totals) != 1 or AGGREGATES[totals[0][1]].result != "argument":
        return ()
    column, best = totals[0][0], fresh_variables(rule).variable("Best")
    final = Atom(definition.name, (*rule.head[:column], best, *rule.head[column + 1 :]))
    return (Negation((final, Condition(call("!=", best, rule.head[column])))),)
