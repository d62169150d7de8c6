"""The aggregate functions. All skip nulls, and none depends on the order of its inputs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import partial, reduce
from typing import Any, Literal, Protocol

from deductdb.immutable import immutable
from deductdb.values.arithmetic import QUOTIENT
from deductdb.values.compare import COMPARISONS, UNROUNDED, as_decimal, canonical, equal, sort_key
from deductdb.values.kinds import MAX_INT, MIN_INT, Failure, Value, kind_name
from deductdb.values.nested import list_of
from deductdb.values.show import show_briefly


class Accumulator(Protocol):
    def add(self, value: Value) -> None:
        """Takes one input. It never fails."""

    def result(self) -> Value:
        """The aggregate of the inputs so far, or `Failure`."""


class _Count:
    def __init__(self) -> None:
        self._count = 0

    def add(self, value: Value) -> None:
        self._count += value is not None

    def result(self) -> Value:
        return self._count


class _CountDistinct:
    def __init__(self) -> None:
        self._seen: set[Value] = set()

    def add(self, value: Value) -> None:
        if value is not None:
            self._seen.add(canonical(value))

    def result(self) -> Value:
        return len(self._seen)


class _Best:
    def __init__(self, comparison: str) -> None:
        self._improves = COMPARISONS[comparison]
        self._best: Value = None

    def add(self, value: Value) -> None:
        if self._best is None or self._improves(value, self._best):
            self._best = value

    def result(self) -> Value:
        return self._best


class _Sum:
    """The exact total, rounded once where an input is a float and none is a decimal."""

    _name = "sum"

    def __init__(self) -> None:
        self._count = 0
        self._integers = 0
        self._floats: list[float] = []
        self._decimals: Decimal | None = None
        self._not_a_number: Value = None

    def add(self, value: Value) -> None:
        if isinstance(value, int):
            self._integers += value
        elif isinstance(value, float):
            self._floats.append(value)
        elif value is None:
            return
        elif isinstance(value, Decimal):
            self._decimals = UNROUNDED.add(self._decimals or 0, value)
        else:
            self._not_a_number = value
        self._count += 1

    def of_parts(self, parts: Iterable[Value], count: int) -> Value:
        for part in parts:
            self.add(part)
        self._count = count
        return self.result()

    def result(self) -> Value:
        total = self._total()
        if isinstance(total, int) and not MIN_INT <= total <= MAX_INT:
            raise Failure(f"integer overflow in sum, whose total is {total}")
        return total

    def _total(self) -> int | float | Decimal:
        if self._not_a_number is not None:
            kind = kind_name(self._not_a_number)
            shown = show_briefly(self._not_a_number)
            raise Failure(f"{kind} where a number is needed in {self._name}({shown})")
        infinities = set(filter(math.isinf, self._floats))
        if len(infinities) > 1:
            raise Failure(f"no number (NaN) results in {self._name} of opposite infinities")
        if infinities:
            return infinities.pop()
        if self._decimals is not None:
            others = map(as_decimal, [self._integers, *self._floats])
            return reduce(UNROUNDED.add, others, self._decimals)
        return self._float_total() if self._floats else self._integers

    def _float_total(self) -> float:
        high, low = divmod(self._integers, 2**52)
        try:
            return math.fsum([*self._floats, high * 2.0**52, low])
        except OverflowError:
            # fsum also gives up where only a partial sum is too large.
            exact = sum(map(Fraction, self._floats), Fraction(self._integers))
        try:
            return float(exact)
        except OverflowError:
            raise Failure(f"overflow in {self._name}") from None


class _WrappingSum(_Sum):
    def result(self) -> Value:
        total = self._total()
        return (total - MIN_INT) % 2**64 + MIN_INT if isinstance(total, int) else total


class _IeeeSum(_Sum):
    """A float total that may be infinite or NaN. Soufflé programs hold NaN as text."""

    def _total(self) -> Any:
        try:
            return super()._total()
        except Failure:
            rounded = sum(self._floats, float(self._integers))
            return self._not_a_number or ("-nan" if math.isnan(rounded) else rounded)


class _Average(_Sum):
    _name = "avg"

    def result(self) -> Value:
        if not self._count:
            return None
        total = self._total()
        if isinstance(total, Decimal):
            return QUOTIENT.divide(total, self._count)
        return total / self._count


class _MiddleMean(_Average):
    _name = "median"


class _Median:
    def __init__(self) -> None:
        self._values: list[Value] = []

    def add(self, value: Value) -> None:
        if value is not None:
            self._values.append(value)

    def result(self) -> Value:
        values = sorted(self._values, key=sort_key)
        middle = values[(len(values) - 1) // 2 : len(values) // 2 + 1]
        return middle[0] if len(middle) == 1 else _MiddleMean().of_parts(middle, len(middle))


class _List:
    def __init__(self) -> None:
        self._inputs: list[tuple[Value, Value]] = []

    def add(self, value: Value, *key: Value) -> None:
        """With no key, the value is its own."""
        if value is not None and None not in key:
            self._inputs.append((key[0] if key else value, canonical(value)))

    def result(self) -> Value:
        inputs = sorted(self._inputs, key=lambda pair: tuple(map(sort_key, pair)))
        return list_of([value for _, value in inputs])


class _AtBestKey:
    def __init__(self, comparison: str) -> None:
        self._improves = COMPARISONS[comparison]
        self._key: Value = None
        self._tied = _Best("<")

    def add(self, value: Value, key: Value = None) -> None:
        if key is not None and (self._key is None or self._improves(key, self._key)):
            self._key, self._tied = key, _Best("<")
        if equal(key, self._key):
            self._tied.add(value)

    def result(self) -> Value:
        return self._tied.result()


@immutable
class AggregateFunction:
    """What the compiler and the executors know of an aggregate. They ask this, not its name."""

    name: str
    accumulator: Callable[[], Accumulator]
    """Defines its meaning. Every executor must agree with it."""
    result: Literal["argument", "integer", "number", "middle", "list"]
    """The type of its result: one of its inputs, a count, arithmetic on its inputs, (`middle`)
    either an input or arithmetic, or a list."""
    merge: str | None = None
    """The aggregate that gives its result from its results over parts of the input, if any does.
    Where it is `distinct`, no two parts may share a value."""
    counts_duplicates: bool = False
    """Its result changes when an input is repeated."""
    distinct: bool = False
    """It takes each value once, so it must remember those that it has seen."""
    better: Literal["<", ">"] | None = None
    """For one that keeps its best input: the comparison by which a new input beats the old."""
    divides: bool = False
    """It divides its total by the number of inputs, so it may give a float for integers."""
    empty: Value = None
    """Its result over no input."""
    internal: bool = False
    """Only a translated program uses it; a head cannot name it."""
    key: str | None = None
    """It takes a key as its second argument. In the core form, that is the input of a column beside
    it with this aggregate: see `key_column`."""
    arities: tuple[int, ...] = (1,)
    """How many arguments it may be given. If it takes a key, a lone argument is its own key."""
    holistic: bool = False
    """It needs all the inputs of a group at once, in order."""

    @property
    def grows(self) -> bool:
        """Its result never falls as inputs arrive, if none of them is negative."""
        return self.counts or (self.adds and not self.divides and not self.internal)

    @property
    def monotone(self) -> bool:
        """Its result only improves as inputs come, so a fixpoint can keep it up round by round."""
        return self.better is not None

    @property
    def recurses(self) -> bool:
        """A fixpoint can keep it up: it is monotone, or follows a key that is."""
        return self.monotone or (self.key is not None and not self.holistic)

    @property
    def counts(self) -> bool:
        """It counts inputs, whatever their values."""
        return self.result == "integer"

    @property
    def adds(self) -> bool:
        """It adds up its inputs, and so fails on text and on overflow."""
        return self.result == "number"


COUNT = AggregateFunction("count", _Count, "integer", "sum", counts_duplicates=True, empty=0)
COUNT_DISTINCT = AggregateFunction(
    "count_distinct", _CountDistinct, "integer", "sum", distinct=True, empty=0
)
# A sum has no merge: floats are rounded once, and only the whole total can overflow.
SUM = AggregateFunction("sum", _Sum, "number", counts_duplicates=True, empty=0)
IEEE_SUM = replace(SUM, name="ieee_sum", accumulator=_IeeeSum, internal=True)
WRAPPING_SUM = replace(SUM, name="wrapping_sum", accumulator=_WrappingSum, internal=True)
AVG = AggregateFunction("avg", _Average, "number", counts_duplicates=True, divides=True)
MIN = AggregateFunction("min", partial(_Best, "<"), "argument", "min", better="<")
MAX = AggregateFunction("max", partial(_Best, ">"), "argument", "max", better=">")
ARG_MIN = AggregateFunction(
    "arg_min", partial(_AtBestKey, "<"), "argument", "arg_min", key="min", arities=(2,)
)
ARG_MAX = replace(
    ARG_MIN, name="arg_max", accumulator=partial(_AtBestKey, ">"), merge="arg_max", key="max"
)
MEDIAN = AggregateFunction(
    "median", _Median, "middle", counts_duplicates=True, divides=True, holistic=True
)
COLLECTED = AggregateFunction(
    "list",
    _List,
    "list",
    counts_duplicates=True,
    empty=(),
    key="min",
    arities=(1, 2),
    holistic=True,
)
MIDDLE_MEAN = replace(AVG, name="middle_mean", accumulator=_MiddleMean, internal=True)
"""The last step of a median of an even number of values."""
WINDOWED = AggregateFunction("windowed", MIN.accumulator, "argument", internal=True)
"""Marks the columns of a predicate with a window, other than its partition. As with an aggregate,
which values they hold depends on the whole group, so no binding may be passed into them."""

RANKS = ("rank", "dense_rank", "row_number")

AGGREGATES: Mapping[str, AggregateFunction] = {
    each.name: each
    for each in (
        *(COUNT, COUNT_DISTINCT, SUM, AVG, MIN, MAX, ARG_MIN, ARG_MAX, MEDIAN, COLLECTED),
        *(IEEE_SUM, WRAPPING_SUM, MIDDLE_MEAN, WINDOWED),
    )
}
"""Programs and plans hold an aggregate's name, and None for a column of the group."""

NAMED_AGGREGATES = tuple(name for name, each in AGGREGATES.items() if not each.internal)
"""Those that a program may write in a head."""


def aggregates_in(functions: Iterable[str | None] | None) -> list[AggregateFunction]:
    """The aggregates among the columns of a head."""
    return [AGGREGATES[function] for function in functions or () if function]


def key_column(functions: Sequence[str | None], column: int) -> int | None:
    """The column whose input is the key of this one's aggregate, if that takes a key.

    It is the nearest on the left that has the right aggregate, or else on the right.
    """
    function = functions[column]
    wanted = function and AGGREGATES[function].key
    places = (*reversed(range(column)), *range(column + 1, len(functions)))
    return next((place for place in places if wanted and functions[place] == wanted), None)


def accumulator(function: str) -> Accumulator:
    return AGGREGATES[function].accumulator()


def total_of_parts(function: str, parts: Iterable[Value], count: int) -> Value:
    """A sum or an average of `count` inputs, some of which are already added up in `parts`."""
    total = accumulator(function)
    assert isinstance(total, _Sum)
    return total.of_parts(parts, count)
