"""Checks that a program as written is stratified: no negation or reduction in a recursion."""

from collections.abc import Mapping, Sequence

from deductdb.analysis.resolved import ResolvedClause
from deductdb.analysis.strata import Reads, reading_path, stratify
from deductdb.analysis.variables import signed_atoms, walk_literals
from deductdb.errors import ProgramError
from deductdb.syntax.tree import Atom, Reduction
from deductdb.values.names import user_name

_LONGEST_CYCLE_SHOWN = 20


def recursions(clauses: Mapping[str, Sequence[ResolvedClause]]) -> dict[str, frozenset[str]]:
    """For each recursive predicate, all those of its recursion."""
    atoms = {
        name: [(clause, *signed) for clause in own for signed in signed_atoms(clause.body)]
        for name, own in clauses.items()
    }
    reads = {name: dict.fromkeys(a.predicate for _, a, _ in own) for name, own in atoms.items()}
    groups = [frozenset(stratum.names) for stratum in stratify(reads) if stratum.recursive]
    found = {name: group for group in groups for name in group}
    for name, own in atoms.items():
        for clause, atom, negative in own:
            if negative and atom.predicate in found.get(name, ()):
                raise _unstratified(clause, atom, reads)
    return found


def _unstratified(clause: ResolvedClause, atom: Atom, reads: Reads) -> ProgramError:
    path = list(map(user_name, reading_path(reads, atom.predicate, clause.predicate)))
    if len(path) > _LONGEST_CYCLE_SHOWN:
        path[_LONGEST_CYCLE_SHOWN - 2 : -1] = ["..."]
    reductions = (each for each in walk_literals(clause.body) if isinstance(each, Reduction))
    function = next((r.function for r in reductions if atom in walk_literals(r.body)), None)
    return ProgramError(
        f"{'aggregation' if function else 'negation'} inside recursion:"
        f" {user_name(clause.predicate)} -> {function or 'not'} {' -> '.join(path)}",
        atom.position or clause.position,
        f"{path[0]} must be complete before it is used here, so it cannot depend on this rule",
    )
