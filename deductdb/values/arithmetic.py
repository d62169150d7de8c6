"""Arithmetic that fails where it would otherwise give a wrong number."""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from deductdb.values.compare import UNROUNDED, as_decimal, canonical
from deductdb.values.kinds import MAX_INT, MIN_INT, Value, kind_name
from deductdb.values.show import failure

Number = int | float | Decimal

MAX_DECIMAL_DIGITS = 1000
QUOTIENT_DIGITS = 38

_TRAPS: list[type[decimal.DecimalException]] = [
    decimal.InvalidOperation,
    decimal.DivisionByZero,
    decimal.Overflow,
    decimal.Underflow,
]
_EXACT = decimal.Context(prec=MAX_DECIMAL_DIGITS, traps=[*_TRAPS, decimal.Inexact])
QUOTIENT = decimal.Context(prec=QUOTIENT_DIGITS, rounding=decimal.ROUND_HALF_UP, traps=_TRAPS)


def _numeric(name: str, compute: Callable[..., Number]) -> Callable[..., Value]:
    """Adds what all arithmetic shares: nulls, the kinds of operands and the range of results."""

    def apply(*operands: Any) -> Value:
        if None in operands:
            return None
        for operand in operands:
            if not isinstance(operand, Number):
                raise failure(f"{kind_name(operand)} where a number is needed", name, *operands)
        try:
            result = compute(*operands)
        except ZeroDivisionError:
            raise failure("division by zero", name, *operands) from None
        except ArithmeticError:
            raise failure("overflow", name, *operands) from None
        except ValueError:
            result = math.nan
        if isinstance(result, int):
            if not MIN_INT <= result <= MAX_INT:
                raise failure("integer overflow", name, *operands)
        elif isinstance(result, float) and not math.isfinite(result):
            if math.isnan(result):
                raise failure("no number (NaN) results", name, *operands)
            if math.inf not in operands and -math.inf not in operands:
                raise failure("overflow", name, *operands)
        return result

    return apply


def _binary(
    name: str, plain: Callable[[Any, Any], Number], exact: Callable[[Decimal, Decimal], Number]
) -> Callable[[Value, Value], Value]:
    def compute(left: Number, right: Number) -> Number:
        if not isinstance(left, Decimal) and not isinstance(right, Decimal):
            return plain(left, right)
        first, second = as_decimal(left), as_decimal(right)
        if first.is_infinite() or second.is_infinite():
            return plain(float(left), float(right))
        return exact(first, second)

    checked = _numeric(name, compute)

    def apply(left: Value, right: Value) -> Value:
        # Most calls are on plain numbers with a result in range, and need no other check.
        if type(left) in (int, float) and type(right) in (int, float):
            try:
                result = plain(left, right)
                if MIN_INT <= result <= MAX_INT:
                    return result
            except (ArithmeticError, ValueError):
                pass
        return checked(left, right)

    return apply


def _decimal_quotient(left: Decimal, right: Decimal) -> Decimal:
    if not right:
        raise ZeroDivisionError
    return QUOTIENT.divide(left, right)


def _floored_divmod(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    if not right:
        raise ZeroDivisionError
    quotient, remainder = _EXACT.divmod(left, right)
    if remainder and (remainder < 0) != (right < 0):
        return _EXACT.subtract(quotient, 1), _EXACT.add(remainder, right)
    return quotient, remainder


def _plain_power(base: int | float, exponent: int | float) -> int | float:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if isinstance(base, float) or isinstance(exponent, float) or exponent < 0:
        return math.pow(base, exponent)
    if abs(base) > 1 and exponent >= 64:
        raise OverflowError
    return int(base**exponent)


def _decimal_power(base: Decimal, exponent: Decimal) -> Number:
    whole = canonical(exponent)
    if not isinstance(whole, int):
        return _plain_power(float(base), float(exponent))
    size = _EXACT.power(base, abs(whole)) if whole else Decimal(1)
    return size if whole >= 0 else _decimal_quotient(Decimal(1), size)


def _round(number: Number, digits: Number = 0) -> Number:
    places = canonical(digits)
    if not isinstance(places, int):
        raise ValueError
    exact = as_decimal(number)
    if exact.is_infinite() or places >= -int(exact.as_tuple().exponent):
        return number
    if -places > exact.adjusted() + 1:
        return type(number)(0)
    return type(number)(exact.quantize(Decimal(f"1e{-places}"), decimal.ROUND_HALF_UP, UNROUNDED))


def _to_whole(plain: Callable[[float], int], rounding: str) -> Callable[[Number], Number]:
    def compute(number: Number) -> Number:
        if isinstance(number, Decimal):
            return number.to_integral_value(rounding)
        return number if math.isinf(number) else type(number)(plain(number))

    return compute


add = _binary("+", operator.add, _EXACT.add)
subtract = _binary("-", operator.sub, _EXACT.subtract)
multiply = _binary("*", operator.mul, _EXACT.multiply)
divide = _binary("/", operator.truediv, _decimal_quotient)
floor_divide = _binary("div", operator.floordiv, lambda a, b: _floored_divmod(a, b)[0])
modulo = _binary("mod", operator.mod, lambda a, b: _floored_divmod(a, b)[1])
power = _binary("**", _plain_power, _decimal_power)
negate = _numeric("neg", lambda x: UNROUNDED.minus(x) if isinstance(x, Decimal) else -x)
absolute = _numeric("abs", lambda x: x.copy_abs() if isinstance(x, Decimal) else abs(x))
rounded = _numeric("round", _round)
floor = _numeric("floor", _to_whole(math.floor, decimal.ROUND_FLOOR))
ceil = _numeric("ceil", _to_whole(math.ceil, decimal.ROUND_CEILING))
sqrt = _numeric("sqrt", math.sqrt)
exp = _numeric("exp", math.exp)
log = _numeric("log", math.log)
