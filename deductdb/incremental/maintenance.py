"""Keeps the answer of a plan up to date, whatever becomes of its rules or of a refresh."""

from dataclasses import replace

from deductdb.algebra.plan import Plan
from deductdb.analysis.core import Goal
from deductdb.errors import EvaluationError, ProgramError
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.native.answer import NativeAnswer
from deductdb.execution.native.context import ExecutionContext
from deductdb.execution.native.dictionary import ValueDictionary
from deductdb.execution.native.relations import Relation
from deductdb.execution.native.tables import small_integers
from deductdb.immutable import immutable
from deductdb.incremental.changes import Journal
from deductdb.incremental.dataflow import Dataflow, Outgrown
from deductdb.incremental.differences import NO_ROWS, Difference, difference_of
from deductdb.incremental.relations import LiveRelation

_TOLERATED_GARBAGE = 100_000


@immutable
class _Published:
    """What readers see. A refresh takes effect by replacing it, in one assignment."""

    plan: Plan
    context: Context
    dictionary: ValueDictionary
    values_at_start: int
    rows: LiveRelation
    in_order: Relation | None
    dataflow: Dataflow | None
    """None while a refresh is under way, and so after one that failed. `rows` may then be ahead."""


class MaintainedAnswer:
    """One thread at a time may use it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._published: _Published | None = None

    @property
    def goal(self) -> Goal:
        assert self._published
        return self._published.plan.goals[0]

    def __len__(self) -> int:
        return len(self._restored().rows.rows)

    def snapshot(self) -> Answer:
        """A copy, which later refreshes leave as it is."""
        state = self._restored()
        rows = state.in_order
        if rows is None:
            with state.dictionary.lock, _execution(state) as execution:
                rows = state.rows.rows.as_rows(execution)
        return NativeAnswer(rows, state.dictionary).leading(len(self.goal.columns))

    def _restored(self) -> _Published:
        state = self._published
        assert state
        if state.dataflow is None:
            with state.dictionary.lock, _execution(state) as execution:
                state.rows.undo(execution)
        return state

    def refresh(self, plan: Plan, context: Context) -> Difference:
        """Needs the snapshot that the plan was made in. The first call reports no change."""
        state = self._published
        if state and state.dataflow and _still_suits(state, plan, context):
            try:
                with state.dictionary.lock:
                    return self._advance(state, state.dataflow, plan, context)
            except Outgrown:
                pass
            except EvaluationError:
                if not plan.fallback:
                    raise
            except MemoryError:
                raise state.dataflow.workspace.execution.out_of_memory() from None
        del state
        return self._rebuild(plan, context)

    def _advance(
        self, state: _Published, dataflow: Dataflow, plan: Plan, context: Context
    ) -> Difference:
        goal, deltas = plan.goals[0], dataflow.poll()
        difference = Difference(NO_ROWS, NO_ROWS, goal, goal)
        if deltas or context.parameters != state.context.parameters or plan is not state.plan:
            kept = state.dictionary, state.values_at_start, state.rows
            dataflow.settle()
            self._published = _Published(state.plan, state.context, *kept, state.in_order, None)
            if dataflow.advance(deltas, context.parameters):
                rows = _logged(dataflow.workspace.execution, state.rows, goal)
                difference = Difference(*rows, goal, goal)
            self._published = _Published(plan, context, *kept, dataflow.last.in_order, dataflow)
            dataflow.settle()
        return difference

    def _rebuild(self, plan: Plan, context: Context) -> Difference:
        old, goal = self._published and self._restored(), plan.goals[0]
        if old and old.dataflow:
            # Its other relations are freed before the new ones are made.
            old.dataflow.settle()
            self._published = old = replace(old, dataflow=None)
        if old and not _has_much_garbage(old):
            dictionary, values = old.dictionary, old.values_at_start
        else:
            dictionary, values = ValueDictionary(small_integers(plan)), 0
        with dictionary.lock:
            dataflow = self._build(plan, dictionary, context)
            in_order = dataflow.last.in_order
            kept = dictionary, values or len(dictionary), dataflow.goal
            new = _Published(plan, context, *kept, in_order, dataflow)
            rows = self._between(old, new) if old else (NO_ROWS, NO_ROWS)
        self._published = new
        return Difference(*rows, goal, old.plan.goals[0] if old else goal)

    def _build(self, plan: Plan, dictionary: ValueDictionary, context: Context) -> Dataflow:
        with ExecutionContext(dictionary, context):  # It turns a MemoryError into a LimitError.
            try:
                return Dataflow(self._journal, plan, dictionary, context)
            except EvaluationError as error:
                if not plan.fallback:
                    raise
                try:
                    return Dataflow(self._journal, plan.fallback(), dictionary, context)
                except (EvaluationError, ProgramError):
                    raise error from error.__cause__

    def _between(self, old: _Published, new: _Published) -> tuple[Answer, Answer]:
        goal = new.plan.goals[0]
        with _execution(new) as execution:
            if old.dictionary is new.dictionary and old.rows.can_hold(new.rows.rows):
                old.rows.log_difference(execution, new.rows.rows.as_rows(execution))
                return _logged(execution, old.rows, goal)
            rows = NativeAnswer(new.rows.rows.as_rows(execution), new.dictionary)
        return difference_of(self.snapshot(), rows.leading(len(goal.columns)))

    def close(self) -> None:
        self._published = None


def _execution(state: _Published) -> ExecutionContext:
    return ExecutionContext(state.dictionary, state.context)


def _still_suits(state: _Published, plan: Plan, context: Context) -> bool:
    if context.functions is not state.context.functions or _has_much_garbage(state):
        return False
    # Any change to the schema or the clauses makes a new plan, also one that is of no concern here.
    return plan is state.plan or (
        plan.program == state.plan.program
        and _kinds(context) == _kinds(state.context)
        and _spelled(plan) == _spelled(state.plan)
    )


def _kinds(context: Context) -> dict[str, type]:
    return {name: type(value) for name, value in context.parameters.items()}


def _spelled(plan: Plan) -> str:
    """Tells apart programs that differ only as 1 does from 1.0."""
    return repr(plan.program and plan.program.definitions)


def _has_much_garbage(state: _Published) -> bool:
    """A dictionary only grows. Starting again once it has doubled costs little for each value."""
    return len(state.dictionary) > 2 * state.values_at_start + _TOLERATED_GARBAGE


def _logged(execution: ExecutionContext, rows: LiveRelation, goal: Goal) -> tuple[Answer, Answer]:
    """The rows that the logs hold, as added and removed."""
    added, removed = (
        NativeAnswer(rows.listed(execution, log), execution.dictionary) if log else NO_ROWS
        for log in (rows.added, rows.removed)
    )
    if (shown := len(goal.columns)) < len(rows.rows.may_hold_floats):
        # A row whose hidden sort key has changed is still the same row.
        return difference_of(removed.leading(shown), added.leading(shown))
    return added, removed
