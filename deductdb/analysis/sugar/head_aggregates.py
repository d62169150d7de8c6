"""Heads that compute with aggregates, and aggregates that take a key.

    span(G, max(V) - min(V)) :- s(G, V).

becomes

    span#grouped1(G, max(V), min(V)) :- s(G, V).
    span(G, A - B) :- span#grouped1(G, A, B).

In the core form `arg_min(V, K)` takes its key from a `min(K)` beside it. A head that has none gets
it in such a helper.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from deductdb.analysis.predicates import Predicate
from deductdb.analysis.sugar.helpers import HeadedClause, HelperPredicates
from deductdb.errors import ProgramError
from deductdb.syntax.aggregates import aggregate_called
from deductdb.syntax.show import show_head
from deductdb.syntax.tree import Atom, Clause, Head, HeadAggregate
from deductdb.values.aggregates import AGGREGATES, RANKS, key_column
from deductdb.values.expressions import Call, Expression, Variable, substitute, variable_names, walk
from deductdb.values.functions import USER_PREFIX
from deductdb.values.names import generated, user_name

Argument = Expression | HeadAggregate


class Grouper:
    """Splits arguments into the columns of an aggregation, and expressions over those.

    `functions` names the user's Python functions, which hide aggregates of their names.
    """

    def __init__(self, functions: Container[str], *, share: bool = True) -> None:
        self._functions = functions
        self._share = share
        self.columns: list[Argument] = []

    def aggregates(self, argument: Argument) -> bool:
        if isinstance(argument, HeadAggregate):
            return True
        return any(aggregate_called(part, self._functions) for part in walk(argument))

    def is_aggregate(self, expression: Expression) -> bool:
        return aggregate_called(expression, self._functions) is not None

    def over_columns(self, argument: Argument) -> Expression:
        if isinstance(argument, HeadAggregate):
            return self._aggregate(argument)
        if aggregate := aggregate_called(argument, self._functions):
            return self._aggregate(aggregate)
        if isinstance(argument, Call) and (self.aggregates(argument) or has_rank(argument)):
            parts = (
                self.over_columns(part) if variable_names(part) or self.aggregates(part) else part
                for part in argument.arguments
            )
            return replace(argument, arguments=tuple(parts))
        return self._column(argument)

    def _aggregate(self, aggregate: HeadAggregate) -> Variable:
        if aggregate.key is not None:
            function = AGGREGATES[aggregate.function].key
            assert function is not None
            self.columns.append(HeadAggregate(function, aggregate.key, aggregate.position))
            self.columns.append(aggregate)
            return _place(len(self.columns) - 1)
        return self._column(aggregate)

    def _column(self, argument: Argument) -> Variable:
        if self._share and argument in self.columns:
            return _place(self.columns.index(argument))
        self.columns.append(argument)
        return _place(len(self.columns) - 1)

    def names(self) -> dict[str, Expression]:
        """The user's own variables for the columns that are one, which proofs then show."""
        first = {each: _place(at).name for at, each in reversed(list(enumerate(self.columns)))}
        return {name: each for each, name in first.items() if isinstance(each, Variable)}

    def atom(self, helper: Predicate) -> Atom:
        names = self.names()
        places = (substitute(_place(at), names) for at in range(len(self.columns)))
        return Atom(helper.name, tuple(places), None, helper.position)


def _place(column: int) -> Variable:
    return Variable(generated("V", f"g{column}", "temporary"))


def rank_called(expression: Expression) -> str | None:
    if isinstance(expression, Call) and not expression.arguments:
        name = expression.function.removeprefix(USER_PREFIX)
        return name if name in RANKS else None
    return None


def has_rank(argument: Argument) -> bool:
    return not isinstance(argument, HeadAggregate) and any(map(rank_called, walk(argument)))


def settle_aggregates(
    predicate: Predicate, helpers: HelperPredicates, functions: Container[str]
) -> None:
    """Leaves only whole aggregates in the heads, each with its key beside it, and notes them."""
    probe = Grouper(functions)
    heads = [head for head, _ in predicate.rules if any(map(probe.aggregates, head.arguments))]
    if not heads:
        return
    if unfit := next((head for head in heads if not _is_core(head, probe)), None):
        predicate.rules = [_through_helper(predicate, unfit, helpers, functions)]
        return
    predicate.aggregates = _functions(heads[0].arguments)
    for head in heads:
        if _functions(head.arguments) != predicate.aggregates:
            shape = ", ".join(f"{each}(...)" if each else "_" for each in predicate.aggregates)
            raise _disagreement(head, f"an earlier one is {user_name(predicate.name)}({shape})")


def _functions(arguments: Iterable[Argument]) -> tuple[str | None, ...]:
    return tuple(each.function if isinstance(each, HeadAggregate) else None for each in arguments)


def _is_core(head: Head, probe: Grouper) -> bool:
    functions = _functions(head.arguments)
    for column, argument in enumerate(head.arguments):
        if not isinstance(argument, HeadAggregate):
            if probe.aggregates(argument):
                return False
        elif argument.key is not None:
            place = key_column(functions, column)
            beside = None if place is None else head.arguments[place]
            if not isinstance(beside, HeadAggregate) or beside.value != argument.key:
                return False
    return True


def _through_helper(
    predicate: Predicate, model: Head, helpers: HelperPredicates, functions: Container[str]
) -> HeadedClause:
    def split(head: Head) -> tuple[Grouper, Sequence[Expression]]:
        grouper = Grouper(functions, share=len(predicate.rules) == 1)
        return grouper, list(map(grouper.over_columns, head.arguments))

    first, outputs = split(model)
    written = show_head(replace(model, predicate=user_name(model.predicate)))
    advice = f"each needs a head like {written}"
    if predicate.facts:
        raise _disagreement(model, f"{advice}, which a fact lacks")
    clauses = []
    for head, clause in predicate.rules:
        grouper, own = split(head)
        if own != outputs or _functions(grouper.columns) != _functions(first.columns):
            raise _disagreement(head, advice)
        clauses.append((replace(head, arguments=tuple(grouper.columns)), clause))
    atom = first.atom(helpers.add("grouped", clauses))
    head = replace(model, arguments=tuple(substitute(each, first.names()) for each in outputs))
    return head, Clause(head, (atom,), predicate.rules[0][1].position)


def _disagreement(head: Head, advice: str) -> ProgramError:
    return ProgramError(
        f"the clauses of {user_name(head.predicate)} do not agree on their aggregates",
        head.position,
        f"all feed one aggregation, and {advice}",
    )
