import pytest

import deductdb

RULES = """\
above(X, Y) :- parent(X, Y).
above(X, Z) :- above(X, Y), parent(Y, Z).
top(X) :- parent(_, X), not parent(X, _).
spent(C, sum(T), count()) :- bill(C, T).
vip(C) :- spent(C, T, _), T > 10, (above(C, d) ; top(C)).
far(X, Y, min(1)) :- parent(X, Y).
far(X, Z, min(D + 1)) :- far(X, Y, D), parent(Y, Z).
share(X, 6 / X) :- range(X, 0, 3), X != 0.
"""


@pytest.fixture
def db():
    with deductdb.connect() as db:
        db.insert("parent", [("a", "b"), ("b", "c"), ("c", "d"), ("a", "c")])
        db.insert("bill", [("a", 5), ("a", 5), ("a", 7), ("b", None)])
        db.execute(RULES)
        yield db


def test_the_tree_takes_the_short_way(db):
    assert str(db.why("above(a, Z)", Z="d")).splitlines() == [
        'above("a", "d")  [rule at <text>:2]',
        '├─ above("a", "c")  [rule at <text>:1]',
        '│  └─ parent("a", "c")  [stored]',
        '└─ parent("c", "d")  [stored]',
    ]


def test_negation(db):
    assert [(each.kind, each.text) for each in db.why("top(d)").premises] == [
        ("row", 'parent("c", "d")'),
        ("absence", 'not parent("d", _)'),
    ]


def test_a_total_has_every_input(db):
    total = db.why("vip(a)").premises[0]
    assert (total.kind, total.values) == ("aggregate", ("a", 17, 3))
    assert [(each.bindings["T"], each.times) for each in total.premises] == [(5, 2), (7, 1)]


def test_a_minimum_has_the_input_that_attains_it(db):
    rows = {step.values for step in db.why("far(a, d, D)").steps() if step.kind == "row"}
    assert rows == {("a", "c"), ("c", "d")}


def test_a_query_with_variables_has_one_answer_proved(db):
    proof = db.why("above(X, Y), top(Y)")
    assert (proof.kind, proof.text) == ("query", 'above("a", "d"), top("d")')


def test_graphviz_quotes_text(db):
    db.insert("parent", [("d", 'x"]; n9 [\\')])
    lines = db.why("above(d, _)").to_dot().splitlines()
    assert (
        '  n1 [label="parent(\\"d\\", \\"x\\\\\\"]; n9 [\\\\\\\\\\")\\nstored", style=filled];'
        in lines
    )
    assert "  n1 -> n0;" in lines


def test_a_deep_proof_is_printed_in_linear_space(db):
    db.execute("n(0). n(X + 1) :- n(X), X < 3000.")
    proof = db.why("n(3000)")
    assert proof.depth == 3000
    assert max(map(len, str(proof).splitlines())) < 150


def test_a_shared_premise_has_one_proof(db):
    db.execute("n(0). n(X + 1) :- n(X), n(Y), Y = X, X < 60.")
    assert len(str(db.why("n(60)")).splitlines()) < 400


def test_the_wrong_question(db):
    with pytest.raises(deductdb.UsageError, match="does not hold"):
        db.why("above(d, a)")
    with pytest.raises(deductdb.UsageError, match="this holds"):
        db.why_not("above(a, d)")


@pytest.mark.parametrize(
    ("fact", "attempts"),
    [
        (
            "above(b, a)",
            [(1, (), 'parent("b", "a")'), (2, ('above("b", "c")',), 'parent("c", "a")')],
        ),
        ("top(b)", [(3, ('parent("a", "b")',), 'not parent("b", _)')]),
        ("vip(b)", [(5, ('spent("b", 0, 1)',), "0 > 10")]),
        ("spent(z, _, _)", [(4, (), 'bill("z", T)')]),
        ("share(2, 4)", [(8, ("range(2, 0, 3)", "2 != 0"), "4 = 6 / 2")]),
        ("share(0, _)", [(8, ("range(0, 0, 3)",), "0 != 0")]),
        ("parent(X, b), top(X)", [(1, ('parent("a", "b")',), 'top("a")')]),
        (
            "above(X, X)",
            [
                (1, ('parent("a", "b")',), '"a" = "b"'),
                (2, ('above("a", "b")', 'parent("b", "c")'), '"a" = "c"'),
            ],
        ),
    ],
)
def test_the_furthest_match_of_each_rule(db, fact, attempts):
    found = db.why_not(fact).attempts
    assert [(each.position.line, each.matched, each.failed) for each in found] == attempts


