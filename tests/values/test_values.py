"""Equality, order, arithmetic, nulls and built-ins."""

import math

import pytest

from deductdb import EvaluationError

RESULTS = {
    "arithmetic": {
        "7 / 2": 3.5, "6 / 2": 3.0, "-7 div 2": -4, "-7 mod 2": 1, "7 mod -2": -1,
        "7.5 div 2": 3.0, "-7.5 mod 2": 0.5, "2 ** 62": 2**62, "2 ** -1": 0.5, "-2 ** 2": -4,
        "2 ** 3 ** 2": 512, "1 + 2 * 3": 7, "(1 + 2) * 3": 9, "8 - 2 - 1": 5, "8 / 2 / 2": 2.0,
        "1 + 0.5": 1.5, "2 * 3 mod 4": 2, "true + true": 2, "1 + null": None, "null / 0": None,
        "9007199254740993 + 1": 9007199254740994,
    },
    "numbers": {
        "abs(-2)": 2, "round(2.5)": 3.0, "round(-2.5)": -3.0, "round(0.125, 2)": 0.13,
        "round(0.49999999999999994)": 0.0, "round(15, -1)": 20, "floor(-0.5)": -1.0,
        "ceil(0.5)": 1.0, "floor(3)": 3, "sqrt(9)": 3.0, "exp(0)": 1.0, "log(2)": math.log(2),
        "least(2, 1.5, a)": 1.5, "greatest(2, a)": "a", "least(1, null)": None, "abs(null)": None,
        "coalesce(null, 2, 3)": 2, "coalesce(null, null)": None,
    },
    "text": {
        "length('né😀')": 3, "upper('zoë')": "ZOË", "lower('ÉΛ')": "éλ", "trim('  a b ')": "a b",
        "trim('xax', x)": "a", "substr('né😀s', 2, 2)": "é😀", "substr(abc, 2)": "bc",
        "substr(abc, -1)": "c", "substr(abc, 0, 2)": "a", "substr(abc, 9)": "",
        "concat(a, 1, 2.5)": "a12.5", "concat(a, null)": None, "replace(banana, an, o)": "booa",
        "upper(null)": None,
    },
    "conversions": {
        "to_int(' 007 ')": 7, "to_int(-2.9)": -2, "to_float('1e3')": 1000.0, "to_float(2)": 2.0,
        "to_text(12)": "12", "to_text(2.0)": "2", "to_text(0.1)": "0.1", "to_int(null)": None,
    },
}  # fmt: skip


@pytest.mark.parametrize("topic", RESULTS)
def test_expressions(ask, topic):
    cases = RESULTS[topic]
    body = ", ".join(f"X{number} = {text}" for number, text in enumerate(cases))
    (row,) = ask(f"?- {body}.")
    assert dict(zip(cases, map(repr, row), strict=True)) == {k: repr(v) for k, v in cases.items()}


TESTS = {
    "1 = 1.0": True, "0.0 = -0.0": True, "1 = '1'": False, "'1' != '01'": True, "1 != '1'": True,
    "a = 'A'": False, "true = 1": True, "9007199254740993 > 9007199254740992.0": True,
    "1e300 < ''": True, "'Z' < a": True, "'\\uffff' < '😀'": True, "'😀' < x''": True,
    "null = null": True, "1 = null": False, "1 != null": True, "null < 1": False,
    "null >= 1": False, "contains(banana, nan)": True, "contains(nan, banana)": False,
    "starts_with(abc, 'A')": False, "starts_with('a%', '%')": False, "ends_with(abc, '')": True,
    "matches(abc, 'b.$')": True, "matches(abc, '^b')": False, "contains(null, a)": False,
    "sum(3, 1, 2)": True, "sum(3, 1, 1)": False, "range(1, 1, 3)": True, "range(3, 1, 3)": False,
    "range(1.5, 1, 3)": False, "range(a, 1, 3)": False,
}  # fmt: skip


