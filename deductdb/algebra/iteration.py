"""Plans a recursion whose predicates retain only some of their rows, as an `Iteration`.

Relations only ever grow, so each predicate `p` is kept in several, most with the round in their
first column:

- `p#offered` has the rows that the rules gave, and that `p` never had.
- `p#rejected` has those among them that a present or an offered row subsumes.
- `p#kept` has the others, without those that a choice domain refuses.
- `p#dropped` has the kept rows that were subsumed later.

The present rows of `p` are those kept and not dropped.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from deductdb.algebra.fixpoint import audits_of, define, plan_once
from deductdb.algebra.lowering import lower_rule
from deductdb.algebra.plan import LEVEL, PREVIOUS_LEVEL, Define, Iterated, Iteration, Step
from deductdb.analysis.core import Definition, Rule
from deductdb.analysis.rules import atoms_of, copied_by, copy_rule, equality
from deductdb.analysis.variables import Body
from deductdb.cost.cardinality import ROUNDS, Cardinalities
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.syntax.retention import Retention, Subsumption
from deductdb.syntax.tree import Atom, Literal, Negation
from deductdb.values.expressions import Constant, Expression, Parameter, Variable
from deductdb.values.names import generated

_NOW, _BEFORE = Parameter(LEVEL), Parameter(PREVIOUS_LEVEL)

_Branch = tuple[Rule, int | None]
"""A rule, and the place of the atom that it scans first."""


def plan_iteration(stratum: Sequence[Definition], statistics: Cardinalities) -> list[Step]:
    """The rows that need no recursion, the rounds, and the rows that remain."""
    return _IterationPlanner(stratum, statistics).steps()


def _staged(atom: Atom, stage: str, *level: Expression) -> Atom:
    return Atom(generated(atom.predicate, stage), (*level, *atom.arguments), None, atom.position)


class _IterationPlanner:
    def __init__(self, stratum: Sequence[Definition], statistics: Cardinalities) -> None:
        self._statistics = statistics
        self._all = {each.name: each for each in stratum}
        self._subsumptions = {
            each.name: each.retention.subsumption
            for each in stratum
            if each.retention and each.retention.subsumption
        }
        self._aliases = {
            alias: name
            for name, each in self._subsumptions.items()
            for alias in (each.worse, each.better)
        }
        self._tests = {each.subsumed for each in self._subsumptions.values()}
        self._members = [
            replace(each, rules=tuple(r for r in each.rules if copied_by(r) not in self._tests))
            for each in stratum
            if each.name not in self._aliases and each.name not in self._tests
        ]
        for each in self._members:
            own = statistics.known[generated(each.name, "dropped")] = statistics(each.name)
            by_round = Statistics(own.rows, (Distribution.uniform(ROUNDS), *own.columns))
            statistics.known |= {base.name: own for base in self._bases(each)}
            for stage in ("offered", "rejected", "kept"):
                statistics.known[generated(each.name, stage)] = by_round

    def steps(self) -> list[Step]:
        members = self._members
        bases = [
            plan_once(base, self._statistics) for each in members for base in self._bases(each)
        ]
        subsumed = [each for each in members if each.name in self._subsumptions]
        defines = (
            *(self._define(each, "offered", self._offers(each)) for each in members),
            *(self._define(each, "rejected", self._rejections(each)) for each in subsumed),
            *(self._define(each, "kept", self._keeping(each)) for each in members),
            *(self._define(each, "dropped", self._drops(each)) for each in subsumed),
        )
        iteration = Iteration(defines, tuple(map(self._iterated, members)))
        return [*bases, iteration, *map(self._remaining, members)]

    def _bases(self, member: Definition) -> list[Definition]:
        """The rows that need no recursion. For a choice, the facts and each rule stay apart."""
        rules = tuple(rule for rule in member.rules if not atoms_of(rule.body, self._all))
        whole = Definition(generated(member.name, "base"), member.arity, rules, member.facts)
        parts = [whole]
        if member.retention and member.retention.keys:
            parts = [replace(whole, rules=())] + [
                Definition(generated(whole.name, number), member.arity, (rule,))
                for number, rule in enumerate(rules)
            ]
        return [each for each in parts if each.facts or each.rules]

    def _iterated(self, member: Definition) -> Iterated:
        retention = member.retention or Retention()
        dropped = generated(member.name, "dropped") if retention.subsumption else None
        return Iterated(generated(member.name, "kept"), dropped, retention.keys, retention.limit)

    def _define(self, member: Definition, stage: str, branches: Iterable[_Branch]) -> Define:
        levels = () if stage == "dropped" else (_NOW,)
        listed = [(replace(rule, head=(*levels, *rule.head)), first) for rule, first in branches]
        rules = tuple(rule for rule, _ in listed)
        definition = Definition(generated(member.name, stage), len(levels) + member.arity, rules)
        lowered = (lower_rule(rule, self._statistics, first=first) for rule, first in listed)
        return define(definition, lowered, audits_of(definition, self._statistics))

    def _present(self, atom: Atom, level: Expression) -> Body:
        """Reads the rows of a member that were kept in this round, and are not dropped."""
        atom = replace(atom, predicate=self._aliases.get(atom.predicate, atom.predicate))
        if atom.predicate not in self._subsumptions:
            return (_staged(atom, "kept", level),)
        return _staged(atom, "kept", level), Negation((_staged(atom, "dropped"),))

    def _version(self, rule: Rule, special: dict[int, Body]) -> _Branch:
        """The rule over present rows. The literals in `special` are replaced, and go first."""
        body: list[Literal] = list(chain.from_iterable(special.values()))
        for place, literal in enumerate(rule.body):
            if place in special:
                continue
            if isinstance(literal, Atom) and literal.predicate in self._all:
                body += self._present(literal, Variable(generated("round", place)))
            else:
                body.append(literal)
        return replace(rule, body=tuple(body)), 0

    def _recursive_atoms(self, rule: Rule) -> dict[int, Atom]:
        return {
            place: literal
            for place, literal in enumerate(rule.body)
            if isinstance(literal, Atom) and literal.predicate in self._all
        }

    def _offers(self, member: Definition) -> Iterator[_Branch]:
        for base in self._bases(member):
            copy = copy_rule(base.name, member.arity)
            yield replace(copy, body=(equality(_NOW, Constant(0)), *copy.body)), None
        for rule in member.rules:
            earlier = _staged(
                Atom(member.name, rule.head), "kept", Variable(generated("round", ""))
            )
            for place, atom in self._recursive_atoms(rule).items():
                version, first = self._version(rule, {place: self._present(atom, _BEFORE)})
                yield replace(version, body=(*version.body, Negation((earlier,)))), first

    def _test_rules(self, member: Definition) -> tuple[Subsumption, tuple[Rule, ...]]:
        subsumption = self._subsumptions[member.name]
        return subsumption, self._all[subsumption.subsumed].rules

    def _rejections(self, member: Definition) -> Iterator[_Branch]:
        subsumption, rules = self._test_rules(member)
        for rule in rules:
            worse, better = (
                {
                    place: (_staged(replace(atom, predicate=member.name), "offered", _NOW),)
                    for place, atom in self._recursive_atoms(rule).items()
                    if atom.predicate == side
                }
                for side in (subsumption.worse, subsumption.better)
            )
            if worse:
                yield self._version(rule, {**worse})
                yield self._version(rule, {**worse, **better})

    def _keeping(self, member: Definition) -> Iterator[_Branch]:
        """A choice goes through these in turn, so the rows of an earlier rule win."""
        row = copy_rule(member.name, member.arity).head
        body: Body = (_staged(Atom(member.name, row), "offered", _NOW),)
        if member.name in self._subsumptions:
            body += (Negation((_staged(Atom(member.name, row), "rejected", _NOW),)),)
        for base in self._bases(member)[:-1]:
            yield Rule(row, (equality(_NOW, Constant(0)), *body, Atom(base.name, row))), None
        yield Rule(row, body), 0

    def _drops(self, member: Definition) -> Iterator[_Branch]:
        """A present row may be subsumed once the other row is new, or one that the test reads."""
        subsumption, rules = self._test_rules(member)
        for rule in rules:
            for place, atom in self._recursive_atoms(rule).items():
                if atom.predicate != subsumption.worse:
                    yield self._version(rule, {place: self._present(atom, _NOW)})

    def _remaining(self, member: Definition) -> Define:
        rule, _ = self._version(copy_rule(member.name, member.arity), {})
        return plan_once(Definition(member.name, member.arity, (rule,)), self._statistics)
