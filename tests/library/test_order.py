"""Order and limits through the library: parameters, formats, saved rules, proofs and pages."""

import csv
import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from random import Random

import pytest

import deductdb
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_clause
from deductdb.values.compare import sort_key
from tests.support import postgres
from tests.support.sql import numbers

SCORES = "s(ann, x, 5). s(bob, x, 7). s(cy, x, 7). s(dee, x, null). s(eve, y, 1). s(fay, x, 3)."
BEST = "best(G, N, rank()) :- s(N, G, V) per G order by V desc limit 3."
DESCENDING = ["fay", "eve", "dee", "cy", "bob", "ann"]


def test_parameters_page_through_every_row_once(database, engine):
    db = database(SCORES, engine)
    query = "s(N, _, _V) order by _V desc limit Size offset Size * Page"
    pages = [[name for (name,) in db.query(query, Size=4, Page=page)] for page in range(3)]
    assert pages == [["bob", "cy", "ann", "fay"], ["eve", "dee"], []]


@pytest.mark.parametrize("size", [-1, 1.5, "2", None])
def test_a_limit_is_a_count(database, engine, size):
    with pytest.raises(deductdb.Error, match="limit must be an integer"):
        database(SCORES, engine).query("s(N, _, _) limit Size", Size=size)


def test_files_and_frames_keep_the_order(database, engine, tmp_path):
    result = database(SCORES, engine).query("s(N, _, _V) order by N desc, _V")
    result.to_file(tmp_path / "out.csv")
    result.to_file(tmp_path / "out.json")
    with (tmp_path / "out.csv").open() as file:
        assert [row["N"] for row in csv.DictReader(file)] == DESCENDING
    assert [row["N"] for row in json.loads((tmp_path / "out.json").read_text())] == DESCENDING
    assert list(result.to_pandas()["N"]) == DESCENDING
    assert result.to_arrow().to_pydict() == {"N": DESCENDING}


@pytest.mark.parametrize("limit", [3, 40, 5000])
@pytest.mark.parametrize("descending", [False, True])
def test_the_native_sort_agrees_with_the_order_of_values(database, descending, limit):
    rng = Random(1)
    kinds = [
        lambda: rng.randrange(-50, 50),
        lambda: 2**62 + rng.randrange(40),
        lambda: rng.uniform(-60, 60),
        lambda: Decimal(rng.randrange(400)) / 8 + Decimal("0.01"),
        lambda: "a long prefix " * rng.choice((0, 1, 12)) + rng.choice("a\0é") * rng.randrange(9),
        lambda: rng.randbytes(1),
        lambda: None,
    ]
    rows = [(number, rng.choice(kinds)()) for number in range(3000)]
    known = sorted(
        (r for r in rows if r[1] is not None), key=lambda r: sort_key(r[1]), reverse=descending
    )
    expected = [number for number, _ in known] + [n for n, value in rows if value is None]
    db = database(engine="native", t=rows)
    found = db.query(f"t(N, _V) order by _V {'desc' * descending} limit {limit}")
    assert [number for (number,) in found] == expected[:limit]


@pytest.mark.parametrize(
    "text",
    [
        "p(G, N, rank() + 1) :- s(N, G, V) per G order by V desc, length(N) limit 2 offset 1.",
        "p(group: G, best: arg_max(N, V), mean: round(sum(V) / count(), 1)) :- s(N, G, V).",
        "p(G, N) :- s(_, G, _), N = count { s(_, G, V), V > 1 } + sum { V : s(_, G, V) }.",
        "p(G) :- s(_, G, _), not (max { V : s(_, G, V) } = 1) order by count { s(_, G, _) }.",
    ],
)
def test_a_clause_prints_and_is_saved_as_written(text, path, opened):
    assert show_clause(parse_program(text).clauses[0]) == text
    db = opened(path)
    db.execute(f"{SCORES} {text}")
    query = f"p({', '.join('ABC'[: db.predicates()['p']])})"
    before = set(db.query(query))
    db.save()
    assert before and set(opened(path).query(query)) == before


def test_named_columns_name_a_materialized_table(path, opened):
    db = opened(path)
    db.execute(f"{SCORES} points(team: G, total: sum(V)) :- s(_, G, V).")
    db.materialize("points")
    assert [column.name for column in db.table("points").columns] == ["team", "total"]
    assert list(db.query("points(total: T, team: y)")) == [(1,)]


def test_a_python_function_hides_a_new_aggregate(database):
    db = database(SCORES)
    db.function(lambda value: -value, name="median")
    db.function(lambda: 9, name="rank")
    db.execute("p(median(V), rank()) :- s(_, y, V).")
    assert list(db.query("p(A, B)")) == [(-1, 9)]


