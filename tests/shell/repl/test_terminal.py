"""The prompt, through a pseudo-terminal. Every step waits for output, never for a time."""

import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import openpyxl
import pexpect
import pytest

UP, CTRL_C, CTRL_D, CTRL_R = "\x1b[A", "\x03", "\x04", "\x12"
PROMPT_STARTS, PROMPT_ENDS = "\x1b[?2004h", "\x1b[?2004l"
"""Bracketed paste is on exactly while the prompt reads keys."""

ENDLESS = "n(X) :- range(X, 0, 100000). c(count()) :- n(X), n(Y), n(Z), X * Y + Z < 0."
PROGRESS = r"\d\.\d s  "


def plain(text):
    """What stays on the screen, without its colours."""
    text = re.sub(r"[^\n]*\r\x1b\[K", "", text)
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", text)


class Terminal:
    def __init__(self, arguments, environment):
        self.child = pexpect.spawn(
            sys.executable,
            ["-m", "deductdb", *arguments],
            env=environment | {"DEDUCTDB_HISTORY": "history"},
            encoding="utf-8",
            timeout=120,
        )
        self.child.delaybeforesend = None

    def ready(self):
        """Waits for the next prompt, and gives what was printed before it."""
        self.child.expect_exact(PROMPT_STARTS)
        printed = plain(self.child.before)
        self.child.expect(r"deductdb\*?>")
        return printed

    def press(self, keys):
        """Types keys that end the prompt."""
        self.child.send(keys)
        self.child.expect_exact(PROMPT_ENDS)

    def enter(self, keys):
        self.press(keys + "\r")
        return self.ready()

    def type(self, keys, until):
        self.child.send(keys)
        self.child.expect(until)

    def ended(self):
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture
def spawn(environment):
    terminals = []

    def spawn(*arguments):
        terminals.append(Terminal(arguments, environment))
        return terminals[-1]

    yield spawn
    for terminal in terminals:
        terminal.child.close(force=True)


@pytest.fixture
def repl(spawn):
    terminal = spawn("family.db")
    assert ".help" in terminal.ready()
    return terminal


def test_a_session(repl):
    repl.type("elder(P) :-\r", until=r"\.\.\.>")
    assert repl.enter("parent(_, P).") == ""
    assert "syntax error" in repl.enter("elder(.")
    assert repl.enter("?- elder(Who).") == "Who\n-----\ncathy\njohn\n(2 rows)\n"
    assert "rule at" in repl.enter(".why elder(john)")
    assert repl.enter("?- parent(sarah, _)\r") == "true\n"

    long = repl.enter("?- range(X, 0, 5000).")
    assert "(100 of 5,000 rows" in long and long.count("\n") == 103
    repl.enter(".mode csv")
    assert r"\x1b[2J" in repl.enter(r'?- X = "\u001b[2J".')

    repl.press("elder(oops)." + CTRL_C)
    repl.ready()
    assert "saved 0 facts and 1 rule" in repl.enter(".save")
    repl.press(CTRL_D)
    assert repl.ended() == 0


def test_habits_from_other_prompts(repl):
    assert ".import FILE" in repl.enter("help")
    assert "this looks like SQL" in repl.enter("select * from parent;")
    assert repl.enter("parent(ann, X).").count("?-") == 1
    assert "added a fact to parent" in repl.enter("parent(ann, bo).")
    repl.enter(".retract parent")
    repl.press("exit\r")
    assert repl.ended() == 0


def test_colours_and_completion(repl):
    repl.type('?- X = "green"', until=r'\x1b\[0;32m"')
    repl.enter(".")
    for start, menu, rest, printed in [
        (".sch", "columns", "\r", "parent(child: text, parent: text)\n"),
        ("?- PA", "table", "(sarah, cathy).", "true\n"),
        ("?- parent(ch", "text", "john).", "false\n"),
        (".read rul", r"es\.dl", "\r", ""),
    ]:
        repl.type(start, until=menu)
        assert repl.enter(f"\t{rest}") == printed


