"""The ground network: distinct clauses over unknown atoms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from deductdb.markov.arrays import (
    Array,
    Matrix,
    components,
    distinct_rows,
    joined,
    matrix,
    owners,
    ranks,
    starts,
)
from deductdb.markov.grounding.world import UNKNOWN
from deductdb.markov.language.clauses import CnfClause


@dataclass(frozen=True, slots=True)
class Network:
    """Atoms and clauses are in a canonical order, whatever the executor or its threads."""

    atoms: Array
    """The keys of the unknown atoms (see `world`), ascending."""
    literals: Matrix
    """A row for each ground clause. Column 2a is the negation of atom a, and 2a + 1 the atom."""
    counts: Matrix
    """A row for each ground clause: how many groundings of each first-order clause it merges."""
    sources: Sequence[CnfClause]
    """The first-order clauses."""

    @property
    def hard(self) -> Array:
        return self._comes_from([source.statement.hard for source in self.sources])

    @property
    def exclusive(self) -> Array:
        return self._comes_from([source.exclusive for source in self.sources])

    @property
    def weights(self) -> Array:
        own = [(source.statement.weight or 0.0) * source.share for source in self.sources]
        weights: Array = self.counts @ np.array(own, float)
        return weights

    def _comes_from(self, marks: list[bool]) -> Array:
        marked: Array = self.counts @ np.array(marks, np.int64) > 0
        return marked

    def only(self, chosen: Array) -> "Network":
        """The chosen clauses, over the same atoms."""
        return replace(self, literals=self.literals[chosen], counts=self.counts[chosen])

    def reached_from(self, marked: Array) -> Array:
        """Which atoms share a connected component with a marked one."""
        labels = components(self.literals.indptr, self.literals.indices >> 1, len(self.atoms))
        return np.isin(labels, labels[marked])

    def over(self, chosen: Array) -> "Network":
        """The subnetwork of the atoms in a mask, which must select whole components."""
        if chosen.all():
            return self
        first_atoms = self.literals.indices[self.literals.indptr[:-1]] >> 1
        part = self.only(chosen[first_atoms])
        literals = part.literals[:, np.repeat(chosen, 2)]
        return replace(part, atoms=self.atoms[chosen], literals=literals)

    def given(self, values: Array) -> "Network":
        """The network conditioned on a value for each atom, or UNKNOWN to keep it."""
        if (values == UNKNOWN).all():
            return self
        clauses, literals = owners(self.literals.indptr), self.literals.indices
        satisfied = np.zeros(self.literals.shape[0], bool)
        satisfied[clauses[values[literals >> 1] == literals & 1]] = True
        left = (values[literals >> 1] == UNKNOWN) & ~satisfied[clauses]
        keys = 2 * self.atoms[literals[left] >> 1] + (literals[left] & 1)
        return merged(clauses[left], keys, self.counts, self.sources)


def union(networks: Sequence[Network]) -> Network:
    """All the clauses of these networks, which have the same sources."""
    lengths = joined(np.diff(each.literals.indptr) for each in networks)
    literals = joined(
        2 * each.atoms[each.literals.indices >> 1] + (each.literals.indices & 1)
        for each in networks
    )
    counts = sparse.vstack([each.counts for each in networks], "csr")
    return merged(owners(starts(lengths)), literals, counts, networks[0].sources)


def merged(
    clauses: Array, literals: Array, counts: Matrix, sources: Sequence[CnfClause]
) -> Network:
    """Drops clauses that are empty or always true, and merges those that are equal.

    Each literal is twice its atom's key, plus 1 if it is positive. Its clause is a row of `counts`.
    """
    atoms, places = ranks(literals >> 1)
    rows = matrix(clauses, 2 * places + (literals & 1), (counts.shape[0], 2 * len(atoms)), True)
    clauses = owners(rows.indptr)
    opposed = (np.diff(rows.indices >> 1) == 0) & (np.diff(clauses) == 0)
    useful = np.diff(rows.indptr) > 0
    useful[clauses[1:][opposed]] = False
    kept = np.flatnonzero(useful)
    rows = rows[kept]
    examples, kinds = distinct_rows(rows)
    totals = sparse.csr_array(matrix(kinds, kept, (len(examples), len(useful))) @ counts)
    totals.sort_indices()
    return Network(atoms, rows[examples], totals, sources)
