"""Reasons why the SQL executor leaves a query to the native one. Messages go inside others."""

from deductdb.errors import Position

TOO_DEEP = "it is nested too deeply to write as SQL"
NO_LISTS = "SQL has no lists or records"


class Unsupported(Exception):
    """SQL cannot give exactly the engine's meaning."""

    def __init__(self, reason: str, position: Position | None = None) -> None:
        super().__init__(reason)
        self.position = position


class ConcurrentCommit(Unsupported):
    """The statements of one query may have seen different snapshots."""

    def __init__(self) -> None:
        super().__init__("under READ COMMITTED, another transaction committed between statements")


class OverBudget(Exception):
    """SQL has had the time that it was given."""

    def __init__(self, reason: str = "SQL did not finish in the time that it was given") -> None:
        super().__init__(reason)
