"""Lazy grounding of the weighted rules that have too many groundings.

The method is that of `deductdb.markov.grounding.lazy`, but the library runs the queries.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from deductdb.analysis.weighted.networks import ClauseRelations
from deductdb.errors import LimitError
from deductdb.execution.answer import Answer
from deductdb.library.weighted.solver import SolverInput
from deductdb.markov.arguments import Settings
from deductdb.markov.arrays import Array
from deductdb.markov.grounding import lazy
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.size_estimates import BYTES_PER_LITERAL, room
from deductdb.markov.grounding.world import TRUE, UNKNOWN
from deductdb.markov.weighted_rules.atoms import CandidateAtoms
from deductdb.markov.weighted_rules.clauses import ground_network, size_error
from deductdb.syntax.readings import MOST_PROBABLE


def too_large(given: SolverInput, reading: str | None, limit: int) -> list[ClauseRelations]:
    """The clauses to ground lazily. It refuses those that do not fit, and cannot be."""
    clauses = list(given.deferred)
    literals = [_literal_count(given, clause) for clause in clauses]
    places = lazy.to_defer(literals, lambda place: _degree(given, clauses[place]), limit)
    large = [clauses[place] for place in places]
    # The best world gains by breaking a clause of negative weight, and learning counts them all.
    whole = [
        clause
        for clause in large
        if reading is None or (reading == MOST_PROBABLE and _weights(given, clause).min() < 0)
    ]
    size = partial(_literal_count, given)
    if (needed := BYTES_PER_LITERAL * sum(map(size, whole))) > limit:
        raise _refusal(given, max(whole, key=size), needed, limit)
    return [clause for clause in large if clause not in whole]


class LazyRules:
    """A `GrowingGrounding` of the deferred clauses."""

    def __init__(
        self, given: SolverInput, atoms: CandidateAtoms, settings: Settings, marginal: bool
    ) -> None:
        self._given, self._atoms, self._settings, self._marginal = given, atoms, settings, marginal
        self._unknown = atoms.values == UNKNOWN
        named = atoms.among(x.predicate for clause in given.deferred for x in clause.literals)
        premises = atoms.among(name for clause in given.deferred for name in clause.premises)
        self.touched = np.flatnonzero(named & self._unknown)
        """The unknown atoms that the clauses may hold."""
        self.triggers = np.flatnonzero(premises & self._unknown)
        self.negligible = min(
            lazy.negligible_chance(_weights(given, clause), _degree(given, clause), settings.error)
            for clause in given.deferred
        )
        self._active = np.zeros(len(premises), bool)
        self._true: Array | None = np.flatnonzero(premises & (atoms.values == TRUE))
        """Until they are activated."""
        self._room, self._used = room(settings), 0

    def activate(self, atoms: Array) -> Iterator[Network]:
        given = self._given
        if self._true is not None:
            atoms, self._true = np.concatenate([self._true, atoms]), None
            for clause in given.deferred if self._marginal else ():
                yield from self._network(clause, given.partial.with_repeats(clause), None)
        literals = min(lazy.SLICE, self._room // (2 * BYTES_PER_LITERAL))
        each = max(_degree(given, c) * len(c.rules) * len(c.premises) for c in given.deferred)
        step = max(int(literals / max(each, 1)), 1)
        for first in range(0, len(atoms), step):
            yield from self._activate_slice(atoms[first : first + step])

    def _activate_slice(self, keys: Array) -> Iterator[Network]:
        atoms, before = self._atoms, self._active
        fresh = np.zeros(len(before), bool)
        fresh[keys] = True
        self._active = before | fresh

        def is_new(premises: Array) -> Array:
            new: Array = (~before[premises]).sum(axis=0) > self._marginal
            if self._marginal:
                new &= np.diff(np.sort(premises, axis=0), axis=0).all(axis=0)
            return new

        for clause in self._given.deferred:
            names = set(clause.premises)
            grown = {n: atoms.columns(n, fresh) for n in names if atoms.among([n])[keys].any()}
            if grown:
                active = {name: atoms.columns(name, self._active) for name in names}
                rows = self._given.partial.with_active(clause, grown, active, self._marginal)
                yield from self._network(clause, rows, is_new)

    def _network(
        self,
        clause: ClauseRelations,
        rows: Mapping[str, Answer],
        wanted: Callable[[Array], Array] | None,
    ) -> Iterator[Network]:
        given, atoms = self._given, self._atoms
        if not len(rows[clause.bindings]):
            return
        alone = replace(given.network, clauses=(clause,))
        part = replace(given, network=alone, rows=rows, deferred={})
        network = ground_network(part, atoms, atoms.values, self._unknown, self._settings, wanted)
        cost = lazy.BYTES_PER_KEPT_LITERAL if self._marginal else BYTES_PER_LITERAL
        self._used += network.literals.nnz * cost
        if self._used > self._room:
            raise _refusal(given, clause, self._used, self._room)
        self._settings.report(f"grounding lazily: {self._active.sum():,} active atoms")
        if network.literals.nnz:
            yield network


def _literal_count(given: SolverInput, clause: ClauseRelations) -> int:
    return given.deferred[clause] * len(clause.literals)


def _degree(given: SolverInput, clause: ClauseRelations) -> float:
    """The mean number of an atom's literals in each rule of the clause."""
    names = {each.predicate for each in clause.literals}
    atoms = sum(len(given.rows[x.possible]) for x in given.network.predicates if x.name in names)
    return _literal_count(given, clause) / max(atoms, 1) / len(clause.rules)


def _weights(given: SolverInput, clause: ClauseRelations) -> Array:
    weights = (given.network.rules[place].weight for place in clause.rules)
    return np.array([(each.value or 0.0) if each else np.inf for each in weights])


def _refusal(given: SolverInput, clause: ClauseRelations, needed: int, limit: int) -> LimitError:
    return size_error(given, clause, f"about {given.deferred[clause]:,}", needed, limit)
