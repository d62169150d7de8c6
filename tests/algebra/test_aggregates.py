from decimal import Decimal

import pytest

import deductdb

COST = """
cost(P, sum(C)) :- price(P, C).
cost(P, sum(C)) :- uses(P, S, Q), cost(S, Each), C = Q * Each.
"""
TOTAL_PART = """
total_part(P, W, S) :- part(P, W, S).
total_part(P, W, S) :- total_part(P, W1, P1), total_part(P1, W2, S), sum(W, W1, W2).
"""
W = [(1, 2, 4), (2, 3, 1), (1, 3, 9), (3, 1, 2), (3, 4, 5)]
START = "d(1, min(0)). "


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (START + "d(Y, min(A + B)) :- d(X,A), w(X,Y,B).", {1: 0, 2: 4, 3: 5, 4: 10}),
        (START + "d(Y, min(D)) :- d(X,A), w(X,Y,B), D = A + B, D < 6.", {1: 0, 2: 4, 3: 5}),
        (
            START + "via(Y, A + B) :- d(X,A), w(X,Y,B). d(Y, min(D)) :- via(Y,D).",
            {1: 0, 2: 4, 3: 5, 4: 10},
        ),
        ("d(1, 99). d(Y, max(least(A,B))) :- d(X,A), w(X,Y,B).", {1: 99, 2: 4, 3: 9, 4: 5}),
        ("d(1, 64). d(Y, max(A * 0.5)) :- d(X,A), w(X,Y,_).", {1: 64, 2: 32, 3: 32, 4: 16}),
    ],
)
@pytest.mark.parametrize("strategy", ["seminaive", "naive"])
def test_the_best_value_of_each_group(database, engine, strategy, rules, expected):
    assert dict(list(database(rules, engine, w=W).query("d(X,D)", strategy=strategy))) == expected


def test_a_plain_predicate_in_the_recursion_holds_only_final_values(database, engine):
    rules = START + "via(Y, A + B) :- d(X,A), w(X,Y,B). d(Y, min(D)) :- via(Y,D)."
    assert list(database(rules, engine, w=W).query("via(4,D)")) == [(10,)]


@pytest.mark.parametrize(
    ("rule", "use"),
    [
        ("d(Y, min(B - A)) :- d(X,A), w(X,Y,B).", "feed a min"),
        ("d(Y, min(A * -2)) :- d(X,A), w(X,Y,_).", "feed a min"),
        ("d(Y, min(A + B)) :- d(X,A), w(X,Y,B), A > 3.", "be tested"),
        ("d(Y, min(B)) :- d(X,A), w(X,Y,B), A != 3.", "be tested"),
        ("d(Y, min(A)) :- d(X,A), w(X,Y,A).", "be joined"),
        ("d(Y, min(B)) :- d(X,0), w(X,Y,B).", "be matched"),
        ("d(A, min(B)) :- d(X,A), w(X,_,B).", "name a group"),
        ("d(Y, min(A mod 3)) :- d(X,A), w(X,Y,_).", "be given to mod"),
        ("d(Y, min(B)) :- d(X,A), w(X,Y,B), not w(_,_,A).", "be used here"),
    ],
)
def test_a_use_that_depends_on_the_order_is_rejected(database, rule, use):
    with pytest.raises(deductdb.ProgramError, match=f"cannot {use}"):
        database(START + rule, w=W).query("d(X,D)")


def test_a_negative_factor_in_the_data_is_an_error(database, engine):
    db = database("d(1, 1). d(Y, min(A * B)) :- d(X,A), w(X,Y,B).", engine, w=[(1, 2, -1)])
    with pytest.raises(deductdb.EvaluationError, match="negative"):
        db.query("d(X,D)")


def test_a_roll_up_takes_work_in_proportion_to_its_edges(database, engine):
    levels = 60
    uses = [(2 * n + a, 2 * n + 2 + b, 1) for n in range(levels) for a in (0, 1) for b in (0, 1)]
    db = database(COST, engine, uses=uses, price=[(2 * levels, 1), (2 * levels + 1, 1)])
    result = db.query("cost(P,C)", stats=True)
    assert dict(list(result))[0] == 2**levels
    assert sum(step.derived for step in result.stats.steps) < 4 * len(uses)


def test_a_roll_up_may_have_no_group(database, engine):
    db = database(COST, engine, uses=[("a", "b", 2)], price=[("c", 3)])
    assert list(db.query("cost(a,C)")) == []
    assert sorted(db.query("uses(P,_,_), not cost(P,_)")) == [("a",)]


def test_a_roll_up_counts_duplicates_and_groups_null(database, engine):
    uses = [("a", "b", 2), ("a", "b", 2), (None, "a", 1), ("c", None, 1), ("d", "unpriced", 1)]
    db = database(COST + 'cost("a", 1).', engine, uses=uses, price=[("b", 3), ("b", 3)])
    assert dict(list(db.query("cost(P,C)"))) == {"b": 6, "a": 25, None: 25}


