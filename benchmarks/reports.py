"""Reports over a large SQLite table, beside SQLite's own SQL: tops, ranks, months and a page.

python -m benchmarks.reports [--rows N] [--cpu]
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy

from benchmarks.measure import agreed, hardware, import_engine, print_table

CUSTOMERS_PER_ROW = 0.01
PAGE_ROUNDS = 9
PAGES_PER_ROUND = 200

Clock = Callable[[], float]


@dataclass(frozen=True)
class Report:
    rules: str
    query: str
    sql: str


REPORTS = {
    "Top three per customer": Report(
        "largest(C, I, A) :- sale(id: I, customer: C, cents: A) per C order by A desc limit 3.",
        "largest(C, I, A)",
        """SELECT customer, id, cents FROM (
               SELECT *, row_number() OVER (PARTITION BY customer ORDER BY cents DESC, id) AS place
               FROM sale)
           WHERE place <= 3""",
    ),
    "A rank for every row": Report(
        "place(I, rank()) :- sale(id: I, cents: A) order by A desc.",
        "place(I, R)",
        "SELECT id, rank() OVER (ORDER BY cents DESC) FROM sale",
    ),
    "Sales by month": Report(
        "monthly(date_trunc(D, month), sum(A)) :- sale(day: D, cents: A).",
        "monthly(M, T) order by M",
        "SELECT date(day, 'start of month'), sum(cents) FROM sale GROUP BY 1 ORDER BY 1",
    ),
}
PAGE = "sale(id: I, customer: C, placed: P) order by P desc limit 20"
PAGE_SQL = "SELECT id, customer, placed FROM sale ORDER BY placed DESC, id LIMIT 20"


def write_table(path: Path, rows: int) -> None:
    customers = max(int(rows * CUSTOMERS_PER_ROW), 1)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"""
            PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            CREATE TABLE sale (
                id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, day TEXT, placed INTEGER);
            WITH RECURSIVE n(i, r) AS (
                SELECT 1, 1 UNION ALL SELECT i + 1, r * 48271 % 2147483647 FROM n WHERE i < {rows})
            INSERT INTO sale SELECT
                i, r % {customers}, r / 7 % 1000003,
                date('2020-01-01', (r / 3 % 1826) || ' days'), r
            FROM n;
            CREATE INDEX sale_placed ON sale (placed);
        """)


def fetched(ask: Callable[[], Iterable[Any]], clock: Clock) -> tuple[float, list[Any]]:
    """The seconds until every row is a Python tuple, and the rows."""
    start = clock()
    rows = list(ask())
    return clock() - start, rows


def measure_report(path: Path, report: Report, clock: Clock) -> list[float]:
    """The seconds of SQLite, of deductdb on a new connection, and of deductdb again."""
    with closing(sqlite3.connect(path)) as plain:
        theirs, expected = fetched(lambda: plain.execute(report.sql), clock)
    expected.sort()
    seconds = [theirs]
    with import_engine().connect(path, readonly=True) as db:
        db.execute(report.rules)
        for _ in range(2):
            ours, rows = fetched(lambda: db.query(report.query), clock)
            agreed({"SQLite": expected, "deductdb": sorted(rows)})
            seconds.append(ours)
    return seconds


def measure_page(path: Path, clock: Clock) -> dict[str, float]:
    """The median seconds of the first page, for each contender."""
    engine, statement = sqlalchemy.create_engine(f"sqlite:///{path}"), sqlalchemy.text(PAGE_SQL)
    with (
        import_engine().connect(path, readonly=True) as db,
        engine.connect() as connection,
        closing(sqlite3.connect(path)) as plain,
    ):
        contenders: dict[str, Callable[[], list[Any]]] = {
            "deductdb": lambda: list(db.query(PAGE)),
            "By hand, through SQLAlchemy": lambda: list(connection.execute(statement)),
            "By hand, through sqlite3": lambda: plain.execute(PAGE_SQL).fetchall(),
        }
        agreed({name: list(map(tuple, ask())) for name, ask in contenders.items()})
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(PAGE_ROUNDS):
            for name, ask in contenders.items():
                start = clock()
                for _ in range(PAGES_PER_ROUND):
                    ask()
                seconds[name].append((clock() - start) / PAGES_PER_ROUND)
    engine.dispose()
    return {name: statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, on a busy machine")
    settings = parser.parse_args()
    clock = time.process_time if settings.cpu else time.perf_counter
    with import_engine().connect(engine="native") as db:
        db.query("range(X, 0, 2)")  # The runtime is compiled once for an installation.
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "sales.db"), settings.rows)
        page = measure_page(path, clock)
        reports = {name: measure_report(path, each, clock) for name, each in REPORTS.items()}
    print(hardware(), end="\n\n")
    print_table(
        f"Reports over {settings.rows:,} rows in SQLite",
        ["Report", "SQLite s", "First s", "Times SQLite", "Repeated s", "Times SQLite"],
        (
            [name, theirs, first, first / theirs, again, again / theirs]
            for name, (theirs, first, again) in reports.items()
        ),
    )
    print_table(
        "The first 20 rows by an indexed column",
        ["Contender", "µs", "deductdb takes, times this"],
        ([name, seconds * 1e6, page["deductdb"] / seconds] for name, seconds in page.items()),
    )


if __name__ == "__main__":
    main()
