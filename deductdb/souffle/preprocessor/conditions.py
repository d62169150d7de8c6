"""Evaluates the integer expression of an `#if`."""

import operator
import re
from collections.abc import Callable, Mapping

from deductdb.errors import Position, ProgramError
from deductdb.souffle.functions import quotient, wrapped
from deductdb.souffle.preprocessor.macros import CHARACTER, IDENTIFIER, MAX_DEPTH, Macros, tokens_of

_INTEGER = re.compile(r"(0x[0-9a-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})[ul]*", re.I)
_UNARY: Mapping[str, Callable[[int], int]] = {
    "!": operator.not_,
    "~": operator.invert,
    "-": operator.neg,
    "+": operator.pos,
}
_LEVELS: list[Mapping[str, Callable[[int, int], int]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {
        "<<": lambda bits, count: bits << (count & 63),
        ">>": lambda bits, count: bits >> (count & 63),
    },
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": quotient, "%": lambda a, b: a - b * quotient(a, b)},
]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}


def holds(expression: str, macros: Macros, at: Position) -> bool:
    tokens = _without_defined(tokens_of(expression), macros)
    return _Evaluation(_without_defined(macros.expand(tokens, iter(()), at), macros), at).holds()


def _without_defined(tokens: list[str], macros: Macros) -> list[str]:
    """Replaces `defined X` and `defined(X)` by 1 or 0, and drops the spaces."""
    result: list[str] = []
    rest = (text for text in tokens if text != " ")
    for text in rest:
        if text != "defined":
            result.append(text)
            continue
        name = next(rest, "")
        if name == "(":
            name = next(rest, "")
            name = name if next(rest, "") == ")" else ""
        result.append(str(int(name in macros.defined)) if re.match(IDENTIFIER, name) else "?")
    return result


class _Evaluation:
    """Precedence climbing. A part whose value is not `needed` may divide by zero."""

    def __init__(self, tokens: list[str], at: Position) -> None:
        self._pending = ["", *reversed(tokens)]
        self._at = at

    def holds(self) -> bool:
        value = self._choice(True, 0)
        self._expect("")
        return bool(value)

    def _choice(self, needed: bool, depth: int) -> int:
        test = self._operation(0, needed, depth)
        if self._pending[-1] != "?":
            return test
        self._pending.pop()
        first = self._choice(needed and bool(test), depth + 1)
        self._expect(":")
        second = self._choice(needed and not test, depth + 1)
        return first if test else second

    def _operation(self, least: int, needed: bool, depth: int) -> int:
        left = self._operand(needed, depth)
        while (level := _PRECEDENCE.get(self._pending[-1], -1)) >= least:
            symbol = self._pending.pop()
            decided = symbol == ("||" if left else "&&")
            right = self._operation(level + 1, needed and not decided, depth + 1)
            try:
                left = wrapped(_LEVELS[level][symbol](left, right))
            except ZeroDivisionError:
                if needed:
                    raise ProgramError("division by zero in this condition", self._at) from None
        return left

    def _operand(self, needed: bool, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise ProgramError(f"this condition is nested more than {MAX_DEPTH} deep", self._at)
        text = self._pending.pop()
        if text in _UNARY:
            return _UNARY[text](self._operand(needed, depth + 1))
        if text == "(":
            value = self._choice(needed, depth + 1)
            self._expect(")")
            return value
        if number := _INTEGER.fullmatch(text):
            digits = number[1]
            return int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
        if re.fullmatch(CHARACTER, text):
            return ord(text[1:-1].encode().decode("unicode_escape"))
        if re.fullmatch(IDENTIFIER, text):
            return 0
        raise self._unexpected(text)

    def _expect(self, wanted: str) -> None:
        if (text := self._pending.pop()) != wanted:
            raise self._unexpected(text)

    def _unexpected(self, text: str) -> ProgramError:
        found = repr(text) if text else "end"
        return ProgramError(f"syntax error: unexpected {found} in this condition", self._at)
