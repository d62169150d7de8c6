"""How each literal changes the number of a body's matches, and the values of its variables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field
from math import prod

from deductdb.cost.statistics import Distribution, Statistics
from deductdb.immutable import immutable
from deductdb.syntax.tree import Assignment, Atom, Condition, Literal, Range, Reduction
from deductdb.values.expressions import (
    Call,
    Constant,
    Expression,
    Parameter,
    Variable,
    variable_names,
)
from deductdb.values.names import is_temporary

MOST_ROWS = 1e15
_ROWS_OF_A_RANGE = 100
_PASSING_A_TEST = 0.5
_PASSING_A_TAG = 0.2
_PASSING_A_NEGATION = 0.8
_COMPUTED_DOMAIN = 1000
_ANY_ONE = Distribution.uniform(1)


@immutable
class Bindings:
    """An estimate of the matches of some literals. There is taken to be at least one."""

    rows: float = 1
    values: Mapping[str, Distribution] = field(default_factory=dict)

    def knows(self, expression: Expression) -> bool:
        if isinstance(expression, Variable):
            return expression.name in self.values
        return not isinstance(expression, Call) or all(map(self.knows, expression.arguments))

    def of(self, expression: Expression) -> Distribution:
        """The values of an expression. A variable that is not bound stands for any one value."""
        if isinstance(expression, Variable):
            return self.values.get(expression.name, _ANY_ONE)
        if isinstance(expression, Call):
            return _computed(self.distinct(map(Variable, variable_names(expression))))
        if isinstance(expression, Constant):
            return Distribution.single(expression.value)
        return _ANY_ONE

    def distinct(self, expressions: Iterable[Expression]) -> float:
        """The rows that are left by a projection on these."""
        return min(self.rows, prod(self.of(each).distinct for each in expressions))

    def resized(self, rows: float, changed: Mapping[str, Distribution] = {}) -> "Bindings":
        rows = min(max(rows, 1), MOST_ROWS)
        values = {**self.values, **changed}
        for name, each in (values if rows < self.rows else changed).items():
            if each.distinct > rows:
                values[name] = each.at_most(rows)
        return Bindings(rows, values)


def _computed(distinct: float) -> Distribution:
    return Distribution.uniform(max(distinct, _COMPUTED_DOMAIN)).at_most(distinct)


def join(bindings: Bindings, atom: Atom, relation: Statistics) -> tuple[Bindings, dict[int, float]]:
    """The matches with an atom added, and the selectivity of each column that it looks up."""
    keys: dict[int, float] = {}
    changed: dict[str, Distribution] = {}
    selected = joined = 1.0
    for place, argument in enumerate(atom.arguments):
        column = relation.columns[place]
        if not isinstance(argument, Variable):
            keys[place] = column.selectivity(bindings.of(argument))
            selected *= keys[place]
        elif argument.name in changed:
            selected *= column.selectivity(changed[argument.name])
        elif known := bindings.values.get(argument.name):
            keys[place] = column.selectivity(known)
            joined *= keys[place]
            changed[argument.name] = known if known.distinct < column.distinct else column
        else:
            changed[argument.name] = column
    if len(keys) > 1:
        # Columns are seldom independent: a side has no more combinations of them than rows.
        joined = max(joined, min(1 / max(bindings.rows, relation.rows), *keys.values()))
    return bindings.resized(bindings.rows * relation.rows * selected * joined, changed), keys


def ranges(atom: Atom, relation: Statistics, tests: Iterable[Expression]) -> dict[int, float]:
    """The selectivity of each indexed column that `tests` keep within a `range` of parameters."""
    bounded = set(_in_ranges(tests))
    return {
        place: min(_ROWS_OF_A_RANGE / max(relation.columns[place].distinct, 1), 1)
        for place, argument in enumerate(atom.arguments)
        if place in relation.indexed and argument in bounded
    }


def _in_ranges(tests: Iterable[Expression]) -> Iterator[Expression]:
    for test in tests:
        match test:
            case Call("and", parts):
                yield from _in_ranges(parts)
            case Call("<", (value, Call("range_bound", (Parameter(),)))):
                yield value


def apply(bindings: Bindings, literal: Literal) -> Bindings:
    """The matches with a literal added that is not an atom."""
    rows = bindings.rows
    match literal:
        case Assignment(variable, value):
            return bindings.resized(rows, {variable.name: bindings.of(value)})
        case Reduction(variable):
            return bindings.resized(rows, {variable.name: _computed(rows)})
        case Range(variable) if variable.name in bindings.values:
            return bindings.resized(rows * _PASSING_A_TEST)
        case Range(variable):
            length = _length(literal)
            return bindings.resized(rows * length, {variable.name: _computed(length)})
        case Condition(test):
            share = _passing(test, bindings)
            names = variable_names(test)
            own = bindings.values.get(names[0]) if len(names) == 1 else None
            changed = {names[0]: own.at_most(own.distinct * share)} if own else {}
            return bindings.resized(rows * share, changed)
    return bindings.resized(rows * _PASSING_A_NEGATION)


def _length(span: Range) -> float:
    match span.start, span.stop, span.step:
        case Constant(int(start)), Constant(int(stop)), Constant(int(step)) if step:
            return max((stop - start) / step, 1)
        case _, Variable(name), _ if is_temporary(name) and is_temporary(span.variable.name):
            return 1  # The copies of a stored row.
    return _ROWS_OF_A_RANGE


def _passing(test: Expression, bindings: Bindings) -> float:
    match test:
        case Call(
            "and", (Call("<=", (start, value)), Call("<", (_, stop)), Call("=", (_, same)))
        ) if same == value:
            # A range as a test.
            length = _length(Range(Variable(""), start, stop, Constant(1)))
            return min(length / max(bindings.of(value).distinct, 1), _PASSING_A_TEST)
        case Call("fails"):
            return 0
        case Call("=" | "<=", (Constant(), Call("list_length"))):
            return 1  # A pattern is mostly written for lists of its own shape.
        case Call(
            "=", (Call("value_at" | "plain_at"), Constant()) | (Constant(), Call("plain_at"))
        ):
            return _PASSING_A_TAG
        case Call("and", parts):
            return prod(_passing(part, bindings) for part in parts)
        case Call("or", parts):
            return min(sum(_passing(part, bindings) for part in parts), 1)
        case Call("=", (left, right)):
            return bindings.of(left).selectivity(bindings.of(right))
        case Call("!=", parts):
            return max(1 - _passing(Call("=", parts), bindings), _PASSING_A_TEST)
        case Call("is_null", (value,)):
            return bindings.of(value).common.get(None, 1 / bindings.rows)
    return _PASSING_A_TEST
