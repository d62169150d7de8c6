"""A printed tree, such as a plan or a proof, as HTML whose branches fold without any script."""

import re
from itertools import pairwise
from typing import Any

_MOST_LINES = 2000
_OPEN_LEVELS = 4
_INDENT = re.compile(r"[ │]*[├└]─ | {0,4}")
"""Spaces alone nest twice at most. Any more of them align numbers."""

_ROOT = (
    '<div class="tex2jax_ignore mathjax_ignore" '  # Jupyter would typeset text between two $.
    'style="font-family: monospace; white-space: pre-wrap; text-align: left">'
)
_SUMMARY = '<summary style="display: list-item; cursor: pointer">'
_BRANCH = '<div style="margin-left: 0.3em; padding-left: 1em; border-left: 1px solid #8886">'
_LEAF = '<div style="margin-left: 1.1em">'
_END = "</div></details>"


class PrintedTree(str):
    """Text that a notebook shows as a tree."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return folding_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def folding_html(text: str) -> str:
    """Each line holds those after it that are indented further."""
    lines = [line for line in text.split("\n") if line]
    entries = [_entry(line) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        entries.append((0, f"<i>the first {_MOST_LINES:,} of {len(lines):,} lines; print it</i>"))
    parts = [_ROOT]
    opened: list[int] = []
    for (indent, label), (following, _) in pairwise([*entries, (0, "")]):
        if following > indent:
            state = ' open=""' if len(opened) < _OPEN_LEVELS else ""
            parts.append(f"<details{state}>{_SUMMARY}{label}</summary>{_BRANCH}")
            opened.append(indent)
        else:
            parts.append(f"{_LEAF}{label}</div>")
        while opened and opened[-1] >= following:
            opened.pop()
            parts.append(_END)
    return "".join([*parts, "</div>"])


def _entry(line: str) -> tuple[int, str]:
    import html

    indent = found.end() if (found := _INDENT.match(line)) else 0
    return indent, html.escape(line[indent:])
