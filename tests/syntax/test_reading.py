"""Printing clauses, and the parser's cache."""

import pytest

from deductdb.syntax.parsers import load_parser
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_clause


@pytest.mark.parametrize(
    "text",
    [
        "p(a, 'B c', -1, 1.0, 1e100, 1e-7, null, x'00', '\\n\\\\d\\u200b\\U000e0001').",
        "`a b`(X, count(), sum(X * 2)) :- `c``d`(`e f`: X, g: _).",
        "P() :- `true`(), `not`(1), not Q().",
        "p(X) :- q(X), (a ; b, not (c ; d), not not e), not (f, g), not X = 1.",
        "p(1 - (2 - 3), (1 + 2) * 3, (-2) ** 2, -2 ** 2, (2 ** 3) ** 2, 2 ** -1, 1 - -1).",
        "p(-(1 + 2), - - 1, 7 div (2 mod 3), 2020 - 10 - 10).",
        ":- p(X), X != null, contains(X, a).",
    ],
)
def test_a_printed_clause_reads_back_the_same(text):
    (clause,) = parse_program(text).clauses
    assert parse_program(show_clause(clause)).clauses == (clause,)


@pytest.mark.parametrize("kept", [0, 200, -1])
def test_a_cut_off_cache_is_rebuilt(tmp_path, monkeypatch, capfd, kept):
    monkeypatch.setenv("DEDUCTDB_CACHE", str(tmp_path))
    tree = load_parser("datalog.lark", start="program").parse("p :- q.")
    (cache,) = tmp_path.iterdir()
    cache.write_bytes(cache.read_bytes()[:kept])
    assert load_parser("datalog.lark", start="program").parse("p :- q.") == tree
    assert capfd.readouterr().err == ""
