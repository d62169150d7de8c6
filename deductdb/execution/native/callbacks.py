"""The requests of machine code that compute values: rare cases of functions, decimals and very long
sums."""

from collections.abc import Callable
from ctypes import c_int64
from itertools import count
from typing import Any

from deductdb.algebra.plan import Define, Reduce
from deductdb.execution.limits import aggregate_error
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.runtime.rows.totals import RunningTotal
from deductdb.execution.native.runtime.values.comparison import EQUAL, GREATER, LESS
from deductdb.execution.native.runtime.values.dictionary import Cell
from deductdb.execution.native.runtime.worker import APPLY, ORDER, SPILL, Worker
from deductdb.values import aggregates
from deductdb.values.compare import sort_key
from deductdb.values.evaluate import UserFunctions, WithFastPath, implementation
from deductdb.values.functions import USER_PREFIX
from deductdb.values.kinds import Failure, Value


class PythonCallbacks:
    def __init__(self, dictionary: ValueDictionary, functions: UserFunctions) -> None:
        self._dictionary = dictionary
        self._user_functions = functions
        self._functions: list[tuple[Callable[..., Value], Any]] = []
        self._aggregates: list[tuple[str, Define | Reduce]] = []
        self._spills: dict[int, list[Value]] = {}
        self._spill_numbers = count(1)

    def function(self, name: str, arity: int) -> int:
        """The number by which machine code calls a function."""
        self._functions.append((implementation(name, self._user_functions), c_int64 * arity))
        return len(self._functions) - 1

    def fast_path(self, name: str) -> tuple[int, int] | None:
        """That of a user's function, if it has one."""
        is_users = name.startswith(USER_PREFIX)
        function = self._user_functions[name.removeprefix(USER_PREFIX)] if is_users else None
        return function.fast_path() if isinstance(function, WithFastPath) else None

    def aggregate(self, function: str, where: Define | Reduce) -> int:
        """The number by which machine code names an aggregate, and its place for errors."""
        self._aggregates.append((function, where))
        return len(self._aggregates) - 1

    def serve(self, worker: Worker, request: int) -> int:
        first, second = worker.first, worker.second
        if request == APPLY:
            self._apply(worker, first, Cell(second), worker.third)
        elif request == ORDER:
            left, right = (
                sort_key(self._dictionary.read(first)),
                sort_key(self._dictionary.read(second)),
            )
            return LESS if left < right else GREATER if left > right else EQUAL
        elif request == SPILL:
            return self._spill(first, self._dictionary.read(second), worker.third)
        else:
            self._finish_total(worker, first, Cell(second), RunningTotal(worker.third))
        return 0

    def _apply(self, worker: Worker, number: int, out: Cell, operands: int) -> None:
        function, listed = self._functions[number]
        try:
            result = function(*map(self._dictionary.read, listed.from_address(operands)[:]))
        except Failure:
            return
        self._dictionary.write(worker, out, result)

    def _spill(self, number: int, value: Value, other: int) -> int:
        """Keeps an addend that a running total cannot hold, and gives the number of its list.

        That list also takes over the addends of the list numbered `other`, if there is one.
        """
        number = number or next(self._spill_numbers)
        self._spills.setdefault(number, []).extend([value, *self._spills.pop(other, ())])
        return number

    def _finish_total(self, worker: Worker, aggregate: int, out: Cell, total: RunningTotal) -> None:
        function, where = self._aggregates[aggregate]
        parts = [*self._spills.pop(total.spilled, ()), total.integers]
        if total.has_floats:
            parts += total.high, total.low
        try:
            self._dictionary.write(
                worker, out, aggregates.total_of_parts(function, parts, total.count)
            )
        except Failure as failure:
            raise aggregate_error(where, failure) from None
