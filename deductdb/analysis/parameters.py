"""Parameters: which of the caller's values stand for a `$Name`, and which for a variable."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from deductdb.analysis.core import CoreProgram
from deductdb.analysis.hints import did_you_mean
from deductdb.analysis.variables import (
    all_expressions,
    outer_expressions,
    signed_atoms,
)
from deductdb.errors import ProgramError, UsageError
from deductdb.syntax.tree import Clause, Program, Query
from deductdb.values.expressions import Call, Constant, Expression, Parameter, variable_names, walk
from deductdb.values.names import CLOCK, is_generated, user_name


def written_parameters(statements: Iterable[Clause | Query]) -> Iterator[Parameter]:
    """Each `$Name` of some clauses and queries."""
    for each in statements:
        for value in (*outer_expressions(each), *all_expressions(each.body)):
            yield from (part for part in walk(value) if isinstance(part, Parameter))


def bound_variables(
    program: Program,
    queries: Sequence[Query],
    given: Collection[str],
    defaults: Collection[str],
) -> list[str]:
    """The given names that stand for variables of the queries, since no `$Name` takes them.

    It is an error if a `$Name` that the queries need has no value, or if nothing takes a value that
    is not one of the `defaults`.
    """
    written = set()
    for owner, statement in _needed(program, queries):
        for parameter in written_parameters([statement]):
            if parameter.name not in given:
                raise _missing(parameter, owner, given)
            written.add(parameter.name)
    others = [name for name in given if name not in written and name not in defaults]
    used = (part for q in queries for part in (*all_expressions(q.body), *outer_expressions(q)))
    known = [name for name in variable_names(*used) if not is_generated(name)]
    for name in others:
        if name not in known and Parameter(name) not in written_parameters(program.clauses):
            hint = "a parameter is named like a $Name in a rule, or like a variable of the query"
            suggested = did_you_mean(name, [*known, *written])
            raise UsageError(f"unknown parameter {name}", hint=suggested or hint)
    return others


def _needed(program: Program, queries: Sequence[Query]) -> Iterator[tuple[str, Clause | Query]]:
    pending: list[tuple[str, Clause | Query]] = [("the query", query) for query in queries]
    rules: dict[str, list[Clause]] = {}
    for clause in program.clauses if queries else ():
        if clause.head and (
            clause.body or not all(type(a) is Constant for a in clause.head.arguments)
        ):
            rules.setdefault(clause.head.predicate, []).append(clause)
    for owner, statement in pending:
        yield owner, statement
        for atom, _ in signed_atoms(statement.body):
            name = atom.predicate
            pending += ((f"a rule of {user_name(name)}", rule) for rule in rules.pop(name, ()))


def _missing(parameter: Parameter, owner: str, given: Collection[str]) -> ProgramError:
    name = parameter.name
    ways = f"give it by --param {name}=VALUE, by .param {name} VALUE, or in Python as {name}=..."
    suggested = did_you_mean(name, given)
    hint = f"{suggested} If not, {ways}" if suggested else ways
    return ProgramError(f"{owner} needs the parameter ${name}", parameter.position, hint)


def with_constants(expression: Expression, constants: Mapping[str, Constant]) -> Expression:
    """A parameter that is null becomes the literal null, so that `X = $P` then tests for null."""
    if isinstance(expression, Call):
        arguments = tuple(with_constants(each, constants) for each in expression.arguments)
        return replace(expression, arguments=arguments)
    if isinstance(expression, Parameter) and expression.name in constants:
        return replace(constants[expression.name], position=expression.position)
    return expression


def parameters_of(core: CoreProgram) -> set[str]:
    rules = (rule for each in core.definitions.values() for rule in each.rules)
    values = (value for rule in rules for value in (*rule.head, *all_expressions(rule.body)))
    return {part.name for value in values for part in walk(value) if isinstance(part, Parameter)}


def clock_parameters(core: CoreProgram) -> list[str]:
    """Those of `today()` and `now()` that a program reads."""
    names = parameters_of(core)
    return [name for name in CLOCK if name in names]
