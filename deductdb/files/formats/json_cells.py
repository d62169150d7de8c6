"""Splits JSON lines into dictionary-encoded columns, where they are flat and have the same keys.

Such lines are delimited text: `{"a": 1, "b": 2}` has the cells `{"a": 1` and `"b": 2}`. Only the
first appearance of each cell is parsed.
"""

import json
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from deductdb.files.decoding import with_line_feeds
from deductdb.files.inference.store import Splitter, SplitterFactory

_ANY_FIRST_BYTE = bytes([1]) * 256


class CodedObjects(NamedTuple):
    """One key of some lines."""

    codes: "array[int]"
    new_objects: list[Any]
    """What the codes that no earlier line had stand for."""


class ObjectSplitter:
    def __init__(
        self, keys: Sequence[str], make_splitter: SplitterFactory, loads: Callable[[str], Any]
    ) -> None:
        self._names = [json.dumps(key, ensure_ascii=False) for key in keys]
        self._splitter: Splitter | None = make_splitter("\t", len(keys), _ANY_FIRST_BYTE)
        self._loads = loads

    def split(self, text: str, next_codes: Sequence[int]) -> list[CodedObjects] | None:
        """None unless every line has just these keys, in this order, and no nested value."""
        if self._splitter is None or "\t" in text:
            return None
        # A quote inside a string has a backslash before it, so this one begins or ends a string.
        is_spaced = text.startswith(f"{{{self._names[0]}: ")
        cells = with_line_feeds(text).replace(', "' if is_spaced else ',"', '\t"')
        columns = self._splitter.split(cells, next_codes)
        if columns is None:
            return None
        try:
            return [
                CodedObjects(each.codes, self._objects(place, each.new_cells, len(each.first_rows)))
                for place, each in enumerate(columns)
            ]
        except (ValueError, RecursionError):
            self._splitter = None  # It has given codes to cells that will not be kept.
            return None

    def _objects(self, place: int, cells: str, count: int) -> list[Any]:
        if not count:
            return []
        before = "{" * (place == 0) + self._names[place] + ":"
        after = "}" * (place == len(self._names) - 1)
        framed, between = f"{after}\n{cells}\n{before}", f"{after}\n{before}"
        # No string may hold a line feed, so only brackets could join two cells into one value.
        listed = framed.replace(between, ",\n")[1:-2]
        objects: list[Any] = self._loads(f"[{listed}]")
        is_flat = {list, dict}.isdisjoint(map(type, objects))
        if framed.count(between) != count + 1 or len(objects) != count or not is_flat:
            raise ValueError("a cell is not one plain value of this key")
        return objects
