"""The engine's functions in PostgreSQL, for the types on which they can mean the same."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from deductdb.execution.sql.dialects import dates
from deductdb.execution.sql.fragments import Fragment
from deductdb.execution.sql.refusals import Unsupported
from deductdb.execution.sql.terms import (
    EXACT_AS_FLOAT,
    NUMBERS,
    Kind,
    Term,
    choice,
    formula,
    outside,
    places,
)
from deductdb.values.arithmetic import QUOTIENT_DIGITS
from deductdb.values.compare import as_decimal

SQL_TYPES = {
    Kind.NULL: "text",
    Kind.TEST: "boolean",
    Kind.INTEGER: "bigint",
    Kind.FLOAT: "float8",
    Kind.DECIMAL: "numeric",
    Kind.TEXT: "text",
    Kind.BYTES: "bytea",
}
_NOT_A_NUMBER = "{result} = 'NaN'"


def one_kind(kinds: Iterable[Kind]) -> Kind:
    present = set(kinds) - {Kind.NULL}
    if Kind.ANY in present:
        return Kind.ANY
    if len(present) > 1:
        names = " and ".join(sorted(kind.value for kind in present))
        raise Unsupported(f"one column of PostgreSQL cannot hold both {names}")
    return next(iter(present), Kind.NULL)


def typed(term: Term, kind: Kind) -> Term:
    """Casts a literal, which PostgreSQL would type as int4 or as the other operand."""
    loose = term.kind is Kind.NULL or isinstance(term.constant, int | str)
    if kind is Kind.ANY:
        kind = term.kind
        loose &= kind is not Kind.NULL
    if not loose:
        return term
    return replace(term, sql=Fragment(f"CAST({{0}} AS {SQL_TYPES[kind]})", term.sql), stored=None)


def by_code_point(text: Term) -> Term:
    return formula('({0}) COLLATE "C"', Kind.TEXT, text)


def as_numeric(number: Term) -> Term:
    """Converts to numeric. A float becomes its shortest decimal, or the integer that it equals."""
    if number.kind is not Kind.FLOAT:
        return number
    if isinstance(number.constant, float):
        return Term(Fragment(f"CAST('{as_decimal(number.constant)}' AS numeric)"), Kind.DECIMAL)
    large = f"abs({{0}}) > {EXACT_AS_FLOAT} AND abs({{0}}) <= {2**63}"
    return formula("CAST(CAST({0} AS text) AS numeric)", Kind.DECIMAL, number, unless=[large])


def _require(kinds: Iterable[Kind], *operands: Term) -> set[Kind]:
    present = {operand.kind for operand in operands}
    for kind in present.difference(kinds):
        raise Unsupported(f"PostgreSQL cannot apply a function to {kind.value} as the engine does")
    return present


def _numeric(template: str, *operands: Term) -> Term:
    kinds = _require(NUMBERS, *operands)
    if kinds == {Kind.INTEGER}:
        return formula(template, Kind.INTEGER, *operands)
    if Kind.DECIMAL in kinds:
        return formula(template, Kind.DECIMAL, *map(as_numeric, operands), unless=[_NOT_A_NUMBER])
    return formula(template, Kind.FLOAT, *operands, unless=[_NOT_A_NUMBER])


def divide(left: Term, right: Term) -> Term:
    kinds = _require(NUMBERS, left, right)
    if Kind.DECIMAL in kinds:
        quotient = "(round(CAST({0} AS numeric), 500) / {1})"
        digits = f"{QUOTIENT_DIGITS - 1} - floor(log(round(abs(nullif({quotient}, 0)), 500)))"
        template = f"trim_scale(round({quotient}, CAST(coalesce({digits}, 0) AS integer)))"
        return _numeric(template, left, right)
    inexact = outside(EXACT_AS_FLOAT, left, right) if kinds == {Kind.INTEGER} else [_NOT_A_NUMBER]
    return formula("(CAST({0} AS float8) / {1})", Kind.FLOAT, left, right, unless=inexact)


def _floored(template: str, *operands: Term) -> Term:
    _require([Kind.INTEGER], *operands)
    return formula(template, Kind.INTEGER, *operands)


def _exact(number: Term) -> Term:
    _require([Kind.INTEGER, Kind.DECIMAL], number)
    return number


def _whole(function: str, number: Term) -> Term:
    return number if number.kind is Kind.INTEGER else _numeric(f"{function}({{0}})", number)


def _round(number: Term, digits: Term | None = None) -> Term:
    _require(NUMBERS, number)
    count = digits.constant if digits else 0
    if not isinstance(count, int) or abs(count) > 100:
        raise Unsupported("PostgreSQL can round exactly only to a constant number of places")
    template = f"CAST(round(CAST({{0}} AS numeric), {count}) AS {SQL_TYPES[number.kind]})"
    return formula(template, number.kind, as_numeric(number))


def _real(function: str, number: Term) -> Term:
    _require(NUMBERS, number)
    return formula(f"{function}(CAST({{0}} AS float8))", Kind.FLOAT, number)


def _textual(template: str, kind: Kind, *operands: Term) -> Term:
    _require([Kind.TEXT], *operands)
    return formula(template.replace("{}", places(len(operands))), kind, *operands)


def _recased(function: str, text: Term) -> Term:
    """Beyond ASCII, case depends on the server's locale."""
    _require([Kind.TEXT], text)
    template = f'({function}({{0}}) COLLATE "default")'
    return formula(template, Kind.TEXT, by_code_point(text), unless=["{0} !~ '^[[:ascii:]]*$'"])


