"""Expressions and aggregates that SQLite computes by calling deductdb's own Python code."""

import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial

from deductdb.algebra.plan import Define, Reduce
from deductdb.execution.limits import aggregate_error
from deductdb.execution.sql.dialects.sqlite import SqliteDialect
from deductdb.execution.sql.fragments import joined
from deductdb.execution.sql.monitor import Monitor
from deductdb.execution.sql.refusals import NO_LISTS, Unsupported
from deductdb.execution.sql.terms import Kind, Term, formula, places
from deductdb.immutable import immutable
from deductdb.values.aggregates import AGGREGATES, Accumulator, accumulator
from deductdb.values.compare import COMPARISONS
from deductdb.values.evaluate import Evaluator, UserFunctions, compile_expression
from deductdb.values.expressions import Call, Expression, Variable, variable_names, walk
from deductdb.values.functions import LIST_FUNCTIONS
from deductdb.values.kinds import Failure, Value
from deductdb.values.nested import COMPOUND_TYPES

_FAILED = os.urandom(16)
"""The value of a call that failed. The statement drops rows that hold it."""
_INLINE = frozenset({*COMPARISONS, "and", "or", "not", "is_null", "date_if_midnight"})
_ARITHMETIC = frozenset({"+", "-", "*", "/", "div", "mod", "abs"})
_MOST_SHORTCUT_OPERATORS = 4
_LARGEST_SHORTCUT = 12
_WORK_OF_A_CALL = 50
_REMEMBERED_CALLS = 32


@immutable
class AggregateCall:
    function: str
    where: Define | Reduce


Callback = Call | AggregateCall


class CallbackDialect(SqliteDialect):
    """SQLite with callbacks: only comparisons and plain arithmetic are written as SQL."""

    fails_statement = False

    def __init__(self) -> None:
        self.callbacks: list[Callback] = []

    def _number(self, callback: Callback) -> int:
        self.callbacks.append(callback)
        return len(self.callbacks) - 1

    def in_python(self, call: Call, operand: Callable[..., Term]) -> Term | None:
        if all(part.function in _INLINE for part in walk(call) if isinstance(part, Call)):
            return None
        if any(isinstance(part, Call) and part.function in LIST_FUNCTIONS for part in walk(call)):
            raise Unsupported(NO_LISTS)
        operands = [operand(Variable(name)) for name in variable_names(call)]
        arguments = ", ".join(filter(None, [str(self._number(call)), places(len(operands))]))
        python = formula(f"deductdb_call({arguments})", Kind.ANY, *operands)
        if python.size > _LARGEST_SHORTCUT or not _is_plain_arithmetic(call):
            return python
        return self._shortcut(call, operand, python)

    def _shortcut(self, call: Call, operand: Callable[..., Term], python: Term) -> Term:
        """SQLite's own arithmetic wherever that is exact, which is several times as fast."""

        def plain(part: Expression) -> Term:
            if isinstance(part, Call):
                return self.call(part.function, [*map(plain, part.arguments)])
            return operand(part)

        term = plain(call)
        if not term.guards:
            return python
        guards = Term(joined(" OR ", term.guards), Kind.TEST, size=term.size * len(term.guards))
        exact = replace(term, guards=())
        return formula("CASE WHEN {0} THEN {1} ELSE {2} END", Kind.ANY, guards, python, exact)

    def succeeded(self, term: Term) -> Term:
        return formula(f"{{0}} IS NOT x'{_FAILED.hex()}'", Kind.TEST, term)

    def needs_splitter(self, kind: Kind) -> bool:
        return False

    def total(self, function: str, value: Term, splitter: Term, where: Define | Reduce) -> Term:
        total = formula(
            f"deductdb_total({self._number(AggregateCall(function, where))}, {{0}})",
            Kind.ANY,
            value,
        )
        return (
            total if AGGREGATES[function].divides else formula("coalesce({0}, 0)", Kind.ANY, total)
        )


def _is_plain_arithmetic(call: Call) -> bool:
    names = [part.function for part in walk(call) if isinstance(part, Call)]
    return len(names) <= _MOST_SHORTCUT_OPERATORS and _ARITHMETIC.issuperset(names)


class Callbacks:
    """The Python side of the statements of one run."""

    def __init__(
        self,
        driver: sqlite3.Connection,
        monitor: Monitor,
        parameters: Mapping[str, Value],
        functions: UserFunctions,
    ) -> None:
        self.failed = False
        self._monitor = monitor
        self._compile = partial(compile_expression, parameters=parameters, functions=functions)
        self._compiled: dict[int, tuple[Sequence[Callback], list[Evaluator | AggregateCall]]] = {}
        self._current: list[Evaluator | AggregateCall] = []
        self._entered = 0
        # A computed column is written out at each use, but is evaluated once for a row.
        self._call = lru_cache(_REMEMBERED_CALLS, typed=True)(self._evaluate)
        driver.create_function("deductdb_call", -1, self._call)  # type: ignore[arg-type]
        driver.create_aggregate("deductdb_total", 2, partial(_SqliteAggregate, self))  # type: ignore[arg-type]

    def install(self, callbacks: Sequence[Callback]) -> None:
        """Installs the callbacks of the statement that is about to run."""
        if id(callbacks) not in self._compiled:
            self._compiled[id(callbacks)] = (
                callbacks,
                [
                    each
                    if isinstance(each, AggregateCall)
                    else self._compile(each, variable_names(each))
                    for each in callbacks
                ],
            )
        self._current = self._compiled[id(callbacks)][1]
        self._call.cache_clear()
        self._entered = 0

    def was_interrupted(self) -> bool:
        """Whether a signal ended a callback before it could record the exception."""
        return self._call.cache_info().misses > self._entered

    def _evaluate(self, number: int, *values: Value) -> Value:
        try:
            self._entered += 1
            if _FAILED in values:
                return _FAILED
            result = self._current[number](values)  # type: ignore[operator]
            if isinstance(result, str | bytes):
                self._monitor.charge(_WORK_OF_A_CALL + len(result))
            elif type(result) in COMPOUND_TYPES:
                raise Unsupported(NO_LISTS)
            elif isinstance(result, Decimal):
                raise Unsupported("a function gave a decimal, and SQLite has no exact decimals")
            else:
                self._monitor.work += _WORK_OF_A_CALL
            return result
        except Failure:
            self.failed = True
            return _FAILED
        except BaseException as error:
            self._monitor.stopped_by = error
            raise

    def total(self, number: int) -> AggregateCall:
        total = self._current[number]
        assert isinstance(total, AggregateCall)
        return total

    def finish(self, total: AggregateCall, inputs: Accumulator) -> Value:
        try:
            return inputs.result()
        except Failure as failure:
            self._monitor.stopped_by = self._monitor.stopped_by or aggregate_error(
                total.where, failure
            )
            raise


class _SqliteAggregate:
    """One group's aggregate, in the form that the driver asks for."""

    def __init__(self, callbacks: Callbacks) -> None:
        self._callbacks = callbacks
        self._state: tuple[AggregateCall, Accumulator] | None = None

    def step(self, number: int, value: Value) -> None:
        if self._state is None:
            total = self._callbacks.total(number)
            self._state = total, accumulator(total.function)
        self._state[1].add(value)

    def finalize(self) -> Value:
        return self._callbacks.finish(*self._state) if self._state else None
