"""Slips that would change an answer get an error or a warning."""

import warnings

import pytest

import deductdb
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.syntax.reader import parse_program, parse_query
from deductdb.syntax.show import show_clause


@pytest.mark.parametrize(
    "test",
    ["E < now", "today >= E", "E = current_date", "substr(current_timestamp, 1, 4) != E"],
)
def test_a_word_for_the_clock_is_not_text(test):
    for text in (f"?- p(E), {test}.", f"q(E) :- p(E), not {test}."):
        with pytest.raises(deductdb.ProgramError, match="not the current time"):
            parse_program(text)


def test_such_words_are_text_in_quotes_and_in_atoms(ask):
    assert ask('p(now). p(today). ?- p(X), p(today), X = "now".') == {"now"}


@pytest.mark.parametrize(
    "ending",
    [
        "R = I % 2",
        "R = I%2.",
        "R = I // 2",
        "R = I % -2\n",
        "I % 2 = 0",
        "0 = (I + 1) % 2",
        "R = abs(I) % (I + 1)",
        "R = 7 % I",
        "R = I % length(S)",
        "R = I % Size, n(Size)",
        "R = I % 2\n, R > 0",
    ],
)
def test_a_remainder_is_not_taken_for_a_comment(ending):
    with pytest.raises(deductdb.ProgramError, match="write mod"):
        parse_query(f"n(I), {ending}")


@pytest.mark.parametrize(
    "comment", ["% odd ones", "% 2 is too small", "% TODO", "// Note, see above", "\n% 2", ". % 2"]
)
def test_other_comments_stay_comments(comment):
    assert parse_query(f"n(I), I > 2 {comment}") == parse_query("n(I), I > 2")


def test_a_numbered_atom_is_no_remainder():
    assert parse_query("n(I) % 1\n, m(I) % 2") == parse_query("n(I), m(I)")


def test_saved_text_keeps_its_meaning():
    with pytest.warns(UserWarning, match="not the current time"):
        (rule,) = parse_program("q(X) :- p(X), X = now.", saved=True).clauses
    assert show_clause(rule) == 'q(X) :- p(X), X = "now".'


@pytest.mark.parametrize(
    ("clause", "names"),
    [
        ("r(X, Z) :- e(X, Mid), e(Mdi, Z).", ["Mid", "Mdi"]),
        ("r(X) :- e(X, _), not e(Other, X).", ["Other"]),
        (":- e(X, Y), X > 5.", ["Y"]),
        ("r(X) :- e(X, _Y), e(_, X).", []),
        ("r(X, sum(Y)) :- e(X, Y).", []),
        ("r(X) :- e(X, Y) ; e(Y, X).", []),
        ("?- e(X, Y).", []),
    ],
)
def test_a_variable_that_occurs_once(clause, names):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_of_singletons(parse_program(clause))
    assert [str(each.message).split("the variable ")[1].split()[0] for each in caught] == names
