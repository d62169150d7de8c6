"""One run of a workload by deductdb, in each of the ways that are reported."""

import tempfile
from dataclasses import replace

from benchmarks.measure import (
    Measurement,
    deductdb_command,
    import_deductdb,
    in_fresh_process,
    row_checksum,
    run_command,
    timed,
)
from benchmarks.workloads.catalog import Workload
from benchmarks.workloads.peers import run_for_rows, run_for_size

_TRIVIAL_PROGRAM = "e(1, 2). e(2, 3). p(X, Z) :- e(X, Y), e(Y, Z)."


def library(workload: Workload, timeout: float) -> Measurement:
    """From `connect` to the count, under default settings and with deductdb's own imports."""
    return in_fresh_process(_library, workload, timeout=timeout)


def _library(workload: Workload) -> int:
    deductdb = import_deductdb()
    with timed():
        db = deductdb.connect(workload.database, readonly=True)
        db.load(workload.folder / "rules.dl")
        [(size,)] = db.query("size(N)")
    return size


def library_checksum(workload: Workload) -> tuple[int, int]:
    with import_deductdb().connect(workload.database, readonly=True) as db:
        db.load(workload.folder / "rules.dl")
        return row_checksum(db.query(workload.query))


def evaluation(
    workload: Workload, timeout: float, threads: int, closure: str = "auto"
) -> Measurement:
    """The time in the plan's steps alone, without loading or code generation."""
    run = in_fresh_process(_evaluation, workload, threads, closure, timeout=timeout)
    size, seconds = run.answer
    return replace(run, answer=size, seconds=seconds)


def _evaluation(workload: Workload, threads: int, closure: str) -> tuple[int, float]:
    import deductdb

    with deductdb.connect(
        workload.database, readonly=True, engine="native", threads=threads, closure=closure
    ) as db:
        db.load(workload.folder / "rules.dl")
        result = db.query("size(N)", stats=True)
        [(size,)] = result
        in_steps = sum(step.seconds for step in result.stats.steps)
        return size, in_steps - result.stats.compile_seconds


def process(workload: Workload, timeout: float) -> Measurement:
    command = deductdb_command("run", "program.dl", "--db", "facts.db", "--format", "csv")
    return run_for_size(command, workload, timeout)


def souffle_dialect(workload: Workload, timeout: float) -> Measurement:
    return run_for_size(deductdb_command("souffle", "souffle.dl"), workload, timeout)


def process_rows(workload: Workload, timeout: float) -> Measurement:
    output = ("--output", f"{workload.result}.csv", "--no-formula-guard")
    command = deductdb_command("run", "rows.dl", "--db", "facts.db", *output)
    return run_for_rows(command, workload, timeout, as_souffle=False)


def souffle_dialect_rows(workload: Workload, timeout: float) -> Measurement:
    return run_for_rows(deductdb_command("souffle", "souffle-rows.dl"), workload, timeout)


def idle_process_bytes() -> int:
    """The peak memory of the command on a trivial native query."""
    _warm_up()
    with tempfile.NamedTemporaryFile("w", suffix=".dl") as program:
        print(_TRIVIAL_PROGRAM, "?- p(X, Z).", file=program, flush=True)
        return run_command(deductdb_command("run", program.name, "--engine", "native")).peak_bytes


def idle_bytes() -> int:
    """The peak memory of `library` on a trivial native query."""
    _warm_up()
    return in_fresh_process(_trivial_query).peak_bytes


def _warm_up() -> None:
    """Leaves the caches that any first use fills."""
    in_fresh_process(_trivial_query)


def _trivial_query() -> None:
    with import_deductdb().connect(engine="native") as db:
        db.execute(_TRIVIAL_PROGRAM)
        assert list(db.query("p(X, Z)")) == [(1, 3)]