def _substr(text: Term, *span: Term) -> Term:
    _require([Kind.TEXT], text)
    _require([Kind.INTEGER], *span)
    lengths = ", CAST({2} AS integer)" * (len(span) - 1)
    start = "CASE WHEN {1} < 0 THEN length({0}) + {1} + 1 ELSE {1} END"
    return formula(f"substr({{0}}, CAST({start} AS integer){lengths})", Kind.TEXT, text, *span)


def _concat(*operands: Term) -> Term:
    _require([Kind.TEXT, Kind.INTEGER], *operands)
    return formula(f"({places(len(operands), ' || ', 'CAST({} AS text)')})", Kind.TEXT, *operands)


def _extreme(function: str, *operands: Term) -> Term:
    kind = one_kind(_require([*NUMBERS, Kind.TEXT, Kind.BYTES], *operands))
    chosen = f"{function}({places(len(operands))})"
    if kind is Kind.TEXT:
        operands, chosen = tuple(map(by_code_point, operands)), f'{chosen} COLLATE "default"'
    present = places(len(operands), " AND ", "{} IS NOT NULL")
    return formula(f"CASE WHEN {present} THEN {chosen} END", kind, *operands)


def _coalesce(*operands: Term) -> Term:
    kind = one_kind(operand.kind for operand in operands)
    present = [operand for operand in operands if operand.kind is not Kind.NULL]
    return formula(f"coalesce({places(len(present))})", kind, *present)


def _convert(kind: Kind, pattern: str, value: Term) -> Term:
    _require([*NUMBERS, Kind.TEXT], value)
    whole = kind is Kind.INTEGER and value.kind in (Kind.FLOAT, Kind.DECIMAL)
    template = f"CAST({'trunc({0})' if whole else '{0}'} AS {SQL_TYPES[kind]})"
    misspelt = [f"{{0}} !~ '^ *[-+]?{pattern} *$'"] if value.kind is Kind.TEXT else []
    return formula(template, kind, value, unless=misspelt)


def _non_negative(number: Term) -> Term:
    _require(NUMBERS, number)
    return formula("{0}", number.kind, number, unless=["{0} < 0"])


_REMAINDER = "mod(mod({0}, {1}) + {1}, {1})"

