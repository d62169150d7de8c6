"""Parameters: which of the caller's values stand for a `$Name`, and which for a query's variable."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from deductdb.analysis.hints import did_you_mean
from deductdb.analysis.predicates import Predicate
from deductdb.analysis.variables import all_expressions, signed_atoms, variables_of
from deductdb.errors import ProgramError, UsageError
from deductdb.syntax.tree import Clause, HeadAggregate, Program, Query
from deductdb.values.expressions import Parameter, walk
from deductdb.values.names import is_generated


def written_parameters(statements: Iterable[Clause | Query]) -> Iterator[Parameter]:
    """Each `$Name` of some clauses and queries."""
    for each in statements:
        head = each.head.arguments if isinstance(each, Clause) and each.head else ()
        values = [part.value if isinstance(part, HeadAggregate) else part for part in head]
        for value in (*values, *all_expressions(each.body)):
            yield from (part for part in walk(value) if isinstance(part, Parameter))


def bound_variables(
    program: Program,
    predicates: Mapping[str, Predicate],
    queries: Sequence[Query],
    given: Collection[str],
    defaults: Collection[str],
) -> list[str]:
    """The given names that stand for variables of the queries, since no `$Name` takes them.

    It is an error if a `$Name` that the queries need has no value, or if nothing takes a value that
    is not one of the `defaults`.
    """
    written = set()
    for owner, statement in _needed(predicates, queries):
        for parameter in written_parameters([statement]):
            if parameter.name not in given:
                raise _missing(parameter, owner, given)
            written.add(parameter.name)
    others = [name for name in given if name not in written and name not in defaults]
    known = [n for query in queries for n in variables_of(*query.body) if not is_generated(n)]
    for name in others:
        if name not in known and Parameter(name) not in written_parameters(program.clauses):
            hint = "a parameter is named like a $Name in a rule, or like a variable of the query"
            suggested = did_you_mean(name, [*known, *written])
            raise UsageError(f"unknown parameter {name}", hint=suggested or hint)
    return others


def _needed(
    predicates: Mapping[str, Predicate], queries: Sequence[Query]
) -> Iterator[tuple[str, Clause | Query]]:
    pending: list[tuple[str, Clause | Query]] = [("the query", query) for query in queries]
    seen = set()
    for owner, statement in pending:
        yield owner, statement
        for atom, _ in signed_atoms(statement.body):
            if (name := atom.predicate) in predicates and name not in seen:
                seen.add(name)
                pending += ((f"a rule of {name}", rule) for _, rule in predicates[name].rules)


def _missing(parameter: Parameter, owner: str, given: Collection[str]) -> ProgramError:
    name = parameter.name
    ways = f"give it by --param {name}=VALUE, by .param {name} VALUE, or in Python as {name}=..."
    suggested = did_you_mean(name, given)
    hint = f"{suggested} If not, {ways}" if suggested else ways
    return ProgramError(f"{owner} needs the parameter ${name}", parameter.position, hint)
