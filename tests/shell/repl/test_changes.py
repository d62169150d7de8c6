"""Loading, materializing, editing and undoing, in scripts."""

import shlex
import sys
from pathlib import Path

import openpyxl
import pytest


@pytest.fixture
def script(cli):
    return lambda *lines: cli("family.db --format csv", stdin="\n".join(lines) + "\n")


@pytest.fixture
def editor(monkeypatch, tmp_path):
    """Sets an editor that replaces one text with another."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def editor(old, new, status=0):
        code = "import sys, pathlib; p = pathlib.Path(sys.argv[1]); "
        code += f"p.write_text(p.read_text().replace({old!r}, {new!r})); sys.exit({status})"
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-S", "-c", code]))

    return editor


@pytest.mark.parametrize("arguments", ["kin.csv", "parent.csv kin", "kin=parent.csv"])
def test_load_writes_nothing(script, arguments):
    Path("kin.csv").write_text(Path("parent.csv").read_text())
    assert script(f".load {arguments} --header", "?- kin(sarah, P).").out == "P\ncathy\n"
    assert script(".tables").out == "parent\n"


def test_load_reads_a_program_and_guards_its_input(script):
    assert script(".load family.dl").out == "A\ncathy\njohn\n"
    assert "which is an input" in script(".load parent.csv p", ".output parent.csv").err


def test_materialize(script, rows):
    done = script(
        ".read rules.dl", ".materialize ancestor", '.materialize ancestor(D, "john") into heirs'
    )
    assert done == (0, "", "")
    assert len(rows("ancestor")) == 3 and rows("heirs") == [("cathy",), ("sarah",)]
    assert "name the table" in script('.materialize X = "a into b"').err
    assert "--replace" in script(".materialize X = 1 into parent").err
    assert "not run after" in script("oops(.", ".materialize --replace X = 1 into parent").err
    assert len(rows("parent")) == 2
    script(".materialize --replace X = 1 into parent")
    assert rows("parent") == [(1,)]


def test_a_live_table(script, rows):
    script(".read rules.dl", ".materialize --live ancestor", ".insert parent(john, ann).")
    assert len(rows("ancestor")) == 6


def test_undo_takes_back_a_line_at_a_time(script):
    lines = ["p(1).", "p(1). p(2).", "% why", "q(X) :-", "  p(X).", "p(3)."]
    assert script(*lines, ".undo", ".rules").out == "q(X) :- p(X).\np(1).\np(1).\np(2).\n"
    assert script(*lines, *[".undo"] * 3, ".rules").out == "p(1).\n"
    assert "nothing to undo" in script(*lines, *[".undo"] * 5).err


@pytest.mark.parametrize(
    "change",
    [
        "ancestor(D, A) :- parent(A, D).",
        "ancestor(D, A) :- parent(D, A).",
        "ancestor(a, b).",
        ":- parent(X, X).",
        ".retract ancestor",
        ".retract ancestor(D, A) :- parent(D, A)",
        ".read other.dl",
        ".load other.csv parent --header",
        ".edit ancestor",
    ],
)
@pytest.mark.parametrize("saved", [[], [".save"]])
def test_undo_restores_clauses_and_answers(script, editor, change, saved):
    editor("parent(D, A)", "parent(A, D)")
    Path("other.dl").write_text("ancestor(X, X) :- parent(X, _). new(1).")
    Path("other.csv").write_text("child,parent\nx,y\n")
    look = [".rules", ".tables", "?- ancestor(D, A)."]
    before = script(".read rules.dl", *look)
    assert script(".read rules.dl", *saved, change, ".undo", *look) == before


def test_undo_stops_at_a_write(script):
    done = script("p(1).", ".insert parent(a, b).", "p(2).", ".undo", ".undo", ".rules")
    assert done.out == "p(1).\n" and ".insert wrote to the database" in done.err


def test_undo_keeps_the_facts_that_a_rollback_returned(script):
    done = script("p(1).", ".begin", ".save", "p(2).", ".rollback", ".undo", ".rules")
    assert "p(1)." in done.out


def test_edit_shows_rules_as_written(script, editor):
    editor("% mine\n  parent(X, _)", "\n  parent(_, X)")
    done = script("p(X) :- % mine", "  parent(X, _).", "p(z).", ".edit p", "?- p(X).")
    assert done == (0, "X\ncathy\njohn\nz\n", "")
    assert not list(Path().glob("deductdb-*"))


@pytest.mark.parametrize(
    ("new", "status"), [("p(", 0), ("p(X).", 0), ("?- p(1).", 0), ("p(2).", 1)]
)
def test_a_failed_edit_loses_nothing(script, editor, new, status):
    editor("p(1).", new, status)
    done = script("p(1).", ".edit p", ".rules")
    [kept] = Path().glob("deductdb-*.dl")
    assert (done.status, done.out, kept.read_text()) == (1, "p(1).\n", f"{new}\n")
    assert kept.name in done.err


def test_edit_needs_clauses_and_an_editor(script, monkeypatch):
    monkeypatch.setenv("VISUAL", "./absent")
    assert "cannot run the editor" in script("p(1).", ".edit p").err
    assert "did you mean ancestor" in script(".read rules.dl", ".edit ancestr").err


@pytest.mark.parametrize(
    "text", ["parent(X, Y).", "parent(sarah, _).", "parent(X, Y), parent(Y, Z).", "parent(X, 1.5)"]
)
def test_a_query_without_its_mark(script, text):
    assert f"hint: to ask, write ?- {text.rstrip('.')}." in script(f"q(1). {text}").err


@pytest.mark.parametrize("text", ["p(X) :- q(Y).", "p(X) q(X).", "p(1), q(2).", "p(NULL)."])
def test_other_errors_keep_their_hints(script, text):
    done = script(text)
    assert done.status == 1 and "to ask" not in done.err


def sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def test_several_queries_are_several_sheets(cli, script):
    expected = {"Answer": [("P",), ("cathy",)], "Answer 2": [("X",), ("=1+1",)]}
    assert cli("run --db family.db -o a.xlsx -q parent(sarah,P) -q", 'X = "=1+1"').status == 0
    done = script(
        ".output b.xlsx", "?- parent(sarah, P).", r'?- X = "\u0001".', '?- X = "=1+1".', ".output"
    )
    assert done.err.count("error") == 1
    assert sheets("a.xlsx") == sheets("b.xlsx") == expected


def test_a_graph_and_a_plan_as_dot(cli, script):
    assert cli("run --db family.db -q parent(C,P) -o a.dot").status == 0
    assert Path("a.dot").read_text().count("->") == 2
    assert script(".output plan.dot", ".explain --dot parent(C, P)").status == 0
    assert Path("plan.dot").read_text().startswith("digraph plan")
    assert "only one answer" in cli("run -q X=1,Y=2 -q X=2,Y=3 -o a.svg").err
