"""What the built-ins mean, written from the language's description alone."""

import json
import math
import operator
from datetime import date, timedelta
from fractions import Fraction


class Undefined(Exception):
    """A function has no value for its arguments."""


class Fields(frozenset):
    """A record, as pairs of a name and a value. A list is a tuple."""


def rank(value):
    if isinstance(value, tuple):
        return (2, [(-1,) if each is None else rank(each) for each in value])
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


def _plain(value):
    """In the form that the json module takes. Inside a list, 1.0 is 1."""
    if isinstance(value, Fields):
        return {name: _plain(each) for name, each in value}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    whole = isinstance(value, float) and value.is_integer() and -(2**63) <= value < 2**63
    return int(value) if whole else value


def _nested(plain):
    if isinstance(plain, dict):
        return Fields((name, _nested(each)) for name, each in plain.items())
    return tuple(map(_nested, plain)) if isinstance(plain, list) else plain


def _list(*items):
    return _nested(_plain(items))


def _index(container, key):
    if isinstance(container, Fields):
        return dict(container).get(key)
    return container[key - (key > 0)] if 0 < abs(key) <= len(container) else None


def _collected(inputs):
    pairs = [each if isinstance(each, tuple) else (each, each) for each in inputs]
    ordered = sorted((pair[::-1] for pair in pairs if None not in pair), key=rank)
    return _list(*(value for _, value in ordered))


HOLDING_NULL = {
    "[]": _list,
    "[|]": lambda *parts: None if parts[-1] is None else _list(*parts[:-1], *parts[-1]),
    "{}": lambda *parts: Fields(zip(parts[::2], _list(*parts[1::2]), strict=True)),
    "append": lambda items, last: None if items is None else _list(*items, last),
}
"""The functions whose result need not be null where an argument is."""


def _date(text):
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise Undefined from None


def _date_add(text, count, unit):
    start = _date(text)
    if unit in ("day", "week"):
        return str(start + timedelta(**{f"{unit}s": count}))
    year, month = divmod(start.month - 1 + count * (12 if unit == "year" else 1), 12)
    first = date(start.year + year, month + 1, 1)
    days = (first + timedelta(offset) for offset in range(start.day))
    return str(max(each for each in days if each.month == first.month))


def _date_diff(start, end, unit):
    if _date(start) > _date(end):
        return -_date_diff(end, start, unit)
    count = 0
    while _date_add(start, count + 1, unit) <= end:
        count += 1
    return count


def _date_trunc(text, unit):
    day = _date(text)
    starts = {"year": day.replace(month=1, day=1), "month": day.replace(day=1), "day": day}
    return str(starts.get(unit, day - timedelta(day.weekday())))


FUNCTIONS = {
    "year": lambda text: _date(text).year,
    "month": lambda text: _date(text).month,
    "day": lambda text: _date(text).day,
    "weekday": lambda text: _date(text).isoweekday(),
    "date_add": _date_add,
    "date_diff": _date_diff,
    "date_trunc": _date_trunc,
    "index": _index,
    "in": lambda item, items: item in items,
    "reverse": lambda items: items[::-1],
    "split": lambda text, separator: tuple(text.split(separator) if separator else text),
    "join": lambda items, between: between.join(str(each) for each in items if each is not None),
    "parse_json": lambda text: _nested(json.loads(text)),
    "to_json": lambda value: json.dumps(
        _plain(value), ensure_ascii=False, separators=(",", ":"), sort_keys=True
    ),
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
    "list": _collected,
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
    if function in HOLDING_NULL:
        return HOLDING_NULL[function](*values)
    return None if None in values else FUNCTIONS[function](*values)


def aggregate(function, values):
    return AGGREGATES[function]([value for value in values if value is not None])
