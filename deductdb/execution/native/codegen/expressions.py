"""Code for expressions and tests."""

from functools import reduce

from deductdb.analysis.column_types import Scope, types_of
from deductdb.execution.native.codegen import lists
from deductdb.execution.native.codegen.fast_paths import FOR_LISTS, fast_path_of
from deductdb.execution.native.codegen.scope import BoundValue, KernelScope
from deductdb.execution.native.codegen.writer import KernelWriter
from deductdb.execution.native.runtime.values.comparison import EQUAL, GREATER, LESS
from deductdb.execution.native.store import RelationStore
from deductdb.values.expressions import Call, Constant, Expression, Parameter, Variable
from deductdb.values.functions import is_fallible

_ACCEPTED = {
    "=": EQUAL,
    "!=": LESS | GREATER,
    "<": LESS,
    "<=": LESS | EQUAL,
    ">": GREATER,
    ">=": GREATER | EQUAL,
}
_LOGIC = frozenset({*_ACCEPTED, "and", "or", "not", "is_null", "fails"})


class ExpressionEmitter:
    def __init__(
        self, out: KernelWriter, scope: KernelScope, store: RelationStore, types: Scope
    ) -> None:
        self._out = out
        self._scope = scope
        self._store = store
        self._types = types
        self._chosen = "1"
        """Code that says whether the enclosing `if`s take the branch that is being written."""

    def may_be_float(self, expression: Expression) -> bool:
        return types_of(expression, self._types).may_hold_fractions

    def value(self, expression: Expression) -> BoundValue:
        """Drops the row where the expression fails."""
        binding = self._evaluate(expression)
        if is_fallible(expression):
            self._drop_failed(f"{binding.cell}.kind == FAILED")
        if not binding.id and self._is_for_lists(expression):
            binding.id = self._out.let("id", f"intern_cell(worker, {binding.cell})")
        return binding

    def _is_for_lists(self, expression: Expression) -> bool:
        if not isinstance(expression, Call):
            return False
        if expression.function == "concat":
            operands = (types_of(each, self._types) for each in expression.arguments)
            return any(types.summary() == "list" for types in operands)
        return expression.function in FOR_LISTS

    def _key(self, expression: Expression) -> str:
        """The canonical id of an expression that cannot fail."""
        binding = self._evaluate(expression)
        if binding.cell and not binding.id:
            return self._out.let("id", f"key_of_cell(worker, {binding.cell})")
        if isinstance(expression, Call):
            return self._scope.id(binding)  # The parts of a list are canonical.
        return self._scope.key(binding)

    def require(self, test: Expression) -> None:
        truth = self._out.let("truth", self._truth(test))
        if is_fallible(test):
            self._drop_failed(f"{truth} == UNKNOWN")
        self._out.require(f"{truth} == YES")

    def _drop_failed(self, test: str) -> None:
        self._out.line(f"if {test}: worker.failed = 1; {self._out.next_row}")

    def _evaluate(self, expression: Expression) -> BoundValue:
        may_hold_floats = self.may_be_float(expression)
        match expression:
            case Variable(name):
                return self._scope.bindings[name]
            case Constant(value):
                known = self._out.argument(self._store.execution.id_of(value))
            case Parameter(name):
                known = f"{self._out.argument(self._store.parameter(name))}[0]"
            case _ if lists.works_on_ids(expression):
                found = lists.id_of_call(self._out, expression, self._key)
                return BoundValue(may_hold_floats, id=found)
            case _:
                return BoundValue(may_hold_floats, cell=self._call(expression))
        return BoundValue(may_hold_floats, id=self._out.declare("id", known))

    def cell(self, expression: Expression) -> str:
        """The name of a cell with the value. Its kind is FAILED where the expression fails."""
        binding = self._evaluate(expression)
        if isinstance(expression, Constant | Parameter):
            binding.cell = self._scope.new_cell()
            self._out.at_start(f"load_cell(worker, {binding.cell}, {binding.id})")
        return self._scope.cell(binding)

    def _call(self, call: Call) -> str:
        out = self._out
        result = self._scope.new_cell()
        if call.function in _LOGIC:
            out.line(f"store_truth({result}, {self._truth(call)})")
            return result
        if call.function == "if":
            return self._choice(result, *call.arguments)
        cells = [self.cell(argument) for argument in call.arguments]
        if call.function == "attempt":
            kind = f"NULL if {cells[0]}.kind == FAILED else {cells[0]}.kind"
            out.line(f"fill({result}, {kind}, {cells[0]}.bits)")
            return result
        operands = out.declare("operands", f"on_stack(Words, {len(cells) + 1})")
        for place, cell in enumerate(cells):
            out.at_start(f"{operands}[{place}] = {cell}.address")
        execution = self._store.execution
        kernel = fast_path_of(call)
        out.serial |= not kernel or execution.dictionary.has_decimals
        fast_path = kernel.address if kernel else 0
        if own := execution.callbacks.fast_path(call.function):
            fast_path, detail = own
            out.at_start(f"{operands}[{len(cells)}] = {out.argument(detail)}")
        function = execution.callbacks.function(call.function, len(cells))
        guard = "" if self._chosen == "1" else f"if {self._chosen}: "
        if guard:
            out.line(f"fill({result}, FAILED, 0)")
        out.line(
            f"{guard}apply_function(worker, {out.argument(fast_path)}, {out.argument(function)}, "
            f"{result}, {operands}, {len(cells)})"
        )
        return result

    def _choice(self, result: str, test: Expression, *branches: Expression) -> str:
        """Both branches are written in line, but only the chosen one calls any function."""
        out, outer = self._out, self._chosen
        truth = out.let("truth", self._truth(test))
        out.line(f"fill({result}, FAILED, 0)")
        for outcome, branch in zip(("YES", "NO"), branches, strict=True):
            chosen = self._chosen = out.let("chosen", f"{outer} & ({truth} == {outcome})")
            cell = self.cell(branch)
            out.line(f"if {chosen}: fill({result}, {cell}.kind, {cell}.bits)")
        self._chosen = outer
        return result

    def _truth(self, test: Expression) -> str:
        """Code that gives NO, UNKNOWN or YES."""
        if shape := lists.truth_of_shape(test, self._key):
            return shape
        match test:
            case Call("and" | "or" as connective, parts):
                combine, start = ("lesser", "YES") if connective == "and" else ("greater", "NO")
                return reduce(
                    lambda known, part: self._out.let(
                        "truth", f"{combine}({known}, {self._truth(part)})"
                    ),
                    parts,
                    start,
                )
            case Call("not", (part,)):
                return f"YES - ({self._truth(part)})"
            case Call("fails", (part,)):
                return f"YES * ({self.cell(part)}.kind == FAILED)"
            case Call("is_null", (part,)):
                if self._has_id(part):
                    return f"YES * ({self._scope.id(self._evaluate(part))} == 0)"
                kind = f"{self.cell(part)}.kind"
                return f"(UNKNOWN if {kind} == FAILED else YES * ({kind} == NULL))"
            case Call(symbol, (left, right)) if symbol in _ACCEPTED:
                return self._compare(symbol, left, right)
        return f"truth_of({self.cell(test)})"

    def _has_id(self, expression: Expression) -> bool:
        if isinstance(expression, Variable):
            binding = self._scope.bindings[expression.name]
            return binding.is_many or binding.id is not None
        return not isinstance(expression, Call) or lists.works_on_ids(expression)

    def _compare(self, symbol: str, left: Expression, right: Expression) -> str:
        accepted = _ACCEPTED[symbol]
        if not (self._has_id(left) and self._has_id(right)):
            return f"compare_cells(worker, {self.cell(left)}, {self.cell(right)}, {accepted})"
        one, other = (self._scope.key(self._evaluate(side)) for side in (left, right))
        if symbol == "=":
            return f"YES * (({one} == {other}) & ({one} != 0))"
        if symbol == "!=":
            return f"YES * (({one} != {other}) & ({one} != 0) & ({other} != 0))"
        return f"compare_ids(worker, {one}, {other}, {accepted})"
