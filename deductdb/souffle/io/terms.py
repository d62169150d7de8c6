"""Values of every type as Soufflé writes them in files: `[1, nil]`, `$Node(a, $Leaf)`, and JSON.

A recursive record may be thousands of levels deep, so its text is read and written with loops.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from deductdb.souffle.functions import (
    float_value,
    parse_float,
    parse_integer,
    parse_unsigned,
    symbol_of,
    text_of,
    unsigned,
)
from deductdb.souffle.translation.records import EMPTY_RECORD
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, UNSIGNED, Schema, Type
from deductdb.values.kinds import Value
from deductdb.values.lists import new_list

_INTEGER = re.compile(r"\s*[-+]?0*[0-9]{1,19}", re.ASCII)
_UNSIGNED = re.compile(r"0x[0-9A-Fa-f]+|0b[01]+|\s*\+?0*[0-9]{1,20}", re.ASCII)
_SPACE = re.compile(r"\s*", re.ASCII)
_BRANCH = re.compile(r"\$\s*([\w?.]+)", re.ASCII)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_BARE = {"]": re.compile(r"[^,\]]*"), ")": re.compile(r"[^,)]*")}


def _whole(pattern: re.Pattern[str], parse: Callable[[str], int]) -> Callable[[str], int]:
    def read(cell: str) -> int:
        if not pattern.fullmatch(cell):
            raise ValueError(cell)
        return parse(cell)

    return read


READERS: Mapping[str, Callable[[str], Value]] = {
    NUMBER: _whole(_INTEGER, parse_integer),
    UNSIGNED: _whole(_UNSIGNED, parse_unsigned),
    FLOAT: lambda cell: float_value(parse_float(cell)),
    SYMBOL: symbol_of,
}
"""Each raises ValueError for a text that is not of its type."""

WRITERS: Mapping[str, Callable[[Any], str]] = {
    NUMBER: "%d".__mod__,
    UNSIGNED: lambda bits: str(unsigned(int(bits))),
    FLOAT: lambda number: number if isinstance(number, str) else format(float(number), ".17g"),
    SYMBOL: text_of,
}


class TermReader:
    """Reads one cell of a record or an algebraic data type. Raises ValueError."""

    def __init__(self, text: str, schema: Schema) -> None:
        self._text, self._schema, self._at = text, schema, 0

    def read(self, kind: str) -> Value:
        levels: list[tuple[list[Value], Iterator[Type], str]] = []
        while True:
            self._match(_SPACE)
            if kind in KINDS:
                value = self._primitive(kind, levels[-1][2])
            else:
                items, types, closing = self._open(kind)
                if types:
                    remaining = iter(types)
                    levels.append((items, remaining, closing))
                    kind = next(remaining).kind
                    continue
                value = new_list(items)
            while levels:
                items, remaining, closing = levels[-1]
                items.append(value)
                if following := next(remaining, None):
                    self._expect(",")
                    kind = following.kind
                    break
                self._expect(closing)
                value = new_list(levels.pop()[0])
            else:
                if self._text[self._at :].strip():
                    raise ValueError(self._text)
                return value

    def _open(self, kind: str) -> tuple[list[Value], Sequence[Type], str]:
        """Reads up to the first field. Gives the list so far, the fields, and what ends them."""
        if record := self._schema.records.get(kind):
            if self._skip("nil"):
                return [], (), ""
            self._expect("[")
            if not record.types:
                self._expect("]")
            return [] if record.types else [*EMPTY_RECORD], record.types, "]"
        name = self._match(_BRANCH)[1]
        branch = self._schema.branches.get(name)
        if not branch or branch.kind != kind:
            raise ValueError(name)
        if branch.types:
            self._expect("(")
        else:
            self._skip("()")
        return [name], branch.types, ")"

    def _primitive(self, kind: str, closing: str) -> Value:
        if kind != SYMBOL:
            text = self._match(_BARE[closing])[0].rstrip()
        elif self._text.startswith('"', self._at):
            text = re.sub(r"(?s)\\(.)", r"\1", self._match(_QUOTED)[1])
        else:
            text = self._match(_BARE[closing])[0]
        return READERS[kind](text)

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := pattern.match(self._text, self._at)):
            raise ValueError(self._text)
        self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _expect(self, text: str) -> None:
        self._match(_SPACE)
        if not self._skip(text):
            raise ValueError(self._text)


class TermWriter:
    """Writes values as text. With `quoted`, the symbols inside records are in quotes."""

    nil = "nil"

    def __init__(self, schema: Schema, quoted: bool = False) -> None:
        self._schema, self._quoted = schema, quoted

    def write(self, value: Value, kind: str) -> str:
        pieces = []
        pending: list[tuple[Any, str | None]] = [(value, kind)]
        while pending:
            part, own = pending.pop()
            if own is None:
                pieces.append(part)
            elif own in KINDS:
                pieces.append(self._primitive(part, own))
            elif not part:
                pieces.append(self.nil)
            else:
                pending += reversed(list(self._parts(part, own)))
        return "".join(pieces)

    def _parts(self, value: Any, kind: str) -> Iterator[tuple[Any, str | None]]:
        """The fields with their kinds, and the text around them with None."""
        if constructor := self._schema.records.get(kind):
            opening, closing, labels = self.record_marks(constructor.attributes)
        else:
            name, *value = value
            constructor = self._schema.branches[name]
            opening, closing = (f"${name}(", ")") if value else (f"${name}", "")
            labels = [""] * len(value)
        yield opening, None
        for place, (label, declared) in enumerate(zip(labels, constructor.types, strict=True)):
            yield ", " * bool(place) + label, None
            yield value[place], declared.kind
        yield closing, None

    def record_marks(self, attributes: Sequence[str]) -> tuple[str, str, Sequence[str]]:
        """What stands before a record, after it, and before each field."""
        return "[", "]", [""] * len(attributes)

    def _primitive(self, value: Value, kind: str) -> str:
        text = WRITERS[kind](value)
        if self._quoted and kind == SYMBOL:
            return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return text


class JsonWriter(TermWriter):
    nil = "null"

    def __init__(self, schema: Schema, objects: bool) -> None:
        super().__init__(schema)
        self._objects = objects

    def record_marks(self, attributes: Sequence[str]) -> tuple[str, str, Sequence[str]]:
        if self._objects:
            return "{", "}", [f'"{name}": ' for name in attributes]
        return super().record_marks(attributes)

    def _primitive(self, value: Value, kind: str) -> str:
        text = WRITERS[kind](value)
        is_text = kind == SYMBOL or text.endswith(("nan", "inf"))
        return json.dumps(text, ensure_ascii=False) if is_text else text


def from_json(item: Any, kind: str, schema: Schema) -> Value:
    """Takes JSON whose numbers are still bytes. Raises ValueError."""
    if kind in KINDS:
        if isinstance(item, bytes) and kind != SYMBOL:
            return READERS[kind](item.decode())
        if isinstance(item, str) and kind in (SYMBOL, FLOAT):
            return READERS[kind](item)
        raise ValueError(f"a {kind} is needed")
    if item is None:
        return ()
    record = schema.records[kind]
    fields = json_fields(item, record.attributes, [each.kind for each in record.types], schema)
    return new_list(fields or EMPTY_RECORD)


def json_fields(
    item: Any, attributes: Sequence[str], kinds: Sequence[str], schema: Schema
) -> list[Value]:
    """The fields of a row or a record, from an array or an object."""
    if isinstance(item, dict) and item.keys() == set(attributes):
        item = [item[name] for name in attributes]
    if not isinstance(item, list) or len(item) != len(kinds):
        raise ValueError(f"an array or an object of {', '.join(attributes)} is needed")
    return [from_json(part, kind, schema) for part, kind in zip(item, kinds, strict=True)]
