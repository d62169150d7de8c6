"""Large recursions in one process and on local workers: memory, rounds, bytes and time.

Each workload is scaled until one process needs over 1 GB. Its tables are made on the first run,
which takes some minutes, and kept.
"""

import argparse
import shutil
import sqlite3
import time
import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psutil

import deductdb
from benchmarks.measure import (
    agreed,
    hardware,
    in_fresh_process,
    peak_bytes,
    print_table,
)
from benchmarks.workloads import catalog

SCALES = {"andersen": 25, "cspa": 85, "liveness": 105}
CHECKSUM = """
checksum(H, count()) :- {result}(A, B), H = (A * 7919 + B) mod 1000003 * (B + 1) mod 1021.
"""
"""The rows are too many to compare one by one, so this counts them by a hash."""
WARM_UP = "e(1, 2). e(2, 3). p(X, Y) :- e(X, Y). p(X, Z) :- p(Y, X), p(Y, Z), X < Z."
MB = 10**6


@dataclass(frozen=True)
class Run:
    rows: int
    checksum: int
    seconds: float
    rounds: int
    barriers: int
    bytes_sent: int
    client_peak: int
    above_idle: list[int]
    """The peak of this process, and then of each worker."""


def run(database: Path, rules: str, workers: int | None) -> Run:
    options = {"engine": "native", "threads": 1, "cluster": workers}
    with deductdb.connect(database, readonly=True, **options) as db:
        db.execute(rules + WARM_UP)
        db.query("p(X, Y)")
        children = psutil.Process().children()
        processes = [psutil.Process(), *(each for each in children if workers)]
        idle = [process.memory_info().rss for process in processes]
        began = time.perf_counter()
        result = db.query("checksum(H, N)", stats=True)
        seconds = time.perf_counter() - began
        peaks = [peak_bytes(process.pid) for process in processes]
        counts, stats = sorted(result), result.stats
    return Run(
        sum(count for _, count in counts),
        zlib.crc32(repr(counts).encode()),
        seconds - stats.steps[-1].seconds,
        sum(len(step.new_rows) - 1 for step in stats.steps),
        stats.barriers,
        stats.bytes_sent,
        peaks[0],
        [peak - before for peak, before in zip(peaks, idle, strict=True)],
    )


def scattered(database: Path) -> Path:
    """A copy whose numbers are permuted, so that neighbours in the data are far apart."""
    target = database.with_name("scattered.db")
    if not target.exists():
        unfinished = shutil.copy(database, database.with_name("unfinished.db"))
        with closing(sqlite3.connect(unfinished)) as db, db:
            tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master")]
            ends = (db.execute(f'SELECT max(max(a, b)) FROM "{t}"').fetchone()[0] for t in tables)
            modulus, prime = max(ends) + 1, 2_654_435_761
            change = ", ".join(f"{column} = {column} * {prime} % {modulus}" for column in "ab")
            for table in tables:
                db.execute(f'UPDATE "{table}" SET {change}')
        Path(unfinished).rename(target)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCALES), help=", ".join(SCALES))
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--fraction", type=float, default=1, help="of each workload's full size")
    parser.add_argument("--scatter", action="store_true", help="permute the numbers in the tables")
    catalog.add_arguments(parser)
    settings = parser.parse_args()

    rows = []
    for name in settings.names:
        scale = SCALES[name] * settings.fraction
        workload = in_fresh_process(catalog.prepare, name, scale, settings).answer
        database = scattered(workload.database) if settings.scatter else workload.database
        rules = workload.rules + CHECKSUM.format(result=workload.result)
        runs = {
            workers: in_fresh_process(run, database, rules, workers).answer
            for workers in (None, *settings.workers)
        }
        size, checksum = agreed({str(n): (each.rows, each.checksum) for n, each in runs.items()})
        alone = runs.pop(None)
        label, held = f"{name}, {size:,} rows, {checksum:08x}", alone.above_idle[0]
        rows.append(
            [label, None, held / MB, None, None, alone.rounds, None, None, alone.seconds, None]
        )
        for workers, each in runs.items():
            largest = max(each.above_idle[1:])
            memory = largest / MB, f"{largest / held:.0%}", each.client_peak / MB
            traffic = each.rounds, each.barriers, each.bytes_sent / MB
            rows.append(
                ["", workers, *memory, *traffic, each.seconds, each.seconds / alone.seconds]
            )
    header = [
        *("Workload, result, checksum", "Workers", "Largest MB", "÷ one process", "Client MB"),
        *("Rounds", "Barriers", "MB sent", "Seconds", "÷ one thread"),
    ]
    print_table("One native thread, and workers of one thread each", header, rows)
    print(
        f"{hardware()}. The largest process's memory is its peak above idle, and the client's is "
        "its whole peak. The time is without the checksum, and with the workers already started."
    )


if __name__ == "__main__":
    main()
