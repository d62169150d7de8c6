"""`--watch`, `.watch` and `--live`."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest


def outside(statement):
    with closing(sqlite3.connect("family.db")) as other, other:
        other.execute(statement)


@contextmanager
def watching(environment, words):
    command = [sys.executable, "-m", "deductdb", "run", "--watch", *words.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            yield process
            process.send_signal(signal.SIGINT)
            assert process.stdout.read() == ""
            assert process.wait() == 130
        finally:
            process.kill()


def lines(stream, count):
    return [stream.readline().rstrip("\n") for _ in range(count)]


def test_it_follows_the_database_and_the_program(environment):
    with watching(environment, "family.dl --db family.db") as process:
        assert lines(process.stdout, 4) == ["A", "-----", "cathy", "john"]
        outside("UPDATE parent SET parent = 'ann' WHERE child = 'cathy'")
        assert lines(process.stdout, 2) == ["- john", "+ ann"]
        Path("family.dl").write_text("ancestor(D, A) :- parent(D, A).")
        assert lines(process.stdout, 1) == ["- ann"]


def test_it_follows_a_file_and_outlasts_a_bad_one(environment):
    words = "family.dl --load parent=parent.csv --header --format csv"
    with watching(environment, words) as process:
        assert lines(process.stdout, 3) == ["A", "cathy", "john"]
        Path("parent.csv").write_text("child,parent,age\nsarah,cathy,1\n")
        assert process.stderr.readline().startswith("error:")
        Path("parent.csv").write_text("child,parent\nsarah,cathy\nsarah,bo\n")
        assert lines(process.stdout, 2) == ["-,john", "+,bo"]


@pytest.mark.parametrize(
    ("mode", "change"),
    [
        ("table", '- cathy\n+ "a\\nb"\n'),
        ("csv", '-,cathy\n+,"a\nb"\n'),
        ("json", '{"-": {"P": "cathy"}}\n{"+": {"P": "a\\nb"}}\n'),
    ],
)
def test_the_repl_shows_committed_changes(cli, mode, change):
    start = f".mode {mode}\n.watch parent(sarah, P)\n"
    script = f"""{start}.begin
.insert parent(sarah, undone).
.rollback
.begin
.delete parent(sarah, _)
.insert parent(sarah, "a\\nb").
.commit
.watch off
.insert parent(sarah, unseen).
"""
    answer = cli("family.db", stdin=start).out
    assert cli("family.db", stdin=script) == (0, answer + change, "")


def test_several_watches_are_told_apart(cli):
    script = ".watch parent(a, b)\n.watch parent(a, X), X > c\nparent(a, b).\n.watch\n"
    out = cli("family.db --format csv", stdin=script).out
    assert out == "false\nX\n% parent(a, b)\ntrue\nparent(a, b)\nparent(a, X), X > c\n"


def test_a_live_table_from_the_command_line(cli, rows):
    assert cli("run family.dl --db family.db --into line --live").status == 0
    assert cli("family.db -c", ".insert parent(john, ann).").status == 0
    assert rows("line") == [("ann",), ("cathy",), ("john",)]


@pytest.mark.parametrize("words", ["--live", "--watch --into t", "--watch -o out.csv"])
def test_wrong_usage(cli, words):
    assert cli(f"run family.dl --db family.db {words}").status == 2


def test_it_follows_an_edit_of_the_query(environment):
    Path("asked.dl").write_text("?- parent(sarah, P).")
    with watching(environment, "asked.dl --db family.db --format csv") as process:
        assert lines(process.stdout, 2) == ["P", "cathy"]
        Path("asked.dl").write_text("?- parent(C, john).")
        assert lines(process.stdout, 3) == ["", "C", "cathy"]
        outside("INSERT INTO parent VALUES ('bo', 'john')")
        assert lines(process.stdout, 1) == ["+,bo"]


def test_it_reports_each_constraint_that_becomes_broken(environment):
    Path("asked.dl").write_text(":- parent(X, X).\n:- parent(_, nobody).\n?- parent(sarah, P).")
    with watching(environment, "asked.dl --db family.db --format csv") as process:
        assert lines(process.stdout, 2) == ["P", "cathy"]
        outside("INSERT INTO parent VALUES ('bo', 'bo')")
        assert lines(process.stderr, 3)[0].endswith('1 row breaks this constraint: X = "bo"')
        outside("INSERT INTO parent VALUES ('sarah', 'nobody')")
        assert lines(process.stdout, 1) == ["+,nobody"]
        assert lines(process.stderr, 3)[0] == "error: asked.dl:2:1: this constraint is broken"
