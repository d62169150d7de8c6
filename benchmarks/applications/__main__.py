"""Bound queries through a lent Engine, beside hand-written SQL.

python -m benchmarks.applications [--url URL] [--only NAME...] [--scale X]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from random import Random

import sqlalchemy

import deductdb
from benchmarks.applications.scenario import Question, Scenario, TableData
from benchmarks.applications.schemas import SCENARIOS
from benchmarks.measure import agreed, hardware, print_table
from deductdb.syntax.reader import parse_program
from deductdb.syntax.tree import Program

SPELLINGS = 3
FEWEST_QUERIES, MOST_QUERIES = 5, 60
SECONDS_PER_SPELLING = 2
ROWS_PER_INSERT = 100_000


@contextmanager
def filled(engine: sqlalchemy.Engine, tables: Mapping[str, TableData]) -> Iterator[None]:
    """Makes the tables, and drops them afterwards. It fails if one of them exists."""
    tables = {**tables, "visit": TableData("page integer", (), ())}
    placeholder = "?" if engine.name == "sqlite" else "%s"
    with engine.begin() as connection:
        for name, table in tables.items():
            connection.exec_driver_sql(f"CREATE TABLE {name} ({table.columns})")
            rows = iter(table.rows)
            while batch := list(islice(rows, ROWS_PER_INSERT)):
                values = ", ".join([placeholder] * len(batch[0]))
                connection.exec_driver_sql(f"INSERT INTO {name} VALUES ({values})", batch)
            for number, key in enumerate(table.indexes):
                connection.exec_driver_sql(f"CREATE INDEX {name}_{number} ON {name} ({key})")
            connection.exec_driver_sql(f"ANALYZE {name}")
    try:
        yield
    finally:
        with engine.begin() as connection:
            for name in tables:
                connection.exec_driver_sql(f"DROP TABLE {name}")


def spellings(rules: str, rng: Random) -> Iterator[Program]:
    """The rules as written, and then with their bodies in other orders."""
    program = parse_program(rules, "<rules>")
    yield program
    for _ in range(SPELLINGS - 1):
        clauses = (
            replace(each, body=tuple(rng.sample(each.body, len(each.body))))
            for each in program.clauses
        )
        yield replace(program, clauses=tuple(clauses))


def medians(
    engine: sqlalchemy.Engine, program: Program, question: Question, rng: Random
) -> tuple[float, float]:
    """The seconds that deductdb and the hand-written SQL take."""
    by_hand = sqlalchemy.text(question.by_hand)

    def fetch(*arguments):
        with engine.connect() as connection:
            return connection.execute(*arguments).all()

    def ask(parameters):
        if question.exported:
            return fetch(db.select(question.query, **parameters))
        return list(db.query(question.query, **parameters))

    contenders = {"deductdb": ask, "by hand": lambda parameters: fetch(by_hand, parameters)}
    seconds = {name: [] for name in contenders}
    with deductdb.connect(engine) as db:
        db.add(program)
        for number in range(MOST_QUERIES):
            if number >= FEWEST_QUERIES and sum(seconds["deductdb"]) > SECONDS_PER_SPELLING:
                break
            parameters = {name: rng.choice(values) for name, values in question.ranges.items()}
            if question.after_a_write:
                with engine.begin() as connection:
                    connection.exec_driver_sql("INSERT INTO visit VALUES (1)")
            answers = {}
            # They take turns at going first, since that one warms the cache for the other.
            for name in sorted(contenders, reverse=number % 2 == 1):
                start = time.perf_counter()
                rows = contenders[name](parameters)
                seconds[name].append(time.perf_counter() - start)
                answers[name] = sorted(map(tuple, rows))
            agreed(answers)
    return statistics.median(seconds["deductdb"]), statistics.median(seconds["by hand"])


def measure(url: str, scenario: Scenario, rng: Random) -> Iterator[list]:
    engine = sqlalchemy.create_engine(url)
    with filled(engine, scenario.tables(rng)):
        for question in scenario.questions:
            runs = [medians(engine, each, question, rng) for each in spellings(scenario.rules, rng)]
            ours, theirs = max(runs, key=lambda pair: pair[0] / pair[1])
            yield [question.name, ours * 1e3, theirs * 1e3, ours / theirs]
    engine.dispose()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", help="an empty database; by default, a new SQLite file")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the tables")
    settings = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        url = settings.url or f"sqlite:///{folder}/applications.db"
        for name in settings.only:
            scenario = SCENARIOS[name](settings.scale)
            rows += ([f"{name}: {row[0]}", *row[1:]] for row in measure(url, scenario, Random(1)))
    rows.append(["Geometric mean", None, None, statistics.geometric_mean(row[-1] for row in rows)])
    print(hardware(), end="\n\n")
    print_table(
        f"The slowest of {SPELLINGS} spellings",
        ["Query", "deductdb ms", "By hand ms", "Times by hand"],
        rows,
    )


if __name__ == "__main__":
    main()
