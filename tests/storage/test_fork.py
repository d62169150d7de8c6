"""A forked child shares no connection or lock with its parent."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import deductdb

PRELUDE = """
import faulthandler, os, sqlite3, sys, threading, time, traceback
import deductdb
from deductdb import forking
target = sys.argv[1] or None

def child(work):
    if pid := os.fork():
        return pid
    faulthandler.dump_traceback_later(60, exit=True)
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

def join(*pids):
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * len(pids)

def refused(call):
    try:
        call()
    except deductdb.DatabaseError as error:
        assert "forked" in str(error), error
    else:
        raise AssertionError("it was not refused")

def values(db):
    return sorted(x for (x,) in db.query("e(X)"))
"""
ALCHEMY = "import sqlalchemy as sa; from sqlalchemy import orm\n"
BACKEND = """
def backend(db):
    return list(db.query("backend(P)"))
"""


def run(script, target=""):
    command = [sys.executable, "-c", PRELUDE + script, str(target)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr


def stored(target):
    with deductdb.connect(target) as db:
        return sorted(x for (x,) in db.query("e(X)"))


@pytest.fixture
def wal(sqlite_file):
    return sqlite_file("PRAGMA journal_mode = wal; CREATE TABLE e (x); INSERT INTO e VALUES (0)")


@pytest.fixture
def server(postgres_url):
    with deductdb.connect(postgres_url) as db:
        db.insert("e", [0])
        with db._opened.store.write() as connection:
            connection.execute("CREATE VIEW backend AS SELECT pg_backend_pid()")
    return postgres_url


@pytest.mark.parametrize(
    ("opening", "in_child"),
    [
        ("db = deductdb.connect(target)", "db"),
        ("db = deductdb.connect(target)", "deductdb.connect(target)"),
        (ALCHEMY + "db = deductdb.connect(sa.create_engine('sqlite:///' + target))", "db"),
    ],
    ids=["inherited", "new", "engine"],
)
def test_a_childs_writes_outlast_the_parents_connection(wal, opening, in_child):
    script = f"""{opening}
values(db)
read, write = os.pipe()
def work():
    os.read(read, 1)
    {in_child}.insert("e", [1])
pid = child(work)
values(db)
db.close()
os.write(write, b".")
join(pid)
"""
    run(script, wal)
    assert stored(wal) == [0, 1]


def test_a_lent_wal_connection_is_refused_in_a_child(wal):
    script = """
db = deductdb.connect(sqlite3.connect(target))
values(db)
join(child(lambda: refused(lambda: db.insert("e", [1]))))
join(child(lambda: refused(lambda: deductdb.connect(target))))
db.insert("e", [2])
"""
    run(script, wal)
    assert stored(wal) == [0, 2]


@pytest.mark.parametrize("place", ["memory", "wal", "server"])
def test_a_fork_among_busy_threads(place, request):
    script = """
db = deductdb.connect(target, engine="sql")
db.insert("e", [0])
stop = threading.Event()
def churn():
    while not stop.is_set():
        db.execute("f(1).")
        with db.transaction():
            db.insert("e", [1])
            db.delete("e", [1])
thread = threading.Thread(target=churn, daemon=True)
thread.start()
def work():
    db.execute("g(X) :- e(X).")
    assert list(db.query("g(X)")) == [(0,)]
    db.insert("e", [0])
for _ in range(4):
    pid = child(work)
    # A busy SQLite writer could starve the child's.
    with forking._entry:
        join(pid)
    time.sleep(0.01)
stop.set()
thread.join()
"""
    run(script, "" if place == "memory" else request.getfixturevalue(place))


def test_a_thread_that_the_fork_cannot_wait_for():
    script = """
forking._LONGEST_WAIT_SECONDS = 0.05
db = deductdb.connect()
db.insert("e", [0])
held = threading.Event()
def hold():
    with db.transaction(), db._opened.lock:
        db.insert("e", [1])
        held.set()
        time.sleep(90)
threading.Thread(target=hold, daemon=True).start()
held.wait()
def work():
    db.insert("e", [2])
    assert values(db) == [0, 2]
join(child(work))
"""
    run(script)


@pytest.mark.parametrize("place", ["wal", "journal", "server"])
def test_a_child_that_exits_leaves_the_parents_transaction_alone(place, request, sqlite_file):
    if place == "journal":
        target = sqlite_file("CREATE TABLE e (x); INSERT INTO e VALUES (0)")
    else:
        target = request.getfixturevalue(place)
    script = """
db = deductdb.connect(target)
with db.transaction():
    db.insert("e", [1])
    if not (pid := os.fork()):
        if "://" in target:
            assert values(db) == [0]
        else:
            refused(lambda: values(db))
        sys.exit(0)
    join(pid)
    db.insert("e", [2])
"""
    run(script, target)
    assert stored(target) == [0, 1, 2]
    if place != "server":
        with closing(sqlite3.connect(target)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    "lender", ["target", "sa.create_engine(target)", "orm.Session(sa.create_engine(target))"]
)
def test_a_child_has_its_own_socket(server, lender):
    script = f"""{ALCHEMY}{BACKEND}
db = deductdb.connect({lender})
parents = backend(db)
def work():
    assert backend(db) != parents
    db.insert("e", [1])
    db.close()
join(child(work), child(work))
assert (backend(db), values(db)) == (parents, [0, 1])
"""
    run(script, server)


def test_a_lent_postgres_connection_is_refused_in_a_child(server):
    script = f"""{ALCHEMY}
db = deductdb.connect(sa.create_engine(target).connect())
join(child(lambda: refused(lambda: values(db))))
assert values(db) == [0]
"""
    run(script, server)
