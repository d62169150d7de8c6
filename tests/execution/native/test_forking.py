"""A child can use the native executor, whatever another thread was doing at the fork."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import faulthandler, gc, os, signal, sys, threading, time, warnings
import deductdb
warnings.simplefilter("ignore", DeprecationWarning)
faulthandler.dump_traceback_later(40, exit=True)
busy = threading.Event()
os.environ["DEDUCTDB_STEPS_ALONE"] = "0"

def ask():
    with deductdb.connect(engine="native") as db:
        db.execute("e(1, 2). e(2, 3). p(X, Z) :- e(X, Y), e(Y, Z).")
        return list(db.query("p(X, Z)"))

def fork_beside(work, check=lambda: ask() == [(1, 3)]):
    threading.Thread(target=work, daemon=True).start()
    busy.wait()
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(0 if check() and gc.isenabled() else 1)
    print(os.waitpid(child, 0)[1], flush=True)
    os._exit(0)
"""


def status_of_child(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout, done.stderr


@pytest.mark.parametrize(
    "held",
    ["engine.COMPILING", "engine.llvm.ffi.lib._lock", "collector_paused()"],
)
def test_while_another_thread_compiles_or_parses(held):
    assert status_of_child(f"""
        from deductdb.collector import collector_paused
        from deductdb.execution.native.jit import engine
        def work():
            with {held}:
                busy.set()
                time.sleep(0.3)
        fork_beside(work)
    """) == ("0\n", "")


@pytest.mark.parametrize("module", ["lark", "llvmlite.binding"])
def test_while_another_thread_imports(module):
    assert status_of_child(f"""
        class Slow:
            def find_spec(self, name, path, target):
                if name.startswith({module!r} + ".") and not busy.is_set():
                    busy.set()
                    time.sleep(0.3)
        sys.meta_path.insert(0, Slow())
        fork_beside(ask)
    """) == ("0\n", "")


def test_an_earlier_answer_is_read_although_a_long_run_had_its_dictionary():
    assert status_of_child("""
        progress = lambda line: "big" in line and busy.set()
        db = deductdb.connect(engine="native", threads=2, progress=progress)
        db.execute('''n(X) :- range(X, 0, 100000). w(T) :- n(X), X < 2, T = concat("v", X).
            big(X) :- n(X), n(Y), n(Z), X + Y + Z < 0.''')
        earlier = db.query("w(T)")
        deductdb.forking._LONGEST_WAIT_SECONDS = 0.1
        check = lambda: sorted(earlier) == [("v0",), ("v1",)] and ask() == [(1, 3)]
        fork_beside(lambda: db.query("big(X)"), check)
    """) == ("0\n", "")


def test_a_child_of_a_callback_does_not_wait_for_helper_threads():
    assert status_of_child("""
        def progress(line):
            if threading.active_count() > 1 and not busy.is_set():
                busy.set()
                if child := os.fork():
                    print(os.waitpid(child, 0)[1], flush=True)
                    os._exit(0)
                signal.alarm(30)
        db = deductdb.connect(engine="native", threads=2, progress=progress)
        db.execute("n(X) :- range(X, 0, 100000). big(X) :- n(X), n(Y), n(Z), X + Y + Z < 0.")
        try:
            db.query("big(X)")
        except deductdb.UsageError as error:
            os._exit(0 if "forked child" in str(error) else 1)
    """) == ("0\n", "")
