"""The one family of exceptions, and the places in source text that they point to."""

from dataclasses import dataclass, field

_WIDEST_EXCERPT = 120


@dataclass(frozen=True, eq=False, slots=True)
class Source:
    """A named text: a file, a line at the prompt or a string given to the library."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Position:
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    def __reduce__(self) -> tuple[type["Position"], tuple[Source, int, int]]:
        """Far quicker than the default, and a kept plan has tens of thousands."""
        return Position, (self.source, self.start, self.end)

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def excerpt(self) -> str:
        """The source line, cut to a readable width, with carets under this place."""
        from wcwidth import wcswidth

        text = self.source.text
        first = max(self.start - self.column + 1, self.start - _WIDEST_EXCERPT // 2)
        line = text[first : first + _WIDEST_EXCERPT].partition("\n")[0].rstrip("\r")
        line = "".join(c if c.isprintable() else " " for c in line)
        indent = wcswidth(line[: self.start - first])
        width = wcswidth(line[self.start - first : self.end - first])
        return f"  {line}\n  {' ' * indent}{'^' * max(width, 1)}"

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Error(Exception):
    """Every error that deductdb raises."""

    def __init__(
        self, message: str, position: Position | None = None, hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.position = position
        self.hint = hint

    def __str__(self) -> str:
        text = self.message
        if self.position:
            text = f"{self.position}: {text}\n{self.position.excerpt()}"
        return f"{text}\nhint: {self.hint}" if self.hint else text


class ProgramError(Error):
    """A program was rejected before anything ran."""


class EvaluationError(Error):
    """A rule met values that it cannot compute with, or a total met a cycle."""


class LimitError(EvaluationError):
    """Evaluation ran out of memory, or recursion went on inventing values."""


class DataError(Error):
    """A file or a value cannot be read or written as rows."""


class DatabaseError(Error):
    """The database could not be opened, read or written."""


class ConstraintError(Error):
    """Rows break a constraint."""


class ClusterError(Error):
    """The cluster could not be reached, or failed."""


class UsageError(Error):
    """The library was called in a way that it does not support."""


def install_hint(extra: str) -> str:
    """The command that installs the packages of an extra.

    It names the packages themselves, because no package index has deductdb.
    """
    from importlib.metadata import PackageNotFoundError, requires

    try:
        requirements = [line.partition(";") for line in requires("deductdb") or ()]
    except PackageNotFoundError:
        return f"in the clone of deductdb, run pip install '.[{extra}]'"
    needed = (f'"{package}"' for package, _, marker in requirements if f'"{extra}"' in marker)
    return f"pip install {' '.join(needed)}"