def test_a_delete_does_not_ignore_a_limit(db):
    db.insert("t", [(1,), (2,)])
    with pytest.raises(deductdb.UsageError, match="limit"):
        db.delete("t(X) order by X limit 1")
    assert len(db.query("t(X)")) == 2


def test_proofs_name_the_order(database):
    db = database(f"{SCORES} {BEST} top(G, arg_max(N, V)) :- s(N, G, V).")
    premises = [each.text for each in db.why("best(x, ann, 3)").premises]
    assert premises == ['s("ann", "x", 5)', "per G order by V desc limit 3"]
    assert 's("ann", "x", 5)' in str(db.why("s(N, _, V) order by V desc limit 1 offset 2"))
    assert db.why_not("best(x, fay, _)").attempts[0].failed == "per G order by V desc limit 3"
    [misplaced] = db.why_not("best(x, ann, 1)").attempts
    assert (misplaced.matched[-1], misplaced.failed) == ("3 = rank()", "3 = 1")
    assert db.why_not("best(x, zed, _)").attempts[0].failed == 's("zed", "x", V)'
    assert db.why_not("s(N, _, _) limit 0").attempts[0].failed == "limit 0"
    assert db.why_not("top(x, cy)").instead == ('top("x", "bob")',)


def test_a_bound_goal_is_passed_to_a_partition_only(database):
    db = database(f"{SCORES} {BEST}")
    assert 's(N, "x", V) order by V desc limit 3' in db.explain("best(x, N, R)")
    assert "s(N, G, V) per G order by V desc limit 3" in db.explain("best(G, ann, R)")


SALES = """CREATE TABLE sale AS SELECT i AS id, i % 500 AS buyer, i * 7919 % 50021 AS price FROM n;
    CREATE TABLE buyer AS SELECT i - 1 AS id, -i AS code FROM n WHERE i <= 500;
    CREATE INDEX sale_price ON sale (price); CREATE INDEX buyer_id ON buyer (id);
    CREATE INDEX sale_buyer ON sale (buyer); ANALYZE;"""
PAGES = [
    "sale(I, B, P) order by P limit 10",
    "sale(I, B, P) order by P desc limit 10 offset 10",
    "sale(I, _, _P) order by _P desc limit 10",
    "sale(I, B, P), buyer(B, C) order by P limit 10",
    "priced(I, P) order by P limit 10",
    "cheapest(I, R)",
    "sale(I, B, P) limit 10",
]
PAGE_RULES = """priced(I, P) :- sale(I, _, P), P > 5.
    cheapest(I, rank()) :- sale(I, _, P) order by P limit 10."""


@pytest.mark.parametrize("query", PAGES)
def test_a_page_of_sqlite_reads_only_that_page(sqlite_file, query):
    path = sqlite_file(numbers(50_000) + SALES)
    with deductdb.connect(path) as db, closing(sqlite3.connect(path)) as plain:
        db.execute(PAGE_RULES)
        assert "executor sql" in db.explain(query)
        steps = []
        plain.set_progress_handler(lambda: steps.append(1), 100)
        exported = plain.execute(db.to_sql(query)).fetchall()
        assert len(steps) < 100
        assert len(exported) == 10
        assert (
            sorted(exported) == sorted(db.query(query)) == sorted(db.query(query, engine="native"))
        )


def rows_read(node):
    own = node["Actual Rows"] * node["Actual Loops"] if "Relation Name" in node else 0
    return own + sum(map(rows_read, node.get("Plans", ())))


@pytest.mark.parametrize("query", PAGES)
def test_a_page_of_postgres_reads_only_that_page(postgres_url, query):
    with postgres.connect(postgres_url) as plain:
        plain.execute(f"CREATE TABLE n AS SELECT generate_series(1, 50000) AS i; {SALES}")
        plain.commit()
        with deductdb.connect(postgres_url) as db:
            db.execute(PAGE_RULES)
            sql = db.to_sql(query)
            [[[plan]]] = plain.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}").fetchall()
            assert rows_read(plan["Plan"]) < 2000
            rows = plain.execute(sql).fetchall()
            assert len(rows) == 10
            assert "order" not in query or rows == list(db.query(query, engine="native"))


def test_an_aggregate_that_rows_share_keeps_those_with_a_null_key(database, engine):
    rows = [(number, number % 3 or None) for number in range(900)]
    db = database("n(I, N) :- t(I, G), N = count { t(_, G) }.", engine, t=rows)
    assert "G = null" in db.explain("n(I, N)")
    assert set(db.query("n(I, N)")) == {(number, 300 if group else 0) for number, group in rows}


def test_a_proof_shows_no_false_total_for_braces_without_a_match(database):
    db = database(f"{SCORES} n(N, C) :- s(N, _, _), C = count {{ s(N, y, _) ; s(N, _, 7) }}.")
    assert "null =" not in str(db.why("n(ann, 0)"))
    assert "1 = count {" in str(db.why("n(eve, 1)"))
