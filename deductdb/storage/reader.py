"""How an executor outside the database gets the rows of stored relations."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from deductdb.analysis.catalog import Table
from deductdb.values.kinds import Value


@dataclass(frozen=True, slots=True)
class JsonColumn:
    """A UTF-8 JSON array of only integers, strings and nulls, read without Python objects."""

    text: bytes


@dataclass(frozen=True, slots=True)
class Batch:
    size: int
    columns: Sequence[Sequence[Value] | JsonColumn]
    """An `array("q")` or `array("d")` is also read without Python objects."""


class TableReader(Protocol):
    def read(self, table: Table, columns: Sequence[int]) -> Iterator[Batch]:
        """Every row, duplicates included, cut down to these columns (which may be none)."""

    def versions(self, tables: Sequence[Table]) -> list[Hashable | None]:
        """For each table, a value that is equal between two calls only if its rows are the same.

        It is None where that cannot be known for certain.
        """

    def synchronize(
        self, columns: Mapping[Table, Sequence[int]], stale: Collection[Table]
    ) -> Collection[Table]:
        """Prepares for a query on these columns, and returns the tables that it has to read.

        Those are the `stale` ones, and any others that would not be of the same snapshot.
        """
