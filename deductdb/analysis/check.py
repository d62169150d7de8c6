"""Semantic analysis: checks a program as written, and gives its core form."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from deductdb.analysis.catalog import Catalog
from deductdb.analysis.column_types import ColumnTypes
from deductdb.analysis.core import CoreProgram, Goal
from deductdb.analysis.definitions import Definer
from deductdb.analysis.mismatches import Alternatives, check_mismatches
from deductdb.analysis.names import Environment, Resolver
from deductdb.analysis.parameters import bound_variables
from deductdb.analysis.predicates import Predicate, gather_predicates
from deductdb.analysis.resolved import ResolvedClause
from deductdb.analysis.strata import prune
from deductdb.analysis.stratification import recursions
from deductdb.analysis.sugar.program import desugar
from deductdb.analysis.variables import (
    QUERY,
    Body,
    FreshNames,
    expressions_of,
    map_ordering,
    signed_atoms,
    substitute_body,
    variables_of,
)
from deductdb.analysis.weighted.unweighted import without_weights
from deductdb.errors import Position
from deductdb.syntax.tree import Clause, Disjunction, Head, HeadAggregate, Program, Query, Reduction
from deductdb.values.expressions import (
    Constant,
    Expression,
    Parameter,
    Variable,
    substitute,
    variable_names,
)
from deductdb.values.names import generated, is_generated


def analyse(
    program: Program,
    queries: Sequence[Query],
    catalog: Catalog,
    parameters: Mapping[str, Constant | None],
    functions: Collection[str],
    *,
    whole: bool = True,
    defaults: Collection[str] = (),
    comparisons: list[Alternatives] | None = None,
) -> CoreProgram:
    """Checks the clauses, and keeps what the queries need or, with none, all of them.

    `parameters` gives a constant for each that is compiled as one. The `defaults` among them may go
    unused, and never stand for a variable. `functions` names the user's Python functions.
    Without `whole`, the rules that no query needs are not looked at. The comparisons with constants
    and parameters, which are the caller's to check, are added to `comparisons`.
    """
    constants = {name: value for name, value in parameters.items() if value is not None}
    values: dict[str, Expression] = {
        name: constants.get(name, Parameter(name))
        for name in bound_variables(program, queries, parameters, defaults)
    }
    heads = [_answer_head(number, query, values) for number, query in enumerate(queries)]
    goals = [
        Clause(
            head,
            substitute_body(query.body, values),
            query.position,
            map_ordering(query.ordering, partial(substitute, replacements=values)),
        )
        for head, query in zip(heads, queries, strict=True)
    ]
    core = _core_form(program, goals, Environment(catalog, functions, constants), whole)
    types = ColumnTypes(core)
    found = check_mismatches(core, types)
    if comparisons is not None:
        comparisons += found
    answers = tuple(
        Goal(
            head.predicate,
            answer_columns(query),
            types.of(head.predicate)[: len(head.arguments)],
            ordered=query.ordering is not None,
        )
        for head, query in zip(heads, queries, strict=True)
    )
    core = CoreProgram(core.definitions, core.tables, answers)
    return core if not queries else prune(core)


def check_clauses(program: Program) -> None:
    """The checks that need no catalog. A name that is not defined may be so later."""
    _core_form(without_weights(program), [], None, whole=True)


def answer_columns(query: Query) -> tuple[str, ...]:
    """The named variables in order of appearance, without those local to a negation."""
    visible = _unnested_variables(query.body)
    names = variables_of(*query.body)
    named = (name for name in names if name[0] != "_" and not is_generated(name))
    return tuple(name for name in named if name in visible)


def _unnested_variables(body: Body) -> set[str]:
    names: set[str] = set()
    for literal in body:
        if isinstance(literal, Disjunction):
            names.update(*map(_unnested_variables, literal.alternatives))
        elif isinstance(literal, Reduction):
            names.add(literal.variable.name)
        else:
            names.update(variable_names(*expressions_of(literal)))
    return names


def _answer_head(number: int, query: Query, values: Mapping[str, Expression]) -> Head:
    arguments = (substitute(Variable(name), values) for name in answer_columns(query))
    return Head(generated(QUERY, number), tuple(arguments), query.position)


def _core_form(
    program: Program,
    goals: Sequence[Clause],
    outside: Environment | None,
    whole: bool,
) -> CoreProgram:
    predicates = gather_predicates(program, outside.catalog if outside else None)
    constraints = [
        replace(clause, head=Head(generated("constraint", number), ()))
        for number, clause in enumerate(program.clauses if whole else ())
        if clause.head is None
    ]
    asked = gather_predicates(Program((*goals, *constraints)))
    predicates |= asked
    desugar(predicates, asked, outside)
    resolver = Resolver(predicates, outside)
    rules_of = _resolved_rules(predicates, [*asked, *predicates] if whole else asked, resolver)
    definer = Definer(predicates, resolver, recursions(rules_of))
    for name, own in rules_of.items():
        definer.define(predicates[name], own)
    return CoreProgram(definer.definitions(), resolver.tables, ())


def _resolved_rules(
    predicates: Mapping[str, Predicate], roots: Iterable[str], resolver: Resolver
) -> dict[str, list[ResolvedClause]]:
    """The rules of the roots and of all that they use, in the order of the program."""
    found: dict[str, list[ResolvedClause]] = {}
    pending = deque(roots)
    while pending:
        name = pending.popleft()
        if name in predicates and name not in found:
            rules = predicates[name].rules
            found[name] = [
                _resolved(head, rule.body, rule.position, resolver) for head, rule in rules
            ]
            pending += _used(found[name])
    return {name: found[name] for name in predicates if name in found}


def _used(clauses: Iterable[ResolvedClause]) -> list[str]:
    return [atom.predicate for each in clauses for atom, _ in signed_atoms(each.body)]


def _resolved(
    head: Head, body: Body, position: Position | None, resolver: Resolver
) -> ResolvedClause:
    values = [each.value if isinstance(each, HeadAggregate) else each for each in head.arguments]
    names = FreshNames([*variable_names(*values), *variables_of(*body)])
    return ResolvedClause(
        head.predicate,
        tuple(map(resolver.expression, values)),
        resolver.body(body, names),
        position,
        names,
        any(isinstance(each, HeadAggregate) for each in head.arguments),
    )
