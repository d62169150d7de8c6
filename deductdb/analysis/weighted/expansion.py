"""Turns a program with weighted rules into a plain one, which is then checked like any other.

A reading such as `probability(smokes(X), P)` becomes an atom of a *stand-in*, `smokes#probability`.
Its rule is never run. It gives the columns their types, and mentions every relation of the
network, so that those are checked and kept. The caller puts the inferred rows in its place.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from deductdb.analysis.catalog import Catalog, PendingWarning
from deductdb.analysis.rules import connected, equality, numbered
from deductdb.analysis.strata import reachable
from deductdb.analysis.variables import (
    Body,
    FreshNames,
    map_atoms,
    map_bodies,
    signed_atoms,
    variables_of,
)
from deductdb.analysis.weighted.cases import cases_of
from deductdb.analysis.weighted.grounding import GroundingWriter, possible_atom
from deductdb.analysis.weighted.networks import NetworkRelations
from deductdb.analysis.weighted.uncertain import UncertainPredicates
from deductdb.analysis.weighted.unweighted import without_weights
from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.syntax.readings import MOST_PROBABLE, PROBABILITY
from deductdb.syntax.tree import Atom, Clause, Declaration, Head, Literal, Negation, Program, Query
from deductdb.values.expressions import Constant, Variable
from deductdb.values.names import generated, reading_name

_LAST_COLUMN = generated("column", "last")
"""A stand-in's: the probability, or 1 for an atom of the most probable world."""


@immutable
class StandIn:
    reading: str
    """`PROBABILITY` or `MOST_PROBABLE`."""
    predicate: str
    network: NetworkRelations
    position: Position | None
    """Where it is first read."""


@immutable
class ExpandedProgram:
    program: Program
    queries: Sequence[Query]
    stand_ins: Mapping[str, StandIn]


def expand(
    program: Program,
    queries: Sequence[Query],
    catalog: Catalog,
    functions: Collection[str],
    whole: bool,
    learning: Clause | None,
) -> ExpandedProgram:
    """Without `whole`, it looks only at what the queries need.

    With `learning`, a weighted rule, it adds a query that reads the network of that rule, and
    grounds that network for learning.
    """
    expander = _Expander(program, UncertainPredicates(program, catalog, functions))
    if learning:
        queries = [*queries, expander.query_for_learning(learning)]
    plain = [expander.query(query) for query in queries]
    expander.follow(whole)
    return ExpandedProgram(expander.program(), plain, expander.stand_ins())


