"""The engine's functions in plain SQLite, each with the cases in which SQLite's would differ."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from deductdb.execution.sql.dialects import dates
from deductdb.execution.sql.refusals import Unsupported
from deductdb.execution.sql.terms import (
    EXACT_AS_FLOAT,
    NUMBERS,
    Kind,
    Term,
    beyond,
    choice,
    formula,
    outside,
    places,
)
from deductdb.values.kinds import MAX_INT

_MOST_DIGITS = 14
_WHOLE = "CAST({0} AS INTEGER)"
_DATE_IF_MIDNIGHT = (
    "CASE WHEN typeof({0}) = 'text' AND {0} GLOB '????-??-??[ T]00:00*'"
    " AND ltrim(substr({0}, 17), '0:.+Z') = '' THEN substr({0}, 1, 10) ELSE {0} END"
)


def common_kind(kinds: Iterable[Kind]) -> Kind:
    present = set(kinds) - {Kind.NULL}
    if len(present) < 2:
        return next(iter(present), Kind.NULL)
    return Kind.NUMBER if present <= NUMBERS else Kind.ANY


def _numeric(
    template: str, *operands: Term, bound: int = MAX_INT, unless: Iterable[str] = ()
) -> Term:
    """Text and bytes sort above all numbers, so one test of range also finds them."""
    whole = all(operand.kind is Kind.INTEGER for operand in operands)
    guards = [*outside(bound, *operands), *unless]
    term = formula(template, Kind.INTEGER if whole else Kind.NUMBER, *operands, unless=guards)
    return replace(term, in_range=True)


def _arithmetic(template: str, *operands: Term) -> Term:
    # An integer that overflows becomes a float of at least 2 ** 63.
    return _numeric(template, *operands, unless=[beyond("{result}", MAX_INT)])


def _real(template: str, *operands: Term, unless: Iterable[str] = ()) -> Term:
    guards = [*unless, beyond("{result}", MAX_INT)]
    term = _numeric(template, *operands, bound=EXACT_AS_FLOAT, unless=guards)
    return replace(term, kind=Kind.FLOAT)


def _other_than(types: str, *operands: Term, first: int = 0) -> list[str]:
    names = {int: "'integer'", str: "'text'"}
    return [
        f"typeof({{{index}}}) NOT IN ({types}, 'null')"
        for index, operand in enumerate(operands, first)
        if names.get(type(operand.constant), "?") not in types
    ]


def _floored(template: str, *operands: Term) -> Term:
    guards = [*_other_than("'integer'", *operands), "{1} = 0"]
    return _numeric(template, *operands, bound=2**61, unless=guards)


def _round(number: Term, digits: Term | None = None) -> Term:
    """Rounds up from the float that prints as the halfway point, as the engine does."""
    count = digits.constant if digits else 0
    if not isinstance(count, int) or not 0 <= count <= _MOST_DIGITS:
        raise Unsupported(f"SQLite can round exactly only to a constant 0 to {_MOST_DIGITS} places")
    scale = 10**count
    below = f"CAST(abs({{0}}) * {scale} AS INTEGER)"
    size = f"({below} + (abs({{0}}) >= ({below} + 0.5) / {scale})) * 1.0 / {scale}"
    template = f"CASE WHEN typeof({{0}}) = 'real' THEN {size} * sign({{0}}) ELSE {{0}} END"
    return _numeric(template, number, bound=10**_MOST_DIGITS // scale)


def _not_plain_text(*operands: Term) -> list[str]:
    """SQLite's text functions stop at a NUL."""
    return _other_than("'text'", *operands) + [
        f"instr({{{index}}}, char(0))"
        for index, operand in enumerate(operands)
        if not isinstance(operand.constant, str) or "\0" in operand.constant
    ]


def _textual(template: str, kind: Kind, *operands: Term) -> Term:
    template = template.replace("{}", places(len(operands)))
    return formula(template, kind, *operands, unless=_not_plain_text(*operands))


def _recased(function: str, text: Term) -> Term:
    """SQLite knows only the case of ASCII letters."""
    guards = [*_not_plain_text(text), "{0} GLOB '*[^' || char(1) || '-~]*'"]
    return formula(f"{function}({{0}})", Kind.TEXT, text, unless=guards)


def _substr(text: Term, *span: Term) -> Term:
    guards = _not_plain_text(text) + _other_than("'integer'", *span, first=1)
    guards += outside(2**30, replace(text, constant=0), *span)
    return formula(f"substr({places(1 + len(span))})", Kind.TEXT, text, *span, unless=guards)


def _concat(*operands: Term) -> Term:
    template = f"('' || {places(len(operands), ' || ')})"
    return formula(
        template, Kind.TEXT, *operands, unless=_other_than("'text', 'integer'", *operands)
    )


def _choice(function: str, *operands: Term) -> Term:
    if len(operands) == 1:
        return operands[0]
    kind = common_kind(operand.kind for operand in operands)
    return formula(f"{function}({places(len(operands))})", kind, *operands)


