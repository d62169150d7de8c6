"""Adaptive join ordering: the plan's order of a rule's joins is only the first guess.

A rule is ordered again from the real relations before it starts, if enough work is at stake. It
then runs on a budget of steps. When that is overdrawn, because a recursion has grown or because the
estimate was wrong, other orders are *tried*: each runs on the same input, on a small budget, and
its cost is projected from how far it came. The cheapest goes on, with a budget some times larger.
So trials take a bounded share of a rule's work, and a cheap rule has none.

Every order derives only true rows, and a set takes no harm from getting a row twice. So an order
may be stopped anywhere, and the next starts again from the top.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from math import prod

from deductdb.algebra import walk
from deductdb.algebra.plan import Project
from deductdb.cost.join_order import StatisticsOf
from deductdb.cost.statistics import Statistics
from deductdb.execution.context import Reordering, Stats, StepStats
from deductdb.execution.native.codegen.compiler import CompiledBranch, compile_branches
from deductdb.execution.native.codegen.sinks import Sink
from deductdb.execution.native.jit.engine import Effort
from deductdb.execution.native.measuring import RelationProfiler
from deductdb.execution.native.runtime.worker import GRACE, TRIAL_SHARE
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import Schedule, TaskSpec, WorkDone
from deductdb.immutable import entity, immutable

PLANNING_STEPS = 1_000_000
"""Sampling a rule's inputs, ordering it and compiling it take about as long as so many steps."""
LEAST_BUDGET = 2_000_000
_MOST_BUDGET = 2**56
_TOLERATED_ERROR = 2
_BUDGET_GROWTH = 3
_SHARE_FOR_TRIALS = 1 / 4
_SHARE_IF_AS_ESTIMATED = 1 / 16
_DEAREST_TRIED = 2
"""An order that is estimated at more than so many times the work at stake is not tried."""
_CLEAR_GAIN = 1.5
_LEAST_GAIN = 30
"""A round may have a single new row, and a few steps saved on that prove nothing."""
_UNLIKE_ORDERS = 4
_ROWS_WORTH_EFFORT = 20_000
"""The input rows per branch from which code is optimised. That takes three times as long to
compile, and runs a fifth faster."""


@entity
class RunningRule:
    """A branch in its current order."""

    branch: Project
    sink: Sink
    compiled: CompiledBranch | None = None
    effort: Effort = "least"
    budget: int = 0
    """The steps until its order is next looked at, or 0 for never."""
    spent: int = 0
    trial_seconds: float = 0

    @property
    def task(self) -> TaskSpec:
        assert self.compiled
        work = self.compiled.work
        return replace(work, budget=self.budget) if self.budget else work


@immutable
class _Trial:
    compiled: CompiledBranch
    done: WorkDone

    @property
    def cost(self) -> float:
        """The steps that it took for the current input, or would have taken."""
        done = self.done
        if done.finished:
            return done.recent_steps
        return done.recent_steps / done.share if done.share else done.recent_steps * TRIAL_SHARE


