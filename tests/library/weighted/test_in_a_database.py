"""Weighted rules beside saving, writes, views, plans and proofs."""

import asyncio
import math
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.algebra.operators import itc

RULE = "1.5: smokes(Y) :- smokes(X), friends(X, Y)."
QUERY = "probability(smokes(Who), P)"
ONE_FRIEND = {"ann": 1, "bob": pytest.approx(1 / (1 + math.exp(-1.5)))}


@pytest.fixture
def people(opened, target):
    db = opened(target)
    db.execute(f"smokes(ann). friends(ann, bob). {RULE}")
    db.save()
    return db


@pytest.fixture
def inferences(monkeypatch):
    from deductdb.markov.weighted_rules.solver import MarkovSolver

    calls, infer = [], MarkovSolver.infer
    monkeypatch.setattr(MarkovSolver, "infer", lambda *given: calls.append(1) or infer(*given))
    return calls


def test_it_is_saved_and_retracted_like_any_rule(people, opened, target):
    people.execute("2: :- smokes(bob).  3: smokes(cy).")
    people.save()
    other = opened(target)
    assert dict(other.query(QUERY)) == {
        "ann": 1,
        "bob": pytest.approx(1 / (1 + math.exp(0.5))),
        "cy": pytest.approx(1 / (1 + math.exp(-3))),
    }
    assert other.retract("2.0: :- smokes(bob). 3: smokes(cy).") == 2
    other.save()
    assert dict(people.query(QUERY)) == ONE_FRIEND
    people.retract(RULE)
    assert list(people.query("smokes(X)")) == [("ann",)]


def test_it_is_not_saved_without_its_false_atoms(db):
    db.register("not_p", [(1,)])
    db.execute("1: p(1).")
    with pytest.raises(deductdb.UsageError, match="not_p exists only in this session"):
        db.save()


def test_the_answer_follows_the_data(people, opened, target, engine):
    people.configure(engine=engine)
    assert dict(people.query(QUERY)) == ONE_FRIEND
    opened(target).insert("smokes", [("bob",)])
    assert dict(people.query(QUERY)) == {"ann": 1, "bob": 1}
    assert people.delete("smokes(bob)") == 1
    with pytest.raises(KeyError), people.transaction():
        people.insert("not_smokes", [("bob",)])
        assert dict(people.query(QUERY)) == {"ann": 1}
        raise KeyError
    assert dict(people.query(QUERY)) == ONE_FRIEND


def test_inference_is_kept_until_what_it_reads_changes(opened, path, inferences):
    db = opened(path)
    db.insert("score", [("a", 1), ("b", 2)])
    db.execute("1: good(X) :- score(X, S), S >= $Least.")
    for name in "ab":
        assert db.query("probability(good($Name), _)", Name=name, Least=1)
    assert len(db.query("probability(good(X), P)", Least=1)) == 2
    assert len(inferences) == 1
    assert len(db.query("probability(good(X), P)", Least=2)) == 1
    db.insert("score", [("c", 3)])
    assert len(db.query("probability(good(X), P)", Least=2)) == 2
    assert len(inferences) == 3


def test_a_change_to_an_inner_network_reaches_the_outer(db):
    db.execute("1: q(a). 1: p(X) :- most_probable(q(X)).")
    assert list(db.query("most_probable(p(X))")) == [("a",)]
    db.execute("-2: q(a).")
    assert list(db.query("most_probable(p(X))")) == []


def test_each_database_of_using_has_its_own_answer(db, tmp_path):
    db.execute("1: p(X) :- n(X).")
    for value in (1, 2, 1):
        engine = sa.create_engine(f"sqlite:///{tmp_path / f'{value}.db'}")
        with db.using(engine) as own:
            own.insert("n", [(value,)])
            assert list(own.query("most_probable(p(X))")) == [(value,)]
        engine.dispose()


def test_a_view_follows_the_probabilities(people):
    with people.watch("most_probable(smokes(Who))") as view:
        assert sorted(view) == [("ann",), ("bob",)]
        assert not view.refresh()
        people.insert("friends", [("ann", "cy")])
        assert list(view.refresh().added) == [("cy",)]
        people.execute("-5: smokes(bob).")
        assert list(view.refresh().removed) == [("bob",)]


def test_materialize(people):
    assert people.materialize(QUERY, "risk") == 2
    assert dict(people.query("risk(Who: W, P: P)")) == ONE_FRIEND
    with pytest.raises(deductdb.UsageError, match="a live table cannot read probability"):
        people.materialize(QUERY, "live_risk", live=True)
    with pytest.raises(deductdb.ProgramError, match="smokes is uncertain"):
        people.materialize("smokes", "copy")
    assert sorted(people.tables()) == ["friends", "risk", "smokes"]


