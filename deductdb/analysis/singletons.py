"""Warns of singleton variables. One that occurs once in a rule is usually misspelt."""

from collections import Counter

from deductdb.analysis.catalog import PendingWarning
from deductdb.analysis.hints import did_you_mean
from deductdb.analysis.variables import all_expressions, outer_expressions
from deductdb.syntax.tree import Clause, Program
from deductdb.values.expressions import Variable, variable_names, walk
from deductdb.values.names import is_generated


def warn_of_singletons(program: Program) -> None:
    """For the text that a user has just given, not for saved or translated rules."""
    for clause in program.clauses:
        if clause.body:
            _check(clause)


def _check(clause: Clause) -> None:
    in_head = variable_names(*outer_expressions(clause))
    parts = (part for each in all_expressions(clause.body) for part in walk(each))
    variables = [part for part in parts if isinstance(part, Variable) and part.name[0] != "_"]
    # One that is only in the head is unbound, and gets an error instead.
    uses = Counter([*in_head, *(each.name for each in variables)])
    for variable in variables:
        name = variable.name
        if uses[name] == 1 and not is_generated(name):
            place = f"{variable.position}: " if variable.position else ""
            guess = did_you_mean(name, (other for other in uses if other != name))
            advice = f"write _ or _{name} for a value that you do not need"
            PendingWarning(
                f"{place}the variable {name} occurs only once, so it matches anything",
                f"{guess} If not, {advice}" if guess else advice,
            ).warn()
