"""Builds the ground network by running one Datalog query for each clause template."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from deductdb.errors import ConstraintError
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, Matrix, contains, joined, matrix, row_ids, starts
from deductdb.markov.grounding.network import Network, merged
from deductdb.markov.grounding.relations import COUNT_ROWS, Relations
from deductdb.markov.grounding.rules import GroundingRule, UnknownLiteral
from deductdb.markov.grounding.size_estimates import check_fit, excess, room, rough_size
from deductdb.markov.grounding.templates import templates_of
from deductdb.markov.grounding.world import UNKNOWN, World
from deductdb.markov.language.clauses import CnfClause, clauses_of, exactly_one
from deductdb.markov.language.formulas import (
    Const,
    Term,
    Var,
    free_variables,
    show_formula,
    substitute,
)
from deductdb.syntax import tree
from deductdb.values.expressions import Call, Constant, Expression, Variable, variable_names

MAX_EAGER = 1_000_000
"""A clause with at most this many groundings is grounded in full, and not outward."""
_SMALL = 20_000
_MAX_ROUNDS = 20


@dataclass(frozen=True, slots=True)
class Groundings:
    """The groundings that one rule found, with identical ones counted together."""

    rule: GroundingRule
    key: dict[str, Array]
    sources: Array
    counts: Array
    clauses: Array
    literals: Array
    """`literals[i]` belongs to the ground clause `clauses[i]`, in the encoding of `merged`."""


class Grounder:
    def __init__(self, world: World, settings: Settings) -> None:
        model = world.model
        self.world = world
        self.sources: list[CnfClause] = []
        statements = []
        for index, statement in enumerate(model.statements):
            self.sources += (clauses := clauses_of(statement, world.domains))
            statements += [index] * len(clauses)
        self.statements = np.array(statements, np.int64)
        """The formula of each clause in `sources`. Clauses made by `!` come last, and have none."""
        self.sources += [exactly_one(s) for s in model.signatures.values() if s.exclusive]
        self.templates = templates_of(self.sources, model)
        self.relations = Relations(world, settings)
        self.room = room(settings)

    def __enter__(self) -> "Grounder":
        return self

    def __exit__(self, *exception: object) -> None:
        self.relations.close()

    def shares(self) -> Matrix:
        """For each clause, its share of each soft formula's weight."""
        own = self.sources[: len(self.statements)]
        shares = np.array([source.share * (not source.statement.hard) for source in own], float)
        shape = (len(self.sources), len(self.world.model.statements))
        return matrix(np.arange(len(own)), self.statements, shape, shares)

    def rules_hiding(self, hidden: Collection[str]) -> list[GroundingRule]:
        """The rules that mention a hidden predicate, treating all its atoms as unknown."""
        templates = (t for t in self.templates if any(name in hidden for name in t.predicates))
        return [GroundingRule(template, self.relations, hidden) for template in templates]

    def check_hard(self) -> None:
        """Raises ConstraintError if the evidence alone breaks a hard formula."""
        self.ground([GroundingRule(t, self.relations, ()) for t in self.templates if t.hard])

    def undecided_rules(self) -> list[GroundingRule]:
        """The rules of inference: those with an unknown atom, and the hard ones."""
        rules = (GroundingRule(template, self.relations, ()) for template in self.templates)
        return [rule for rule in rules if rule.undecided or rule.template.hard]

    def blanket(self, query: Array, whole: Collection[str]) -> Network:
        """The part of the network needed for the query atoms, and the hard clauses.

        Large clauses are grounded outward, by growing the query's Markov blanket to a fixpoint.
        `whole` names the predicates of which every atom is queried.
        """
        network = self.blanket_if(query, whole, lambda _: True)
        assert network
        return network

    def blanket_if(
        self,
        query: Array,
        whole: Collection[str],
        acceptable: Callable[[Sequence[GroundingRule]], bool],
    ) -> Network | None:
        """Gives up as soon as the rules that it is about to ground are not acceptable."""
        rules = self.undecided_rules()
        outward = [rule for rule in rules if self._grounds_outward(rule, whole)]
        if not acceptable(eager := [rule for rule in rules if rule not in outward]):
            return None
        network = self.network(fixed := self.ground(eager))
        reached = query[:0]
        for rounds_left in range(_MAX_ROUNDS if outward else -1, -1, -1):
            further = network.atoms[network.reached_from(contains(query, network.atoms))]
            if len(reached) == len(reached := np.union1d(query, further)):
                break
            if rounds_left:
                self._restrict(outward, reached)
            else:
                for rule in outward:
                    rule.unrestrict()
            if not acceptable(rules):
                return None
            network = self.network([*fixed, *self.ground(outward)])
        return network

    def ground(self, rules: Sequence[GroundingRule]) -> list[Groundings]:
        sizes = {rule: rough_size(rule).groundings for rule in rules}
        rules = [rule for rule in rules if sizes[rule]]
        check_fit(rules, self.relations, self.room)
        goals = {rule: self._goals(rule) for rule in rules}
        # The engine picks one executor for a run, and compiling a small rule takes longest.
        small = [atom for rule in rules if sizes[rule] <= _SMALL for atom in goals[rule]]
        large = [atom for rule in rules if sizes[rule] > _SMALL for atom in goals[rule]]
        answers = self.relations.solve(small, "sql") | self.relations.solve(large)
        parts = [
            self._groundings(rule, (answers.pop(atom.predicate) for atom in atoms))
            for rule, atoms in goals.items()
        ]
        for part in parts:
            if part.rule.template.hard and len(_empty_clauses(part)):
                raise self._violation(part)
        return parts

    def network(self, parts: Sequence[Groundings]) -> Network:
        first = starts(np.array([len(part.counts) for part in parts], np.int64))
        counts = matrix(
            np.arange(first[-1]),
            joined(part.sources for part in parts),
            (first[-1], len(self.sources)),
            joined(part.counts for part in parts),
        )
        clauses = joined(part.clauses + offset for part, offset in zip(parts, first, strict=False))
        return merged(clauses, joined(part.literals for part in parts), counts, self.sources)

    def _grounds_outward(self, rule: GroundingRule, whole: Collection[str]) -> bool:
        if not rule.undecided or rough_size(rule).groundings <= MAX_EAGER:
            return False
        if any(x.listing is not None or x.predicate in whole for x in rule.undecided):
            return False
        return not rule.template.hard or excess([rule], self.relations, self.room) is not None

    def _restrict(self, rules: Sequence[GroundingRule], reached: Array) -> None:
        world, relations = self.world, self.relations
        tables = {
            name: relations.register(world.rows(name, reached[part]))
            for name, part in world.split(reached)
        }
        for rule in rules:
            touched = (x for x in rule.undecided if x.predicate in tables)
            rule.restrict([[relations.atom(tables[x.predicate], x.arguments)] for x in touched])

    def _goals(self, rule: GroundingRule) -> list[tree.Atom]:
        """A goal that counts the groundings, and then one for the atoms of each existential."""
        key = [Variable(name) for name in rule.key]
        goals = [self.relations.define([*key, COUNT_ROWS], rule.bodies())]
        live = tree.Atom(goals[0].predicate, (*key, Variable("Count")))
        matched = tree.Condition(Call(">", (Variable("Count"), Constant(0))))
        for literal in rule.undecided:
            if literal.listing is not None:
                head = [Variable(name) for name in _listed_variables(rule, literal)]
                goals.append(self.relations.define(head, [[live, matched, *literal.listing]]))
        return goals

    def _groundings(self, rule: GroundingRule, answers: Iterator[list[Array]]) -> Groundings:
        *columns, counts = next(answers)
        # A count with no group has a row even where nothing matches.
        counts = counts if columns else counts[counts > 0]
        key = dict(zip(rule.key, columns, strict=True))
        clauses, literals = [], []
        for literal in rule.undecided:
            places, table = np.arange(len(counts)), key
            if literal.listing is not None:
                table = dict(zip(_listed_variables(rule, literal), next(answers), strict=True))
                places = _places(table, key, len(counts))
            arguments = (_column(term, table) for term in literal.arguments)
            keys = self.world.keys(literal.predicate, arguments, len(places))
            if literal.predicate in rule.hidden:
                unknown = self.world.may_vary(literal.predicate, keys)
            else:
                unknown = self.world.truth(literal.predicate, keys) == UNKNOWN
            clauses.append(places[unknown])
            literals.append(2 * keys[unknown] + literal.positive)
        sources = np.broadcast_to(_column(rule.instance, key), len(counts))
        return Groundings(rule, key, sources, counts, joined(clauses), joined(literals))

    def _violation(self, part: Groundings) -> ConstraintError:
        """Grounds the rule again, unmerged, to show a grounding that the evidence makes false."""
        rule, template = part.rule, part.rule.template
        named = {t.name: code for t, code in rule.terms.items() if isinstance(t, Var)}
        rule.key = variable_names(rule.instance, *rule.terms.values(), *map(Variable, rule.key))
        values: dict[str, Term] = {}
        if not excess([rule], self.relations, self.room):
            goals = self._goals(rule)
            part = self._groundings(rule, iter(self.relations.solve(goals).values()))
        broken = _empty_clauses(part)
        row = broken[
            row_ids([column[broken] for column in part.key.values()], len(broken)).argmin()
        ]
        statement = self.sources[part.sources[row]].statement
        for name in free_variables(statement.formula):
            if isinstance(code := named.get(name), Variable) and code.name in part.key:
                values[name] = Const(
                    self.world.domains[template.types[name]][part.key[code.name][row]]
                )
        closed = [name for name in template.predicates if name not in self.world.open]
        return ConstraintError(
            f"contradiction: {self.world.name} makes this hard formula false: "
            + show_formula(substitute(statement.formula, values)),
            statement.position,
            f"atoms of {', '.join(closed)} that are not listed are false" if closed else None,
        )


def _listed_variables(rule: GroundingRule, literal: UnknownLiteral) -> list[str]:
    return list(dict.fromkeys([*rule.key, *variable_names(*literal.arguments)]))


def _column(term: Expression, table: dict[str, Array]) -> Array:
    return np.array(term.value) if isinstance(term, Constant) else table[variable_names(term)[0]]


def _places(table: dict[str, Array], key: dict[str, Array], count: int) -> Array:
    """For each row of the table, the one of the key's `count` rows that it extends."""
    extra = len(next(iter(table.values())))
    ids = row_ids([np.concatenate([key[name], table[name]]) for name in key], count + extra)
    places: Array = np.argsort(ids[:count])[ids[count:]]
    return places


def _empty_clauses(part: Groundings) -> Array:
    return np.flatnonzero(np.bincount(part.clauses, minlength=len(part.counts)) == 0)