_STAMP = "CAST(substr(@, 1, 19) AS timestamp)"
_CLOCK = "to_char(%s, 'YYYY-MM-DD HH24:MI:SS') || replace(to_char(%s, 'AD'), 'AD', '')"
_SHAPE = (
    "^[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]([ T]([01][0-9]|2[0-3]):[0-5][0-9]"
    "(:[0-5][0-9]([.][0-9]+)?(Z|[-+][01][0-9]:[0-5][0-9])?)?)?$"
)
_DATE_IF_MIDNIGHT = "regexp_replace({}, '(?<=^....-..-..)[ T]00:00[0:.+Z]*$', '')"


def _clock(moment: str) -> str:
    return f"({_CLOCK % (moment, moment)})"


def _no_date(date: Term) -> list[str]:
    """The cast itself fails for a day that the month lacks."""
    _require([Kind.TEXT], date)
    return [f"CASE WHEN @ ~ '{_SHAPE}' THEN {_STAMP} IS NULL ELSE @ IS NOT NULL END"]


def _no_integer(count: Term) -> list[str]:
    _require([Kind.INTEGER], count)
    return []


def _if(test: Term, *branches: Term) -> Term:
    kind = one_kind(each.kind for each in branches)
    return choice(kind, test, *(typed(each, kind) for each in branches))


_DATES = dates.DateSpelling(
    invalid=_no_date,
    not_whole=_no_integer,
    clock=_clock(_STAMP),
    epoch=f"CAST(extract(epoch FROM {_STAMP}) AS bigint)",
    weekday=f"CAST(extract(isodow FROM {_STAMP}) AS bigint)",
    days_in_month=(
        f"CAST(extract(day FROM date_trunc('month', {_STAMP}) + interval '1 mon -1 day') AS bigint)"
    ),
    seconds_later=_clock(f"{_STAMP} + # * interval '1 second'"),
    months_later=_clock(f"{_STAMP} + # * interval '1 month'"),
    lesser="least",
)

FUNCTIONS: Mapping[str, Callable[..., Term]] = {
    **dates.date_functions(_DATES),
    "date_if_midnight": partial(_textual, _DATE_IF_MIDNIGHT, Kind.TEXT),
    "if": _if,
    "addend": _non_negative,
    "+": partial(_numeric, "({0} + {1})"),
    "-": partial(_numeric, "({0} - {1})"),
    "*": partial(_numeric, "({0} * {1})"),
    "/": divide,
    "div": partial(_floored, f"(({{0}} - {_REMAINDER}) / {{1}})"),
    "mod": partial(_floored, _REMAINDER),
    "neg": partial(_numeric, "(- {0})"),
    "abs": partial(_numeric, "abs({0})"),
    "round": _round,
    "floor": partial(_whole, "floor"),
    "ceil": partial(_whole, "ceil"),
    "sqrt": partial(_real, "sqrt"),
    "exp": partial(_real, "exp"),
    "log": partial(_real, "ln"),
    "least": partial(_extreme, "least"),
    "greatest": partial(_extreme, "greatest"),
    "coalesce": _coalesce,
    "length": partial(_textual, "CAST(length({}) AS bigint)", Kind.INTEGER),
    "lower": partial(_recased, "lower"),
    "upper": partial(_recased, "upper"),
    "trim": partial(_textual, "btrim({})", Kind.TEXT),
    "replace": partial(_textual, "replace({})", Kind.TEXT),
    "substr": _substr,
    "concat": _concat,
    "to_text": _concat,
    "to_int": partial(_convert, Kind.INTEGER, "[0-9]+"),
    "to_float": partial(_convert, Kind.FLOAT, "[0-9.]+([eE][-+]?[0-9]+)?"),
    "contains": partial(_textual, "strpos({}) > 0", Kind.TEST),
    "starts_with": partial(_textual, "starts_with({})", Kind.TEST),
    "ends_with": partial(_textual, "right({0}, length({1})) = {1}", Kind.TEST),
    "range_bound": partial(_floored, "{0}"),
    "exact": _exact,
    "non_negative": _non_negative,
}
