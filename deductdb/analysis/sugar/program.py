"""Desugars all the clauses of a program."""

from collections import deque
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import replace

from deductdb.analysis.names import Environment
from deductdb.analysis.predicates import Predicate
from deductdb.analysis.sugar.body_aggregates import BodyAggregates
from deductdb.analysis.sugar.head_aggregates import Argument, settle_aggregates
from deductdb.analysis.sugar.helpers import HeadedClause, HelperPredicates
from deductdb.analysis.sugar.ordering import is_ordered, order_goal, order_rule
from deductdb.analysis.variables import outer_expressions, walk_literals
from deductdb.syntax.aggregates import as_call, is_reserved
from deductdb.syntax.tree import Clause, Head, HeadAggregate, Reduction
from deductdb.values.expressions import variable_names
from deductdb.values.names import is_generated


def desugar(
    predicates: dict[str, Predicate], goals: Collection[str], outside: Environment | None
) -> None:
    """Rewrites the predicates in place, and adds their helpers."""

    def extends_table(name: str) -> bool:
        if not outside or is_generated(name) or not (table := outside.catalog.find(name)):
            return False
        return table.name in predicates and not predicates[table.name].declaration

    functions = outside.functions if outside else ()
    helpers = HelperPredicates()
    pending = deque(each for each in predicates.values() if each.rules)
    while pending:
        predicate = pending.popleft()
        predicates[predicate.name] = predicate
        predicate.rules = [
            _plainer(*rule, helpers, functions, extends_table) for rule in predicate.rules
        ]
        if predicate.name in goals:
            order_goal(predicate, functions)
        predicate.rules = [
            order_rule(*rule, helpers, functions) if is_ordered(*rule, functions) else rule
            for rule in predicate.rules
        ]
        settle_aggregates(predicate, helpers, functions)
        pending += helpers.pending
        helpers.pending.clear()


def _plainer(
    head: Head,
    clause: Clause,
    helpers: HelperPredicates,
    functions: Container[str],
    extends_table: Callable[[str], bool],
) -> HeadedClause:
    head = replace(head, arguments=_with_python_calls(head.arguments, functions))
    if any(isinstance(each, Reduction) for each in walk_literals(clause.body)):
        outside = variable_names(*outer_expressions(replace(clause, head=head)))
        body = BodyAggregates(head.predicate, clause, helpers, extends_table).body(
            clause.body, outside
        )
        clause = replace(clause, body=body)
    return head, clause


def _with_python_calls(
    arguments: Sequence[Argument], functions: Container[str]
) -> tuple[Argument, ...]:
    return tuple(
        as_call(each)
        if isinstance(each, HeadAggregate)
        and each.function in functions
        and not is_reserved(each.function)
        else each
        for each in arguments
    )