def test_a_write_that_no_world_allows_is_refused(people):
    people.execute(":- smokes(X), smokes(Y), X != Y, X != ann, Y != ann.")
    people.execute(":- friends(X, _), not smokes(X).")
    people.save()
    people.insert("friends", [("ann", "cy"), ("bob", "ann")])
    people.check()
    assert dict(people.query(QUERY)) == {"ann": 1, "bob": 1, "cy": 0}
    with pytest.raises(deductdb.ConstraintError, match='X = "bob", Y = "cy"'):
        people.insert("smokes", [("bob",), ("cy",)])
    with pytest.raises(deductdb.ConstraintError, match='X = "eve"'):
        people.insert("friends", [("eve", "ann")])


def test_a_constraint_may_read_probabilities(people):
    people.execute(":- count { most_probable(smokes(_)) } > 3.")
    people.save()
    people.insert("friends", [("ann", "cy")])
    with pytest.raises(deductdb.ConstraintError):
        people.insert("friends", [("ann", "dan")])


def test_explain_shows_the_grounding_and_infers_nothing(people, inferences):
    text = people.explain(QUERY)
    assert RULE in text
    assert "smokes#possible" in text
    assert "digraph" in people.explain(QUERY, format="graph")
    assert "digraph" in people.explain(QUERY, format="dot")
    assert not inferences
    assert RULE in people.explain(QUERY, stats=True)


def test_proofs_end_at_what_was_inferred(people):
    people.execute("risky(X) :- probability(smokes(X), P), P > 0.9, most_probable(smokes(X)).")
    proof = str(people.why("risky(ann)"))
    assert 'probability(smokes("ann"), 1.0)  [inferred]' in proof
    assert 'most_probable(smokes("ann"))' in proof
    assert "0.817" in str(people.why_not("risky(bob)"))
    assert 'probability(smokes("cy"), P)' in str(people.why_not("risky(cy)"))


def test_a_closure_operator_reads_what_was_inferred(db):
    db.execute("1: e(1, 2). 1: e(2, 3). -1: e(3, 4). link(X, Y) :- most_probable(e(X, Y)).")
    assert sorted(db.run_plan(itc("link"))) == [(1, 2), (1, 3), (2, 3)]


def test_a_database_that_is_only_read(tmp_path):
    engine = sa.create_engine(f"duckdb:///{tmp_path / 'people.duckdb'}")
    with engine.begin() as connection:
        connection.execute(sa.text("create table friends as select 'ann' one, 'bob' other"))
    with deductdb.connect(engine) as db:
        db.execute(f"smokes(ann). {RULE}")
        assert dict(db.query(QUERY)) == ONE_FRIEND
        assert dict(db.query(f"friends(_, Who), {QUERY}")) == {"bob": ONE_FRIEND["bob"]}
    engine.dispose()


def test_sql_cannot_infer(people):
    for export in (people.to_sql, people.select):
        with pytest.raises(deductdb.UsageError, match="SQL cannot read probability") as raised:
            export(QUERY)
        assert raised.value.position.text == QUERY
    assert "friends" in people.to_sql("friends(X, Y)")


def test_a_lent_connection_at_read_committed(opened, postgres_url):
    opened(postgres_url).insert("friends", [("ann", "bob")])
    engine = sa.create_engine(postgres_url, isolation_level="READ COMMITTED")
    with engine.begin() as connection, deductdb.connect(connection) as db:
        db.execute(f"smokes(ann). {RULE}")
        assert dict(db.query(f"friends(_, Who), {QUERY}")) == {"bob": ONE_FRIEND["bob"]}
        assert db.why("most_probable(smokes(bob))")
    engine.dispose()


def test_async():
    async def main():
        async with deductdb.connect_async() as db:
            await db.execute("n(1). n(2). n(3). p(1). ?: p(X) :- n(X).")
            [weight] = (await db.learn()).values()
            return weight, dict(await db.query("probability(p(X), P)"))

    weight, chances = asyncio.run(main())
    assert chances[2] == pytest.approx(1 / (1 + math.exp(-weight)))


def _python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_only_inference_needs_the_extra(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("create table n(x); insert into n values (1);")
    script = """if True:
        import sys, deductdb
        db = deductdb.connect(sys.argv[1])
        db.execute("q(X) :- n(X). ?- q(X).")
        assert not {"numpy", "deductdb.analysis.weighted.expansion"} & sys.modules.keys()
        db.execute("1: p(X) :- n(X). :- p(2). ?- q(X).")
        db.save(), db.validate(), db.insert("n", [(3,)])
        assert "numpy" not in sys.modules
        sys.modules["numba"] = None
        try:
            db.query("probability(p(X), P)")
        except deductdb.UsageError as error:
            print(error)"""
    assert "<query>:1:1: Markov logic needs its extra" in _python(script, str(path))
