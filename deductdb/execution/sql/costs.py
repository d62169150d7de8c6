"""Whether a plan is worth trying in SQL, by the cost model's estimate of the rows it touches."""

import math

from deductdb.algebra import walk
from deductdb.algebra.plan import Closure, Define, Plan, Project, RollUp, Step
from deductdb.cost.cardinality import ROUNDS
from deductdb.cost.statistics import roughly
from deductdb.immutable import immutable
from deductdb.storage.store import Store

_FEW_TOUCHED = 60_000
_FEW_TOUCHED_IN_RECURSION = 10_000
"""Estimates for recursions are less sure, and SQL is at its slowest in them."""
_NEGLIGIBLE = 3000
_TOUCHED_WORTH_A_START = 600_000
_LOADED_PER_ROW_TOUCHED = 2
"""The native executor loads this many rows in the time that the database touches one."""
_COPYING_A_ROW = 2

_SECONDS_TO_START = 0.1
_SECONDS_TO_COMPILE_A_BRANCH = 0.015
_SECONDS_TO_LOAD_A_ROW = {"sqlite": 0.3e-6, "postgresql": 1.5e-6}


@immutable
class Costs:
    favours_sql: bool
    reason: str
    native_seconds: float
    """About what loading and compiling would take, which is the time that SQL is given."""
    runs_in_sql: float = math.inf
    """After this many runs it pays to load the tables, since the native executor keeps them."""


def costs_of(plan: Plan, store: Store) -> Costs:
    loaded = sum(table.size for table in plan.tables.values())
    copied = sum(table.size for table in plan.tables.values() if store.in_memory(table))
    touched = _COPYING_A_ROW * copied + sum(_touched(step, plan) for step in plan.steps)
    defines = [define for step in plan.steps for define in walk.defines(step)]
    seconds = (
        _SECONDS_TO_START
        + _SECONDS_TO_COMPILE_A_BRANCH * sum(len(walk.branches(each)) or 2 for each in defines)
        + _SECONDS_TO_LOAD_A_ROW[store.dialect] * loaded
    )
    fallback = f"native takes over after {seconds:.1f} s"
    if touched * _LOADED_PER_ROW_TOUCHED < loaded:
        return Costs(True, f"it needs few of about {loaded:,} rows; {fallback}", seconds)
    recursive = any(not isinstance(step, Define) or _closure(step) for step in plan.steps)
    if touched > (_FEW_TOUCHED_IN_RECURSION if recursive else _FEW_TOUCHED):
        reason = f"it touches about {roughly(touched):,} rows, and its tables have {loaded:,}"
        return Costs(False, reason, seconds)
    runs = _TOUCHED_WORTH_A_START / touched if touched > _NEGLIGIBLE else math.inf
    return Costs(True, f"it reads too few rows to repay compiling; {fallback}", seconds, runs)


def _closure(step: Step) -> Closure | None:
    return step.source if isinstance(step, Define) and isinstance(step.source, Closure) else None


def _rows(relation: str, plan: Plan) -> float:
    """A plan that was built by hand has no estimates."""
    if relation in plan.statistics:
        return plan.statistics[relation].rows
    return sum(table.size for table in plan.tables.values())


def _touched(step: Step, plan: Plan) -> float:
    if closure := _closure(step):
        edges = (_rows(scan.relation, plan) for scan in walk.closure_inputs(closure))
        return ROUNDS * _COPYING_A_ROW * sum(edges)
    if isinstance(step, RollUp):
        # Most of its branches are for groups named by null, which seldom exist.
        groups = (_rows(member.groups, plan) for member in step.members)
        return ROUNDS * sum(groups)
    branches = (branch for define in walk.defines(step) for branch in walk.branches(define))
    return sum(each.cost if isinstance(each, Project) else len(each.rows) for each in branches)
