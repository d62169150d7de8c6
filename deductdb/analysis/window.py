"""What `per`, `order by`, `limit` and the ranks do to a relation, in core programs and in plans."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

from deductdb.errors import EvaluationError, Position
from deductdb.immutable import immutable
from deductdb.syntax.tree import Ordering, SortKey
from deductdb.values.evaluate import compile_expression
from deductdb.values.expressions import Constant, Expression
from deductdb.values.kinds import MAX_INT, Failure, Value
from deductdb.values.show import show_briefly


@immutable
class SortColumn:
    column: int
    descending: bool = False
    implied: bool = field(default=False, compare=False, repr=False)
    """The program did not ask for this order, and any other would do."""


@immutable
class Window:
    """Sorts the rows of each partition, numbers them, and keeps a range of them.

    Its input and output have the same columns. The first `width` are the row proper. Inputs that
    agree on those are one row, and the one that sorts first is kept. Each later column is a key
    that is no part of the row, or a rank, for which the input holds 0. Nulls sort last.
    """

    width: int
    partition: tuple[int, ...] = ()
    keys: tuple[SortColumn, ...] = ()
    ranks: tuple[tuple[int, str], ...] = ()
    """The column and the function of each rank."""
    limit: Expression | None = None
    offset: Expression | None = None
    """Like the limit, it holds no variable."""
    position: Position | None = field(default=None, compare=False, repr=False)

    @property
    def sorts(self) -> bool:
        """If not, any rows will do, and a search for them can stop early."""
        return bool(self.partition or self.keys or self.ranks)

    @property
    def has_hidden_keys(self) -> bool:
        return any(key.column >= self.width for key in self.keys)

    @property
    def order(self) -> tuple[SortColumn, ...]:
        """The order within a partition: by the keys, with ties broken by the row."""
        used = {*self.partition, *(key.column for key in self.keys)}
        return (*self.keys, *(SortColumn(c) for c in range(self.width) if c not in used))

    @property
    def full_order(self) -> tuple[SortColumn, ...]:
        return (*map(SortColumn, self.partition), *self.order)

    def keeping(self, columns: Sequence[int]) -> "Window":
        """The window over these columns alone. The others are partition columns of one value."""
        place = {column: index for index, column in enumerate(columns)}
        return replace(
            self,
            width=sum(column < self.width for column in columns),
            partition=tuple(place[column] for column in self.partition if column in place),
            keys=tuple(replace(key, column=place[key.column]) for key in self.keys),
            ranks=tuple((place[column], function) for column, function in self.ranks),
        )

    def written(self, columns: Sequence[Expression]) -> Ordering:
        """As it would stand at the end of a rule with this head."""
        keys = tuple(SortKey(columns[key.column], key.descending) for key in self.keys)
        return Ordering(
            tuple(columns[each] for each in self.partition), keys, self.limit, self.offset
        )

    def span(self, parameters: Mapping[str, Value]) -> tuple[int, int]:
        """The places, from 0, of the first row that is kept and of the one after the last."""
        start = self._count("offset", self.offset, parameters) if self.offset else 0
        size = self._count("limit", self.limit, parameters) if self.limit else MAX_INT
        return start, min(start + size, MAX_INT)

    def _count(self, word: str, count: Expression, parameters: Mapping[str, Value]) -> int:
        if isinstance(count, Constant) and isinstance(count.value, int) and count.value >= 0:
            return count.value
        position = getattr(count, "position", None) or self.position
        try:
            value = compile_expression(count, (), parameters, {})(())
        except Failure as failure:
            raise EvaluationError(f"{failure}, in the {word}", position) from None
        if not isinstance(value, int) or value < 0:
            message = f"the {word} must be an integer, 0 or more, not {show_briefly(value)}"
            raise EvaluationError(message, position)
        return value
