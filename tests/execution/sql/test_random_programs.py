"""Random programs against the reference evaluator, on each way that SQL is written."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from sqlalchemy import create_engine

import deductdb
from tests.reference.checking import (
    assert_agrees,
    assert_rows,
    examples,
    sqlite_file,
    write_tables,
)
from tests.reference.evaluator import evaluate
from tests.reference.generator import programs
from tests.reference.palettes import TYPED
from tests.support import postgres


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("random") / "tables.db"


@pytest.fixture(scope="module")
def server():
    with postgres.empty_database() as url, postgres.connect(url) as connection:
        engine = create_engine(url)
        yield engine, connection
        engine.dispose()


def fill(server, program):
    engine, connection = server
    connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    write_tables(program, connection, "%s")
    return engine


def assert_export_agrees(program, target, run, failure):
    """Exported SQL may be refused or fail, but never gives other rows."""
    with deductdb.connect(target) as db:
        db.execute(program.rules_text())
        for parameters in program.parameters:
            try:
                sql = db.to_sql(program.query_text(), **parameters)
                cursor = run(sql)
                rows = cursor.fetchall()
            except deductdb.ProgramError as error:
                assert "cannot be one" in error.message
            except failure as error:
                assert any(cause in str(error) for cause in VALUE_FAILURES), sql
            else:
                columns = [column[0] for column in cursor.description]
                assert_rows(evaluate(program, parameters), columns, rows, sql)


VALUE_FAILURES = ("deductdb: ", "overflow", "out of range", "division by zero")


@examples(25)
@given(program=programs())
def test_lent_connection(path, program):
    with closing(sqlite3.connect(sqlite_file(program, path))) as connection:
        assert_agrees(program, connection, [{"engine": "sql"}])


@examples(40)
@given(program=programs())
def test_export_to_sqlite(path, program):
    with closing(sqlite3.connect(sqlite_file(program, path))) as plain:
        assert_export_agrees(program, path, plain.execute, sqlite3.OperationalError)


@examples(25)
@given(program=programs(TYPED))
def test_postgres(server, program):
    options = [{"engine": "sql"}, {"engine": "sql", "strategy": "seminaive"}, {"engine": "native"}]
    assert_agrees(program, fill(server, program), options)


@examples(25)
@given(program=programs(TYPED))
def test_export_to_postgres(server, program):
    def run(sql):
        with connection.transaction():
            return connection.execute(sql)

    _, connection = server
    assert_export_agrees(program, fill(server, program), run, connection.DataError)
