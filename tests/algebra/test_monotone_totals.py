"""Sums and counts that recurse through cycles, and are only tested against lower bounds."""

from collections import Counter
from random import Random

import pytest

import deductdb

CONTROL = """share(X, Y, sum(S)) :- own(X, Y, S).
share(X, Y, sum(S)) :- controls(X, Z), own(Z, Y, S).
controls(X, Y) :- share(X, Y, S), S > 50."""
PARTY = """comes(P) :- host(P).
friends_there(P, count()) :- friend(P, F), comes(F).
comes(P) :- friends_there(P, N), needs(P, K), N >= K."""
MUTUAL = [("a", "b", 60), ("a", "c", 30), ("b", "c", 30), ("c", "b", 10), ("d", "e", 50)]


def shares(own):
    controls = set()
    while True:
        total = Counter()
        for owner, firm, share in own:
            for holder in [owner, *(x for x, z in controls if z == owner and z is not None)]:
                total[holder, firm] += share
        found = {pair for pair, share in total.items() if share > 50}
        if found == controls:
            return {(*pair, share) for pair, share in total.items()}
        controls = found


@pytest.mark.parametrize("strategy", [None, "naive"])
@pytest.mark.parametrize("seed", range(4))
def test_company_control_on_cycles_with_duplicates_and_nulls(database, engine, strategy, seed):
    rng, firms = Random(seed), [*range(7), None]
    own = [(rng.choice(firms), rng.choice(firms), rng.choice((0, 20, 30, 55))) for _ in range(22)]
    own += own[:4]
    db, expected = database(CONTROL, engine, own=own), shares(own)
    assert set(db.query("share(X, Y, S)", strategy=strategy)) == expected
    assert set(db.query("share(1, Y, S)")) == {row[1:] for row in expected if row[0] == 1}


def test_a_long_cascade_takes_work_in_proportion(database):
    size = 3000
    friend = [(p, f) for p in range(size) for f in (p - 2, p - 1, p + 1) if 0 <= f < size]
    db = database(PARTY, "native", host=[0, 1], friend=friend, needs=[(p, 2) for p in range(size)])
    result = db.query("comes(P)", stats=True)
    assert len(result) == size and sum(step.derived for step in result.stats.steps) < 50 * size


def test_floats_are_added_exactly(ask):
    rules = "on(a). t(sum(W)) :- on(X), w(X, W). on(b) :- t(S), S >= 0.5. on(c) :- t(S), S > 0.6."
    assert ask(f"w(a, 0.5). w(b, 0.1). w(c, 9). {rules} ?- on(X).") == {"a", "b"}


def test_a_negative_input_is_an_error_only_on_a_cycle(database, engine):
    with pytest.raises(deductdb.EvaluationError, match="-5 is negative"):
        database(CONTROL, engine, own=[*MUTUAL, ("b", "c", -5)]).query("controls(X, Y)")
    acyclic = [("a", "b", 60), ("a", "c", 55), ("b", "c", -10)]
    assert list(database(CONTROL, engine, own=acyclic).query("controls(X, Y)")) == [("a", "b")]


def test_a_proof_rests_on_no_cycle(database):
    db = database(CONTROL, own=MUTUAL)
    rows = {step.values for step in db.why("controls(a, c)").steps() if step.kind == "row"}
    assert rows == set(MUTUAL[:3])
    assert "own" in str(db.why("share(a, b, 70)"))
    assert "> 50" in str(db.why_not("controls(d, e)"))


def test_a_match_that_an_alternative_extends_counts_once_in_a_recursion_too(ask):
    rules = """e(1, 2). e(2, 3). f(2, 7). f(2, 8). on(1). on(Y) :- t(Y, N), N >= 1.
    t(Y, count()) :- on(X), e(X, Y), (f(Y, _Z) ; Y > 1)."""
    assert ask(f"{rules} ?- t(Y, N).") == {(2, 2), (3, 1)}
