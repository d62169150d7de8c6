"""Real processes that are stopped while they update a live table."""

import os
import random
import signal
import subprocess
import sys
import time

import networkx
import pytest

import deductdb
from deductdb.storage.postgres.connection import PostgresConnection
from tests.support.statements import sql

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")

# Each line of input starts a child, which writes until it is stopped. Interrupted, it goes on in
# the same session, whose maintained answer must not be left out of step with the table.
WRITER = """
import os, random, resource, signal, sys, deductdb

def write(db, rng):
    edges = [(node, node + 1) for node in rng.sample(range(60), 2)]
    (db.insert if rng.random() < 0.7 else db.delete)("edge", edges)

with deductdb.connect(sys.argv[1]) as db:  # Compiles what the children need.
    db.insert("edge", [(0, 1)])
    db.delete("edge", [(0, 1)])
parent = os.getpid()
# Python ignores a Ctrl-C that lands in a finalizer, and a user would press it again.
signal.signal(signal.SIGALRM, signal.default_int_handler)
sys.unraisablehook = lambda _: signal.setitimer(signal.ITIMER_REAL, 0.05)
for line in sys.stdin:
    if not (child := os.fork()):
        db, rng = deductdb.connect(sys.argv[1]), random.Random(line)
        try:
            write(db, rng)
            print(os.getpid(), flush=True)
            if line.startswith("full"):  # The edges would fit, and their closure does not.
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                room = os.path.getsize(sys.argv[1]) + 50_000
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
                db.insert("edge", [(node, node + 1) for node in range(200)])
            while os.getppid() == parent:
                write(db, rng)
        except KeyboardInterrupt:
            write(db, rng)
        except deductdb.DatabaseError as error:
            print(error, flush=True)
        os._exit(0)
    print("ended", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def assert_current(target):
    graph = networkx.DiGraph(sql(target, "SELECT * FROM edge"))
    expected = sorted(networkx.transitive_closure(graph).edges)
    assert sorted(sql(target, "SELECT * FROM lineage")) == expected


@pytest.fixture
def writer(target):
    with deductdb.connect(target) as db:
        db.execute("edge(1, 2). anc(X, Y) :- edge(X, Y). anc(X, Z) :- edge(X, Y), anc(Y, Z).")
        db.materialize("anc", table="lineage", live=True)
    command = [sys.executable, "-c", WRITER, target]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        yield it
        it.kill()


@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGINT", 0)])
def test_a_signal_leaves_it_current(writer, target, stop, status):
    moments = random.Random(stop)
    for number in range(4):
        print(number, file=writer.stdin, flush=True)
        child = int(writer.stdout.readline())
        time.sleep(moments.uniform(0, 0.2))
        os.kill(child, getattr(signal, stop))
        assert writer.stdout.readline() == f"ended {status}\n"
        assert_current(target)


@pytest.mark.parametrize("cleanup_fails", [False, True])
def test_ctrl_c_before_the_driver_reads_a_reply(postgres_url, monkeypatch, cleanup_fails):
    def interrupted(connection, *_):
        connection.driver.pgconn.send_query(b"SELECT 1")
        try:
            raise KeyboardInterrupt
        finally:
            if cleanup_fails:
                connection.driver.pgconn.send_query(b"SELECT 2")

    sql(postgres_url, "CREATE TABLE edge (a bigint, b bigint)")
    with deductdb.connect(postgres_url) as db:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(PostgresConnection, "modify", interrupted)
            db.insert("edge", [(1, 2)])
        db.insert("edge", [(2, 3)])
    assert sql(postgres_url, "SELECT * FROM edge") == [(2, 3)]


def test_an_error_after_a_handled_ctrl_c_stays_an_error(target):
    sql(target, "CREATE TABLE positive (a bigint CHECK (a > 0))")
    with deductdb.connect(target) as db:
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            with pytest.raises(deductdb.ConstraintError):
                db.insert("positive", [(-1,)])


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
def test_a_full_disk_leaves_it_current(writer, target):
    print("full", file=writer.stdin, flush=True)
    int(writer.stdout.readline())
    assert "disk" in writer.stdout.readline()
    assert writer.stdout.readline() == "ended 0\n"
    assert_current(target)
