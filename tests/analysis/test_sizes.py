"""Large and deep programs get an answer or a refusal, never a crash."""

import pytest

from deductdb.syntax.building import MAX_NESTING
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_clause

FACTS = "a(1). a(2). b(2). b(3). e(1, 2). f(2, 1). "


def repeated(pattern, count, separator=", "):
    return separator.join(pattern.format(i, i + 1) for i in range(count))


TOO_DEEP = {
    "brackets": "?- " + "(" * 10_000 + "a(1)" + ")" * 10_000 + ".",
    "unclosed brackets": "?- X = " + "(" * 10_000,
    "calls": "?- X = " + "abs(" * 10_000 + "1" + ")" * 10_000 + ".",
    "negations": "?- " + "not " * 10_000 + "a(1).",
    "signs": "?- X = " + "- " * 10_000 + "1.",
    "sums": "?- X = " + "1 + " * 10_000 + "1.",
    "powers": "?- X = " + "1 ** " * 10_000 + "1.",
}


@pytest.mark.parametrize("name", TOO_DEEP)
def test_nesting_past_the_limit_is_refused(refusal, name):
    error = refusal(TOO_DEEP[name])
    assert f"nested more than {MAX_NESTING} deep" in error.message
    assert len(str(error)) < 500


DEEP = MAX_NESTING - 2
LARGE = {
    "brackets": ("(" * DEEP + "a(X)" + ")" * DEEP, {1, 2}),
    "calls": ("a(_Y), X = " + "abs(" * DEEP + "_Y" + ")" * DEEP, {1, 2}),
    "sums": ("a(_Y), X = " + "_Y + " * DEEP + "0", {DEEP, 2 * DEEP}),
    "negations": ("a(X), " + "not " * DEEP + "b(X)", {2}),
    "nested alternatives": ("(b(X) ; a(X), " * 40 + "a(X)" + ")" * 40, {1, 2, 3}),
    "atoms": ("a(X), " + repeated("e(_V{0}, _)", 100), {1, 2}),
    "tests": ("a(X), " + repeated("X != {1} + 1", 300), {1}),
    "assignments": ("a(_V0), X = _V200, " + repeated("_V{1} = _V{0} + 1", 200), {201, 202}),
    "list of values": ("b(X), (" + repeated("X = {1} * 2", 300, " ; ") + ")", {2}),
    "disjunctions": (repeated("(a(X) ; b(X), X > {0})", 30), {1, 2}),
    "chain of disjunctions": (
        "X = _V30, " + repeated("(e(_V{0}, _V{1}) ; f(_V{0}, _V{1}))", 30),
        {1, 2},
    ),
    "negated disjunctions": ("b(X), not (" + repeated("(a(X) ; e(X, {0}))", 30) + ")", {3}),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_bodies(ask, name):
    body, answer = LARGE[name]
    assert ask(f"{FACTS} ?- {body}.") == answer


def test_many_disjunctions_under_a_count(ask):
    body = repeated("(a(X) ; b(X), X != {1} + 2)", 30)
    assert ask(f"{FACTS} t(count()) :- {body}. ?- t(N).") == {2}


def test_too_many_different_cases_are_refused(refusal):
    body = repeated("(e(X, _) ; f(X, _))", 30)
    assert "different cases" in refusal(f"{FACTS} t(count()) :- {body}. ?- t(N).").message


def test_a_long_run_of_facts_keeps_each_in_its_place():
    lines = [f'edge({i}, n{i}, "a, \\"{i}\\")." , -{i}.5).' for i in range(2500)]
    clauses = parse_program("\n".join(lines)).clauses
    assert [clause.position.text for clause in clauses] == lines
    assert show_clause(clauses[-1]) == 'edge(2499, "n2499", "a, \\"2499\\").", -2499.5).'


def test_a_long_cycle_through_negation_is_named_briefly(refusal):
    error = refusal(repeated("p{1} :- p{0}.", 1500, " ") + " p0 :- not p1500. ?- p0.")
    assert error.message.startswith("negation inside recursion: p0 -> not p1500 -> p1499")
    assert len(error.message) < 300
