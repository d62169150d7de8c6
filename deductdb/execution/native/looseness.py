"""Which columns may hold a float or a decimal.

Only in those can equal values have different ids, so only they pay for looking that up.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal

from deductdb.algebra import walk
from deductdb.algebra.plan import Extend, Project, Reduce, Scan
from deductdb.values.expressions import Constant, Expression, Parameter, Variable
from deductdb.values.functions import function_named
from deductdb.values.kinds import Value


def loose_aggregate(function: str | None, loose_input: bool) -> bool:
    return function == "avg" or (loose_input and function not in ("count", "count_distinct"))


class Looseness:
    """Of the columns and expressions of one branch."""

    def __init__(
        self,
        branch: Project,
        of_scan: Callable[[Scan], Sequence[bool]],
        parameters: Mapping[str, Value],
    ) -> None:
        self._parameters = parameters
        self._columns: set[str | None] = set()
        for operator in walk.operators(branch.input):
            if isinstance(operator, Scan):
                pairs = zip(operator.columns, of_scan(operator), strict=True)
                self._columns.update(name for name, may_hold_floats in pairs if may_hold_floats)
            elif isinstance(operator, Extend | Reduce) and self._computes_loose(operator):
                self._columns.add(operator.column)
        self.outputs = tuple(map(self.of, branch.outputs))

    def _computes_loose(self, operator: Extend | Reduce) -> bool:
        if isinstance(operator, Extend):
            return self.of(operator.value)
        return loose_aggregate(operator.function, operator.argument in self._columns)

    def of(self, expression: Expression) -> bool:
        match expression:
            case Variable(name):
                return name in self._columns
            case Constant(value):
                return isinstance(value, float | Decimal)
            case Parameter(name):
                return isinstance(self._parameters.get(name), float | Decimal)
        function = function_named(expression.function)
        if function.result in ("test", "integer", "text"):
            return False
        return function.gives_float or any(map(self.of, expression.arguments))