def test_tests(ask):
    rules = "".join(f"holds({number}) :- {text}.\n" for number, text in enumerate(TESTS))
    holding = ask(rules + "?- holds(N).")
    assert {text: number in holding for number, text in enumerate(TESTS)} == TESTS


@pytest.mark.parametrize(
    ("value", "expression", "words"),
    [
        ("9223372036854775807", "X + 1", "overflow in 9223372036854775807 + 1"),
        ("-9223372036854775808", "X div -1", "overflow"),
        ("-9223372036854775808", "abs(X)", "overflow"),
        ("64", "2 ** X", "overflow in 2 ** 64"),
        ("1e308", "X * 10", "overflow"),
        ("0", "4 / X", "zero in 4 / 0"),
        ("0.0", "4 mod X", "zero"),
        ("-1", "sqrt(X)", "sqrt(-1)"),
        ("0", "log(X)", "log(0)"),
        ("'1'", "X + 1", 'text where a number is needed in "1" + 1'),
        ("'1x'", "to_int(X)", 'to_int("1x")'),
        ("nan", "to_float(X)", 'to_float("nan")'),
        ("1", "upper(X)", "to_text"),
    ],
)
def test_an_error_names_the_rule_and_the_values(ask, value, expression, words):
    with pytest.raises(EvaluationError) as caught:
        ask(f"n({value}).\nr(Y) :- n(X), Y = {expression}.\n?- r(Y).")
    assert words in caught.value.message
    assert caught.value.position.line == 2


@pytest.mark.parametrize(
    "body",
    [
        "n(X), X != 0, Y = 4 / X",
        "Y = 4 / X, X != 0, n(X)",
        "n(X), Y = 4 / X, ok(X)",
        "n(X), Y = 4 / X, not zero(X)",
        "n(X), Y = 4 / X, (X > 0 ; X < 0)",
        "n(X), (X != 0, Y = 4 / X ; X = 7, Y = 1 / 0)",
        "n(X), ok(4 / X), ok(X), Y = X",
    ],
)
def test_a_guard_works_wherever_it_stands(ask, body):
    assert ask(f"n(0). n(2). ok(2). zero(0). r(Y) :- {body}. ?- r(Y).") == {2}


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("?- p(_, V).", {None, 5}),
        ("?- p(K, _V), p(_, _V).", {3}),
        ("?- p(K, _V), _V = _V.", {3}),
        ("?- p(K, _V), not p(_, _V).", {1, 2}),
        ("?- p(K, _V), _V != 4.", {3}),
        ("?- p(K, _V), not _V = 4.", {1, 2, 3}),
        ("?- p(K, null).", {1, 2}),
        ("?- p(K, _), not p(K, null).", {3}),
        ("?- p(K, _V), _V = null.", {1, 2}),
        ("?- p(K, _V), null != _V.", {3}),
        ("?- p(K, _V), _W = _V + 1, _W = null.", {1, 2}),
        ("?- p(1, _V), W = _V.", {None}),
        ("twice(V, V) :- p(_, V). ?- twice(V, V).", {5}),
        ("q(null) :- p(_, _). ?- q(V).", {None}),
    ],
)
def test_null(ask, program, answer):
    assert ask(f"p(1, null). p(2, null). p(3, 5). {program}") == answer


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("sum(X, 1, 2)", {3}),
        ("sum(5, X, 2)", {3}),
        ("sum(5, 2, X)", {3}),
        ("2 + 1 = X", {3}),
        ("range(X, -1, 2)", {-1, 0, 1}),
        ("range(X, 2, 2)", set()),
        ("range(X, 0, null)", set()),
        ("range(_N, 1, 3), range(X, _N, _N * 2)", {1, 2, 3}),
    ],
)
def test_built_ins_that_bind(ask, body, answer):
    assert ask(f"?- {body}.") == answer


def test_equal_numbers_are_one_value(ask):
    program = "n(1). n(1.0). n(0.0). n(-0.0). n('1'). n('01'). t(count()) :- n(_). ?- t(N)."
    assert ask(program) == {4}
