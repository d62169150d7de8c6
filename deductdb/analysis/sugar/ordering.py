"""An ordered rule becomes a predicate with a window, and a rule that reads it.

    place(S, N, rank()) :- package(N, S, K) per S order by K desc.

becomes

    place#sorted1(S, N, K, 0) :- package(N, S, K).    % The window fills the last column.
    place(S, N, R) :- place#sorted1(S, N, _, R).

An ordered query is itself the predicate with the window, so that its answer keeps the order.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

from deductdb.analysis.predicates import Predicate
from deductdb.analysis.sugar.head_aggregates import Argument, Grouper, has_rank, rank_called
from deductdb.analysis.sugar.helpers import HeadedClause, HelperPredicates
from deductdb.analysis.window import SortColumn, Window
from deductdb.errors import EvaluationError, Position, ProgramError
from deductdb.syntax.tree import Atom, Clause, Head, HeadAggregate, Ordering, SortKey
from deductdb.values.aggregates import MAX, MIN
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
    substitute,
    variable_names,
    walk,
)
from deductdb.values.functions import USER_PREFIX
from deductdb.values.show import show_expression


def is_ordered(head: Head, clause: Clause, functions: Container[str]) -> bool:
    if clause.ordering:
        return True
    calls = (part for each in head.arguments if isinstance(each, Call) for part in walk(each))
    return any(name and name not in functions for name in map(rank_called, calls))


def order_goal(goal: Predicate, functions: Container[str]) -> None:
    [(head, clause)] = goal.rules
    if not (ordering := clause.ordering):
        return
    if key := next((k for k in ordering.keys if Grouper(functions).aggregates(k.value)), None):
        hint = "aggregate in the body, as in N = count { p(X, _) } order by N"
        raise ProgramError("a query cannot aggregate in its order", _at(key.value, ordering), hint)
    row = [each for each in head.arguments if not isinstance(each, HeadAggregate)]
    columns, goal.window = _window(row, ordering, [])
    goal.arity = len(columns)
    goal.rules = [(replace(head, arguments=columns), replace(clause, ordering=None))]


def order_rule(
    head: Head, clause: Clause, helpers: HelperPredicates, functions: Container[str]
) -> HeadedClause:
    """The plain rule that stands for an ordered one."""
    ordering = clause.ordering or Ordering(position=head.position)
    clause = replace(clause, ordering=None)
    grouper = Grouper(functions)
    if any(map(grouper.aggregates, (*head.arguments, *(key.value for key in ordering.keys)))):
        head, clause, ordering = _grouped(head, clause, ordering, grouper, helpers)
    row: dict[Expression, Variable] = {}
    ranks: dict[str, Variable] = {}

    def read(argument: Expression) -> Expression:
        if function := rank_called(argument):
            return ranks.setdefault(function, helpers.variable())
        if isinstance(argument, Call) and has_rank(argument):
            return replace(argument, arguments=tuple(map(read, argument.arguments)))
        own = argument if isinstance(argument, Variable) else helpers.variable()
        return row.setdefault(argument, own)

    outputs = tuple(read(each) for each in head.arguments if not isinstance(each, HeadAggregate))
    columns, window = _window(list(row), ordering, list(ranks))
    helper = helpers.add("sorted", [(replace(head, arguments=columns), clause)])
    helper.window = window
    hidden = (helpers.variable() for _ in range(len(columns) - len(row) - len(ranks)))
    atom = Atom(helper.name, (*row.values(), *hidden, *ranks.values()), None, ordering.position)
    head = replace(head, arguments=outputs)
    return head, Clause(head, (atom,), clause.position)


def _window(
    row: list[Expression], ordering: Ordering, ranks: Sequence[str]
) -> tuple[tuple[Expression, ...], Window]:
    """The columns of the sorted relation, and its window."""
    for each in ordering.per:
        if each not in row:
            raise ProgramError(
                f"per names {show_expression(each)}, which is not a column of the row",
                _at(each, ordering),
                "name a variable that stands in the head, or is a column of the query",
            )
    partition = tuple(dict.fromkeys(map(row.index, ordering.per)))
    # A column outside the partition marks the predicate as one that is not a plain set of rows.
    columns = [*row, Constant(0)] if len(partition) == len(row) else list(row)
    width = len(columns)
    keys: dict[int, SortColumn] = {}
    for key in ordering.keys:
        if has_rank(key.value):
            hint = "a rank follows from the order, so order by the keys themselves"
            raise ProgramError("a rank cannot be a key", _at(key.value, ordering), hint)
        if key.value not in columns:
            columns.append(key.value)
        if (column := columns.index(key.value)) not in partition:
            keys.setdefault(column, SortColumn(column, key.descending))
    if partition and not keys and not ranks:
        # The window must sort even where a bound goal takes its partition away.
        keys = {c: SortColumn(c, implied=True) for c in range(width) if c not in partition}
    numbered = tuple(enumerate(ranks, len(columns)))
    limit, offset, at = ordering.limit, ordering.offset, ordering.position
    window = Window(width, partition, tuple(keys.values()), numbered, limit, offset, at)
    _check_counts(window)
    return (*columns, *(Constant(0) for _ in ranks)), window


def _check_counts(window: Window) -> None:
    parts = [part for count in (window.limit, window.offset) if count for part in walk(count)]
    for part in parts:
        is_python = isinstance(part, Call) and part.function.startswith(USER_PREFIX)
        if is_python or isinstance(part, Variable):
            raise ProgramError(
                f"a limit or an offset cannot depend on {show_expression(part)}",
                getattr(part, "position", None) or window.position,
                "give a number or a parameter, as in limit $N, or test a row_number()",
            )
    if not any(isinstance(part, Parameter | Call) for part in parts):
        try:
            window.span({})
        except EvaluationError as error:
            raise ProgramError(error.message, error.position) from None


def _grouped(
    head: Head, clause: Clause, ordering: Ordering, grouper: Grouper, helpers: HelperPredicates
) -> tuple[Head, Clause, Ordering]:
    """Moves the aggregation to a helper, whose rows are then ordered."""
    outputs = list(map(grouper.over_columns, head.arguments))
    group = [each for each in grouper.columns if not isinstance(each, HeadAggregate)]
    loose = [k for k in ordering.keys if not _is_of_group(k.value, group, grouper)]
    for index, key in enumerate(loose):
        if index or grouper.aggregates(key.value):
            raise ProgramError(
                "this key has several values in one group",
                _at(key.value, ordering),
                "order by a column of the head, or by an aggregate such as max(X)",
            )
    values = [
        grouper.over_columns(_first_value(key) if key in loose else key.value)
        for key in ordering.keys
    ]
    per = [grouper.over_columns(each) if each in head.arguments else each for each in ordering.per]
    names = grouper.names()
    helper = helpers.add("grouped", [(replace(head, arguments=tuple(grouper.columns)), clause)])
    head = replace(head, arguments=tuple(substitute(each, names) for each in outputs))
    keys = zip(values, ordering.keys, strict=True)
    ordering = replace(
        ordering,
        per=tuple(substitute(each, names) for each in per),
        keys=tuple(SortKey(substitute(value, names), key.descending) for value, key in keys),
    )
    return head, Clause(head, (grouper.atom(helper),), clause.position), ordering


def _is_of_group(value: Expression, group: Sequence[Expression], grouper: Grouper) -> bool:
    """Whether an expression has one value for each group."""
    if value in group or grouper.is_aggregate(value):
        return True
    if isinstance(value, Call):
        return all(_is_of_group(part, group, grouper) for part in value.arguments)
    return not variable_names(value)


def _first_value(key: SortKey) -> Argument:
    return HeadAggregate((MAX if key.descending else MIN).name, key.value)


def _at(expression: Expression, ordering: Ordering) -> Position | None:
    return getattr(expression, "position", None) or ordering.position
