"""The answer to a query, as callers get it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from deductdb.analysis.catalog import ColumnType
from deductdb.analysis.core import Goal
from deductdb.execution.answer import Answer
from deductdb.execution.context import Stats
from deductdb.library import frames
from deductdb.library.arguments import as_path, check_optional_texts
from deductdb.values.convert import from_rows

if TYPE_CHECKING:
    from deductdb.files.formats.graphviz import Picture

_ROWS_IN_REPR = 5
_ROWS_IN_HTML = 50


class Result:
    """A set of rows, in the order that the query asks for or else in none.

    It can be read any number of times, also after the database has changed or is closed. It is
    true if it has a row, which is the answer to a query with no variables.
    """

    __slots__ = ("answer", "columns", "ordered", "stats", "types")

    def __init__(self, goal: Goal, answer: Answer, stats: Stats | None = None) -> None:
        self.columns: tuple[str, ...] = goal.columns
        self.types: tuple[ColumnType, ...] = goal.types
        self.ordered = goal.ordered
        self.answer = answer
        """The rows as the engine holds them, with booleans as integers and dates as text."""
        self.stats = stats
        """What the run did, if the query asked for that."""

    def __len__(self) -> int:
        return len(self.answer)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return chain.from_iterable(self.batches())

    def batches(self) -> Iterator[Sequence[tuple[Any, ...]]]:
        """The rows, some thousands at a time."""
        return (from_rows(batch, self.types) for batch in self.answer.batches())

    def to_pandas(self) -> Any:
        """A pandas DataFrame. A column of integers with nulls has the type `Int64`."""
        return frames.to_pandas(self.answer, self.columns, self.types)

    def to_polars(self) -> Any:
        """A Polars DataFrame."""
        return frames.to_polars(self.answer, self.columns, self.types)

    def to_arrow(self) -> Any:
        """An Arrow table."""
        return frames.to_arrow(self.answer, self.columns, self.types)

    def to_networkx(self, source: str | None = None, target: str | None = None) -> Any:
        """A directed graph with an edge for each row, by default from column one to column two.

        Other columns become attributes of the edges, and make the graph a `MultiDiGraph`.
        """
        check_optional_texts(source=source, target=target)
        return frames.to_networkx(self.answer, self.columns, self.types, source, target)

    def draw(self, source: str | None = None, target: str | None = None) -> "Picture":
        """A picture by Graphviz, with an arrow for each row. Other columns label the arrows.

        By default an arrow leads from column one to column two.
        """
        from deductdb.files.exporting import ordered_batches
        from deductdb.files.formats.graphviz import draw

        check_optional_texts(source=source, target=target)
        return draw(self.columns, ordered_batches(self), source, target)

    def to_file(
        self, path: object, file_format: str | None = None, *, formula_guard: bool = True
    ) -> None:
        """Writes CSV, TSV, JSON, JSON lines, xlsx, Parquet, SVG or DOT, by default as named.

        In CSV and TSV, `formula_guard` puts an apostrophe before text that a spreadsheet would run.
        """
        from deductdb.files.exporting import write_file

        check_optional_texts(file_format=file_format)
        write_file(as_path(path), self, file_format, formula_guard)

    def __repr__(self) -> str:
        if not self.columns:
            return f"<Result {bool(self)}>"
        rows = [repr(row) for row in islice(self, _ROWS_IN_REPR)]
        if len(self) > len(rows):
            rows.append("...")
        return f"<Result ({', '.join(self.columns)}), {self._count()}: [{', '.join(rows)}]>"

    def _repr_html_(self) -> str:
        if not self.columns:
            return f"<p>{'true' if self else 'false'}</p>"
        body = "".join(_html_row("td", row) for row in islice(self, _ROWS_IN_HTML))
        shown = f"the first {_ROWS_IN_HTML} of " if len(self) > _ROWS_IN_HTML else ""
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'  # Jupyter typesets text between two $.
            f"<thead>{_html_row('th', self.columns)}</thead><tbody>{body}</tbody></table>"
            f"<p>{shown}{self._count()}</p>"
        )

    def _count(self) -> str:
        return "1 row" if len(self) == 1 else f"{len(self):,} rows"


def _html_row(tag: str, values: Sequence[object]) -> str:
    import html

    cells = ("<i>null</i>" if value is None else html.escape(str(value)) for value in values)
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"