class AdaptiveJoins:
    """Orders and compiles the rules of one run."""

    def __init__(
        self, store: RelationStore, expected: Mapping[str, Statistics], stats: Stats | None
    ) -> None:
        self._store, self._expected, self._stats = store, expected, stats
        self._execution = store.execution
        self._profiler = RelationProfiler(store)

    def start(self, rules: Sequence[RunningRule], stats: StepStats | None) -> None:
        """Orders the rules for the real relations, gives them their budgets and compiles them."""
        for rule in rules:
            if not (replan := rule.branch.replan):
                continue
            cost, derived_rows = self._at_stake(rule.branch)
            if cost + derived_rows >= PLANNING_STEPS:
                self._reorder(rule, replan(self._profiler.inputs_of(rule.branch)), stats)
                cost = rule.branch.cost
            rule.budget = _budget(cost * _TOLERATED_ERROR)
        self.compile(rules)

    def _at_stake(self, branch: Project) -> tuple[float, int]:
        """The planned cost scaled to the real sizes, and the rows that this run derived for it."""
        scans = list(walk.scans(branch))
        sizes = {scan.relation: len(self._store.source(scan)[0]) for scan in scans}
        errors = (
            max(sizes[name], 1) / self._expected[name].rows
            for name in (scan.relation for scan in scans)
            if name in self._expected
        )
        derived = sum(rows for name, rows in sizes.items() if name in self._store.derived)
        return branch.cost * prod(errors), derived

    def compile(self, rules: Sequence[RunningRule]) -> None:
        """Cheaply, unless a rule is expected to run long or has done so.

        A rule without a budget is never looked at again, so there the size of its inputs decides.
        """
        unwatched = [rule.branch for rule in rules if not rule.budget]
        large = self._store.input_rows(unwatched) > _ROWS_WORTH_EFFORT * len(unwatched)
        batches: dict[Effort, list[RunningRule]] = {"least": [], "loops": []}
        for rule in rules:
            hot = rule.budget >= _budget(PLANNING_STEPS) if rule.budget else large
            batches["loops" if hot else "least"].append(rule)
        for effort, batch in batches.items():
            self._compile_rules(batch, effort)

    def _compile_rules(self, rules: Sequence[RunningRule], effort: Effort) -> None:
        branches = [(rule.branch, rule.sink) for rule in rules]
        compiled = compile_branches(branches, self._store, effort, self._stats) if rules else ()
        for rule, each in zip(rules, compiled, strict=True):
            rule.compiled, rule.effort = each, effort

    def finish(self, rule: RunningRule, done: WorkDone, stats: StepStats | None) -> None:
        """Takes an overdrawn rule to the end of its current input, in whichever order it takes."""
        while not done.finished and not self.reconsider(rule, done, stats):
            assert rule.compiled
            done = self._try(rule, rule.compiled, rule.budget).done
            rule.spent += done.steps if done.finished else 0

    def reconsider(self, rule: RunningRule, done: WorkDone, stats: StepStats | None) -> bool:
        """Chooses the order and the budget of an overdrawn rule. True if a trial did its work."""
        assert rule.compiled and rule.branch.replan
        rule.spent += done.steps
        if rule.effort == "least":
            self._compile_rules([rule], "loops")
        best = _Trial(rule.compiled, done)
        trial_budget = rule.spent // 2
        for number, branch in enumerate(self._challengers(rule, max(rule.spent, best.cost))):
            if not number and done.recent_steps < trial_budget:
                # It spent its budget in earlier rounds, and has to show what this one costs.
                best = self._try(rule, rule.compiled, trial_budget)
            (compiled,) = compile_branches([(branch, rule.sink)], self._store, "loops", self._stats)
            trial = self._try(rule, compiled, min(trial_budget, best.cost / TRIAL_SHARE))
            informed = trial.done.finished or trial.done.share
            if informed and trial.cost * _CLEAR_GAIN + _LEAST_GAIN < best.cost:
                best = trial
                if trial.done.finished:
                    break
        rule.compiled = best.compiled
        self._reorder(rule, best.compiled.branch, stats)
        ahead = 0 if best.done.finished else min(best.cost, rule.spent * GRACE)
        rule.budget = _budget(rule.spent * _BUDGET_GROWTH + ahead)
        return best.done.finished

    def _challengers(self, rule: RunningRule, at_stake: float) -> Iterator[Project]:
        """The order for the real relations, then others while their share of the work lasts."""
        current = rule.branch
        assert current.replan
        statistics = self._profiler.inputs_of(current)
        planned = current.replan(statistics)
        if planned != current:
            yield planned
        share = _SHARE_FOR_TRIALS if at_stake > planned.cost else _SHARE_IF_AS_ESTIMATED
        deadline = self._execution.steps() + at_stake * share
        seen = [current, planned]
        others = _other_orders(current, statistics)
        while self._execution.steps() + PLANNING_STEPS <= deadline and (
            other := next(others, None)
        ):
            deadline -= PLANNING_STEPS / 2
            if other not in seen and other.cost <= _DEAREST_TRIED * max(at_stake, planned.cost):
                seen.append(other)
                deadline -= PLANNING_STEPS / 2
                yield other

    def _try(self, rule: RunningRule, compiled: CompiledBranch, budget: float) -> _Trial:
        task = replace(compiled.work, budget=int(budget) + 1)
        schedule = Schedule([task], timed=self._stats is not None)
        self._execution.execute(schedule)
        rule.trial_seconds += sum(schedule.seconds())
        return _Trial(compiled, schedule.work_done(0))

    def _reorder(self, rule: RunningRule, branch: Project, stats: StepStats | None) -> None:
        if stats and branch != rule.branch:
            stats.reorderings.append(Reordering(branch, rule.spent))
        rule.branch = branch


def _budget(steps: float) -> int:
    return LEAST_BUDGET + int(min(_MOST_BUDGET, steps))


def _other_orders(branch: Project, statistics: StatisticsOf) -> Iterator[Project]:
    """Some intermediate result of a branch was larger than estimated, but it is not known which.

    By turns, these orders avoid all that the orders so far have, and a single one of the branch's.
    """
    replan = branch.replan
    assert replan

    def unlike() -> Iterable[Project]:
        avoided = set(branch.prefixes)
        for _ in range(_UNLIKE_ORDERS):
            other = replan(statistics, avoided=avoided)
            yield other
            if avoided.issuperset(other.prefixes):
                return
            avoided.update(other.prefixes)

    near = (replan(statistics, avoided={prefix}) for prefix in branch.prefixes)
    return filter(None, chain.from_iterable(zip_longest(unlike(), near)))
