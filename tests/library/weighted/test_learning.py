"""`Database.learn`."""

import math
from random import Random

import pytest

import deductdb
from deductdb.syntax.show import show_clause


def log_odds(chance):
    return pytest.approx(math.log(chance / (1 - chance)), abs=0.02)


def numbers(*span):
    return [(each,) for each in range(*span)]


@pytest.fixture
def db(db):
    db.insert("n", numbers(1000))
    return db


def texts(db):
    return list(map(show_clause, db.clauses()))


def test_without_false_atoms_the_rest_are_false(db):
    db.insert("p", numbers(300))
    db.execute("?: p(X) :- n(X).")
    assert db.learn() == {"p(X) :- n(X).": log_odds(0.3)}
    assert list(db.query("probability(p(999), P)")) == [(pytest.approx(0.3, abs=0.005),)]


def test_with_false_atoms_the_rest_are_left_out(db):
    db.insert("p", numbers(300))
    db.insert("not_p", numbers(300, 400))
    db.execute("?: p(X) :- n(X).")
    assert db.learn() == {"p(X) :- n(X).": log_odds(0.75)}


def test_a_written_weight_is_kept(db):
    db.insert("p", numbers(500))
    db.execute("1.25: p(X) :- n(X).  ?: :- p(X), X >= 0.")
    assert db.learn() == {":- p(X), X >= 0.": pytest.approx(1.25, abs=0.02)}
    assert texts(db)[0] == "1.25: p(X) :- n(X)."


def test_a_true_atom_that_no_rule_derives_is_evidence(db):
    db.insert("smokes", [(-1,), *numbers(700)])
    db.execute("friends(-1, Y) :- n(Y).  ?: smokes(Y) :- smokes(X), friends(X, Y).")
    assert list(db.learn().values()) == [log_odds(0.7)]


def test_it_finds_the_weights_that_made_the_data(db):
    random, worlds = Random(0), [(0, 0), (0, 1), (1, 0), (1, 1)]
    scores = [math.exp(0.5 * p - q + 2 * (q or not p)) for p, q in worlds]
    drawn = random.choices(worlds, scores, k=4000)
    db.insert("n", numbers(1000, 4000))
    for place, name in enumerate("pq"):
        db.insert(name, [(x,) for x, world in enumerate(drawn) if world[place]])
    db.execute("?: p(X) :- n(X).  ?: q(X) :- n(X).  ?: q(X) :- p(X).")
    assert db.learn() == pytest.approx(
        {"p(X) :- n(X).": 0.5, "q(X) :- n(X).": -1, "q(X) :- p(X).": 2}, abs=0.2
    )


def test_a_network_is_learned_after_those_that_it_reads(db):
    db.insert("q", numbers(800))
    db.insert("p", numbers(400))
    db.execute("?: p(X) :- most_probable(q(X)).  ?: q(X) :- n(X), X < $Size.")
    assert list(db.learn(Size=1000).values()) == [log_odds(0.4), log_odds(0.8)]


def test_saved_weights_change_with_the_next_save(opened, path):
    db = opened(path)
    db.execute("n(1). n(2). n(3). p(1). ?: p(X) :- n(X). ?: :- p(X), X > 1.")
    db.save()
    db.learn()
    assert db.unsaved
    assert all(text.startswith("?") for text in texts(opened(path)))
    db.save()
    assert sorted(texts(opened(path))) == sorted(texts(db))
    assert len(texts(db)) == 2
    assert "?" not in "".join(texts(db))


def test_reading_the_file_again_replaces_what_was_learned(db, tmp_path):
    (tmp_path / "rules.dl").write_text("p(1). ?: p(X) :- n(X). ?: :- p(X), X > 5.")
    db.load(tmp_path / "rules.dl")
    before = texts(db)
    db.learn()
    db.load(tmp_path / "rules.dl")
    assert texts(db) == before


def test_a_rule_without_matches_gets_no_weight(db):
    db.execute("p(1). ?: p(X) :- n(X). ?: p(X) :- n(X), X < 0.")
    with pytest.warns(UserWarning, match="<text>:1:24: there is nothing to learn this weight"):
        assert db.learn()["p(X) :- n(X), X < 0."] == 0


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("1: p(X) :- n(X).", "there are no weights to learn"),
        ("?: p(X) :- n(X).", "nothing to learn this weight from"),
        ("?: :- n(1).", "reads no uncertain predicate"),
        ("p(1). ?: p(X) :- n(X). :- n(X), X < 3, not p(X).", "2 rows break this constraint"),
        ("p(1). ?: p(X) :- n(X). ?: q(X) :- n(X).", "nothing to learn this weight from"),
    ],
)
def test_after_an_error_nothing_has_changed(db, program, message):
    db.execute(program)
    before = texts(db)
    with pytest.raises(deductdb.Error, match=message):
        db.learn()
    assert texts(db) == before
