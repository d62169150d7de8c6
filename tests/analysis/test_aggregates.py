"""Aggregates over matches, and inside recursion."""

import pytest

from deductdb import EvaluationError, LimitError

PAY = "pay(ann, x, 50). pay(bob, x, 50). pay(cy, x, 20). pay(di, y, null). "
SALES = """create table sale(item text, amount integer);
    insert into sale values ('a', 5), ('a', 5), ('b', 1), (null, 2), (null, 2);"""


def test_all_the_aggregates_in_one_head(ask):
    head = "t(G, count(), count(S), count_distinct(S), sum(S), avg(S), min(S), max(S))"
    assert ask(f"{PAY} {head} :- pay(_, G, S). ?- t(A, B, C, D, E, F, G, H).") == {
        ("x", 3, 3, 2, 120, 40.0, 20, 50),
        ("y", 1, 0, 0, 0, None, None, None),
    }


@pytest.mark.parametrize(
    ("rules", "answer"),
    [
        ("t(sum(S)) :- pay(_, _, S), S > 99.", {0}),
        ("t(max(S)) :- pay(_, _, S), S > 99.", {None}),
        ("g(G, count()) :- pay(_, G, S), S > 99. t(N) :- g(_, N).", set()),
        ("g(count(), S) :- pay(_, _, S). t(N) :- g(N, null).", {1}),
        ("g(S div 25, count()) :- pay(_, _, S). t(N) :- g(2, N).", {2}),
        ("t(sum(S * 2)) :- pay(_, _, S).", {240}),
        ("s(S) :- pay(_, _, S). t(sum(S)) :- s(S).", {70}),
        ("t(count()) :- pay(_, G, _), pay(_, G, _).", {10}),
        ("t(count()) :- pay(P, _, _), not pay(P, y, _).", {3}),
        ("t(count()) :- range(_, 0, 4).", {4}),
        ("t(sum(S)) :- pay(_, x, S). t(sum(S)) :- pay(ann, _, S).", {170}),
        ("t(sum(S)) :- pay(_, _, S). t(1). t(1).", {121}),
        ("t(sum(S)) :- pay(_, _, S). t(S) :- pay(_, _, S).", {190}),
        ("t(min(S)) :- pay(_, _, S). t(3).", {3}),
        ("t(count()) :- pay(_, G, S), (G = x ; S > 30).", {3}),
        ("t(count()) :- pay(P, _, _), (pay(P, x, 50) ; pay(P, x, 50)).", {2}),
        ("t(sum(S)) :- pay(P, x, S) ; pay(P, x, S), S > 30.", {120}),
        ("t(count()) :- pay(P, _, _), (pay(P, x, _) ; P = di ; P = ann).", {4}),
        ("t(sum(X)) :- X = 1 ; X = 2 ; X = 1.", {3}),
    ],
)
def test_what_is_counted(ask, rules, answer):
    assert ask(f"{PAY} {rules} ?- t(N).") == answer


@pytest.mark.parametrize(
    ("body", "total"),
    [
        ("sale(amount: A)", 15),
        ("sale(I, A), sale(I, _)", 21),
        ("sale(I, A), (I = a ; A > 1)", 14),
        ("sale(I, A), A > 1 ; sale(I, A), A < 5", 15),
        ("sale(I, A), (keep(I) ; A = 2 ; A = 5)", 14),
        ("sale(I, A), (keep(I) ; not keep(I))", 15),
    ],
)
def test_identical_stored_rows_each_count(ask, body, total):
    assert ask(f"keep(a). t(sum(A)) :- {body}. ?- t(S).", SALES) == {total}


def test_a_sum_fails_only_if_its_total_overflows(ask):
    rules = "n(9223372036854775807). n(1). t(sum(X)) :- n(X). ?- t(S)."
    assert ask("n(-2). " + rules) == {2**63 - 2}
    with pytest.raises(EvaluationError, match="overflow"):
        ask(rules)


ROADS = "road(a, b, 1). road(b, c, 1). road(a, c, 5). road(c, a, 1). far(a, 0). "


def test_min_recurses_round_a_cycle(ask):
    rule = "far(Y, min(D + W)) :- far(X, D), road(X, Y, W)"
    assert ask(f"{ROADS} {rule}. ?- far(X, D).") == {("a", 0), ("b", 1), ("c", 2)}
    assert ask(f"{ROADS} {rule}, D < 1. ?- far(c, D).") == {5}


@pytest.mark.parametrize(
    "rule",
    [
        "far(Y, min(D + W)) :- far(X, D), road(X, Y, W), D > 0",
        "far(Y, min(W - D)) :- far(X, D), road(X, Y, W)",
        "far(Y, min(D)) :- far(X, D), road(X, Y, D)",
        "far(D, min(W)) :- far(X, D), road(X, _, W)",
    ],
)
def test_a_use_that_depends_on_the_order_of_evaluation_is_rejected(refusal, rule):
    assert "far" in refusal(f"{ROADS} {rule}. ?- far(X, D).").message


PARTS = """uses(bike, wheel, 2). uses(bike, frame, 1). uses(wheel, bolt, 3). uses(frame, bolt, 6).
    cost(bolt, 2). cost(A, sum(N * C)) :- uses(A, P, N), cost(P, C). """


def test_sum_recurses_where_the_data_has_no_cycle(ask):
    assert ask(PARTS + "?- cost(bike, C).") == {24}


def test_a_cycle_under_a_sum_is_shown(ask):
    with pytest.raises(EvaluationError, match="cycle") as caught:
        ask(PARTS + "uses(wheel, bike, 1). ?- cost(P, C).")
    assert "wheel" in caught.value.message
    assert "bike" in caught.value.message


def test_only_recursion_that_invents_values_is_limited(ask):
    with pytest.raises(LimitError, match="hops") as caught:
        ask("hops(0). hops(N + 1) :- hops(N). ?- hops(N).", max_work=1000)
    assert "max_work" in caught.value.hint
    chain = "e(X, X + 1) :- range(X, 0, 2000). r(0). r(Y) :- r(X), e(X, Y). ?- r(2000)."
    assert ask(chain, max_work=1000) is True


def test_a_match_of_several_alternatives_counts_once_beside_a_recursive_rule(ask):
    program = """e(1). q(7, 1). part(5, 6).
        t(X, sum(4)) :- e(X), (X != 2 ; X > 0, e(X) ; q(_, X)).
        t(X, sum(A)) :- part(X, Y), t(Y, A).
        ?- t(X, S)."""
    assert ask(program) == {(1, 4)}
