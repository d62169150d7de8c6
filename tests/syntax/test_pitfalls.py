"""Slips that would change an answer get an error or a warning."""

import re
import sqlite3
import warnings
from contextlib import closing, suppress
from pathlib import Path

import pytest

import deductdb
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.storage.rule_store import RULES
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


def test_a_rule_saved_with_such_a_word_still_answers(path, opened):
    with deductdb.connect(path) as db:
        db.execute('p(now). p(later). q(X) :- p(X), X = "now".')
        db.save()
    with closing(sqlite3.connect(path)) as plain, plain:
        plain.execute(f"UPDATE {RULES} SET source = replace(source, '\"', '')")
    with pytest.warns(UserWarning, match="not the current time"):
        assert list(opened(path).query("q(X)")) == [("now",)]


def test_a_numbered_atom_is_no_remainder():
    assert parse_query("n(I) % 1\n, m(I) % 2") == parse_query("n(I), m(I)")


def test_a_word_boundary_is_not_taken_for_a_backspace(ask, refusal):
    assert "word boundary" in refusal(r'?- matches("a cat", "\bcat").').hint
    assert ask(r'?- matches("a cat", "\\bcat").') is True


def test_the_docs_and_examples_have_no_singletons():
    root = Path(__file__).parents[2]
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("examples/**/*.*")]
    texts = (
        page.read_text(encoding="utf-8") for page in pages if page.suffix in (".md", ".dl", ".py")
    )
    own = [text for text in texts if ".decl" not in text]
    rules = [rule for text in own for rule in re.findall(r"\w+\([^\n:]*\) :- [^`]*?\.(?!\w)", text)]
    assert len(rules) > 30
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for rule in rules:
            with suppress(deductdb.ProgramError):
                warn_of_singletons(parse_program(rule))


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
def test_a_variable_that_occurs_once(db, clause, names):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        db.execute(f"e(1, 2). {clause}")
    assert [str(each.message).split("the variable ")[1].split()[0] for each in caught] == names


@pytest.mark.parametrize(
    "ending", ["X = R.name.", "X = R[1].name.", "X = R.a.b.", "R.age > 1.", "X = R.name, p(X)."]
)
def test_a_field_after_a_period_is_not_a_fact(ending):
    for parse, start in ((parse_program, "q(X) :- p(R), "), (parse_query, "p(R), ")):
        with pytest.raises(deductdb.ProgramError) as raised:
            parse(start + ending)
        assert 'R["name"]' in raised.value.hint


def test_clauses_need_no_space_between_them():
    assert len(parse_program("q(X):-p(R),X=R.p(1).r:-p(_).s.t:-p(X),X>1.u.").clauses) == 6


def test_a_negated_test_of_if_is_pointed_to_brackets(ask):
    with pytest.raises(deductdb.ProgramError) as raised:
        parse_query("X = 1, Y = if(not X in [2], a, b)")
    assert "brackets" in raised.value.hint
    assert ask("?- Y = if((not 1 in [2]), a, b).") == {"a"}
