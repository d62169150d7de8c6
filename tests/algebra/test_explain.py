import re

import pytest

import deductdb

RULES = """
path(X, Y) :- edge(X, Y).
path(X, Z) :- path(X, Y), edge(Y, Z), Z != 9.
leaf(X) :- path(_, X), not edge(X, _).
"""
EDGES = [(1, 2), (2, 3), (3, 4)]


def test_the_text_of_a_plan(database):
    assert database(RULES, "sql", edge=EDGES).explain("leaf(X)") == (
        """\
Rules
  path(X, Y) :- edge(X, Y).
  path(X, Z) :- path(X, Y), edge(Y, Z), Z != 9.
  leaf(X) :- path(_, X), not edge(X, _).

Strata
  0. edge (stored, about 3 rows)
  1. path (recursive, estimated 9 rows)
  2. leaf (estimated 3 rows)

Plan
  semi-naive fixpoint of path
  ├─ first
  │  └─ path ← π X, Y
  │     └─ edge(X, Y)
  └─ each round, until nothing is new
     └─ path ← π X, Z
        └─ ⋈ Y = Y#c1
           ├─ Δpath(X, Y)
           └─ σ Z != 9
              └─ edge(Y#c1, Z)
  leaf ← π X
  └─ ▷ X = X#c1
     ├─ path(_, X)
     └─ edge(X#c1, _)
  answer: leaf(X)

Choices
  path: a semi-naive fixpoint, which joins only the new rows of each round
  executor sql: as asked"""
    )


def test_rewritten_rules_are_shown_with_the_reason(database):
    text = database(RULES, edge=EDGES).explain("path(X, Y)", X=1)
    assert "path#1(Y) :- edge($X, Y)." in text
    assert "path#1 holds only path($X, _) (magic sets)" in text


def test_stats_give_rounds_tuples_and_a_time_for_each_rule(database, engine):
    text = database(RULES, engine, edge=EDGES).explain("leaf(X)", stats=True)
    assert "path: 6 tuples derived, 6 new" in text
    assert "3 rounds after the first 3: +2 +1 +0" in text
    for rule in RULES.strip().splitlines():
        assert re.search(rf"s  \S+:\d+:1  {re.escape(rule)}", text)


def test_many_rounds_are_abridged(database):
    text = database("n(0). n(X + 1) :- n(X), X < 100.", "sql").explain("n(X)", stats=True)
    assert re.search(r"101 rounds after the first 1: (\+1 ){20}\.\.\. \+1 \+1 \+1 \+0\n", text)


def test_the_predicate_graph(database):
    text = database(RULES, edge=EDGES).explain("leaf(X)", format="graph")
    labels = dict(re.findall(r'(n\d+) \[label="(.*?)"', text))
    edges = {
        (labels[a], labels[b], bool(s)) for a, b, s in re.findall(r"(n\d+) -> (n\d+)( \[)?", text)
    }
    assert edges >= {("edge", "path", False), ("path", "path", False), ("edge", "leaf", True)}


def test_text_stays_text_in_a_drawing(database):
    text = database(r"""p(X) :- q(X), X != "\"];\\<b>&lt;". q(a).""").explain("p(X)", format="dot")
    label = r'"(?:[^"\\]|\\.)*"'
    for line in text.splitlines()[2:-1]:
        assert re.fullmatch(
            rf"  n\d+ (\[label={label}, shape=\w+\]|-> n\d+( \[style=dashed\])?);", line
        )
    assert "&amp;lt;" in text


def test_stats_are_only_for_text(database):
    with pytest.raises(deductdb.UsageError, match="text format"):
        database("p(1).").explain("p(X)", format="dot", stats=True)
