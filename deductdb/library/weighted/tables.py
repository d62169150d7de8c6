"""The tables that stand in a plan for what has yet to be inferred."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from deductdb.analysis.catalog import Table
from deductdb.analysis.core import CoreProgram
from deductdb.errors import UsageError
from deductdb.storage.memory import HeldTable

if TYPE_CHECKING:
    from deductdb.analysis.weighted.expansion import StandIn


@dataclass(frozen=True, eq=False, repr=False)
class InferredTable(HeldTable):
    """It has no rows. `Session.completed` plans the query again once they are inferred."""

    source: "StandIn" = field(kw_only=True)
    grounding: CoreProgram = field(kw_only=True)
    """Its goals are the relations of the network."""


def inferred_among(tables: Iterable[Table]) -> list[InferredTable]:
    return [table for table in tables if isinstance(table, InferredTable)]


def tables_under(tables: Iterable[Table]) -> Iterator[Table]:
    """The tables, with those that it is inferred from in place of an inferred one."""
    for table in tables:
        if isinstance(table, InferredTable):
            yield from tables_under(table.grounding.tables.values())
        else:
            yield table


def refuse_inferred(tables: Iterable[Table], what: str, hint: str) -> None:
    for table in inferred_among(tables):
        source = table.source
        message = f"{what} cannot read {source.reading}, which needs inference"
        raise UsageError(message, source.position, hint)
