"""`why_not` of a pattern, and of a row that was given but dropped."""

import pytest

RULES = """
    e(1, 2).  e(2, 3).
    path(Y, [Y, X]) :- e(X, Y).
    pair([X, Y]) :- e(X, _), e(Y, _), X < Y.
    boxed({a: X}) :- e(X, _).
    copy(X, Y) :- e(X, Y).
    counted([X, Y], count()) :- e(X, Y).
    ranked(X, rank()) :- e(_, X) order by X.
    listed([1, 2]).
"""


@pytest.mark.parametrize(
    ("query", "failed"),
    [
        ("pair([2, 1])", "2 < 1"),
        ("pair([7 | _])", "e(7, _)"),
        ("pair([X, 7])", "e(7, _)"),
        ("pair([_])", "[1, 2] = [_]"),
        ("pair([X, X])", "[1, 2] = [X, X]"),
        ("path(3, [_, 1 | _])", "e(1, 3)"),
        ("boxed({a: 7})", "e(7, _)"),
        ("copy(X, X)", "1 = 2"),
        ("counted([7 | _], N)", "e(7, Y)"),
    ],
)
def test_a_pattern_is_followed_into_the_rules(database, engine, query, failed):
    [attempt] = database(RULES, engine).why_not(query).attempts
    assert attempt.failed == failed
    assert attempt.position.source.name != "<query>"


def test_a_pattern_against_facts_totals_and_ranks(database):
    db = database(RULES)
    assert db.why_not("listed([7 | _])").stored
    assert db.why_not("counted([1 | _], 5)").instead == ("counted([1, 2], 1)",)
    assert db.why_not("ranked(X, X)").attempts


@pytest.mark.parametrize("row", [1, 5])
def test_a_given_row_that_is_subsumed(db, tmp_path, row):
    db.register("z", [1, 9])
    (file := tmp_path / "p.dl").write_text(
        ".decl z(x:number)\n.input z\nz(5).\nz(a) <= z(b) :- a < b."
    )
    db.load(file, dialect="souffle")
    reason = db.why_not(f"z({row})")
    [attempt] = reason.attempts
    assert not reason.stored
    assert (attempt.failed, attempt.blockers) == ("the row is not subsumed", ("z(9)",))
    assert attempt.position.line == 4
    assert db.why_not("z(2)").stored