class _Expander:
    def __init__(self, program: Program, uncertain: UncertainPredicates) -> None:
        self._program = program
        self._uncertain = uncertain
        self._writer = GroundingWriter(uncertain)
        self._plain: dict[str, list[Clause]] = {}
        self._constraints: list[Clause] = []
        """Those without a head that name no uncertain predicate."""
        formulas = []
        for clause in program.clauses:
            if clause.head and not clause.weight:
                self._plain.setdefault(clause.head.predicate, []).append(clause)
            elif uncertain.named_in(clause):
                formulas.append(clause)
            else:
                self._constraints.append(clause)
        self._formulas = {
            name: group
            for group in connected(formulas, uncertain.named_in)
            for rule in group
            for name in uncertain.named_in(rule)
        }
        """For each uncertain predicate, the weighted rules and hard formulas of its network."""
        self._learned: Collection[str] = ()
        self._networks: dict[str, NetworkRelations] = {}
        self._readings: dict[str, tuple[str, Atom]] = {}
        self._clauses: list[Clause] = []
        self._declarations: list[Declaration] = []
        self._pending: list[str] = []
        self._reads: dict[str, list[str]] = {}
        """What each predicate that has been expanded reads."""

    def query_for_learning(self, rule: Clause) -> Query:
        self._learned = self._uncertain.named_in(rule)
        if not self._learned:
            raise ProgramError(
                "this weight cannot be learned, since the rule reads no uncertain predicate",
                rule.position,
                "a predicate is uncertain if a weighted rule has it as its head",
            )
        name = next(iter(self._learned))
        atom = Atom(name, numbered("_", self._uncertain.arity(name)), None, rule.position)
        return Query((self._stand_in(MOST_PROBABLE, atom),), rule.position)

    def query(self, query: Query) -> Query:
        body = self._body(query.body, directly=query.certain)
        if query.certain:
            cases_of(Clause(None, body, query.position), self._uncertain.heads)
            body = self._certainly(body, negated=False)
        return replace(query, body=body)

    def follow(self, whole: bool) -> None:
        """Expands all that the queries have asked for so far, or else everything."""
        if whole:
            self._pending += [*self._plain, *self._uncertain.heads]
            self._clauses += map(self._constraint, self._constraints)
        while self._pending:
            name = self._uncertain.resolved(self._pending.pop())
            if name in self._uncertain.heads and name not in self._networks:
                self._add_network(name)
            for clause in self._plain.pop(name, ()):
                self._add(self._with_plain_atoms(clause, directly=False))
        self._refuse_cycles()
        read = {name for names in self._reads.values() for name in names}
        for name in self._networks:
            self._uncertain.warn_of_ignored_table(name, read)

    def program(self) -> Program:
        """The predicates that are not needed stay, so that hints can offer their names."""
        unneeded = without_weights(Program(tuple(chain(*self._plain.values())))).clauses
        unread = (
            replace(self._uncertain.declaration(name), stored=None)
            for name in self._uncertain.heads
            if name not in self._networks
        )
        declarations = (*self._declarations, *unread, *self._program.declarations)
        return Program((*self._clauses, *unneeded), (), declarations)

    def stand_ins(self) -> dict[str, StandIn]:
        return {
            name: StandIn(reading, atom.predicate, self._networks[atom.predicate], atom.position)
            for name, (reading, atom) in self._readings.items()
        }

    def _constraint(self, clause: Clause) -> Clause:
        if clause.weight:
            PendingWarning(
                f"{clause.position}: this weight has no effect, since the rule reads no uncertain"
                " predicate",
                "a predicate is uncertain if a weighted rule has it as its head",
            ).warn()
        return Clause(None, self._body(clause.body, directly=False), clause.position)

    def _with_plain_atoms(self, clause: Clause, directly: bool) -> Clause:
        head = clause.head
        if head and head.columns and head.predicate in self._uncertain.heads:
            clause = replace(clause, head=self._uncertain.positional_head(head))
        return replace(clause, body=self._body(clause.body, directly)) if clause.body else clause

    def _body(self, body: Body, directly: bool) -> Body:
        """With stand-ins for readings. `directly` allows uncertain atoms, which go by position."""
        uncertain, names = self._uncertain, FreshNames(variables_of(*body))

        def plain(atom: Atom) -> Atom:
            if inner := uncertain.reading(atom):
                return self._stand_in(atom.predicate, inner, atom)
            self._pending.append(atom.predicate)
            if uncertain.resolved(atom.predicate) not in uncertain.heads:
                return atom
            if not directly:
                raise uncertain.read_directly(atom)
            return uncertain.positional(atom, names)

        return map_atoms(body, plain)

    def _certainly(self, body: Body, negated: bool) -> Body:
        """The body as it holds in every world: of true atoms, and in a `not` of possible ones."""

        def change(literal: Literal) -> Literal:
            if isinstance(literal, Atom):
                unknown = negated and literal.predicate in self._uncertain.heads
                return possible_atom(literal) if unknown else literal
            inside = negated != isinstance(literal, Negation)
            return map_bodies(literal, lambda inner: self._certainly(inner, inside))

        return tuple(map(change, body))

    def _stand_in(self, reading: str, inner: Atom, written: Atom | None = None) -> Atom:
        predicate, name = inner.predicate, reading_name(inner.predicate, reading)
        self._uncertain.positional(inner, FreshNames())  # It checks the columns.
        position = (written or inner).position
        if name not in self._readings:
            self._readings[name] = reading, replace(inner, position=position)
            self._pending.append(predicate)
            self._define_stand_in(name, inner, 0.5 if reading == PROBABILITY else 1)
        last = written.arguments[1] if written and reading == PROBABILITY else Constant(1)
        columns = inner.columns and (*inner.columns, _LAST_COLUMN)
        return Atom(name, (*inner.arguments, last), columns, position)

    def _define_stand_in(self, name: str, inner: Atom, example: float) -> None:
        predicate, position = inner.predicate, inner.position
        declared = self._uncertain.declaration(predicate)
        columns = self._uncertain.columns(predicate) or declared.columns
        self._declarations.append(Declaration(name, (*columns, _LAST_COLUMN), position=position))
        row, chance = numbered("X", len(declared.columns)), Variable("P")
        body = (
            possible_atom(Atom(predicate, row)),
            Atom(generated(predicate, "network"), ()),
            equality(chance, Constant(example)),
        )
        self._add(Clause(Head(name, (*row, chance), position), body, position))

    def _add_network(self, name: str) -> None:
        uncertain, written = self._uncertain, self._formulas[name]
        predicates = sorted({each for rule in written for each in uncertain.named_in(rule)})
        rules = [self._with_plain_atoms(rule, directly=True) for rule in written]
        learning = any(each in self._learned for each in predicates)
        network = self._writer.network(predicates, rules, learning)
        self._networks |= dict.fromkeys(predicates, replace(network, rules=tuple(written)))
        self._declarations += map(uncertain.declaration, predicates)
        for clause in self._writer.clauses:
            self._pending += _names_read(clause)
            self._add(clause)
        self._writer.clauses.clear()
        whole = Head(generated(predicates[0], "relations"), ())
        for relation, width in network.widths().items():
            self._add(Clause(whole, (Atom(relation, numbered("_", width)),)))
        for each in filter(uncertain.has_table, predicates):
            self._add(Clause(whole, (Atom(generated(each, "checked"), ()),)))
        for each in predicates:
            self._add(Clause(Head(generated(each, "network"), ()), (Atom(whole.predicate, ()),)))

    def _add(self, clause: Clause) -> None:
        self._clauses.append(clause)
        if clause.head and clause.body:
            names = map(self._uncertain.resolved, _names_read(clause))
            self._reads.setdefault(clause.head.predicate, []).extend(names)

    def _refuse_cycles(self) -> None:
        for name, (reading, _) in self._readings.items():
            below = reachable(self._reads, self._reads[name])
            if name in below:
                rules = (c for c in self._clauses if c.head and c.head.predicate in below)
                atoms = (atom for rule in rules for atom, _ in signed_atoms(rule.body))
                raise ProgramError(
                    f"this {reading} depends on itself",
                    next(atom.position for atom in atoms if atom.predicate == name),
                    "the weighted rules of a predicate, and of those linked to it, cannot use what"
                    " is inferred from them; in a weighted rule, write the atom itself",
                )


def _names_read(clause: Clause) -> Iterable[str]:
    return (atom.predicate for atom, _ in signed_atoms(clause.body))