def test_history_lasts_and_is_searched(repl, spawn):
    repl.enter("?- X = 6 * 7.")
    repl.enter(".open other://ann:secret@/x")
    repl.enter("?- X = 2 ** 10.")
    again = spawn()
    again.ready()
    again.type(UP, until="10")
    assert "1024" in again.enter("")
    again.type(CTRL_R + "6 *", until="7")
    assert "42" in again.enter("\r")
    assert "secret" not in Path("history").read_text()
    assert Path("history").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("engine", ["native", "sql"])
def test_ctrl_c_cancels_the_query_and_keeps_the_session(repl, rows, engine):
    for line in (f".set engine {engine}", ENDLESS, ".begin", ".insert parent(john, ann)"):
        assert "error" not in repl.enter(line)
    repl.press("?- c(N).\r")
    repl.child.expect(PROGRESS + "(?!working)")
    repl.child.send(CTRL_C)
    assert repl.ready().endswith("cancelled\n")
    assert repl.enter("?- n(7), parent(john, ann).").endswith("true\n")
    repl.enter(".commit")
    assert ("john", "ann") in rows("parent")


def test_leaving_asks_before_anything_is_lost(repl, rows):
    repl.enter("p(1).")
    repl.press(CTRL_D)
    repl.child.expect("unsaved clauses")
    repl.child.sendline("")
    repl.ready()
    repl.enter(".begin")
    repl.enter(".delete parent(_, _)")
    repl.press(".quit\r")
    repl.child.expect("transaction is open.*unsaved clauses")
    repl.child.sendline("y")
    assert (repl.ended(), len(rows("parent"))) == (0, 2)


def test_run_shows_progress_and_stops_on_ctrl_c(spawn):
    Path("endless.dl").write_text(f"{ENDLESS} ?- c(N).")
    run = spawn("run", "endless.dl", "--engine", "native")
    run.child.expect(PROGRESS + "(?!working|reading)")
    run.child.send(CTRL_C)
    assert run.ended() == 130
    assert plain(run.child.before).endswith("interrupted\n")


def test_a_watch_shows_another_programs_write_while_the_prompt_waits(repl):
    assert "cathy" in repl.enter(".watch parent(sarah, P)")
    with closing(sqlite3.connect("family.db")) as other, other:
        other.execute("INSERT INTO parent VALUES ('sarah', 'zed')")
    repl.child.expect_exact("+ zed")


def test_mending_a_rule(repl, rows):
    assert "loaded kin(child, parent)" in repl.enter(".load parent.csv kin --header")
    assert repl.enter("elder(P) :- kin(_, P).") == ""
    assert "added to the 1 earlier rule of elder" in repl.enter("elder(P) :- kin(P, _).")
    assert repl.enter(".undo") == "took back elder(P) :- kin(P, _).\n"
    assert "has that rule already" in repl.enter("elder(P) :- kin(_, P).")
    assert "to ask, write ?- elder(Who)." in repl.enter("elder(Who).")
    assert repl.enter(".materialize elder") == "wrote 2 rows to elder(P)\n"
    assert rows("elder") == [("cathy",), ("john",)]
    assert "cannot take back" in repl.enter(".undo")

    repl.enter(".output both.xlsx")
    assert "wrote 2 rows" in repl.enter("?- elder(Who).")
    assert "wrote 1 row" in repl.enter("?- kin(sarah, P).")
    assert [sheet.max_row for sheet in openpyxl.load_workbook("both.xlsx")] == [3, 2]


def test_the_editor_has_the_terminal(environment):
    Path("editor").write_text('printf "new text: "; read -r line; echo "$line" > "$1"')
    repl = Terminal(["family.db"], environment | {"VISUAL": "sh editor"})
    with closing(repl.child):
        repl.ready()
        repl.enter("p(1).")
        repl.type(".edit p\r", until="new text: ")
        repl.type("p(2\r", until=r"(?s)syntax error.*Edit again\? \[y/N\] ")
        repl.type("y\r", until="new text: ")
        repl.child.send("p(2). p(3).\r")
        assert "p now has 2 clauses" in repl.ready()
        assert repl.enter(".rules") == "p(2).\np(3).\n"
        assert repl.enter(".undo") == "took back .edit p\n"
        assert repl.enter(".rules") == "p(1).\n"
