"""Keeps the answer of a plan up to date."""

from deductdb.algebra.plan import Plan
from deductdb.analysis.core import Goal
from deductdb.errors import EvaluationError
from deductdb.execution.answer import Answer
from deductdb.execution.context import Context
from deductdb.execution.native.executor import NativeExecutor
from deductdb.incremental.changes import Journal
from deductdb.incremental.differences import NO_ROWS, Difference, difference_of


class MaintainedAnswer:
    goal: Goal

    def __init__(self, journal: Journal) -> None:
        self._executor = NativeExecutor(journal.store)
        self._answer: Answer | None = None

    def __len__(self) -> int:
        return len(self.snapshot())

    def snapshot(self) -> Answer:
        return self._answer or NO_ROWS

    def refresh(self, plan: Plan, context: Context) -> Difference:
        """Needs the snapshot that the plan was made in. The first call reports no change."""
        try:
            [answer] = self._executor.run(plan, context)
        except EvaluationError:
            if not plan.fallback:
                raise
            [answer] = self._executor.run(plan.fallback(), context)
        goal = plan.goals[0]
        if self._answer is None:
            difference = Difference(NO_ROWS, NO_ROWS, goal, goal)
        else:
            difference = Difference(*difference_of(self._answer, answer), goal, self.goal)
        self._answer, self.goal = answer, goal
        return difference

    def close(self) -> None:
        self._answer = None
