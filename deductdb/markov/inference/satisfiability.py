"""Satisfies the hard clauses by unit propagation, WalkSAT and then DPLL, or shows a conflict."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from deductdb.errors import ConstraintError, LimitError
from deductdb.markov.arrays import Array
from deductdb.markov.grounding.network import Network
from deductdb.markov.grounding.world import TRUE, UNKNOWN, AtomNames
from deductdb.markov.inference.graph import build_graph
from deductdb.markov.inference.kernels.propagation import NONE, HardClauses, Trail, propagate
from deductdb.markov.inference.local_search import search
from deductdb.markov.inference.workers import Workers

_MAX_CONFLICTS = 100_000
_CLAUSES_SHOWN = 12
_LITERALS_SHOWN = 8


def satisfy(network: Network, world: AtomNames, workers: Workers) -> tuple[Array, Array]:
    """For each atom: the value that propagation forces, if any, and its value in a solution."""
    hard = network.only(network.hard)
    if not hard.literals.nnz:
        return np.full(len(network.atoms), UNKNOWN), np.zeros(len(network.atoms), bool)
    solver = _DpllSolver(hard, world)
    forced = solver.trail.values.copy()
    layout = build_graph(hard.given(forced))
    state = layout.graph.first_slot[:-1].copy()
    components = np.arange(layout.component_count)

    def walk(task: int) -> Array:
        workers.seed(task)
        return search(layout.graph, state, components, 500, False, workers)

    [costs] = workers.map(walk, [0])
    places = np.searchsorted(network.atoms, layout.network.atoms)
    solution = forced == TRUE
    solution[places] = layout.values(state)
    for component in np.flatnonzero(costs[:, 0]):
        atoms = places[layout.atom_components() == component]
        solver.solve(atoms.tolist(), solution)
        solution[atoms] = solver.trail.values[atoms] == TRUE
    return forced, solution


@dataclass(slots=True)
class _Conflict:
    """Clauses that cannot all hold while these decision atoms keep their values."""

    clauses: set[int] = field(default_factory=set)
    decisions: set[int] = field(default_factory=set)


@dataclass(slots=True)
class _Decision:
    place: int
    literal: int
    trail_length: int
    refuted: _Conflict | None = None
    """Why the opposite literal failed."""


class _DpllSolver:
    """DPLL with conflict-directed backjumping, for the components that WalkSAT leaves unsolved."""

    def __init__(self, network: Network, world: AtomNames) -> None:
        self.network, self.world = network, world
        rows, uses = network.literals, network.literals.tocsc()
        arrays = (rows.indptr, rows.indices, uses.indptr, uses.indices, network.exclusive)
        self.constraints = HardClauses(*(array.astype(np.int64) for array in arrays))
        self.trail = Trail._make(
            [*np.full((3, len(network.atoms)), UNKNOWN), np.zeros(1, np.int64)]
        )
        if conflict := self._propagate(NONE):
            raise self._contradiction(conflict.clauses)

    def solve(self, atoms: list[int], preferred: Array) -> None:
        """Assigns these atoms, trying the `preferred` value of each first."""
        decisions: list[_Decision] = []
        place = conflicts = 0
        while place < len(atoms):
            if self.trail.values[atom := atoms[place]] != UNKNOWN:
                place += 1
                continue
            decisions.append(
                _Decision(place, 2 * atom + int(preferred[atom]), self.trail.length[0])
            )
            while conflict := self._propagate(decisions[-1].literal):
                if (conflicts := conflicts + 1) > _MAX_CONFLICTS:
                    raise LimitError(
                        "no world was found in which the hard formulas hold, and there may be "
                        f"none. Among those that conflict are:\n{self._show(conflict.clauses)}"
                    )
                self._backjump(decisions, conflict)
            place = decisions[-1].place

    def _backjump(self, decisions: list[_Decision], conflict: _Conflict) -> None:
        while decisions:
            decision, trail = decisions[-1], self.trail
            trail.values[trail.atoms[decision.trail_length : trail.length[0]]] = UNKNOWN
            trail.length[0] = decision.trail_length
            if decision.literal >> 1 in conflict.decisions:
                conflict.decisions.remove(decision.literal >> 1)
                if not decision.refuted:
                    decision.literal, decision.refuted = decision.literal ^ 1, conflict
                    return
                conflict.clauses |= decision.refuted.clauses
                conflict.decisions |= decision.refuted.decisions
            decisions.pop()
        raise self._contradiction(conflict.clauses)

    def _propagate(self, literal: int) -> _Conflict | None:
        clause = propagate(self.constraints, self.trail, literal)
        if clause == NONE:
            return None
        conflict, pending, seen = _Conflict({clause}), self._causes(clause), set()
        while pending:
            if (atom := pending.pop()) in seen:
                continue
            seen.add(atom)
            if (reason := int(self.trail.reasons[atom])) == NONE:
                conflict.decisions.add(atom)
            else:
                conflict.clauses.add(reason)
                pending += self._causes(reason, atom)
        return conflict

    def _causes(self, clause: int, effect: int = NONE) -> list[int]:
        atoms = [literal >> 1 for literal in self._literals(clause) if literal >> 1 != effect]
        if not self.constraints.exclusive[clause]:
            return atoms
        if effect != NONE and self.trail.values[effect] == TRUE:
            return atoms
        return [atom for atom in atoms if self.trail.values[atom] == TRUE] or atoms

    def _literals(self, clause: int) -> list[int]:
        first, end = self.constraints.first_literal[clause : clause + 2]
        literals: list[int] = self.constraints.literals[first:end].tolist()
        return literals

    def _contradiction(self, clauses: set[int]) -> ConstraintError:
        return ConstraintError(
            f"contradiction: given {self.world.name}, the hard formulas require all of these:\n"
            + self._show(clauses)
        )

    def _show(self, clauses: Iterable[int]) -> str:
        ordered = sorted(clauses)
        lines = [self._show_clause(clause) for clause in ordered[:_CLAUSES_SHOWN]]
        if len(ordered) > len(lines):
            lines.append(f"  and {len(ordered) - len(lines):,} more")
        return "\n".join(lines)

    def _show_clause(self, clause: int) -> str:
        network, literals = self.network, self._literals(clause)
        shown = [
            "!" * (1 - literal % 2) + self.world.show(network.atoms[literal >> 1])
            for literal in literals[:_LITERALS_SHOWN]
        ] + ["..."] * (len(literals) > _LITERALS_SHOWN)
        exclusive = self.constraints.exclusive[clause]
        text = f"exactly one of {', '.join(shown)}" if exclusive else " v ".join(shown)
        sources = (network.sources[index] for index in network.counts[[clause]].indices)
        position = next(s.statement.position for s in sources if s.statement.hard)
        if position is None:
            return f"  {text}"
        return f"  {text}, by {position.source.name}:{position.line}: {position.text}"
