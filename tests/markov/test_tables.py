import sqlite3
from contextlib import closing

import pytest

import deductdb
from deductdb import ProgramError, markov

MODEL = markov.parse_model("Smokes(person)\nCancer(person)\n1 Smokes(x) => Cancer(x)")
SMOKER = pytest.approx(0.7310586)


@pytest.fixture
def evidence_of(tmp_path):
    def read(script="", rules=""):
        with closing(sqlite3.connect(tmp_path / "club.sqlite")) as connection:
            connection.executescript(
                "create table smokes(who text); insert into smokes values ('dora');" + script
            )
        with deductdb.connect(tmp_path / "club.sqlite") as db:
            db.execute(rules)
            return markov.database_evidence(db, MODEL)

    return read


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("person(name text)", "('ed'), (null)"),
        ("Person(id int, name text)", "(1, 'dora'), (2, 'ed')"),
        ("person(boss text, person text)", "('dora', 'dora'), ('flo', 'ed')"),
    ],
)
def test_a_table_named_after_a_type_gives_its_constants(evidence_of, table, rows):
    evidence = evidence_of(f"create table {table}; insert into person values {rows};")
    answer = markov.infer(MODEL, markov.Evidence() | evidence, "Cancer")
    assert answer.rows("Cancer") == [("dora", SMOKER), ("ed", 0.5)]


def test_a_rule_named_after_a_type_gives_its_constants(evidence_of):
    assert evidence_of(rules='person("ed").').constants == {"person": ["ed"]}


def test_an_unclear_column_is_not_guessed(evidence_of):
    script = "create table person(a text, b text); insert into person values ('dora', 'dora');"
    with pytest.warns(UserWarning, match="which of its columns"):
        assert evidence_of(script).constants == {}


def test_a_lower_case_value_in_a_query_does_not_mean_everyone(evidence_of):
    evidence = evidence_of(rules='person("ed").')
    with pytest.raises(ProgramError, match="also a person of that name") as caught:
        markov.infer(MODEL, evidence, "Cancer(dora)")
    assert '"dora"' in caught.value.hint
    assert markov.infer(MODEL, evidence, 'Cancer("dora")').rows("Cancer") == [("dora", SMOKER)]
    [note] = markov.infer(MODEL, evidence, "Cancer(dorra)").notes
    assert "stands for every person" in note
    assert not markov.infer(MODEL, evidence, "Cancer(x)").notes


def test_a_predicate_declared_closed_needs_no_evidence():
    model = markov.parse_model("p = {A}\n*Smokes(p)\nCancer(p)\n1 Smokes(x) => Cancer(x)")
    assert markov.parse_model(str(model)) == model
    assert markov.infer(model, None, "Cancer")["Cancer(A)"] == 0.5
    assert markov.infer(model, None, "Cancer", open="Smokes")["Cancer(A)"] > 0.59
    answer = markov.infer(model, None, "Smokes(A)")
    assert answer["Smokes(A)"] == 0 and "declared closed" in answer.notes[0]


def test_a_star_after_the_declaration_stands_for_both_signs():
    model = markov.parse_model("P(t)\n*P(x)")
    assert len(model.statements) == 1 and not model.signatures["P"].closed