def test_a_roll_up_takes_equal_numbers_for_one_group(database, engine):
    db = database(COST, engine, uses=[(1, 2.0, 2), (2, 0.1, 3)], price=[(Decimal("0.1"), 5)])
    assert list(db.query("cost(1,C)", magic=False)) == [(30,)]


def test_a_count_through_a_plain_predicate(database, engine):
    rules = """
    paths(1, 1). paths(Y, sum(N)) :- arrives(Y, _, N).
    arrives(Y, X, N) :- paths(X, N), e(X, Y).
    """
    db = database(rules, engine, e=[(1, 2), (1, 3), (2, 4), (3, 4), (4, 5), (1, 5)])
    assert dict(list(db.query("paths(X,N)"))) == {1: 1, 2: 1, 3: 1, 4: 2, 5: 3}


def test_a_cycle_is_shown_unless_the_goal_is_clear_of_it(database, engine):
    uses = [("a", "b", 1), ("b", "c", 1), ("c", "b", 1), ("x", "y", 2)]
    db = database(COST, engine, uses=uses, price=[("c", 1), ("y", 4)])
    with pytest.raises(
        deductdb.EvaluationError, match=r'cost\("(.)"\) needs cost\("."\) needs cost\("\1"\)'
    ):
        db.query("cost(a,C)")
    assert list(db.query("cost(x,C)")) == [(8,)]


def test_a_failure_in_a_roll_up_names_its_values(database, engine):
    db = database(COST, engine, uses=[("a", "b", "two")], price=[("b", 3)])
    with pytest.raises(deductdb.EvaluationError, match='in cost: .*"two"'):
        db.query("cost(P,C)")


def test_a_group_cannot_depend_on_a_total(database):
    with pytest.raises(deductdb.ProgramError, match="depends on a total"):
        database("t(1, 1). t(N, sum(X)) :- t(X, N).").query("t(X,N)")


@pytest.mark.parametrize(
    ("rules", "query", "name"),
    [
        (TOTAL_PART + "part(a, 1, b). part(b, 2, a).", "total_part(a,W,S)", "total_part"),
        ("n(0). n(X + 1) :- n(X).", "n(X)", "n"),
        ('t("a"). t(concat(X, X)) :- t(X).', "t(X)", "t"),
        ("w(1,1,-1). d(1, 0). d(Y, min(A + B)) :- d(X,A), w(X,Y,B).", "d(X,D)", "d"),
    ],
)
def test_endless_recursion_is_stopped(database, engine, rules, query, name):
    with pytest.raises(deductdb.EvaluationError, match=rf"(of|in) {name}\b"):
        database(rules, engine).query(query, max_work=200_000)


def test_the_limit_holds_only_where_values_are_invented(database, engine):
    rules = "r(0). r(Y) :- r(X), e(X,Y), X + 1 > 0. n(0). n(X + 1) :- n(X), X < 200."
    db = database(rules, engine, e=[(n, n + 1) for n in range(200)])
    assert len(db.query("r(X)", max_work=1)) == len(db.query("n(X)")) == 201
    with pytest.raises(deductdb.LimitError, match="--max-work"):
        db.query("n(X)", max_work=1)


LINKS = "c(X,min(L)) :- c(Y,L), (e(X,Y) ; e(Y,X))."


@pytest.mark.parametrize(
    "start", ["c(X,min(X)) :- e(X,_) ; e(_,X).", "c(X,min(Y)) :- e(X,Y) ; e(Y,X)."]
)
def test_the_components_of_a_chain_are_not_quadratic(database, engine, start):
    db = database(start + LINKS, engine, e=[(n, n + 1) for n in range(999) if n != 499])
    result = db.query("c(X,L)", stats=True)
    assert sorted(result) == [(n, n // 500 * 500) for n in range(1000)]
    assert sum(step.derived for step in result.stats.steps) < 50_000


@pytest.mark.parametrize("start", ["c(X,min(L)) :- tag(X,L).", "c(5,2). c(2,1)."])
def test_a_label_that_only_looks_like_a_node_does_not_jump(database, engine, start):
    db = database(start + LINKS, engine, e=[(5, 6)], tag=[(5, 2), (2, 1)])
    assert sorted(db.query("c(X,L)")) == [(2, 1), (5, 2), (6, 2)]


def test_a_rejection_names_the_variable_inside_a_head_expression(database):
    with pytest.raises(deductdb.ProgramError, match="Old holds a min or max"):
        database("d(1,0). d(Y,min(9 - Old)) :- d(X,Old), e(X,Y).", e=[(1, 2)]).query("d(X,D)")


def test_an_overflow_round_a_cycle_points_to_the_cycle(database, engine):
    db = database("q(1,1). q(Y,2 * N) :- q(X,N), e(X,Y).", engine, e=[(1, 2), (2, 1)])
    with pytest.raises(deductdb.EvaluationError, match="overflow") as caught:
        db.query("q(X,N)")
    assert "cycle" in caught.value.hint
