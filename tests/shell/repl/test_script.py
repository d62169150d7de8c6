"""The REPL's statements and commands, given as piped input."""

import json
from pathlib import Path

import pytest

from deductdb.shell.repl.statements import is_complete


@pytest.fixture
def script(cli):
    def script(*lines, options="family.db"):
        return cli(f"--format csv {options}", stdin="".join(f"{line}\n" for line in lines))

    return script


def test_clauses_span_lines_and_share_them(script):
    lines = ['p("a. b"). p(1.5). % no end.', "q(X) :- /* .quit", ".quit */", "  p(X).", "?- q(X)"]
    assert script(*lines) == (0, "X\n1.5\na. b\n", "")


@pytest.mark.parametrize(
    ("text", "complete"),
    [("p(1).", True), ("p(1). % x", True), (".tables", True), ("", True), ("p(1) % x.", False)]
    + [("p(X) :- X = 1.5", False), ("p(1). /* x", False), ("p(1). q(", False)],
)
def test_where_a_statement_ends(text, complete):
    assert is_complete(text) == complete


def test_texts_given_with_c(cli):
    done = cli("--db family.db -c", ".read rules.dl", "-c", ".mode json\n?- ancestor(cathy, A).")
    assert done == (0, '[{"A": "john"}]\n', "")


def test_an_error_names_its_line_applies_nothing_and_ends_nothing(script):
    status, out, err = script("p(1).", "p(2). p(3, 3).", "p(4).", "p(5 6).", "?- p(X).")
    assert (status, out) == (1, "X\n1\n4\n")
    assert "<stdin>:2:7: " in err and "<stdin>:4:5: " in err


def test_an_unfinished_rule_blocks_only_the_queries_that_need_it(script):
    status, out, err = script("q(X) :- later(X).", "?- parent(X, john).", "later(1).", "?- q(X).")
    assert (status, out, err) == (0, "X\ncathy\nX\n1\n", "")


def test_looking_around(script):
    assert script(".read rules.dl", ".tables").out == "ancestor\nparent\n"
    assert script(".read rules.dl", ".schema").out == (
        "ancestor(D, A)  % 2 clauses\nparent(child: text, parent: text)\n"
    )
    assert script(".read rules.dl", "p(1).", ".rules ancestor").out == Path("rules.dl").read_text()
    assert script(".help why").out.startswith(".why [--dot] FACT  show")


def test_reading_again_replaces_the_rules(script):
    Path("other.dl").write_text("ancestor(D, A) :- parent(A, D).")
    assert script(".read family.dl", ".read family.dl", ".rules").out.count(":-") == 2
    assert script(".read rules.dl", ".read other.dl", "?- ancestor(john, A).").out == "A\ncathy\n"


def test_insert_and_delete(script, rows):
    assert script(".insert parent(john, ann). parent(parent: bo, child: ann)").status == 0
    assert script(".delete parent(C, P), P != bo, C != john").status == 0
    assert rows("parent") == [("ann", "bo"), ("john", "ann")]


def test_an_insert_is_all_or_nothing(script, rows):
    assert script(".insert parent(john, ann). parent(1, 2, 3).").status == 1
    status, _, err = script(".read rules.dl", ":- ancestor(X, X).", ".insert parent(john, sarah)")
    assert status == 1 and 'X = "john"' in err
    assert len(rows("parent")) == 2


def test_import(script, rows):
    Path("my codes.csv").write_text("007;1,5\n008;2\n")
    assert script(".import parent.csv", '.import "my codes.csv" code --columns k,v').status == 0
    assert (len(rows("parent")), rows("code")) == (4, [("007", 1.5), ("008", 2)])


def test_retract(script):
    lines = ["p(1). p(2). q(1).", ".retract p(1)", ".retract q", ".rules"]
    assert script(*lines) == (0, "p(2).\n", "")


def test_only_save_keeps_clauses(script):
    before = Path("family.db").read_bytes()
    script(".read rules.dl", "parent(john, ann).")
    assert Path("family.db").read_bytes() == before
    script(".read rules.dl", "parent(john, ann).", ".save")
    assert script("?- ancestor(cathy, A).").out == "A\nann\njohn\n"


def test_saving_from_memory_moves_to_the_file(script, rows):
    assert script("p(1).", ".save new.db", ".insert p(2)", options="").status == 0
    assert rows("p", "new.db") == [(1,), (2,)]
    assert script("p(1).", ".save family.db", options="").status == 1
    assert len(rows("parent")) == 2


def test_open(script):
    assert script(".open family.db", ".tables", ".open", ".tables", options="").out == "parent\n"


@pytest.mark.parametrize("failing", [".open parent.csv", ".open 'other.db", ".begin\n.begin"])
def test_a_script_ends_where_its_writes_would_go_astray(script, rows, failing):
    assert script(failing, ".insert parent(a, b)", ".tables")[:2] == (1, "")
    assert len(rows("parent")) == 2


def test_a_script_deletes_nothing_after_an_error(script, rows):
    done = script("keep(sarah).", "keep(cathy.", ".delete parent(C, _), not keep(C)")
    assert done.status == 1 and ".delete is not run after an error" in done.err
    assert len(rows("parent")) == 2


