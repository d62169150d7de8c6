"""The facts that a session holds for one predicate."""

from collections.abc import Iterable, Iterator

from deductdb.immutable import entity
from deductdb.syntax.tree import Clause
from deductdb.values.compare import canonical
from deductdb.values.expressions import Constant
from deductdb.values.kinds import Row


@entity
class Fact:
    clause: Clause
    origin: str | None
    """The file that it was read from."""


def row_of(fact: Clause) -> Row:
    arguments = fact.head.arguments if fact.head else ()
    return tuple(argument.value for argument in arguments if isinstance(argument, Constant))


def row_key(fact: Clause) -> Row:
    """The same for equal rows."""
    return tuple(map(canonical, row_of(fact)))


class Facts:
    """In the order in which they were added. Finding or removing one takes constant time."""

    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        self._facts = dict.fromkeys(facts)
        self._by_row: dict[Row, dict[Fact, None]] | None = None
        """Made by the first search, since most sessions retract nothing."""

    def __iter__(self) -> Iterator[Fact]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    @property
    def first(self) -> Clause:
        return next(iter(self._facts)).clause

    def extend(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            self._facts[fact] = None
            if self._by_row is not None:
                self._by_row.setdefault(row_key(fact.clause), {})[fact] = None

    def equal_to(self, pattern: Clause) -> list[Fact]:
        if self._by_row is None:
            self._by_row = {}
            self.extend(list(self._facts))
        return list(self._by_row.get(row_key(pattern), ()))

    def discard(self, facts: Iterable[Fact]) -> None:
        for fact in filter(self._facts.__contains__, facts):
            del self._facts[fact]
            if self._by_row is not None:
                key = row_key(fact.clause)
                del self._by_row[key][fact]
                if not self._by_row[key]:
                    del self._by_row[key]
