"""ORDER BY and OVER, as the engine orders: text by code point, and nulls last."""

from collections.abc import Sequence

from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.fragments import Fragment, Sql, joined
from deductdb.execution.sql.terms import Kind, Term

SortTerm = tuple[Term, bool]
"""A value, and whether it descends."""


def order_by(
    dialect: SqlDialect, keys: Sequence[SortTerm], first_is_known: bool = False
) -> list[Sql]:
    """With `first_is_known`, the first key is never null, so any index on it has its order."""
    terms: list[Sql] = []
    for place, (term, descending) in enumerate(keys):
        # A number here would be taken for the place of a column.
        if term.constant is None and term.kind is not Kind.NULL:
            known = first_is_known and not place
            template = "{0}" + " DESC" * descending + " NULLS LAST" * (not known)
            terms.append(Fragment(template, dialect.sortable(dialect.safe(term), not_null=known)))
    return terms


def over(
    dialect: SqlDialect,
    function: Sql,
    partition: Sequence[Term],
    keys: Sequence[SortTerm] = (),
) -> Term:
    """A window function that gives an integer."""
    clauses = []
    if partition:
        clauses.append(joined(", ", [term.sql for term in partition], "PARTITION BY {}"))
    if order := order_by(dialect, keys):
        clauses.append(joined(", ", order, "ORDER BY {}"))
    return Term(Fragment("{0} OVER ({1})", function, joined(" ", clauses)), Kind.INTEGER)
