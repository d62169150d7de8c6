"""Answers out and files in, beside DuckDB and SQLite, on the closure of a graph.

    python -m benchmarks.file_to_file [--graph FILE] [--repeat N]

Each run is a fresh process. deductdb's own imports are timed, and other libraries' are not. Writing
starts from a derived answer, or from DuckDB's table of it, and `materialize` includes deriving it.
Every file, table and grouping is compared by a checksum of its rows.
"""

import argparse
import csv
import json
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks import measure
from benchmarks.measure import row_checksum, timed
from benchmarks.workloads.catalog import SHARED

RULES = """
    path(X, Y) :- edge(X, Y).
    path(X, Z) :- path(X, Y), edge(Y, Z).
"""
Checksum = tuple[int, int]


def with_closure(graph: Path, database: Path | None = None) -> Any:
    db = measure.import_deductdb().connect(database)
    db.load_file("edge", graph, header=True)
    db.execute(RULES)
    return db


def prepare(graph: Path, folder: Path) -> int:
    """Leaves the closure as files and as a SQLite table, written by neither contender's code."""
    import pyarrow
    import pyarrow.parquet

    rows = list(with_closure(graph).query("path(X, Y)"))
    with (folder / "in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("X", "Y"), *rows])
    columns = {name: [row[at] for row in rows] for at, name in enumerate("XY")}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "in.parquet")
    with closing(sqlite3.connect(folder / "in.db")) as db, db:
        db.execute("CREATE TABLE path (X, Y)")
        db.executemany("INSERT INTO path VALUES (?, ?)", rows)
    return len(rows)


def written(path: Path) -> Checksum:
    """The checksum of an output, which is then deleted."""
    try:
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as db:
                return row_checksum(db.execute("SELECT * FROM copy"))
        with path.open(encoding="utf-8", newline="") as file:
            if path.suffix == ".jsonl":
                return row_checksum(json.loads(line).values() for line in file)
            next(rows := csv.reader(file))
            return row_checksum(rows)
    finally:
        path.unlink()


def deductdb_writes(graph: Path, path: Path) -> Checksum:
    result = with_closure(graph).query("path(X, Y)")
    with timed():
        result.to_file(path)
    return written(path)


def duckdb_writes(graph: Path, path: Path) -> Checksum:
    db = import_module("duckdb").connect()
    db.execute("CREATE TABLE path AS FROM read_parquet(?)", [str(path.with_name("in.parquet"))])
    with timed():
        file_format = "json" if path.suffix == ".jsonl" else "csv"
        db.execute(f"COPY path TO ? (FORMAT {file_format})", [str(path)])
    return written(path)


def deductdb_materializes(graph: Path, path: Path) -> Checksum:
    with with_closure(graph, path) as db, timed():
        db.materialize("path(X, Y)", table="copy")
    return written(path)


def sqlite_copies(graph: Path, path: Path) -> Checksum:
    with closing(sqlite3.connect(path)) as db:
        db.execute("ATTACH ? AS source", [str(path.with_name("in.db"))])
        with timed(), db:
            db.execute("CREATE TABLE copy AS SELECT * FROM source.path")
    return written(path)


def deductdb_groups(graph: Path, path: Path) -> Checksum:
    deductdb = measure.import_deductdb()
    import_module("pyarrow.compute")
    import_module("pyarrow.parquet")
    with timed(), deductdb.connect() as db:
        db.load_file("path", path, **({"header": True} if path.suffix == ".csv" else {}))
        db.execute("reach(X, count()) :- path(X, _).")
        rows = list(db.query("reach(X, N)"))
    return row_checksum(rows)


def duckdb_groups(graph: Path, path: Path) -> Checksum:
    duckdb = import_module("duckdb")
    source = "read_csv(?, header = true)" if path.suffix == ".csv" else "read_parquet(?)"
    with timed(), duckdb.connect() as db:
        statement = f"SELECT X, count(*) FROM {source} GROUP BY X"
        rows = db.execute(statement, [str(path)]).fetchall()
    return row_checksum(rows)


Contender = Callable[[Path, Path], Checksum]
TASKS: list[tuple[str, str, Contender, str, Contender]] = [
    ("Write CSV", "out.csv", deductdb_writes, "DuckDB", duckdb_writes),
    ("Write JSON lines", "out.jsonl", deductdb_writes, "DuckDB", duckdb_writes),
    ("Materialize", "out.db", deductdb_materializes, "SQLite's copy", sqlite_copies),
    ("Load and group CSV", "in.csv", deductdb_groups, "DuckDB", duckdb_groups),
    ("Load and group Parquet", "in.parquet", deductdb_groups, "DuckDB", duckdb_groups),
]


def compare(graph: Path, path: Path, contenders: list[Contender], repeat: int) -> list[float]:
    """The median seconds of each contender. They take turns."""
    rounds = [
        [measure.in_fresh_process(contender, graph, path) for contender in contenders]
        for _ in range(repeat)
    ]
    measure.agreed(
        {
            f"{path.name}, {contender.__name__} {number}": run.answer
            for number, runs in enumerate(rounds)
            for contender, run in zip(contenders, runs, strict=True)
        }
    )
    return [measure.median(runs).seconds for runs in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = SHARED / "data" / "depends.csv.gz"
    parser.add_argument("--graph", type=Path, default=default, help="edges, as CSV with a header")
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    table = []
    with tempfile.TemporaryDirectory() as name:
        graph, folder = arguments.graph, Path(name)
        count = measure.in_fresh_process(prepare, graph, folder).answer
        for task, file, ours, peer, theirs in TASKS:
            seconds = compare(graph, folder / file, [ours, theirs], arguments.repeat)
            table.append([task, seconds[0], peer, seconds[1], seconds[0] / seconds[1]])
    header = ["Task", "deductdb s", "Peer", "Peer s", "Ratio"]
    measure.print_table(f"From file to file, {count:,} rows", header, table)
    print(f"{measure.hardware()}.")


if __name__ == "__main__":
    main()
