"""Lets weighted rules and readings be checked as they are added, before the rest is known."""

from dataclasses import replace

from deductdb.analysis.predicates import gather_predicates
from deductdb.analysis.sugar.head_aggregates import Grouper, has_rank
from deductdb.analysis.variables import map_atoms, signed_atoms
from deductdb.errors import ProgramError
from deductdb.syntax.readings import READINGS, inner_atom
from deductdb.syntax.tree import Atom, Clause, Program
from deductdb.values.expressions import Call, Constant
from deductdb.values.names import generated


def without_weights(program: Program) -> Program:
    """A plain program with the same arities and bound variables. It is only for checking."""
    if not any(each.weight or (each.body and _has_reading(each)) for each in program.clauses):
        return program
    gather_predicates(program)  # It checks that the heads agree.
    defined = {each.head.predicate for each in program.clauses if each.head and not each.weight}
    clauses = []
    for number, clause in enumerate(program.clauses):
        if clause.body:
            clause = replace(clause, body=map_atoms(clause.body, _flattened))
        if clause.weight and (head := clause.head):
            _check_head(clause)
            if head.predicate not in defined:
                defined.add(head.predicate)
                blank = replace(head, arguments=(Constant(None),) * len(head.arguments))
                clauses.append(Clause(blank, ()))
            # It derives nothing for certain, so it makes no recursion.
            own = replace(head, predicate=generated(head.predicate, f"weighted{number}"))
            clause = replace(clause, head=own)
        clauses.append(clause)
    return replace(program, clauses=tuple(clauses))


def _has_reading(clause: Clause) -> bool:
    return any(atom.predicate in READINGS for atom, _ in signed_atoms(clause.body))


def _flattened(atom: Atom) -> Atom:
    """The inner atom of a reading binds its variables, as a call of a function would not."""
    if (inner := inner_atom(atom)) and isinstance(atom.arguments[0], Call):
        arguments = (*inner.arguments, *atom.arguments[1:])
        return Atom(generated(atom.predicate, "read"), arguments, None, atom.position)
    return atom


def _check_head(rule: Clause) -> None:
    arguments = rule.head.arguments if rule.head else ()
    hint = "do that in a plain rule, and read its predicate in the weighted one"
    if rule.ordering:
        message = "a weighted rule cannot have an order or a limit"
        raise ProgramError(message, rule.ordering.position, hint)
    for argument in arguments:
        if Grouper(()).aggregates(argument) or has_rank(argument):
            message = "the head of a weighted rule cannot have an aggregate or a rank"
            raise ProgramError(message, argument.position, hint)
