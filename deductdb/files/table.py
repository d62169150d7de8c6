"""A file that has been read and checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from deductdb.analysis.catalog import ColumnType, Doubt
from deductdb.values.kinds import Value


@dataclass(frozen=True, slots=True)
class FileTable:
    names: tuple[str, ...]
    types: tuple[ColumnType, ...]
    size: int
    batches: Callable[[], Iterator[list[Sequence[Value]]]]
    """The rows, some thousands at a time, as one sequence for each column."""
    named: bool = True
    """False where the file has no header, and the names are made up."""
    column_doubts: Mapping[str, Doubt] = field(default_factory=dict)
