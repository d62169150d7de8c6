"""Factored and path-by-path roll-ups give the answers and the errors of the rules as written."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from random import Random

import pytest

import deductdb
from deductdb.algebra import paths
from deductdb.execution.sql.runners import Runner
from tests.support import postgres
from tests.support.sql import spy_on_choices

BASE = "needs(A, C, sum(Q)) :- uses(A, C, Q)."
RIGHT = BASE + "needs(A, C, sum(Q * N)) :- uses(A, M, Q), needs(M, C, N)."
LEFT = BASE + "needs(A, C, sum(N * Q)) :- needs(A, M, N), uses(M, C, Q)."
COST = """
    cost(P, sum(Q)) :- uses(P, _, Q).
    cost(P, sum(Q * Each)) :- uses(P, S, Q), cost(S, Each).
"""
CASES = [
    (RIGHT, "needs(0, C, N)"),
    (LEFT, "needs(0, C, N)"),
    (RIGHT, "needs(A, 3, N)"),
    (LEFT, "needs(A, 3, N)"),
    (COST, "cost(0, N)"),
]
LADDER = [(a, a + step, 1) for a in range(40) for step in (1, 2)]


def table(rows):
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE uses (a, c, q)")
    connection.executemany("INSERT INTO uses VALUES (?, ?, ?)", rows)
    return closing(connection)


def outcome(connection, rules, query, **options):
    with deductdb.connect(connection, **options) as db:
        db.execute(rules)
        try:
            return sorted(map(repr, db.query(query)))
        except deductdb.EvaluationError as error:
            return error.message.partition(":")[0].partition(" in ")[0]


def random_parts(seed):
    rng = Random(seed)
    quantities = [0, 1, 2, 3, -2, None]
    return [(a, rng.randint(a + 1, 7), rng.choice(quantities)) for a in [*range(7)] * 3]


@pytest.mark.parametrize(("rules", "query"), CASES)
@pytest.mark.parametrize(
    "rows",
    [
        random_parts(1),
        random_parts(2),
        [(0, 1, 0.1), (1, 2, 0.2), (2, 3, 0.3), (1, 3, 2.0)],
        [(0, 1, 0), (1, 2, 2**40), (2, 3, 2**40)],
        [(0, 1, 1), (1, 2, 1), (2, 1, 1), (2, 3, 1)],
    ],
    ids=["integers", "more integers", "floats", "overflow", "cycle"],
)
def test_the_outcome_is_that_of_levels(monkeypatch, rules, query, rows):
    monkeypatch.setattr(paths, "MOST_PATHS", 2000)
    with table(rows) as connection:
        found = outcome(connection, rules, query)
        monkeypatch.setattr("deductdb.algebra.planner.factor_totals", lambda *given: None)
        assert found == outcome(connection, rules, query, engine="native")


@pytest.mark.parametrize(("rules", "query"), CASES)
def test_a_small_roll_up_is_one_statement(monkeypatch, rules, query):
    sent, execute = [], Runner.execute
    monkeypatch.setattr(Runner, "execute", lambda *given: sent.append(given) or execute(*given))
    choices = spy_on_choices(monkeypatch)
    with table(random_parts(1)) as connection:
        assert isinstance(outcome(connection, rules, query), list)
    assert (len(sent), [name for name, _ in choices]) == (1, ["sql"])


def test_an_endless_recursion_that_is_read_twice_still_stops():
    with table([]) as connection, deductdb.connect(connection, engine="sql", max_work=9999) as db:
        db.execute("n(0). n(X + 1) :- n(X).")
        with pytest.raises(deductdb.LimitError), pytest.warns(UserWarning, match="keeps inventing"):
            db.query("n(X), n(Y), X < Y")


def test_too_many_paths_go_by_levels(sqlite_file):
    with deductdb.connect(sqlite_file("CREATE TABLE uses (a, c, q)"), engine="sql") as db:
        db.insert("uses", LADDER)
        db.execute(RIGHT)
        assert dict(db.query("needs(0, C, N)"))[40] == 165_580_141


@pytest.mark.parametrize(
    ("rules", "query"), [(RIGHT, "needs(0, C, N)"), (LEFT, "needs(A, 200, N)")]
)
def test_a_chain_derives_rows_in_proportion(rules, query):
    with deductdb.connect(engine="native") as db:
        db.register("uses", [(a, a + 1, 1) for a in range(200)])
        db.execute(rules)
        result = db.query(query, stats=True)
    assert len(result) == 200
    assert sum(step.derived for step in result.stats.steps) < 10 * 200


def test_decimals_stay_exact_in_postgres(postgres_url):
    with postgres.connect(postgres_url, autocommit=True) as plain:
        plain.execute("CREATE TABLE uses (a int, c int, q numeric)")
        plain.execute("INSERT INTO uses VALUES (0, 1, 0.1), (1, 2, 0.2), (0, 2, 1)")
    with deductdb.connect(postgres_url, engine="sql") as db:
        db.execute(RIGHT)
        assert dict(db.query("needs(0, C, N)")) == {1: Decimal("0.1"), 2: Decimal("1.02")}


def test_postgres_does_not_compare_all_pairs(postgres_url, monkeypatch):
    plans, execute = [], Runner.execute

    def explained(runner, statement):
        sql, arguments = f"EXPLAIN ANALYZE {statement.sql}", statement.arguments(runner.parameters)
        plans.extend(line for (line,) in runner.connection.rows(sql, arguments))
        return execute(runner, statement)

    with postgres.connect(postgres_url, autocommit=True) as plain:
        plain.execute("""
            CREATE TABLE line AS SELECT i / 3 AS a, i AS c, 2 AS q FROM generate_series(3, 30000) i;
            CREATE INDEX ON line (a); ANALYZE
        """)
    monkeypatch.setattr(Runner, "execute", explained)
    with deductdb.connect(postgres_url, engine="sql") as db:
        db.execute(RIGHT + "uses(A, C, Q) :- line(A, C, Q), Q > 0.")
        assert len(db.query("needs(100, C, N)")) == 3 + 9 + 27 + 81 + 243
    assert plans
    assert not [line for line in plans if "Removed by Join Filter" in line]
