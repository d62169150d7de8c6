"""Finds the inequalities that can narrow a scan."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from deductdb.algebra import walk
from deductdb.algebra.plan import Extend, Join, Operator, Project, Scan, Select
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Variable,
    substitute,
    variable_names,
)

_SIGNS = {
    "+": (1, 1),
    "-": (1, -1),
    "neg": (-1,),
    "wrapping_add": (1, 1),
    "wrapping_sub": (1, -1),
    "wrapping_neg": (-1,),
}
_UNSIGNED = {
    "unsigned_less": "<",
    "unsigned_at_most": "<=",
    "unsigned_greater": ">",
    "unsigned_at_least": ">=",
}
_MOST_TERMS = 4
_MOST_COLUMNS_TO_EXPAND = 4

_Term = tuple[int, Expression]
"""A sign and an operand of a sum."""


class RangeBound(NamedTuple):
    column: str
    value: Expression
    solved: bool = False
    """It comes from a sum, as T < S + 10 does from T - S < 10, so it holds for numbers only."""
    unsigned: bool = False
    """It holds only if no number in the column is negative."""


def lower_and_upper_bound(
    columns: Collection[str | None], known: Collection[str], later: Iterable[Operator]
) -> tuple[RangeBound | None, RangeBound | None]:
    """A lower and an upper bound that later tests put on the columns, in terms of known ones.

    Two bounds of one column are preferred, and those that were written to those that are solved.
    """
    lowers: list[RangeBound] = []
    uppers: list[RangeBound] = []
    for lesser, written, unsigned in _inequalities(_tests(later)):
        greater = _never_negative(written, columns) if unsigned else written
        for is_upper, bound in _bounds(lesser, greater, columns) if greater else ():
            if all(name in known for name in variable_names(bound.value)):
                needs_sign = unsigned and bound.column in variable_names(written)
                (uppers if is_upper else lowers).append(bound._replace(unsigned=needs_sign))
    for bounds in lowers, uppers:
        bounds.sort(key=lambda each: (not variable_names(each.value), each.solved))
    pairs = ((lower, upper) for lower in lowers for upper in uppers if lower.column == upper.column)
    return next(pairs, (next(iter(lowers), None), next(iter(uppers), None)))


def banded_relations(branch: Project) -> Iterator[str]:
    """The relations that a branch joins between two bounds."""
    stages = walk.pipeline(branch.input)
    for place, stage in enumerate(stages):
        if isinstance(stage, Join) and any(isinstance(each, Select) for each in stages[place:]):
            scan = walk.pipeline(stage.right)[0]
            assert isinstance(scan, Scan)
            known = walk.columns(stage.left)
            if all(lower_and_upper_bound(scan.columns, known, stages[place + 1 :])):
                yield scan.relation


def _tests(stages: Iterable[Operator]) -> Iterator[Expression]:
    """In terms of the columns that there are before these stages."""
    computed: dict[str, Expression] = {}
    for stage in stages:
        if isinstance(stage, Extend) and len(computed) < _MOST_COLUMNS_TO_EXPAND:
            computed[stage.column] = substitute(stage.value, computed)
        elif isinstance(stage, Select):
            yield substitute(stage.test, computed) if computed else stage.test


def _inequalities(tests: Iterable[Expression]) -> Iterator[tuple[Expression, Expression, bool]]:
    """The lesser and the greater side of each, and whether they are compared as unsigned."""
    for test in tests:
        match test:
            case Call("and", parts):
                yield from _inequalities(parts)
            case Call("<" | "<=", (lesser, greater)) | Call(">" | ">=", (greater, lesser)):
                yield lesser, greater, False
                if isinstance(lesser, Call) and lesser.function == "abs":
                    yield Call("+", (lesser.arguments[0], Constant(0))), greater, False
                    yield Call("neg", lesser.arguments), greater, False
            case Call(function, sides) if function in _UNSIGNED:
                for lesser, greater, _ in _inequalities([Call(_UNSIGNED[function], sides)]):
                    yield lesser, greater, True


def _never_negative(value: Expression, columns: Collection[str | None]) -> Expression | None:
    """The value, made to fail where it could be negative although no column is.

    What is less than such a value as unsigned is also less as signed.
    """
    if not any(name in columns for name in variable_names(value)):
        return Call("non_negative", (value,))
    match value:
        case Variable():
            return value
        case Call("wrapping_add", (left, right)):
            one, other = _never_negative(left, columns), _never_negative(right, columns)
            return one and other and Call("wrapping_add", (one, other))
    return None


def _bounds(
    lesser: Expression, greater: Expression, columns: Collection[str | None]
) -> Iterator[tuple[bool, RangeBound]]:
    """The bounds on columns that follow from an inequality, and whether each is an upper one."""
    terms = [*_terms(lesser, 1), *_terms(greater, -1)]
    for place, (sign, term) in enumerate(terms):
        if not isinstance(term, Variable) or term.name not in columns:
            continue
        if term is (lesser if sign > 0 else greater):
            yield sign > 0, RangeBound(term.name, greater if sign > 0 else lesser)
        elif len(terms) <= _MOST_TERMS:
            others = [(-sign * own, each) for own, each in (*terms[:place], *terms[place + 1 :])]
            yield sign > 0, RangeBound(term.name, _widened_sum(others, sign), solved=True)


def _terms(value: Expression, sign: int) -> Iterator[_Term]:
    if isinstance(value, Call) and value.function in _SIGNS:
        for own, operand in zip(_SIGNS[value.function], value.arguments, strict=True):
            yield from _terms(operand, sign * own)
    else:
        yield sign, value


def _widened_sum(terms: Sequence[_Term], direction: int) -> Expression:
    """The sum, moved by more than floats can round it.

    It fails, and so bounds nothing, for an integer so large that the test itself might overflow.
    """

    def add(total: Expression, term: _Term) -> Expression:
        return Call("+" if term[0] > 0 else "-", (total, term[1]))

    zero: Expression = Constant(0)
    sizes = ((1, Call("*", (Call("abs", (each,)), Constant(8)))) for _, each in terms)
    margin = Call("*", (reduce(add, sizes, zero), Constant(1e-15)))
    return add(reduce(add, terms, zero), (direction, margin))
