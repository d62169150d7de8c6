import os
import signal
import sqlite3
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

import deductdb
from tests.support.postgres import postgres_url  # noqa: F401

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    """Gives the run, and every process that it starts, one cache apart from the user's."""
    # Under nohup, or as a shell's background job, SIGINT is ignored, and child processes inherit
    # that. The tests of Ctrl-C would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):
        return
    folder = tempfile.TemporaryDirectory(prefix="deductdb-cache-")
    config.add_cleanup(folder.cleanup)
    os.environ["DEDUCTDB_CACHE"] = folder.name


@pytest.fixture(scope="session")
def shared():
    """The folder of reference cases and data that lies beside the repository."""
    if not SHARED.is_dir():
        pytest.skip("the reference folder ../shared is absent")
    return SHARED


@pytest.fixture
def run(tmp_path):
    """Gives the result of a program's one query, over the tables that some SQL sets up."""
    numbers = count()

    def run(program, sql=None, engine="sql", **options):
        path = None
        if sql:
            path = tmp_path / f"{next(numbers)}.db"
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript(f"PRAGMA synchronous = OFF; {sql}")
        with deductdb.connect(path, engine=engine, **options) as db:
            (result,) = db.execute(program)
            return result

    return run


@pytest.fixture(params=["sql", "native"])
def ask(request, run):
    """Like `run`, on each executor. It gives a set of rows, or of values for one column."""

    def ask(program, sql=None, **options):
        result = run(program, sql, request.param, **options)
        if not result.columns:
            return bool(result)
        rows = list(result)
        assert len(rows) == len(set(rows))
        return {row[0] if len(row) == 1 else row for row in rows}

    return ask


@pytest.fixture
def refusal(run):
    """Gives the error with which a program is rejected."""

    def refusal(program, sql=None):
        with pytest.raises(deductdb.ProgramError) as caught:
            run(program, sql)
        return caught.value

    return refusal


@pytest.fixture
def db():
    with deductdb.connect() as database:
        yield database


@pytest.fixture
def path(tmp_path):
    return tmp_path / "knowledge.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def target(request, path):
    """An empty database of each kind."""
    return path if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def opened():
    """Like `connect`, but closes what it opened when the test ends."""
    databases = []

    def connect(*arguments, **options):
        databases.append(deductdb.connect(*arguments, **options))
        return databases[-1]

    yield connect
    for database in databases:
        database.close()


@pytest.fixture(params=["native", "sql"])
def engine(request):
    return request.param


@pytest.fixture
def database():
    """Opens a database in memory with some rules, and a table for each keyword."""
    opened = []

    def make(rules="", engine="auto", **tables):
        opened.append(db := deductdb.connect(engine=engine))
        for name, rows in tables.items():
            db.register(name, rows)
        db.execute(rules)
        return db

    yield make
    for db in opened:
        db.close()


@pytest.fixture
def sqlite_file(tmp_path):
    """Makes a SQLite file from a script, and gives its path."""

    def make(script):
        with closing(sqlite3.connect(tmp_path / "test.db")) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {script}")
        return tmp_path / "test.db"

    return make
