"""A SQLite file that other processes write, abandon or replace."""

import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import deductdb
from deductdb.execution.context import Context
from deductdb.execution.sql.refusals import OverBudget
from deductdb.execution.sql.runners import runner_for
from deductdb.storage.store import Store

ROWS = 40_000
DIE_WRITING = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 2")
connection.execute("UPDATE t SET n = -1")
os._exit(0)
"""
TRY_WRITING = """
import sqlite3, sys
try:
    sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None).execute("UPDATE t SET n = -1")
except sqlite3.OperationalError as error:
    print(error)
"""


def fill(path, rows=ROWS):
    with deductdb.connect(path) as db:
        db.insert("t", range(rows), ["n"])
    return path


def elsewhere(script, path):
    command = [sys.executable, "-c", script, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def path(tmp_path):
    return fill(tmp_path / "test.db")


def test_a_reader_undoes_the_write_of_a_killed_process(path):
    before = path.read_bytes()
    with deductdb.connect(path, readonly=True) as early:
        elsewhere(DIE_WRITING, path)
        assert path.read_bytes() != before
        assert not early.query("t(-1)")
    elsewhere(DIE_WRITING, path)
    with deductdb.connect(path, readonly=True) as late:
        assert not late.query("t(-1)")
    assert path.read_bytes() == before


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_a_file_that_is_replaced_or_removed(path, engine):
    with deductdb.connect(path, engine=engine) as db:
        assert len(db.query("t(N)")) == ROWS
        os.replace(fill(path.with_name("new.db"), 3), path)
        assert len(db.query("t(N)")) == 3
        path.unlink()
        with pytest.raises(deductdb.DatabaseError):
            db.insert("t", [1])
        assert not path.exists()


def test_a_shared_read_keeps_writers_out_to_its_end(path):
    with closing(Store(path)) as store:
        store.allow_threads(4)
        with store.reading():
            batches = store.read(store.find("t"), [0])
            rows = next(batches).size
            assert "locked" in elsewhere(TRY_WRITING, path)
            assert rows + sum(batch.size for batch in batches) == ROWS
            assert "locked" in elsewhere(TRY_WRITING, path)
        assert not elsewhere(TRY_WRITING, path)


def test_overlapping_reads_let_a_writer_commit(path):
    def read(store, mine, theirs):
        """Ends each read only once the other thread has begun one, or is kept from that."""
        while writer.poll() is None:
            with store.reading():
                store.find("t")
                mine.set()
                theirs.clear()
                theirs.wait(0.2)

    script = TRY_WRITING.replace("timeout=0", "timeout=30")
    first, second = threading.Event(), threading.Event()
    with closing(Store(path)) as store, ThreadPoolExecutor() as threads:
        writer = subprocess.Popen([sys.executable, "-c", script, path])
        reads = [threads.submit(read, store, *pair) for pair in ((first, second), (second, first))]
        for each in reads:
            each.result()
        with store.reading() as link:
            assert link.rows("SELECT DISTINCT n FROM t") == [(-1,)]


def test_the_snapshot_outlasts_sql_that_gives_up(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        with closing(Store(path)) as store, store.reading() as link:
            store.find("t")
            writer.execute("DROP TABLE t")
            with pytest.raises(OverBudget), runner_for(link, Context(), 0).running():
                link.execute("CREATE TEMP TABLE pairs AS SELECT 1 FROM t, t AS u")
            assert link.rows("SELECT count(*) FROM t") == [(ROWS,)]


@pytest.mark.parametrize("text", ["dbname=shop password=sesame", "postgresql:/me:sesame@localhost"])
def test_a_mistyped_server_is_not_taken_for_a_file(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(deductdb.DatabaseError) as caught:
        deductdb.connect(text)
    assert "sesame" not in str(caught.value)
    assert not os.listdir()
