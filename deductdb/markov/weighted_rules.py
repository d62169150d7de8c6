"""Inference and learning for weighted rules in Datalog.

Such a rule is its own grounding query, which the library has run. Here its rows become the ground
network that the methods for any other model take.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from deductdb.analysis.rules import atoms_of
from deductdb.analysis.variables import Body, signed_atoms, variables_of
from deductdb.analysis.weighted.networks import AtomRelations, ClauseRelations, NetworkRelations
from deductdb.errors import DataError, Error, LimitError
from deductdb.execution.answer import Answer
from deductdb.library.weighted.solver import InferredColumns, SolverInput
from deductdb.library.writes.constraints import violation_error
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array, joined, matrix
from deductdb.markov.grounding.network import Network, merged
from deductdb.markov.grounding.size_estimates import BYTES_PER_LITERAL, room, show_bytes
from deductdb.markov.grounding.world import FALSE, TRUE, UNKNOWN
from deductdb.markov.inference.solve import network_best_world, network_marginals
from deductdb.markov.inference.workers import Workers
from deductdb.markov.language.clauses import CnfClause, CnfLiteral
from deductdb.markov.language.formulas import AtomicFormula, Var
from deductdb.markov.language.model import WeightedFormula
from deductdb.markov.learning.weights import fit_network
from deductdb.markov.row_ranks import ABSENT, RowRanks
from deductdb.storage.coded import CodedColumn
from deductdb.syntax.readings import PROBABILITY
from deductdb.syntax.show import show_clause, show_literal
from deductdb.syntax.tree import Atom, Clause, Weight
from deductdb.union_find import UnionFind
from deductdb.values.expressions import Constant
from deductdb.values.names import is_generated


class MarkovSolver:
    """See `deductdb.library.weighted.solver.Solver`."""

    def infer(self, given: SolverInput, reading: str) -> tuple[InferredColumns, list[str]]:
        workers = _workers(given)
        atoms = CandidateAtoms(given)
        network = _network(given, atoms, atoms.values, atoms.values == UNKNOWN, workers)
        unknown = np.flatnonzero(atoms.values == UNKNOWN)
        solve = network_marginals if reading == PROBABILITY else network_best_world
        found = atoms.values.astype(float)
        found[unknown], notes = solve(network, unknown, atoms, workers)
        columns: InferredColumns = {}
        for name, index in atoms.indexes.items():
            own = found[atoms.offsets[name] + index.ranks]
            if reading == PROBABILITY:
                columns[name] = [*index.columns(), own.tolist()]
            else:
                columns[name] = [*index.columns(own == TRUE), [TRUE] * int(own.sum())]
        return columns, notes

    def learn(self, given: SolverInput) -> tuple[dict[int, float], list[str]]:
        """Maximises the likelihood of the labelled atoms that the rules could derive."""
        workers, rules = _workers(given), given.network.rules
        atoms = CandidateAtoms(given)
        labels, derivable = atoms.labels()
        network = _network(given, atoms, labels, derivable & (labels != UNKNOWN), workers)
        wanted = np.array([rule.weight == Weight(None) for rule in rules])
        unseen = wanted & (network.counts.sum(axis=0) == 0)
        if (unseen == wanted).all():
            raise DataError(
                "there is nothing to learn this weight from",
                rules[wanted.argmax()].position,
                "the rule must have matches whose uncertain atoms are known: true ones are the"
                " facts and rows of their predicate P, and false ones those of not_P",
            )
        weights = fit_network(network, labels[network.atoms] == TRUE, ~wanted, workers)
        notes = [
            f"{rules[place].position}: there is nothing to learn this weight from, so it is 0"
            for place in np.flatnonzero(unseen)
        ]
        return {place: float(weights[place]) for place in np.flatnonzero(wanted).tolist()}, notes


def _workers(given: SolverInput) -> Workers:
    options = given.options
    return Workers(
        Settings(threads=options.threads, max_memory=options.max_memory, progress=given.progress)
    )


class CandidateAtoms:
    """The atoms that are not false for certain, numbered in the order of their values."""

    name = "the data"

    def __init__(self, given: SolverInput) -> None:
        self._given = given
        self.indexes: dict[str, RowRanks] = {}
        self.offsets: dict[str, int] = {}
        count = 0
        for each in given.network.predicates:
            self.indexes[each.name] = RowRanks(given.rows[each.possible], each.arity)
            self.offsets[each.name] = count
            count += len(given.rows[each.possible])
        self.values = np.full(count, UNKNOWN)
        for each in given.network.predicates:
            self.values[self._all_of(each, each.name)] = TRUE
            denied = self._all_of(each, each.denied)
            if len(both := denied[self.values[denied] == TRUE]):
                raise DataError(
                    f"{self.show(both.min())} is given as both true and false",
                    hint=f"remove it from {each.name} or from not_{each.name}",
                )
            self.values[denied] = FALSE

    def keys(self, predicate: str, rows: Answer, columns: Sequence[int]) -> Array:
        """The number of the atom in each row, or `ABSENT` if that atom is no candidate."""
        ranks = self.indexes[predicate].find(rows, columns)
        return np.where(ranks == ABSENT, ABSENT, ranks + self.offsets[predicate])

    def labels(self) -> tuple[Array, Array]:
        """Each atom's value in training, and whether the rules could derive it.

        A predicate with true atoms and no false ones is closed: its other atoms are false.
        """
        labels, derivable = self.values.copy(), np.zeros(len(self.values), bool)
        for each in self._given.network.predicates:
            derivable[self._all_of(each, each.derivable)] = True
            own = labels[self.offsets[each.name] :][: len(self.indexes[each.name].ranks)]
            if (own == TRUE).any() and not (own == FALSE).any():
                own[own == UNKNOWN] = FALSE
        return labels, derivable

    def show(self, key: int) -> str:
        name = [name for name, offset in self.offsets.items() if offset <= key][-1]
        row = self.indexes[name].row(key - self.offsets[name])
        return show_literal(Atom(name, tuple(map(Constant, row))))

    def _all_of(self, predicate: AtomRelations, relation: str | None) -> Array:
        if relation is None:
            return joined([])
        return self.keys(predicate.name, self._given.rows[relation], range(predicate.arity))


def _network(
    given: SolverInput, atoms: CandidateAtoms, values: Array, free: Array, workers: Workers
) -> Network:
    """The ground clauses over the `free` atoms, given the values of the others.

    A clause is left out if one of those others is unknown, as happens only in training.
    """
    workers.settings.report("grounding")
    _check_size(given, room(workers.settings))
    # `ABSENT` is the index of the last element.
    values, free = np.append(values, FALSE), np.append(free, False)
    owners, literals, sources, count = [], [], [], 0
    for clause in given.network.clauses:
        rule, bindings = given.network.rules[clause.rules[0]], given.rows[clause.bindings]
        size = len(bindings)
        rows, keys, signs = _literals(given, atoms, clause)
        may_hold = (values[keys] == signs) | (values[keys] == UNKNOWN)
        if rule.weight is None and not (held := _marked(rows[may_hold], size)).all():
            raise _violation(rule, clause, bindings, ~held)
        kept = free[keys] & ~_marked(rows[may_hold & ~free[keys]], size)[rows]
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


def _check_size(given: SolverInput, limit: int) -> None:
    def size(clause: ClauseRelations) -> int:
        return BYTES_PER_LITERAL * sum(len(given.rows[x.relation]) for x in clause.literals)

    if (needed := sum(map(size, given.network.clauses))) > limit:
        largest = max(given.network.clauses, key=size)
        raise LimitError(
            f"the network is too large: this rule has {len(given.rows[largest.bindings]):,}"
            f" groundings; all rules need {show_bytes(needed)}, and have {show_bytes(limit)}",
            given.network.rules[largest.rules[0]].position,
            "narrow the rules that choose the candidates, or add a condition to this one",
        )
