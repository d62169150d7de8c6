"""Weighted rules at the command line, in the REPL and in notebooks."""

import math
from pathlib import Path
from types import SimpleNamespace

import pandas
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from deductdb.shell.notebook import NotebookSession
from deductdb.shell.repl.completion import SessionCompleter
from deductdb.syntax.reader import parse_program

TALL = "tall(john). 2: tall(C) :- parent(C, P), tall(P).\n"
QUERY = "probability(tall(cathy), _P), P = round(_P, 2)"
CHANCE = "P\n0.81\n"


@pytest.mark.parametrize("source", ["--db family.db", "--load parent=parent.csv --header"])
def test_run(cli, source):
    Path("tall.dl").write_text(TALL)
    # Cathy is tall in two worlds, of weights e^4 and e^2, and not in two of e^2 each.
    assert round((math.e**4 + math.e**2) / (math.e**4 + 3 * math.e**2), 2) == 0.81
    assert cli(f"run tall.dl {source} --format csv -q", QUERY) == (0, CHANCE, "")


def test_run_writes_an_answer_and_refuses_sql(cli, rows):
    Path("tall.dl").write_text(TALL + "?- most_probable(tall(X)).")
    assert cli("run tall.dl --db family.db --into likely").status == 0
    assert sorted(rows("likely")) == [("cathy",), ("john",), ("sarah",)]
    refused = cli("sql tall.dl --db family.db")
    assert refused.status == 1
    assert "tall.dl:2:4: exported SQL cannot read most_probable" in refused.err


def test_learning_in_the_repl(cli):
    script = """
        n(1). n(2). n(3). n(4). p(1). p(2).
        ?: p(X) :-
           n(X).
        ?- most_probable(p(3)).
        .learn
        .rules p
        .undo
        .rules p
        .schema p
        .retract ?: p(X) :- n(X)
        .learn"""
    _, out, err = cli(stdin=script)
    learned, facts = "0: p(X) :- n(X).\n", "p(1).\np(2).\n"
    schema = "p(X)  % 3 clauses, uncertain\n"
    assert out == f"{learned}{facts}{learned}{facts}?: p(X) :- n(X).\n{schema}"
    assert "<stdin>:3:9: this weight has not been learned" in err
    assert "there are no weights to learn" in err


def test_an_unfinished_weighted_rule_is_no_query(cli):
    assert "missing period" in cli(stdin="?: p(X) :- n(X)").err


def test_help(cli):
    out = cli("-c .help").out
    assert ".learn" in out
    assert "probability(" in out


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("?- prob", ["probability"]),
        ("?- n(X), most", ["most_probable"]),
        ("?- probability(", ["tall"]),
        ("?- most_probable(tall(w", ["who: ", "weekday"]),
        ("?: ta", ["tall"]),
    ],
)
def test_completion(db, text, offered):
    db.execute("n(1). 1: tall(who: X) :- n(X).")
    completer = SessionCompleter(SimpleNamespace(db=db))
    found = completer.get_completions(Document(text), CompleteEvent(completion_requested=True))
    assert [each.text for each in found] == offered


def test_a_notebook_reads_the_frames_and_variables_of_the_whole_network(db):
    variables = {name: pandas.DataFrame({"x": [1, 2, 3]}) for name in ("n", "m")}
    variables |= {"p": pandas.DataFrame({"x": [1]}), "not_p": pandas.DataFrame({"x": [2]}), "K": 3}
    session = NotebookSession(db, variables)
    session.run(parse_program("1: p(X) :- n(X)."), "first")
    session.run(parse_program("3: :- p(X), m(X), X = $K."), "second")

    def chances():
        return dict(session.run(parse_program("?- probability(p(X), P)."), "third")[0])

    assert chances() == {1: 1, 3: pytest.approx(1 / (1 + math.exp(2)))}
    variables["m"] = pandas.DataFrame({"x": [1]})
    assert chances() == {1: 1, 3: pytest.approx(1 / (1 + math.exp(-1)))}
