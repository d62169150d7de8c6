"""Programs and checks that several test files share."""

import os
import signal

import pytest

from deductdb.execution import engine

ANCESTOR = "anc(X, Y) :- parent(X, Y). anc(X, Z) :- parent(X, Y), anc(Y, Z)."
FAMILY = (
    "CREATE TABLE parent (child integer, parent integer); INSERT INTO parent VALUES (1, 2), (2, 3);"
)
ENDLESS_JOIN = "n(A), n(B), n(C), n(D), A < B, B < C, C < D, D < A"
each_engine = pytest.mark.parametrize("engine", ["sql", "native"])


def numbers(count):
    """A script that makes the table n."""
    return f"""CREATE TABLE n (i integer); INSERT INTO n WITH RECURSIVE c(i) AS
        (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < {count}) SELECT i FROM c;"""


def ancestors(db, child=1):
    return {found for _, found in db.query("anc(X, A)", X=child)}


def spy_on_choices(monkeypatch):
    """A list that gets (executor, reason) for each start on one. `stats` would change the run."""
    choices = []
    monkeypatch.setattr(engine, "_record", lambda context, *choice: choices.append(choice))
    return choices


class CtrlC:
    """A `progress` function that presses Ctrl-C on its second call, when work is under way."""

    calls = 0

    def __call__(self, activity):
        self.calls += 1
        if self.calls == 2:
            os.kill(os.getpid(), signal.SIGINT)
