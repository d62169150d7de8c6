"""Refreshing a live view after a write, beside evaluating its query afresh.

python -m benchmarks.live [--only NAME...] [--scale X] [--writes N] [--writes-only]

A fresh evaluation is a query on a new connection, with its machine code already compiled. Each
write inserts or deletes one random row, and is not timed. The view's rows are compared with a fresh
answer at the end.
"""

import argparse
import gc
import shutil
import sqlite3
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from time import perf_counter

import networkx
import psutil

from benchmarks.applications.schemas import SCENARIOS
from benchmarks.measure import (
    agreed,
    hardware,
    import_engine,
    in_fresh_process,
    megabytes,
    peak_bytes,
    print_table,
    row_checksum,
)
from benchmarks.workloads import catalog

NAMES = ("debian", "andersen", "liveness", "access")
ACCESS_SCALE = 0.02
"""The view is of everyone's rights to every file, which grow faster than the tables."""
FRESH_RUNS = 3
CYCLE_DELETIONS = 10
BULK_SHARE = 0.1
TREE_EDGES = (500_000, 5_000_000)
ANCESTORS = "anc(X, Y) :- edge(X, Y). anc(X, Z) :- edge(X, Y), anc(Y, Z)."


@dataclass(frozen=True)
class Case:
    database: Path
    rules: str
    query: str


@dataclass
class Times:
    rows: int
    fresh: float
    single: list[float] = field(default_factory=list)
    in_cycle: list[float] = field(default_factory=list)
    bulk: float = 0


def prepare(name: str, settings: argparse.Namespace, folder: Path) -> Case:
    """Gives the case a database of its own, since it will be written."""
    database = folder / f"{name}.db"
    if name != "access":
        workload = catalog.prepare(name, settings.scale, settings)
        shutil.copy(workload.database, database)
        return Case(database, workload.rules, f"{workload.result}(X, Y)")
    scenario = SCENARIOS[name](ACCESS_SCALE * settings.scale)
    with closing(sqlite3.connect(database)) as db, db:
        for table, data in scenario.tables(Random(settings.seed)).items():
            db.execute(f"CREATE TABLE {table} ({data.columns})")
            marks = ", ".join("?" for _ in data.columns.split(","))
            db.executemany(f"INSERT INTO {table} VALUES ({marks})", data.rows)
    return Case(database, scenario.rules, "can(P, Action, File)")


def connect(case: Case):
    db = import_engine().connect(case.database)
    db.execute(case.rules)
    return db


def idle_bytes() -> int:
    """What the process holds once a tiny view has loaded and compiled all that any view needs."""
    with import_engine().connect() as db:
        db.insert("e", [(1, 2)])
        db.execute("p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).")
        db.watch("p(X, Y)").close()
    return psutil.Process().memory_info().rss


def query_bytes(case: Case) -> int:
    idle = idle_bytes()
    with connect(case) as db:
        db.query(case.query)
    return peak_bytes() - idle


def view_bytes(case: Case) -> tuple[int, int]:
    """What a view holds, and the most that building it took."""
    idle = idle_bytes()
    with connect(case) as db, db.watch(case.query):
        gc.collect()
        return psutil.Process().memory_info().rss - idle, peak_bytes() - idle


def fresh_seconds(case: Case) -> float:
    with connect(case) as db:
        start = perf_counter()
        db.query(case.query)
        return perf_counter() - start


class RandomWrites:
    """Deletes rows that the tables have, and inserts rows like theirs.

    A new row is one that was deleted before the view was made. Rows drawn from nowhere would join
    unrelated functions or packages, which real changes seldom do.
    """

    def __init__(self, case: Case, rng: Random, reserve: int) -> None:
        self.rng = rng
        with closing(sqlite3.connect(case.database)) as db, db:
            names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            rows = [
                (name, number, tuple(row))
                for (name,) in names
                for number, *row in db.execute(f'SELECT rowid, * FROM "{name}"').fetchall()
            ]
            rng.shuffle(rows)
            self.bulk_size = int(len(rows) * BULK_SHARE / 2)
            kept_back = reserve + self.bulk_size
            for name, number, _ in rows[:kept_back]:
                db.execute(f'DELETE FROM "{name}" WHERE rowid = ?', [number])
        self.absent = [(name, row) for name, _, row in rows[:kept_back]]
        self.present = [(name, row) for name, _, row in rows[kept_back:]]

    def single(self, db) -> None:
        inserts = self.rng.random() < 0.5
        table, row = (self.absent if inserts else self.present).pop()
        (db.insert if inserts else db.delete)(table, [row])

    def bulk(self, db) -> None:
        with db.transaction():
            for write, rows in (db.insert, self.absent), (db.delete, self.present):
                taken = [rows.pop() for _ in range(self.bulk_size)]
                for table in Counter(name for name, _ in taken):
                    write(table, [row for name, row in taken if name == table])

    def in_largest_cycle(self) -> Iterator[tuple]:
        graph = networkx.DiGraph(row for _, row in self.present)
        cycle = max(networkx.strongly_connected_components(graph), key=len)
        inside = [row for _, row in self.present if cycle.issuperset(row)]
        yield from self.rng.sample(inside, min(CYCLE_DELETIONS, len(inside)))


