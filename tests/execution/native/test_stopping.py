"""Machine code stops cleanly, and leaves the session usable."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import deductdb

NUMBERS = "n(X) :- range(X, 0, 100000).\n"
LONG = {
    "a join": "big(X) :- n(X), n(Y), n(Z), X + Y + Z < 0.",
    "a range": "big(X) :- range(X, 0, 9000000000000000000), X < 0 - X.",
    "a negation": "big(X) :- n(X), not (n(Y), n(Z), X + Y + Z < 0).",
    "an aggregate": "big(sum(X * Y)) :- n(X), n(Y), n(Z), X + Y + Z < 0.",
    "calls into Python": 'big(X) :- n(X), n(Y), matches(to_text(X * Y), "x").',
    "recursion": "big(0). big(Z) :- big(X), n(Y), n(Z), X + Y + Z = 100000 + X * 2.",
}
LARGE = {
    "sets": "big(X, Y) :- n(X), n(Y).",
    "rows": "big(X, Y, X) :- n(X), n(Y).",
    "groups": "big(X, Y, count()) :- n(X), n(Y).",
    "values": 'big(T) :- n(X), n(Y), T = concat(X, "-", Y).',
    "a closure": "e(X, X + 1) :- n(X). big(X, Y) :- e(X, Y). big(X, Z) :- big(X, Y), e(Y, Z).",
}


def all_of_big(rules):
    arity = rules.split("big(")[1].split(") :-")[0].split(").")[0].count(",") + 1
    return f"big({', '.join('ABC'[:arity])})"


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("work", LONG)
def test_ctrl_c(work, threads):
    senders = []

    def interrupt_soon(activity):
        if "big" in activity and not senders:
            senders.append(threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)))
            senders[0].start()

    running = threading.active_count()
    with deductdb.connect(engine="native", threads=threads, progress=interrupt_soon) as db:
        db.execute(NUMBERS + LONG[work])
        with pytest.raises(KeyboardInterrupt):
            db.query("big(X)")
        senders[0].join()
        assert threading.active_count() <= running
        assert list(db.query("n(X), X < 1")) == [(0,)]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("work", LARGE)
def test_running_out_of_memory_names_the_predicate(work, threads):
    with deductdb.connect(engine="native", threads=threads, max_memory=30_000_000) as db:
        db.execute(NUMBERS + LARGE[work])
        with pytest.raises(deductdb.Error, match="out of memory while deriving big"):
            db.query(all_of_big(LARGE[work]))
        assert list(db.query("n(X), X < 1")) == [(0,)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_refused_allocation_is_an_error_too():
    script = f"""
import deductdb, psutil, resource
for rules, query in {[(NUMBERS + rules, all_of_big(rules)) for rules in LARGE.values()]!r}:
    with deductdb.connect(engine="native") as db:
        db.execute(rules)
        db.query("n(X), n(Y), X < 9, X + Y < 0")
        room = psutil.Process().memory_info().vms + 100_000_000
        resource.setrlimit(resource.RLIMIT_AS, (room, resource.RLIM_INFINITY))
        try:
            db.query(query)
        except deductdb.Error as error:
            print("out of memory while deriving big" in str(error))
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["True"] * len(LARGE)


def test_an_answer_outlives_later_queries_and_its_session():
    with deductdb.connect(engine="native") as db:
        db.execute(NUMBERS + 'w(T) :- n(X), X < 3, T = concat("v", X).')
        first = db.query("w(T)")
        assert len(db.query('n(X), T = concat("other", X)')) == 100_000
    assert sorted(first) == [("v0",), ("v1",), ("v2",)]
