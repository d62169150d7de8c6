"""What the built-ins mean, written from the language's description alone."""

import math
import operator
from fractions import Fraction


class Undefined(Exception):
    """A function has no value for its arguments."""


def rank(value):
    return (isinstance(value, str), value)


def _checked(result):
    if isinstance(result, int) and not -(2**63) <= result < 2**63:
        raise Undefined
    return result


def _arithmetic(function):
    def apply(*values):
        if any(isinstance(value, str) for value in values):
            raise Undefined
        try:
            return _checked(function(*values))
        except ZeroDivisionError:
            raise Undefined from None

    return apply


def _comparison(function):
    return lambda left, right: function(rank(left), rank(right))


def _sum(values):
    if any(isinstance(value, str) for value in values):
        raise Undefined
    exact = sum(map(Fraction, values))
    return float(exact) if any(isinstance(value, float) for value in values) else int(exact)


def _median(values):
    values = sorted(values, key=rank)
    middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1]
    return _sum(middle) / 2 if len(middle) == 2 else next(iter(middle), None)


def _at_best_key(best):
    def pick(pairs):
        keys = [key for _, key in pairs if key is not None]
        wanted = best(keys, key=rank, default=None)
        return aggregate("min", [value for value, key in pairs if keys and key == wanted])

    return pick


FUNCTIONS = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "div": _arithmetic(operator.floordiv),
    "mod": _arithmetic(operator.mod),
    "abs": _arithmetic(abs),
    "floor": _arithmetic(math.floor),
    "ceil": _arithmetic(math.ceil),
    "least": lambda *values: min(values, key=rank),
    "greatest": lambda *values: max(values, key=rank),
    "length": len,
    "upper": str.upper,
    "lower": str.lower,
    "concat": operator.add,
    "substr": lambda text, start, size: text[start - 1 :][:size],
    "=": operator.eq,
    "!=": operator.ne,
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "contains": operator.contains,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}

AGGREGATES = {
    "median": _median,
    "arg_min": _at_best_key(min),
    "arg_max": _at_best_key(max),
    "count": len,
    "count_distinct": lambda values: len(set(values)),
    "sum": lambda values: _checked(_sum(values)),
    "avg": lambda values: _sum(values) / len(values) if values else None,
    "min": lambda values: min(values, key=rank, default=None),
    "max": lambda values: max(values, key=rank, default=None),
}


def apply(function, values):
    if function == "coalesce":
        return next((value for value in values if value is not None), None)
    return None if None in values else FUNCTIONS[function](*values)


def aggregate(function, values):
    return AGGREGATES[function]([value for value in values if value is not None])
