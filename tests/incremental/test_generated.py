"""Views of random programs under random writes, against the reference evaluator."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, strategies

import deductdb
from deductdb.errors import EvaluationError, LimitError
from tests.reference import generator
from tests.reference.checking import assert_rows, examples, sqlite_file
from tests.reference.evaluator import evaluate
from tests.reference.generator import programs

STEPS = 10


class RolledBack(Exception):
    pass


def rounded(rows):
    return {tuple(round(v, 9) if isinstance(v, float) else v for v in row) for row in rows}


class Total:
    """The sum of a view's changes."""

    def __init__(self, rows):
        self.rows = set(rows)

    def __call__(self, change):
        added, removed = set(change.added), set(change.removed)
        assert (len(added), len(removed)) == (len(change.added), len(change.removed))
        assert removed <= self.rows and added.isdisjoint(self.rows)
        self.rows = self.rows - removed | added


class Trial:
    def __init__(self, program, path, db, rng):
        self.program, self.path, self.db, self.rng = program, path, db, rng
        self.parameters = program.parameters[0]
        self.view = db.watch(program.query_text(), **self.parameters)
        self.heard_view = db.watch(program.query_text(), **self.parameters)
        self.total, self.heard = Total(self.view), Total(self.heard_view)
        self.heard_view.subscribe(self.heard)

    def some_rows(self, table):
        """Rows that the table had at first, or mixtures of their values."""
        rng = self.rng
        for _ in range(rng.choice([1, 1, 2, 4])):
            mixed = tuple(rng.choice(column) for column in zip(*table.rows, strict=True))
            yield rng.choice([mixed, rng.choice(table.rows)])

    def write(self):
        if tables := [table for table in self.program.tables if table.rows]:
            table = self.rng.choice(tables)
            change = self.rng.choice([self.db.insert, self.db.delete])
            change(table.name, list(self.some_rows(table)))

    def write_outside(self):
        with closing(sqlite3.connect(self.path)) as other, other:
            other.execute("PRAGMA synchronous = OFF")
            for table in (table for table in self.program.tables if table.rows):
                other.execute(
                    f"DELETE FROM {table.name} WHERE rowid % 5 = ?", [self.rng.randrange(9)]
                )
                marks = ", ".join("?" * len(table.types))
                rows = list(self.some_rows(table))[1:]
                other.executemany(f"INSERT INTO {table.name} VALUES ({marks})", rows)

    def transact(self):
        heard = self.heard.rows
        with suppress(RolledBack), self.db.transaction():
            self.write()
            with suppress(RolledBack), self.db.transaction():
                self.write()
                self.check()
                raise RolledBack
            self.write()
            assert self.heard.rows is heard
            if self.rng.random() < 0.6:
                raise RolledBack

    def outcome(self):
        with self.db._session.reading() as connection:
            tables = tuple(
                replace(table, rows=tuple(connection.rows(f"SELECT * FROM {table.name}")))
                for table in self.program.tables
            )
        return evaluate(replace(self.program, tables=tables), self.parameters)

    def check(self):
        outcome, before = self.outcome(), set(self.view)
        try:
            self.total(self.view.refresh())
            self.heard_view.refresh()
        except EvaluationError as error:
            if not outcome.fault or isinstance(error, LimitError):
                raise
            assert before == set(self.view) or self.total.rows == set(self.view)
            return
        assert_rows(outcome, self.view.columns, self.view)
        assert len(self.view) == len(self.total.rows)
        assert rounded(self.total.rows) == rounded(self.view)
        if not self.db.in_transaction:
            assert rounded(self.heard.rows) == rounded(self.heard_view)


def follow(program, path, seed):
    rng = Random(seed)
    sqlite_file(program, path)
    with deductdb.connect(path) as db:
        db.execute(program.rules_text())
        try:
            trial = Trial(program, path, db, rng)
        except EvaluationError:
            assert evaluate(program, program.parameters[0]).fault
            return
        trial.check()
        for _ in range(STEPS):
            rng.choice([trial.write] * 5 + [trial.transact, trial.write_outside])()
            trial.check()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("views") / "tables.db"


@pytest.mark.filterwarnings("ignore:a view could not follow")
@pytest.mark.parametrize(
    "shapes", ["SHAPES", "AROUND_CLOSURES", "AROUND_FAILURES", "AROUND_REPORTS", "AROUND_LISTS"]
)
@examples(12)
@given(data=strategies.data(), seed=strategies.integers(0, 1000))
def test_a_view_and_the_sum_of_its_changes_equal_the_reference(path, shapes, data, seed):
    follow(data.draw(programs(shapes=getattr(generator, shapes))), path, seed)
