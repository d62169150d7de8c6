"""What the compiler knows of stored relations."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Protocol

ColumnType = Literal[
    "any", "integer", "float", "number", "decimal", "boolean",
    "text", "date", "time", "timestamp", "timestamptz", "uuid", "bytes", "list", "record",
]  # fmt: skip
"""Booleans are held as 0 and 1, dates and times as ISO text, and UUIDs as text."""


@dataclass(frozen=True, slots=True)
class PendingWarning:
    """A warning that is kept until it is known to matter, and may then become an error."""

    message: str
    hint: str

    def warn(self) -> None:
        warnings.warn(f"{self.message}\nhint: {self.hint}", stacklevel=2)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: ColumnType = "any"
    indexed: bool = False
    """An index finds the rows that hold a given value here."""
    warning: PendingWarning | None = field(default=None, kw_only=True)
    """Set where a text column of a file may have been meant as numbers or dates."""


@dataclass(frozen=True, slots=True)
class Table:
    """A table, a view, a loaded file or a registered object. It may hold duplicates."""

    name: str
    columns: tuple[Column, ...] = field(hash=False)
    schema: str | None = None
    size: int = field(default=1000, compare=False)
    """An estimate of the number of rows."""


class Catalog(Protocol):
    def find(self, name: str) -> Table | None:
        """The table of this exact name or, failing that, of this name in any letter case."""

    def names(self) -> Iterable[str]:
        """Every table's name, for hints and completion."""
