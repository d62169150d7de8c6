"""Reads a run of facts of constants, which the parser passes on as one token."""

import re
from collections.abc import Iterator

from deductdb.errors import Position, Source
from deductdb.syntax import constants
from deductdb.syntax.tree import Clause, Head
from deductdb.values.expressions import Constant, Expression, Variable

_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_FACT = re.compile(rf"""(\w++)\s*+\(((?:[^"')]++|{_STRING})*+)\)\s*+\.""")
_ARGUMENT = re.compile(rf"{_STRING}|[^,\s]++")


class FactReader:
    """Interns constants, so that each spelling is read once and stored once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._known: dict[str, Constant] = {}

    def read(self, start: int, end: int) -> Iterator[Clause]:
        source, known = self._source, self._known
        for fact in _FACT.finditer(source.text, start, end):
            arguments = [
                known.get(argument[0]) or self._new(argument)
                for argument in _ARGUMENT.finditer(source.text, *fact.span(2))
            ]
            position = Position(source, *fact.span())
            yield Clause(Head(fact[1], tuple(arguments), position), (), position)

    def _new(self, argument: re.Match[str]) -> Expression:
        text = argument[0]
        if len(text) < 19 and text.isascii() and text.isdigit():
            constant = Constant(int(text))
        elif text[0] in "\"'":
            constant = Constant(constants.read_string(text, self._place(argument)))
        elif text[0] in "-0123456789":
            constant = Constant(constants.read_number(text, self._place(argument)))
        elif constants.is_variable(text):
            return Variable(text, self._place(argument))
        else:
            constant = Constant(constants.KEYWORDS.get(text, text))
        self._known[text] = constant
        return constant

    def _place(self, argument: re.Match[str]) -> Position:
        return Position(self._source, *argument.span())
