"""One run of a workload by each of the other engines. Loading counts; imports do not."""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.measure import Measurement, in_fresh_process, row_checksum, run_command, timed
from benchmarks.workloads.catalog import Workload, digest


def installed(peer: str) -> bool:
    if peer in ("souffle", "interpreter", "interpreter-rows"):
        return shutil.which("souffle") is not None
    return peer == "sqlite" or find_spec(peer) is not None


def run_for_size(command: list[str | Path], workload: Workload, timeout: float) -> Measurement:
    """Measures a command whose output ends with the answer."""
    run = run_command(command, workload.folder, timeout)
    return replace(run, answer=int(run.answer.split()[-1]))


def run_for_rows(
    command: list[str | Path], workload: Workload, timeout: float, as_souffle: bool = True
) -> Measurement:
    """Measures a command that writes RESULT.csv. The answer is the checksum of its rows."""
    output = workload.folder / f"{workload.result}.csv"
    try:
        run = run_command(command, workload.folder, timeout)
        with output.open(encoding="utf-8", newline="") as file:
            if as_souffle:
                rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            else:
                next(rows := csv.reader(file))
            return replace(run, answer=row_checksum(rows))
    finally:
        output.unlink(missing_ok=True)


def souffle_binary(workload: Workload, threads: int) -> Path:
    """Built apart for each number of threads, since the code for one has no parallel loops."""
    program = workload.folder / "souffle.dl"
    version = subprocess.check_output(["souffle", "--version"], text=True)
    binary = (
        workload.folder.parent / "souffle" / f"{digest(version + program.read_text())}_{threads}"
    )
    if not binary.exists():
        print(f"{workload.name}: compiling with souffle -j{threads}", file=sys.stderr)
        binary.parent.mkdir(exist_ok=True)
        subprocess.run(["souffle", "--no-warn", f"-j{threads}", "-o", binary, program], check=True)
    return binary


def souffle(workload: Workload, timeout: float, threads: int) -> Measurement:
    return run_for_size([souffle_binary(workload, threads), f"-j{threads}"], workload, timeout)


def interpreter(workload: Workload, timeout: float, threads: int) -> Measurement:
    return run_for_size(["souffle", "--no-warn", f"-j{threads}", "souffle.dl"], workload, timeout)


def interpreter_rows(workload: Workload, timeout: float, threads: int) -> Measurement:
    command = ["souffle", "--no-warn", f"-j{threads}", "souffle-rows.dl"]
    return run_for_rows(command, workload, timeout)


def duckdb(workload: Workload, timeout: float) -> Measurement:
    return in_fresh_process(_duckdb, workload, timeout=timeout)


def _duckdb(workload: Workload) -> int:
    import duckdb

    tables = workload.tables()
    with timed(), duckdb.connect() as db:
        _load_duckdb(db, workload, tables)
        return db.execute(workload.sql).fetchone()[0]


def _load_duckdb(db: Any, workload: Workload, tables: dict[str, dict[str, str]]) -> None:
    db.execute("SET enable_progress_bar = false")
    for table, types in tables.items():
        db.execute(
            f"CREATE TABLE \"{table}\" AS FROM read_csv(?, columns = {types}, delim = '\t',"
            " header = false, quote = '', auto_detect = false)",
            [str(workload.folder / f"{table}.facts")],
        )


def duckdb_checksum(workload: Workload) -> tuple[int, int]:
    import duckdb

    with duckdb.connect() as db:
        _load_duckdb(db, workload, workload.tables())
        batches = iter(partial(db.execute(workload.sql_for_rows).fetchmany, 10_000), [])
        return row_checksum(chain.from_iterable(batches))


def sqlite(workload: Workload, timeout: float) -> Measurement:
    return in_fresh_process(_sqlite, workload, timeout=timeout)


def _sqlite(workload: Workload) -> int:
    with timed():
        db = sqlite3.connect(workload.database)
        db.execute("PRAGMA temp_store = MEMORY")
        return db.execute(workload.sql).fetchone()[0]


def sqlite_checksum(workload: Workload) -> tuple[int, int]:
    db = sqlite3.connect(workload.database)
    db.execute("PRAGMA temp_store = MEMORY")
    return row_checksum(db.execute(workload.sql_for_rows))


def clingo(workload: Workload, timeout: float) -> Measurement:
    with open(workload.folder / "clingo.lp", "w", encoding="utf-8") as file:
        file.write(workload.rules.replace(", !", ", not "))
        for table in workload.tables():
            rows = (json.dumps(row, ensure_ascii=False)[1:-1] for row in workload.rows(table))
            file.writelines(f"{table}({row}).\n" for row in rows)
    return in_fresh_process(_clingo, workload, timeout=timeout)


def _clingo(workload: Workload) -> int:
    return sum(1 for _ in _clingo_atoms(workload))


def clingo_checksum(workload: Workload) -> tuple[int, int]:
    from clingo import SymbolType

    return row_checksum(
        [each.string if each.type == SymbolType.String else each for each in atom.symbol.arguments]
        for atom in _clingo_atoms(workload)
    )


def _clingo_atoms(workload: Workload) -> Iterator[Any]:
    """Grounding alone decides a stratified program."""
    import clingo

    with timed():
        control = clingo.Control()
        control.load(str(workload.folder / "clingo.lp"))
        control.ground()
    arity = workload.arities[workload.result]
    yield from control.symbolic_atoms.by_signature(workload.result, arity)