def test_a_script_keeps_the_saved_rules_after_an_error(script):
    assert script("child(C) :- parent(C, _).", ".save").status == 0
    assert script(".retract child", "child(C) :- parent(C _).", ".save").status == 1
    assert script("?- child(C).") == (0, "C\ncathy\nsarah\n", "")


@pytest.mark.parametrize(
    "target", [":memory:", "sqlite://", "sqlite:///:memory:", "file:a?mode=memory"]
)
def test_clauses_are_not_saved_into_memory(script, target):
    done = script("p(1).", ".save", options=target)
    assert done.status == 1 and "only in memory" in done.err


@pytest.mark.parametrize(
    ("options", "file"),
    [
        ("sqlite:///family.db", "family.db"),
        ("file:family.db?mode=rw", "family.db"),
        ("sqlite:///file:famil%79.db?uri=true", "family.db"),
        ("--load parent=parent.csv", "parent.csv"),
    ],
)
def test_answers_never_overwrite_an_input(script, options, file):
    before = Path(file).read_bytes()
    assert "would overwrite" in script(f".output {file}", "?- X = 1.", options=options).err
    assert Path(file).read_bytes() == before


@pytest.mark.parametrize(
    "line", [".insert parent(a, b)", ".delete parent(_, _)", ".import parent.csv", "p(1).\n.save"]
)
def test_readonly(script, line):
    before = Path("family.db").read_bytes()
    assert script(line, options="family.db --readonly").status == 1
    assert script(".open --readonly family.db", line, options="").status == 1
    assert script(".open family.db", line, options="--readonly").status == 1
    assert Path("family.db").read_bytes() == before


@pytest.mark.parametrize(
    ("ending", "status", "count"),
    [
        ([".commit"], 0, 3),
        ([".rollback"], 0, 2),
        ([], 1, 2),
        ([".insert oops(X)", ".commit"], 1, 2),
    ],
)
def test_transactions(script, rows, ending, status, count):
    done = script(".begin", ".insert parent(john, ann)", "?- parent(john, P).", *ending)
    assert (done.status, done.out, len(rows("parent"))) == (status, "P\nann\n", count)


def test_output(script):
    done = script(".output a.jsonl", "?- X = 1.", "?- X = 2.", ".output", "?- X = 3.")
    assert done == (0, "X\n3\n", "")
    assert list(map(json.loads, Path("a.jsonl").read_text().splitlines())) == [{"X": 1}, {"X": 2}]


def test_settings(script):
    lines = [".set engine native", ".set magic off", ".set max-work 2K", ".open", ".set"]
    shown = dict(map(str.split, script(*lines).out.splitlines()))
    assert shown.items() >= {"engine": "native", "magic": "off", "max_work": "2000"}.items()
    assert script(".set engine sql", ".set engine default", ".set engine").out.split()[1] == "auto"
    assert "executor native" in script(".set engine native", ".explain parent(X, _)").out
    assert script(".timer on", "?- X = 1.", ".timer off", "?- X = 1.").err.count("time: ") == 1
    _, out, err = script(".set rows 2", "?- range(X, 0, 5).")
    assert out == "X\n0\n1\n" and "2 of 5 rows" in err


def test_explanations(script):
    def ask(line):
        return script(".read rules.dl", line).out

    assert '└─ parent("cathy", "john")' in ask(".why ancestor(sarah, john).")
    assert ask(".why --dot ancestor(sarah, john)").startswith("digraph")
    assert 'parent("john", P)' in ask(".whynot ancestor(john, sarah)")
    assert "tuples derived" in ask(".explain --stats ancestor(sarah, A)")
    assert "WITH RECURSIVE" in ask(".sql ancestor(sarah, A)")


def test_a_proof_lists_the_rules_that_were_typed(cli):
    out = cli("-c p(1). -c", "q(X) :- p(X).", "-c", "r(X) :- q(X).", "-c", ".why r(1)").out
    assert out.startswith("r(1)  [rule at <-c>:3]\n")
    assert out.endswith("\n\n<-c>:2  q(X) :- p(X).\n<-c>:3  r(X) :- q(X).\n")


def test_quit(script):
    assert script("?- X = 1.", ".quit", "?- X = 2.") == (0, "X\n1\n", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (".tabels", "did you mean .tables"),
        (".tables x y", "usage: .tables"),
        (".mode yaml", "not one of table"),
        (".read", "usage: .read"),
        (".read absent.dl", "No such file"),
        (".read 'open", "quote"),
        (".import parent.csv --skip x", "invalid int"),
        (".schema absent", "no table or predicate"),
        (".commit", "no transaction"),
        (".output family.db", "overwrite"),
        (".set engine fast", "must be one of"),
        (".set threads 0", "from 1 to"),
        (".explain --fast p", "no flag"),
        (".why", "usage: .why"),
        ('p("open).', "syntax error"),
    ],
)
def test_mistakes(script, line, message):
    status, out, err = script(line, "?- X = 1.")
    assert (status, out) == (1, "X\n1\n") and message in err
