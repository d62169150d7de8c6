"""Facts, rules, queries and how they are spelled."""

from itertools import permutations

import pytest

import deductdb

NUMBERS = "n(1). n(2). n(3). n(4). a(1). a(2). b(2). b(3). e(1, 2). e(2, 3). "


@pytest.mark.parametrize(
    "program",
    [
        "p(1). q(X) :- p(X). ?- q(X).",
        "p(1). q(X) <- p(X). ?q(X).",
        "p(1).q(X)←p(X).?-q(X).",
        "% p(2).\np(1). // p(3).\n/* p(4).\n p(5). */ ?- p(/* . */ X). % the end",
        "\ufeffp(1).\r\n% note\r\n?- p(X).\r\n",
        "p (\n 1\n) .\n?-\tp\u00a0( X ) .",
        "Parent(1). _hidden(X) :- Parent(X). ?- _hidden(X).",
        "祖先(1). größe(Länge) :- 祖先(Länge). ?- größe(Число).",
        "माता(1). ?- माता(X).",
        "`my name`(1). `a``b`(X) :- `my name`(X). ?- `a``b`(X).",
        "mod(1). div(X) :- mod(X). notable(X) :- div(X). ?- notable(X).",
        "p(1). p(-2). ?- p(X), not X<-1.",
        "?- X = 1.",
    ],
)
def test_spellings(run, program):
    assert list(run(program)) == [(1,)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("ann", "ann"),
        ("'ann'", "ann"),
        ('"Ann"', "Ann"),
        ("東京", "東京"),
        ("élan", "élan"),
        ("''", ""),
        ("null", None),
        ("'null'", "null"),
        ("true", 1),
        ("false", 0),
        ("-0.5", -0.5),
        (".5", 0.5),
        ("1e3", 1000.0),
        ("2.5E-1", 0.25),
        ("007", 7),
        ("9223372036854775807", 2**63 - 1),
        ("-9223372036854775808", -(2**63)),
        ("x'00ff'", b"\x00\xff"),
        (r'"a\"b\\"', 'a"b\\'),
        (r"'it\'s'", "it's"),
        (r'"\n\t\x41\u00e9\U0001F600\ud83d\ude00"', "\n\tAé😀😀"),
        (r'"\d+\."', r"\d+\."),
        ('"a). q(b, % /* c"', "a). q(b, % /* c"),
    ],
)
def test_a_constant_is_the_same_in_a_fact_and_in_a_rule(run, text, value):
    for program in (f"p({text}). ?- p(X).", f"?- X = {text}."):
        assert repr(list(run(program))) == repr([(value,)])


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("e(_, X), e(X, _)", {2}),
        ("e(X, _Y), e(_Y, _)", {1}),
        ("e(X, X)", set()),
        ("n(X), not a(X)", {3, 4}),
        ("n(X), !e(_, X)", {1, 4}),
        ("n(X), not(a(X))", {3, 4}),
        ("n(X), not not a(X)", {1, 2}),
        ("n(X), not a(X), b(X)", {3}),
        ("n(X), not (a(X), b(X))", {1, 3, 4}),
        ("n(X), not (a(X) ; b(X))", {4}),
        ("a(X), b(X) ; n(X), X > 3", {2, 4}),
        ("a(X), (b(X) ; n(X), X > 3)", {2}),
        ("n(X), not e(X, Y)", {3, 4}),
        ("n(X), not e(X, Y), not e(Z, X)", {4}),
        ("n(X), not (e(X, Y), not a(Y))", {1, 3, 4}),
        ("n(X), not (n(Y), Y > X)", {4}),
        ("n(X), not (Y = X + 1, b(Y))", {3, 4}),
        ("n(X), not b(X + 1)", {3, 4}),
        ("n(X), b(X * 2 - 1)", {2}),
        ("n(X), (e(X, _) ; X = 4)", {1, 2, 4}),
        ("X = 1 ; X = 2 ; X = 1", {1, 2}),
        ("(X = 1 ; X = 3), (X = 3 ; X = 4)", {3}),
        ("n(X), (true ; false), X < 2", {1}),
        ("n(X), false", set()),
    ],
)
def test_bodies(ask, body, answer):
    assert ask(f"{NUMBERS} ?- {body}.") == answer


@pytest.mark.parametrize(
    ("literals", "answer"),
    [
        (["n(X)", "_Y = X + 1", "not a(_Y)", "_Y < 5"], {2, 3}),
        (["X = _Y * 2", "_Y = _Z", "(a(_Z) ; b(_Z))"], {2, 4, 6}),
        (["n(X)", "_Y = X - 2", "_Y != 0", "6 / _Y > 2"], {3, 4}),
        (["X = 2", "X = 1 + 1", "range(X, 0, 5)"], {2}),
        (["X = null", "X = 1"], set()),
        (["sum(_W, X, 1)", "b(_W)", "(X > 1 ; not a(X))"], {2}),
    ],
)
def test_the_order_of_literals_changes_nothing(run, literals, answer):
    for order in permutations(literals):
        assert {x for (x,) in run(f"{NUMBERS} ?- {', '.join(order)}.")} == answer


def test_the_order_of_rules_changes_nothing(run):
    rules = ["r(Y) :- r(X), e(X, Y).", "r(1).", "far(X) :- n(X), not r(X).", "?- far(X)."]
    for order in permutations(rules):
        assert list(run(NUMBERS + " ".join(order))) == [(4,)]


def test_predicates_without_arguments(ask):
    rules = "rain. Cold(). wet :- rain(). sun :- not rain. "
    assert ask(rules + "?- wet, Cold(), not sun().") is True
    assert ask(rules + "?- sun.") is False


@pytest.mark.parametrize(
    ("body", "columns"),
    [
        ("e(B, A), n(C), a(B)", ("B", "A", "C")),
        ("Z = Y + 1, e(_X, Y)", ("Z", "Y")),
        ("not e(X, Local), n(X)", ("X",)),
        ("e(True, False)", ("True", "False")),
        ("e(_, _Y)", ()),
    ],
)
def test_columns_are_the_named_variables_in_order(run, body, columns):
    assert tuple(run(f"{NUMBERS} ?- {body}.").columns) == columns


def test_a_predicate_hides_a_built_in(ask):
    program = "sum(a, b, c). range(7). contains(1, 2). abs(9). max(max(X)) :- abs(X). "
    query = "?- sum(A, _, _), range(B), contains(C, _), max(D), E = abs(-1)."
    assert ask(program + query) == {("a", 7, 1, 9, 1)}


def test_parameters_are_values():
    with deductdb.connect() as db:
        db.execute("p(1, a). p(2, null). p(3, 'x). p(4, y').")
        assert list(db.query("p(N, _T)", _T="x). p(4, y")) == [(3,)]
        assert list(db.query("p(N, T)", T=None)) == [(2, None)]
        assert list(db.query("Y = X + 1", X=1)) == [(2, 1)]
        with pytest.raises(deductdb.UsageError, match="Name"):
            db.query("p(N, Name)", Nmae=1)
