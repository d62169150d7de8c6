"""Numbers the true and unknown atoms of a network of weighted rules."""

from collections.abc import Iterable, Sequence

import numpy as np

from deductdb.analysis.weighted.networks import AtomRelations
from deductdb.errors import DataError
from deductdb.execution.answer import Answer
from deductdb.library.weighted.solver import SolverInput
from deductdb.markov.arrays import Array, joined
from deductdb.markov.grounding.world import FALSE, TRUE, UNKNOWN
from deductdb.markov.row_ranks import ABSENT, RowRanks
from deductdb.syntax.show import show_literal
from deductdb.syntax.tree import Atom
from deductdb.values.expressions import Constant
from deductdb.values.kinds import Value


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

    def among(self, predicates: Iterable[str]) -> Array:
        """A mask of the atoms of these predicates."""
        mask = np.zeros(len(self.values), bool)
        for name in predicates:
            mask[self.offsets[name] :][: len(self.indexes[name].ranks)] = True
        return mask

    def columns(self, predicate: str, mask: Array) -> list[Sequence[Value]]:
        """The arguments of the predicate's atoms in a mask."""
        index = self.indexes[predicate]
        return index.columns(mask[self.offsets[predicate] + index.ranks])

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
