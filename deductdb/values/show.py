"""Values and expressions as program text."""

import math
from decimal import Decimal
from itertools import islice

from deductdb.values.expressions import (
    CONS,
    INDEX,
    LIST,
    PACKED,
    RECORD,
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
)
from deductdb.values.kinds import Failure, Value
from deductdb.values.names import CLOCK, is_wildcard
from deductdb.values.nested import Record, pieces

_LONGEST_IN_MESSAGE = 60
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _OPERAND = range(9)
_INFIX = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(("=", "!=", "<", "<=", ">", ">=", "in"), _COMPARISON),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "div", "mod"), _PRODUCT),
    "**": _POWER,
}
_SEPARATORS = {"or": " ; ", "and": ", "}


def show_value(value: Value) -> str:
    """The value as a program would write it."""
    if value is None:
        return "null"
    if isinstance(value, str):
        return f'"{"".join(map(_escaped, value))}"'
    if isinstance(value, bytes):
        return f'x"{value.hex()}"'
    if isinstance(value, tuple | Record):
        return "".join(pieces(value, show_value, _field))
    if isinstance(value, Decimal):
        return format(value, "f")
    return f'to_float("{value}")' if math.isinf(value) else repr(value)


def _field(name: str) -> str:
    return f"{name if name.isidentifier() and name.isascii() else show_value(name)}: "


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def show_briefly(value: Value) -> str:
    """The value, cut to a length that suits a message."""
    if isinstance(value, str | bytes):
        value = value[:_LONGEST_IN_MESSAGE]
    text = "".join(islice(pieces(value, show_value, _field), 2 * _LONGEST_IN_MESSAGE))
    return text if len(text) <= _LONGEST_IN_MESSAGE else text[:_LONGEST_IN_MESSAGE] + "..."


def failure(cause: str, function: str, *values: Value) -> Failure:
    """The failure `CAUSE in f(VALUES)`."""
    shown = [show_briefly(value) for value in values]
    if function in _INFIX:
        return Failure(f"{cause} in {f' {function} '.join(shown)}")
    name = "-" if function == "neg" else function.removeprefix("user:")
    return Failure(f"{cause} in {name}({', '.join(shown)})")


def show_expression(expression: Expression) -> str:
    """The expression as it could stand among the literals of a body."""
    return _within(expression, _AND)


def _within(expression: Expression, needed: int) -> str:
    text, binding = _show(expression)
    return text if binding >= needed else f"({text})"


def _show(expression: Expression) -> tuple[str, int]:
    """The text, and how tightly it binds."""
    match expression:
        case Variable(name):
            return "_" if is_wildcard(name) else name, _OPERAND
        case Parameter(name):
            return name if name in CLOCK else f"${name}", _OPERAND
        case Constant(value):
            text = show_value(value)
            return text, _SIGN if text.startswith("-") else _OPERAND
        case Call("is_null", (operand,)):
            return f"{_within(operand, _SUM)} = null", _COMPARISON
        case Call("not", (Call("is_null", (operand,)),)):
            return f"{_within(operand, _SUM)} != null", _COMPARISON
        case Call("not", (operand,)):
            return f"not {_within(operand, _NOT)}", _NOT
        case Call("neg", (operand,)):
            return f"-{_within(operand, _SIGN)}", _SIGN
        case _ if expression.function in _INFIX:
            return _show_infix(expression), _INFIX[expression.function]
        case _ if expression.function in (LIST, PACKED, CONS, RECORD, INDEX):
            return _show_brackets(expression), _OPERAND
    arguments = ", ".join([_within(argument, _NOT) for argument in expression.arguments])
    return f"{expression.function.removeprefix('user:')}({arguments})", _OPERAND


def _show_brackets(call: Call) -> str:
    parts = [_within(argument, _SUM) for argument in call.arguments]
    if call.function == INDEX:
        return f"{_within(call.arguments[0], _OPERAND)}[{parts[1]}]"
    if call.function == CONS:
        return f"[{', '.join(parts[:-1])} | {parts[-1]}]"
    if call.function == RECORD:
        names = [_field(str(key.value)) for key in call.arguments[::2] if isinstance(key, Constant)]
        return f"{{{', '.join(map(str.__add__, names, parts[1::2]))}}}"
    return f"[{', '.join(parts)}]"


def _show_infix(call: Call) -> str:
    binding = _INFIX[call.function]
    left, right = {_POWER: (_OPERAND, _SIGN), _COMPARISON: (_SUM, _SUM)}.get(
        binding, (binding, binding + 1)
    )
    operands = [_within(part, right if i else left) for i, part in enumerate(call.arguments)]
    return _SEPARATORS.get(call.function, f" {call.function} ").join(operands)