def refresh_times(name: str, case: Case, count: int, seed: int) -> Times:
    writes = RandomWrites(case, Random(seed), count)
    fresh_seconds(case)
    fresh = statistics.median(fresh_seconds(case) for _ in range(FRESH_RUNS))
    with connect(case) as db, db.watch(case.query) as view:
        times = Times(len(view), fresh)
        gc.freeze()  # The collector would walk this script's own lists of rows.

        def refresh() -> float:
            start = perf_counter()
            view.refresh()
            return perf_counter() - start

        for _ in range(count):
            writes.single(db)
            times.single.append(refresh())
        for edge in writes.in_largest_cycle() if name == "debian" else ():
            db.delete("edge", [edge])
            times.in_cycle.append(refresh())
            db.insert("edge", [edge])
            view.refresh()
        writes.bulk(db)
        times.bulk = refresh()
        agreed({"view": row_checksum(view), "query": row_checksum(db.query(case.query))})
    return times


def random_tree(path: Path, size: int, rng: Random) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE edge (child INTEGER, parent INTEGER)")
        edges = ((node, rng.randrange(node)) for node in range(1, size + 1))
        db.executemany("INSERT INTO edge VALUES (?, ?)", edges)
        db.execute("CREATE INDEX up ON edge (child)")
        db.execute("CREATE INDEX down ON edge (parent)")


def median_ms(action, count: int, prepare=lambda: None) -> float:
    times = []
    for _ in range(count):
        prepare()
        start = perf_counter()
        action()
        times.append(perf_counter() - start)
    return statistics.median(times) * 1000


def write_costs(folder: Path, settings: argparse.Namespace) -> None:
    """Each insert gives a node of a random tree a second, older parent, and so closes no cycle."""
    rng, count, rows = Random(settings.seed), settings.writes, []

    def edge(size: int) -> tuple[int, int]:
        child = rng.randrange(size // 2, size)
        return child, rng.randrange(child)

    for size in (int(each * settings.scale) for each in TREE_EDGES):
        random_tree(path := folder / f"tree{size}.db", size, rng)
        with import_engine().connect(path) as db, closing(sqlite3.connect(path)) as other:

            def insert(db=db, size=size) -> None:
                db.insert("edge", [edge(size)])

            def insert_outside(other=other, size=size) -> None:
                with other:
                    other.execute("INSERT INTO edge VALUES (?, ?)", edge(size))

            plain = median_ms(insert, count)
            db.execute(f"{ANCESTORS} :- anc(X, X).")
            rows.append(["insert under :- anc(X, X).", size, median_ms(insert, count), plain])
            if size != int(TREE_EDGES[0] * settings.scale):
                continue
            db.retract(":- anc(X, X).")
            query = "edge(A, B), edge(B, C)"
            for label in ("untracked", "tracked"):
                with db.watch(query) as view:
                    cost = median_ms(view.refresh, min(count, 20), insert_outside)
                    agreed({"view": row_checksum(view), "query": row_checksum(db.query(query))})
                rows.append([f"refresh after an outside insert, {label}", size, cost, plain])
                db.track("edge")
            db.untrack("edge")
            db.materialize(query, table="copy")
            unchanged = median_ms(partial(db.materialize, query, table="copy"), FRESH_RUNS)
            rows.append(["materialize with nothing changed", size, unchanged, plain])
            db.materialize(query, table="copy", live=True)
            rows.append(["insert under a live table", size, median_ms(insert, count), plain])
            table = other.execute("SELECT * FROM copy")
            agreed({"table": row_checksum(table), "query": row_checksum(db.query(query))})
    header = ["operation", "edges", "median, ms", "plain insert, ms", "ratio"]
    print_table("Writes", header, [[*row, row[2] / row[3]] for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--writes", type=int, default=200)
    parser.add_argument("--writes-only", action="store_true", help="skip the four views")
    catalog.add_arguments(parser)
    settings = parser.parse_args()
    print(hardware(), end="\n\n")
    speeds, sizes, cycles, gains = [], [], [], []
    with tempfile.TemporaryDirectory() as folder:
        write_costs(Path(folder), settings)
        if settings.writes_only:
            return
        for name in settings.only:
            case = prepare(name, settings, Path(folder))
            query = in_fresh_process(query_bytes, case).answer
            held, peak = in_fresh_process(view_bytes, case).answer
            sizes.append([name, megabytes(query), megabytes(held), held / query, peak / query])
            run = in_fresh_process(refresh_times, name, case, settings.writes, settings.seed)
            times, fresh = run.answer, run.answer.fresh
            median = statistics.median(times.single)
            gains.append(fresh / median)
            dear = max(times.single) / fresh, times.bulk / fresh
            speeds.append([name, times.rows, fresh * 1000, median * 1000, gains[-1], *dear])
            if times.in_cycle:
                middle, worst = statistics.median(times.in_cycle), max(times.in_cycle)
                cycles.append([name, middle * 1000, middle / fresh, worst / fresh])
    speeds.append(["geometric mean", *[None] * 3, statistics.geometric_mean(gains), None, None])
    header = ["rows", "fresh, ms", "median refresh, ms", "times faster", "worst / fresh"]
    print_table("One random write", ["view", *header, "10% changed / fresh"], speeds)
    if cycles:
        header = ["view", "median refresh, ms", "median / fresh", "worst / fresh"]
        print_table("One deletion in the largest cycle", header, cycles)
    print_table("Memory", ["view", "query, MB", "view, MB", "view / query", "peak / query"], sizes)


if __name__ == "__main__":
    main()
