"""An answer as a picture of a graph, with an arrow for each row."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from deductdb.algebra.drawing import dot_string
from deductdb.errors import DataError, UsageError
from deductdb.files.formats.text_writers import plain_text
from deductdb.files.output_rows import OutputRows

MOST_ROWS = 500
_MOST_SECONDS = 30
_LONGEST_LABEL = 100
_INVISIBLE = re.compile("[\0-\t\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
"""Characters that XML forbids, or that would reorder a line."""

_STYLE = """\
  rankdir=LR;
  node [shape=box, style="rounded,filled", color="#4a6fa5", fillcolor="#eaf1fb", height=0.3];
  node [fontname="Helvetica", fontsize=11];
  edge [fontname="Helvetica", fontsize=10, color="#666666", arrowsize=0.7];
"""
_SMALLER = "narrow the query or give it a limit, or write a .dot file, which takes any number"


@dataclass(frozen=True, slots=True, repr=False)
class Picture:
    """A graph that Graphviz has laid out. A notebook shows it."""

    dot: str
    svg: str

    def __repr__(self) -> str:
        return "<Picture of a graph>"

    def _repr_svg_(self) -> str:
        return self.svg


def draw(
    columns: Sequence[str], rows: OutputRows, source: str | None = None, target: str | None = None
) -> Picture:
    ends = edge_columns(columns, source, target)
    if len(rows.held) > MOST_ROWS:
        raise DataError(
            f"a picture of {len(rows.held):,} rows is too large to read: the limit is {MOST_ROWS}",
            hint=_SMALLER,
        )
    dot = "".join(_lines(rows, *ends))
    return Picture(dot, _laid_out(dot))


def dot_lines(columns: Sequence[str], rows: OutputRows) -> Iterator[str]:
    return _lines(rows, *edge_columns(columns, None, None))


def edge_columns(columns: Sequence[str], source: str | None, target: str | None) -> list[int]:
    """The places of the columns that arrows start and end at."""
    others = [name for name in columns if name not in (source, target)]
    ends = [end or (others.pop(0) if others else "") for end in (source, target)]
    if not all(end in columns for end in ends):
        raise UsageError(
            "a graph needs a column of sources and a column of targets",
            hint=f"the columns are ({', '.join(columns)})",
        )
    return [columns.index(end) for end in ends]


def _lines(rows: OutputRows, source: int, target: int) -> Iterator[str]:
    """Nodes are numbered, so that a value appears only inside a quoted label."""
    yield f"digraph answer {{\n{_STYLE}"
    nodes: dict[tuple[bool, object], str] = {}
    for row in chain.from_iterable(rows):
        ends = []
        for value in (row[source], row[target]):
            if value is None:
                continue
            key = isinstance(value, bool), value  # To Python, True is 1.
            if key not in nodes:
                nodes[key] = f"n{len(nodes)}"
                yield f"  {nodes[key]} [label={_label([value])}];\n"
            ends.append(nodes[key])
        if len(ends) == 2:
            others = [value for at, value in enumerate(row) if at not in (source, target)]
            label = f" [label={_label(others)}]" if others else ""
            yield f"  {ends[0]} -> {ends[1]}{label};\n"
    yield "}\n"


def _label(values: Sequence[object]) -> str:
    text = ", ".join("null" if value is None else plain_text(value) for value in values)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL - 1]}…"
    return dot_string(_INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text))


def _laid_out(dot: str) -> str:
    try:
        done = subprocess.run(
            ["dot", "-Tsvg"], input=dot.encode(), capture_output=True, timeout=_MOST_SECONDS
        )
    except FileNotFoundError:
        raise DataError(
            "a picture needs Graphviz, and its program dot is not on the PATH",
            hint="install it, as with apt install graphviz, or write a .dot file",
        ) from None
    except OSError as error:
        raise DataError(f"cannot run Graphviz's dot: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        message = f"the graph is too tangled to read: Graphviz took over {_MOST_SECONDS} seconds"
        raise DataError(message, hint=_SMALLER) from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
        raise DataError(f"Graphviz could not draw the graph: {reason}")
    return done.stdout.decode()