def test_the_match_that_gets_furthest_is_not_the_first(db):
    db.execute("p(X) :- parent(X, Y), parent(Y, d), top(X).")
    (attempt,) = db.why_not("p(a)").attempts
    assert (attempt.bindings, attempt.failed) == ({"X": "a", "Y": "c"}, 'top("a")')


def test_a_computation_before_its_guard_is_no_error(db):
    db.execute("p(X) :- range(X, 0, 2), Y = 1 / X, X != 0, Y > 5.")
    assert db.why_not("p(0)").attempts[0].failed == "Y = 1 / 0"


def test_what_stands_in_the_way(db):
    assert db.why_not("top(b)").attempts[0].blockers == ('parent("b", "c")',)
    assert db.why_not("far(a, d, 3)").instead == ('far("a", "d", 2)',)
    assert str(db.why_not("parent(d, null)")).splitlines() == [
        'parent("d", null)  [does not hold]',
        "└─ no stored row or fact matches",
    ]


SOUFFLE = """\
.decl parent(x:symbol, y:symbol) .input parent
.decl kids(x:symbol, n:number)
kids(x, n + 1) :- parent(x, _), n = count : parent(x, _).
.decl kin(x:symbol, y:symbol) eqrel
kin(x, y) :- parent(x, y).
.decl most(x:symbol)
most(x) :- _ = max n : kids(x, n).
"""


def test_souffle_programs(db, tmp_path):
    (tmp_path / "p.dl").write_text(SOUFFLE)
    db.load(tmp_path / "p.dl", dialect="souffle")
    for fact in ("kids(a, 3)", "kin(d, b)", "most(a)"):
        proof = db.why(fact)
        assert "#" not in str(proof)
        assert "row" in {step.kind for step in proof.steps()}
    total = next(each for each in db.why("kids(a, 3)").steps() if each.kind == "aggregate")
    assert (total.text, len(total.premises)) == ("2 = count : parent(x, _)", 2)
    assert db.why_not("kids(a, 9)").attempts[0].failed == "9 = 2 + 1"
    for fact in ("kin(a, z)", "most(b)"):
        assert "#" not in str(db.why_not(fact))


@pytest.mark.parametrize("body", ["road(X,Y,A), far(Y,Z,B)", "far(X,Y,A), road(Y,Z,B)"])
def test_the_proof_of_a_shortest_path_does_not_need_all_pairs(body):
    with deductdb.connect(max_work=1_000_000) as db:
        # All pairs would never end, because of the negative cycle.
        db.register("road", [(1, 2, 4), (2, 3, 1), (1, 3, 9), (8, 9, -1), (9, 8, -1)])
        db.execute(f"far(X,Y,min(D)) :- road(X,Y,D). far(X,Z,min(A + B)) :- {body}.")
        rows = {step.values for step in db.why("far(1, 3, D)").steps() if step.kind == "row"}
    assert rows == {(1, 2, 4), (2, 3, 1)}


@pytest.mark.parametrize(
    ("rules", "fact"),
    [
        ("k(3,1). k(P,sum(Q * C)) :- e(P,S,Q), k(S,C).", "k(1, 4)"),
        ("k(P,S,Q) :- e(P,S,Q). k(P,S,Q * R) :- e(P,M,Q), k(M,S,R).", "k(1, 3, 4)"),
        ("bad(P) :- e(P,S,_), 1 / (S - 9) > 0. k(P) :- e(P,M,_), e(M,_,_), not bad(M).", "k(1)"),
    ],
)
def test_an_error_in_rows_that_a_fact_does_not_need_leaves_it_a_proof(rules, fact):
    with deductdb.connect() as db:
        db.register("e", [(1, 2, 2), (2, 3, 2), (8, 9, 2), (9, 8, 2), (9, 3, 1)])
        db.execute(rules)
        rows = {step.values for step in db.why(fact).steps() if step.kind == "row"}
    assert rows == {(1, 2, 2), (2, 3, 2)}
