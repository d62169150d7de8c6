"""The error for an unsafe rule, in which nothing binds some variable."""

from collections.abc import Container, Iterable

from deductdb.analysis.hints import did_you_mean
from deductdb.analysis.resolved import ResolvedClause
from deductdb.analysis.variables import signed_atoms, variables_of
from deductdb.errors import ProgramError
from deductdb.syntax import hints
from deductdb.syntax.constants import KEYWORDS
from deductdb.values.expressions import Constant, Expression, Variable, walk
from deductdb.values.names import is_generated, is_temporary, user_name


def unbound_error(
    used: Iterable[Expression],
    bound: Container[str],
    blocked: Container[str],
    clause: ResolvedClause,
) -> ProgramError:
    """Blames a variable of `used`, if possible not one that is `blocked` waiting for another."""
    parts = (part for expression in used for part in walk(expression))
    unbound = [part for part in parts if isinstance(part, Variable) and part.name not in bound]
    variable = min(
        unbound,
        key=lambda each: (is_temporary(each.name), each.name in blocked, each.position is None),
    )
    return ProgramError(
        f"the variable {user_name(variable.name)} is not bound",
        variable.position or clause.position,
        _hint(variable.name, clause),
    )


def _hint(name: str, clause: ResolvedClause) -> str:
    if user_name(name) == "_":
        return "each _ is a new variable, which only an atom can bind"
    if name.lower() in KEYWORDS:
        return "null, true and false are written in lower case"
    if not clause.body:
        return _fact_hint(name, clause)
    signs = {
        negative for atom, negative in signed_atoms(clause.body) if Variable(name) in atom.arguments
    }
    if False in signs:
        return f"every alternative of a ; must bind {name}, or nothing outside the ; may use it"
    if signs:
        return f"a negation binds nothing; put {name} in an atom outside it, or in only one not"
    atoms = [atom for atom, _ in signed_atoms(clause.body)]
    if any(Constant(name.lower()) in atom.arguments for atom in atoms):
        return f"{name.lower()} is a constant; a variable starts with a capital"
    others = (other for other in variables_of(*atoms) if other != name and not is_generated(other))
    return did_you_mean(name, others) or f"put it in an atom, or write {name} = a value"


def _fact_hint(name: str, clause: ResolvedClause) -> str:
    place = clause.position
    if place and hints.follows_schema(place.source.text, place.start):
        return hints.SCHEMA_HINT
    return f'a fact holds constants; write "{name}" in quotes for text, or start a query with ?-'
