"""Live tables, tracked tables and constraints under random writes, against the reference."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from random import Random

import pytest
import sqlalchemy as sa
from hypothesis import given, strategies

import deductdb
from deductdb.errors import ConstraintError, EvaluationError
from deductdb.values.json_text import as_json_text
from tests.incremental.test_generated import STEPS, RolledBack, Trial, rounded
from tests.reference import generator
from tests.reference.checking import assert_rows, examples, sqlite_file, write_tables
from tests.reference.evaluator import evaluate
from tests.reference.generator import programs
from tests.reference.palettes import TYPED
from tests.support import postgres
from tests.support.statements import sql

SHAPES = ["SHAPES", "AROUND_CLOSURES", "AROUND_FAILURES", "AROUND_REPORTS"]
pytestmark = pytest.mark.filterwarnings("ignore:a view could not follow")


class Writes(Trial):
    """Its `path` may also be the URL of a server."""

    def write_outside(self):
        for table in (table for table in self.program.tables if table.rows):
            gone, *new = (tuple(map(literal, row)) for row in self.some_rows(table))
            inserts = (f"INSERT INTO {table.name} VALUES ({', '.join(row)})" for row in new)
            change = self.rng.choice(["DELETE FROM {0}", "UPDATE {0} SET c0 = c0"])
            sql(self.path, f"{change.format(table.name)} WHERE c0 = {gone[0]}", *inserts)


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def open_database(stack, target, rng):
    """Lends an engine half of the time."""
    if rng.random() < 0.5:
        target = sa.create_engine(target if isinstance(target, str) else f"sqlite:///{target}")
        stack.callback(target.dispose)
    return stack.enter_context(deductdb.connect(target))


def follow_live_table(program, target, rng):
    parameters = program.parameters[0]
    if not program.columns() or evaluate(program, parameters).fault:
        return
    with ExitStack() as stack:
        db, other = (open_database(stack, target, rng) for _ in "ab")
        db.execute(program.rules_text())
        # Saved facts would become rows, which the reference would then count twice.
        if any(clause.head.predicate in db.tables() for clause in db.clauses()):
            return
        for table in program.tables:
            if rng.random() < 0.7:
                db.track(table.name)
        db.materialize(program.query_text(), table="answer", live=True, **parameters)
        trial = Writes(program, target, db, rng)
        for _ in range(STEPS):
            step = rng.choice([trial.write] * 3 + [trial.transact, trial.write_outside])
            trial.db = rng.choice([db, db, other]) if step != trial.transact else db
            try:
                step()
                if step != trial.write:
                    with trial.db.transaction():  # Any write catches up with other programs.
                        pass
            except EvaluationError:
                trial.db = db
                if trial.outcome().fault:
                    return
            trial.db = db
            trial.check()
            rows = sql(target, "SELECT * FROM answer")
            assert len(rows) == len(trial.view)
            assert rounded(rows) == rounded(map(as_json_text, row) for row in trial.view)
            assert_rows(replace(trial.outcome(), sequence=None), trial.view.columns, trial.view)


def follow_constraint(program, target, rng):
    """The query is the constraint. It is usually broken from the start, and may only not worsen."""
    program = replace(program, order=None, parameters=({},))
    if "$" in program.rules_text() + program.query_text():
        return
    with ExitStack() as stack:
        db = open_database(stack, target, rng)
        db.execute(program.rules_text())
        try:
            trial = Writes(program, target, db, rng)
        except (EvaluationError, deductdb.ProgramError):  # It may need its parameters.
            return
        trial.heard_view.close()
        if rng.random() < 0.5:
            trial.view.close()
        db.execute(f":- {program.query_text()}.")
        for _ in range(STEPS):
            if rng.random() < 0.2:
                trial.write_outside()
            before, error = trial.outcome(), None
            try:
                with db.transaction():
                    for _ in range(rng.choice([1, 1, 3])):
                        trial.write()
                        with suppress(RolledBack), db.transaction():
                            trial.write()
                            raise RolledBack
                    after = trial.outcome()
            except (ConstraintError, EvaluationError) as caught:
                error = caught
            if not (before.fault or after.fault or None in (before.rows, after.rows)):
                added = rounded(after.rows) - rounded(before.rows)
                assert isinstance(error, ConstraintError) if added else error is None
                assert rounded(trial.outcome().rows) == rounded((before if added else after).rows)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("writes") / "tables.db"


@pytest.fixture(scope="module")
def server():
    with postgres.empty_database() as url:
        yield url


@pytest.mark.parametrize("follow", [follow_live_table, follow_constraint])
@pytest.mark.parametrize("shapes", SHAPES)
@examples(4)
@given(data=strategies.data(), seed=strategies.integers(0, 1000))
def test_sqlite(path, follow, shapes, data, seed):
    program = data.draw(programs(shapes=getattr(generator, shapes)))
    follow(program, sqlite_file(program, path), Random(seed))


@pytest.mark.parametrize("follow", [follow_live_table, follow_constraint])
@examples(4)
@given(program=programs(TYPED), seed=strategies.integers(0, 1000))
def test_postgres(server, follow, program, seed):
    with postgres.connect(server) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        write_tables(program, connection, "%s")
    follow(program, server, Random(seed))


def test_a_view_does_not_read_a_tracked_table_again(opened, target, monkeypatch):
    db = opened(target)
    db.insert("edge", [(1, 2), (2, 3)])
    db.insert("mark", [3])
    for table in db.tables():
        db.track(table)
    view = db.watch("edge(X, Y), mark(Y)")
    db.materialize("edge(X, Y), mark(Y)", table="marked", live=True)
    sql(target, "INSERT INTO edge VALUES (8, 9)")  # After a change of schema, it is read once.
    db.insert("mark", [4])
    view.refresh()
    monkeypatch.setattr(db._session.store, "read", None)
    sql(target, "UPDATE edge SET column2 = 4 WHERE column1 = 1")
    db.delete("mark", [3])
    view.refresh()
    assert list(view) == sql(target, "SELECT * FROM marked") == [(1, 4)]