def _to_int(value: Term) -> Term:
    digits = "{0} GLOB '[-0-9]*' AND {0} GLOB '*[0-9]' AND {0} NOT GLOB '?*[^0-9]*'"
    fits = (
        f"CASE typeof({{0}}) WHEN 'text' THEN {digits} AND length(CAST({{0}} AS BLOB)) < 19"
        f" AND NOT instr({{0}}, char(0)) ELSE {{0}} BETWEEN -{MAX_INT} AND {MAX_INT} END"
    )
    return formula(f"+{_WHOLE}", Kind.INTEGER, value, unless=[f"NOT {fits}"])


_REMAINDER = "(({0} % {1} + {1}) % {1})"

_GIVEN = "substr(@, 1, 19)"
# A modifier makes SQLite carry a day that the month lacks into the next.
_CLOCK = f"datetime({_GIVEN}, '+0 days')"
_IS_DATE = (
    f"substr({_CLOCK}, 1, length(@)) IS replace({_GIVEN}, 'T', ' ') AND +@ >= '0001'"
    " AND (length(@) IN (10, 16, 19) OR length(@) > 19"
    f" AND ({dates.ZONE} IN ('', 'Z') OR {dates.ZONE} GLOB '[-+][01][0-9]:[0-5][0-9]')"
    f" AND ({dates.FRACTION} = '' OR {dates.FRACTION} GLOB '.?*' AND {dates.TAIL} NOT GLOB '?*.*'))"
)
_MONTH_END = f"date({_GIVEN}, 'start of month', (# + 1) || ' months', '-1 day')"
_DATES = dates.DateSpelling(
    invalid=lambda _: [f"(typeof(@) != 'null' AND (NOT ({_IS_DATE}) OR instr(@, char(0))))"],
    not_whole=lambda _: ["typeof(@) NOT IN ('integer', 'null')"],
    clock=_CLOCK,
    epoch=f"strftime('%s', {_GIVEN})",
    weekday=f"((strftime('%w', {_GIVEN}) + 6) % 7 + 1)",
    days_in_month=f"coalesce(substr({_MONTH_END.replace('#', '0')}, 9) + 0, 31)",
    seconds_later=f"datetime({_GIVEN}, # || ' seconds')",
    months_later=f"(min(date({_GIVEN}, # || ' months'), {_MONTH_END}) || ' ' || time({_GIVEN}))",
    lesser="min",
)

FUNCTIONS: Mapping[str, Callable[..., Term]] = {
    **dates.date_functions(_DATES),
    "if": lambda test, *both: choice(common_kind(each.kind for each in both), test, *both),
    "date_if_midnight": lambda x: formula(_DATE_IF_MIDNIGHT, x.kind, x),
    "addend": lambda x: formula("{0}", x.kind, x, unless=["{0} < 0"]),
    "+": partial(_arithmetic, "({0} + {1})"),
    "-": partial(_arithmetic, "({0} - {1})"),
    "*": partial(_arithmetic, "({0} * {1})"),
    "/": partial(_real, "({0} * 1.0 / {1})", unless=["{1} = 0"]),
    "div": partial(_floored, f"(({{0}} - {_REMAINDER}) / {{1}})"),
    "mod": partial(_floored, _REMAINDER),
    "neg": partial(_numeric, "({0} * -1)"),
    "abs": partial(_numeric, "abs({0})"),
    "round": _round,
    "floor": partial(_numeric, f"({{0}} * 0 + {_WHOLE} - ({{0}} < {_WHOLE}))"),
    "ceil": partial(_numeric, f"({{0}} * 0 + {_WHOLE} + ({{0}} > {_WHOLE}))"),
    "sqrt": partial(_real, "sqrt({0})", unless=["{0} < 0"]),
    "exp": partial(_real, "exp({0})"),
    "log": partial(_real, "ln({0})", unless=["{0} <= 0"]),
    "least": partial(_choice, "min"),
    "greatest": partial(_choice, "max"),
    "coalesce": partial(_choice, "coalesce"),
    "length": partial(_textual, "length({})", Kind.INTEGER),
    "lower": partial(_recased, "lower"),
    "upper": partial(_recased, "upper"),
    "trim": partial(_textual, "trim({})", Kind.TEXT),
    "replace": partial(_textual, "replace({})", Kind.TEXT),
    "substr": _substr,
    "concat": _concat,
    "to_text": _concat,
    "to_int": _to_int,
    "to_float": partial(_real, "({0} * 1.0)"),
    "contains": partial(_textual, "instr({}) > 0", Kind.TEST),
    "starts_with": partial(_textual, "instr({}) = 1", Kind.TEST),
    "ends_with": partial(_textual, "substr({0}, length({0}) - length({1}) + 1) = {1}", Kind.TEST),
    "range_bound": lambda x: formula("{0}", Kind.INTEGER, x, unless=_other_than("'integer'", x)),
    "exact": lambda x: formula("{0}", Kind.INTEGER, x, unless=_other_than("'integer'", x)),
    "non_negative": lambda x: formula("{0}", x.kind, x, unless=["{0} < 0"]),
}
