"""Unit propagation through hard clauses."""

from typing import NamedTuple

from deductdb.markov.arrays import Array
from deductdb.markov.grounding.world import FALSE, TRUE, UNKNOWN
from deductdb.markov.inference.kernels import inner, kernel

NONE = -1


class HardClauses(NamedTuple):
    """Clauses over atoms in CSR form, with literals encoded as in a `Network`."""

    first_literal: Array
    literals: Array
    first_use: Array
    uses: Array
    exclusive: Array


class Trail(NamedTuple):
    values: Array
    reasons: Array
    """The clause that gave each atom its value."""
    atoms: Array
    """The assigned atoms, in the order of assignment."""
    length: Array


@inner
def _assign(trail: Trail, atom: int, value: int, reason: int) -> None:
    trail.values[atom], trail.reasons[atom] = value, reason
    trail.atoms[trail.length[0]] = atom
    trail.length[0] += 1


@inner
def _require(constraints: HardClauses, trail: Trail, clause: int) -> bool:
    """Whether the clause can still hold. If only by one literal, that becomes true."""
    last = NONE
    for place in range(constraints.first_literal[clause], constraints.first_literal[clause + 1]):
        literal = constraints.literals[place]
        value = trail.values[literal >> 1]
        if value == literal & 1 or (value == UNKNOWN and last != NONE):
            return True
        last = literal if value == UNKNOWN else last
    if last != NONE:
        _assign(trail, last >> 1, last & 1, clause)
    return last != NONE


@inner
def _exclude(constraints: HardClauses, trail: Trail, clause: int, chosen: int) -> bool:
    for place in range(constraints.first_literal[clause], constraints.first_literal[clause + 1]):
        atom = constraints.literals[place] >> 1
        if trail.values[atom] == TRUE and atom != chosen:
            return False
        if trail.values[atom] == UNKNOWN:
            _assign(trail, atom, FALSE, clause)
    return True


@kernel
def propagate(constraints: HardClauses, trail: Trail, decision: int) -> int:
    """Draws the consequences of a literal or, given NONE, of the unit clauses.

    Gives a clause that cannot hold, or NONE.
    """
    done = trail.length[0]
    if decision != NONE:
        _assign(trail, decision >> 1, decision & 1, NONE)
    for clause in range(len(constraints.exclusive) if decision == NONE else 0):
        if not _require(constraints, trail, clause):
            return clause
    while done < trail.length[0]:
        atom = trail.atoms[done]
        done += 1
        true = 2 * atom + trail.values[atom]
        for use in range(constraints.first_use[true], constraints.first_use[true + 1]):
            clause = int(constraints.uses[use])
            if constraints.exclusive[clause] and not _exclude(constraints, trail, clause, atom):
                return clause
        for use in range(constraints.first_use[true ^ 1], constraints.first_use[(true ^ 1) + 1]):
            clause = int(constraints.uses[use])
            excluded_here = constraints.exclusive[clause] and trail.reasons[atom] == clause
            if not excluded_here and not _require(constraints, trail, clause):
                return clause
    return NONE
