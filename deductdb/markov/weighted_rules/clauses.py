"""Turns the rows of the grounding queries into a ground network."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from deductdb.analysis.rules import atoms_of
from deductdb.analysis.variables import Body, signed_atoms, variables_of
from deductdb.analysis.weighted.networks import ClauseRelations, NetworkRelations
from deductdb.errors import Error, LimitError
from deductdb.execution.answer import Answer
from deductdb.library.weighted.solver import SolverInput
from deductdb.library.writes.constraints import violation_error
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, joined, matrix
from deductdb.markov.grounding.network import Network, merged
from deductdb.markov.grounding.size_estimates import BYTES_PER_LITERAL, room, show_bytes
from deductdb.markov.grounding.world import FALSE, UNKNOWN
from deductdb.markov.language.clauses import CnfClause, CnfLiteral
from deductdb.markov.language.formulas import AtomicFormula, Var
from deductdb.markov.language.model import WeightedFormula
from deductdb.markov.row_ranks import RowRanks
from deductdb.markov.weighted_rules.atoms import CandidateAtoms
from deductdb.storage.coded import CodedColumn
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Clause
from deductdb.union_find import UnionFind
from deductdb.values.names import is_generated


def ground_network(
    given: SolverInput,
    atoms: CandidateAtoms,
    values: Array,
    free: Array,
    settings: Settings,
    wanted: Callable[[Array], Array] | None = None,
) -> Network:
    """The ground clauses over the `free` atoms, given the values of the others.

    A clause is left out if one of those others is unknown, as happens only in training.
    `wanted` chooses among the groundings from their premises, of which it gets a row for each.
    """
    listed = [clause for clause in given.network.clauses if clause not in given.deferred]
    sizes = {c: sum(len(given.rows[x.relation]) for x in c.literals) for c in listed}
    if (needed := BYTES_PER_LITERAL * sum(sizes.values())) > room(settings):
        largest = max(sizes, key=sizes.__getitem__)
        shown = f"{len(given.rows[largest.bindings]):,}"
        raise size_error(given, largest, shown, needed, room(settings))
    # `ABSENT` is the index of the last element.
    values, free = np.append(values, FALSE), np.append(free, False)
    owners, literals, sources, count = [], [], [], 0
    for clause in listed:
        rule, bindings = given.network.rules[clause.rules[0]], given.rows[clause.bindings]
        size = len(bindings)
        rows, keys, signs = _literals(given, atoms, clause)
        may_hold = (values[keys] == signs) | (values[keys] == UNKNOWN)
        if rule.weight is None and not (held := _marked(rows[may_hold], size)).all():
            raise _violation(rule, clause, bindings, ~held)
        kept = free[keys] & ~_marked(rows[may_hold & ~free[keys]], size)[rows]
        if wanted:
            width = len(clause.premises)
            kept &= wanted(keys[: width * size].reshape(width, size))[rows]
        owners.append(count + rows[kept])
        literals.append(2 * keys[kept] + signs[kept])
        sources.append(_rule_of_each(clause, bindings))
        count += size
    counts = matrix(np.arange(count), joined(sources), (count, len(given.network.rules)))
    return merged(joined(owners), joined(literals), counts, _first_order(given.network))


def _literals(
    given: SolverInput, atoms: CandidateAtoms, clause: ClauseRelations
) -> tuple[Array, Array, Array]:
    """For each literal of each ground clause: the row of its binding, its atom, and its sign."""
    bindings, width = given.rows[clause.bindings], len(clause.variables)
    index = None
    rows, keys, signs = [], [], []
    for literal in clause.literals:
        listed = given.rows[literal.relation]
        if literal.relation == clause.bindings:
            rows.append(np.arange(len(bindings)))
        else:
            index = index or RowRanks(bindings, width)
            rows.append(np.argsort(index.ranks)[index.find(listed, range(width))])
        keys.append(atoms.keys(literal.predicate, listed, literal.columns))
        signs.append(np.full(len(listed), literal.positive))
    return joined(rows), joined(keys), joined(signs)


def _rule_of_each(clause: ClauseRelations, bindings: Answer) -> Array:
    if len(clause.rules) == 1:
        return np.full(len(bindings), clause.rules[0])
    return np.fromiter(CodedColumn(*bindings.coded_column(0)), np.int64, len(bindings))


def _marked(places: Array, size: int) -> Array:
    marks = np.zeros(size, bool)
    marks[places] = True
    return marks


def _first_order(network: NetworkRelations) -> list[CnfClause]:
    """For each rule its weight, its place, and the premises of its longest case."""
    uncertain = {each.name for each in network.predicates}
    premises: list[tuple[CnfLiteral, ...]] = [()] * len(network.rules)
    for clause in network.clauses:
        found = _premises(clause.body, uncertain)
        for place in clause.rules:
            premises[place] = max(premises[place], found, key=len)
    clauses = []
    for rule, literals in zip(network.rules, premises, strict=True):
        weight = rule.weight.value if rule.weight else None
        name = AtomicFormula(show_clause(rule), ())
        statement = WeightedFormula(name, {}, weight, not rule.weight, rule.position)
        clauses.append(CnfClause(literals, {}, statement))
    return clauses


def _premises(body: Body, uncertain: set[str]) -> tuple[CnfLiteral, ...]:
    """The uncertain atoms of a body, with one name for the variables that certain atoms link.

    Learning judges from them how fast the groundings grow with the data.
    """
    linked = UnionFind()
    for atom, negative in signed_atoms(body):
        if not negative and atom.predicate not in uncertain:
            linked.union(*variables_of(atom))
    literals = []
    for atom in atoms_of(body, uncertain):
        arguments = tuple(Var(str(linked[name])) for name in variables_of(atom))
        literals.append(CnfLiteral(AtomicFormula(atom.predicate, arguments), False))
    return tuple(literals)


def _violation(rule: Clause, clause: ClauseRelations, bindings: Answer, broken: Array) -> Error:
    named = {
        place: name
        for place, name in enumerate(clause.variables)
        if name[0] != "_" and not is_generated(name)
    }
    rows = {tuple(row[place] for place in named): None for row in compress(bindings, broken)}
    return violation_error(rule, list(named.values()), rows, len(rows))


def size_error(
    given: SolverInput, largest: ClauseRelations, count: str, needed: int, limit: int
) -> LimitError:
    return LimitError(
        f"the network is too large: this rule has {count} groundings;"
        f" all rules need {show_bytes(needed)}, and have {show_bytes(limit)}",
        given.network.rules[largest.rules[0]].position,
        "narrow the rules that choose the candidates, or add a condition to this one",
    )
