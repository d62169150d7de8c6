"""Whether a plan is worth trying in SQL, judged by the rows that it is sure to read."""

import math
from dataclasses import dataclass

from deductdb.algebra import walk
from deductdb.algebra.plan import Closure, Define, Plan, Values
from deductdb.execution.sql.access import accesses_of_step
from deductdb.storage.store import Store

_FEW_ROWS = 20_000
_FEW_ROWS_TO_RECURSE_ON = 1000
_ROWS_WORTH_A_START = 200_000
_FILTERED_PER_ROW_USED = 20
"""The database rejects this many rows in the time that it takes to store or index one."""
_LOADED_PER_ROW_USED = 8
"""The native executor loads this many."""

_SECONDS_TO_START = 0.1
_SECONDS_TO_COMPILE_A_BRANCH = 0.015
_SECONDS_TO_LOAD_A_ROW = {"sqlite": 0.3e-6, "postgresql": 1.5e-6}


@dataclass(frozen=True, slots=True)
class Costs:
    favours_sql: bool
    reason: str
    native_seconds: float
    """About what loading and compiling would take, which is the time that SQL is given."""
    runs_in_sql: float = math.inf
    """After this many runs it pays to load the tables, since the native executor keeps them."""


@dataclass(slots=True)
class _RowCounts:
    """Estimated rows, by what SQL does with them."""

    driving: int = 0
    """Each of these is joined or stored."""
    prepared: int = 0
    """Copied or indexed before a search can begin."""
    filtered: int = 0
    branches: int = 0
    recursive: bool = False


def costs_of(plan: Plan, store: Store) -> Costs:
    reading = _row_counts(plan, store)
    loaded = sum(table.size for table in plan.tables.values())
    seconds = (
        _SECONDS_TO_START
        + _SECONDS_TO_COMPILE_A_BRANCH * reading.branches
        + _SECONDS_TO_LOAD_A_ROW[store.dialect] * loaded
    )
    used = reading.driving + reading.prepared + reading.filtered // _FILTERED_PER_ROW_USED
    fallback = f"native takes over after {seconds:.1f} s"
    if used * _LOADED_PER_ROW_USED < loaded:
        return Costs(True, f"it needs few of about {loaded:,} rows; {fallback}", seconds)
    if reading.recursive and reading.driving > _FEW_ROWS_TO_RECURSE_ON:
        return Costs(False, f"it recurses on all of about {reading.driving:,} rows", seconds)
    if used > _FEW_ROWS:
        return Costs(False, f"it reads about {used:,} rows that no index narrows", seconds)
    runs = _ROWS_WORTH_A_START / used if used > _FEW_ROWS_TO_RECURSE_ON else math.inf
    return Costs(True, f"it reads too few rows to repay compiling; {fallback}", seconds, runs)


def _row_counts(plan: Plan, store: Store) -> _RowCounts:
    reading = _RowCounts()
    driving: set[str] = set()
    prepared: set[str] = set()
    for step in plan.steps:
        reading.recursive |= not isinstance(step, Define) or isinstance(step.source, Closure)
        if isinstance(step, Define) and isinstance(step.source, Closure):
            reading.branches += 2
            driving.update(scan.relation for scan in walk.scans(step))
        for branch in (each for define in walk.defines(step) for each in walk.branches(define)):
            reading.branches += 1
            reading.driving += len(branch.rows) if isinstance(branch, Values) else 0
        for access in accesses_of_step(step):
            name = access.scan.relation
            table = plan.tables.get(name)
            if table is None or access.is_served_by(table):
                continue
            if not access.keys:
                driving.add(name)
            elif access.repeated or store.in_memory(table):
                prepared.add(name)
            else:
                reading.filtered += table.size
    for name, table in plan.tables.items():
        reading.driving += table.size * (name in driving)
        reading.prepared += table.size * (name in prepared - driving)
    return reading
