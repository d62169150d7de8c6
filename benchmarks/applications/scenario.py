"""What describes an application: its tables, its rules, and the questions that it asks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class TableData:
    columns: str
    indexes: Sequence[str]
    rows: Iterable[tuple]


@dataclass(frozen=True)
class Question:
    name: str
    query: str
    by_hand: str
    ranges: Mapping[str, range]
    """The values that each parameter is drawn from."""
    after_a_write: bool = False
    """Another connection writes to an unrelated table before each query."""
    exported: bool = False
    """It runs as `db.select`, through SQLAlchemy."""


@dataclass(frozen=True)
class Scenario:
    rules: str
    tables: Callable[[Random], Mapping[str, TableData]]
    questions: Sequence[Question]
