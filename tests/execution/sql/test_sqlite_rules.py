"""None of SQLite's own rules reaches an answer, however the query is run."""

import sqlite3
from contextlib import closing

import pytest

import deductdb

TABLES = """
    CREATE TABLE ints (i INTEGER); INSERT INTO ints VALUES (1), (2), (NULL), ('abc');
    CREATE TABLE keyed (i INTEGER PRIMARY KEY); INSERT INTO keyed VALUES (1), (2);
    CREATE TABLE texts (t TEXT); INSERT INTO texts VALUES ('1'), ('01'), ('é'), ('10'), ('9');
    CREATE INDEX texts_t ON texts (t);
    CREATE TABLE loose (v); INSERT INTO loose VALUES (1), ('1'), ('01'), (2.0), (x'31'), (NULL);
    CREATE TABLE names (n TEXT COLLATE NOCASE); INSERT INTO names VALUES ('a'), ('A'), ('B');
    CREATE INDEX names_n ON names (n);
    CREATE TABLE padded (p TEXT COLLATE RTRIM); INSERT INTO padded VALUES ('a'), ('a ');
    CREATE VIEW shown AS SELECT n, i FROM names, keyed WHERE i = 1;
    CREATE TABLE reals (r REAL); INSERT INTO reals VALUES (9007199254740992.0), (0.1), (0.2);
    CREATE TABLE large (l INTEGER); INSERT INTO large VALUES (9223372036854775807), (1);
    CREATE TABLE "odd ""name"" %s" ("a:b" TEXT, rowid TEXT, "{0}" INTEGER);
    INSERT INTO "odd ""name"" %s" VALUES ('it''s', 'a' || char(0) || 'b', 7);
    CREATE TABLE pairs (a, b, PRIMARY KEY (a, b)) WITHOUT ROWID; INSERT INTO pairs VALUES (1, '1');
"""
ANSWERS = {
    "loose(V), keyed(V)": {(1,), (2,)},
    "loose(V), ints(V)": {(1,), (2,)},
    "loose(V), texts(V)": {("1",), ("01",)},
    "loose(V), not texts(V)": {(1,), (2,), (b"1",), (None,)},
    "keyed(I), not ints(I)": set(),
    "loose(V), V > 1, V < '1'": {(2,), ("01",)},
    "texts(T), T < '2'": {("1",), ("01",), ("10",)},
    "names(N), N = a": {("a",)},
    "names(N), N < a": {("A",), ("B",)},
    "names(N), padded(N)": {("a",)},
    "names(N)": {("a",), ("A",), ("B",)},
    "padded(P)": {("a",), ("a ",)},
    "shown(N, _), N = 'A'": {("A",)},
    "shown(_, I), loose(I)": {(1,)},
    "spread(Least, Most, Count)": {("A", "a", 3)},
    "reals(R), R = 9007199254740993": set(),
    "reals(9007199254740993)": set(),
    "texts(T), U = upper(T), U != T": {("é", "É")},
    "names(N), U = lower(N), U != N": {("A", "a"), ("B", "b")},
    "keyed(I), H = I / 2, D = -7 div I, M = -7 mod I": {(1, 0.5, -7, 0), (2, 1.0, -4, 1)},
    "ints(I), I != abc, _J = I - 1, _J != 0, Q = 1 / _J": {(2, 1.0)},
    "pairs(A, B), A != B": {(1, "1")},
    "nulls(A, B)": {(None, 1), (None, 2)},
    "upper_case(X), not Upper_case(X)": {(1,)},
    '`odd "name" %s`(A, B, C), A = "it\'s", L = length(B)': {("it's", "a\0b", 7, 3)},
    "keyed(1), X = '%(p0)s :p0 {0} ? __[x]'": {("%(p0)s :p0 {0} ? __[x]",)},
}
ERRORS = {
    "large(L), M = L + 1": "overflow",
    "total(T)": "overflow",
    "keyed(I), Q = 1 / (I - 1)": "division by zero",
    "ints(I), J = I + 1": "text",
}
RULES = """
    spread(min(N), max(N), count_distinct(N)) :- names(N).
    total(sum(L)) :- large(L).
    nulls(null, I) :- keyed(I). nulls(A, B) :- nulls(A, _), nulls(_, B).
    upper_case(1). Upper_case(2).
"""
WAYS = {
    "sql": {"engine": "sql"},
    "rounds": {"engine": "sql", "strategy": "seminaive"},
    "lent": {"engine": "sql"},
    "native": {"engine": "native"},
}


@pytest.fixture(params=WAYS)
def db(request, sqlite_file):
    path = sqlite_file(TABLES)
    with closing(sqlite3.connect(path)) as lent:
        target = lent if request.param == "lent" else path
        with deductdb.connect(target, **WAYS[request.param]) as db:
            db.execute(RULES)
            yield db


def test_answers(db):
    for query, rows in ANSWERS.items():
        result = db.query(query)
        assert (len(result), set(result)) == (len(rows), rows), query


def test_errors(db):
    for query, words in ERRORS.items():
        with pytest.raises(deductdb.EvaluationError, match=words):
            db.query(query)


def test_a_parameter_keeps_its_kind(db):
    query = "loose(V), texts(V), V = P"
    assert [row[0] for row in db.query(query, P="1")] == ["1"]
    for value in (1, 1.0):
        with pytest.raises(deductdb.DataError, match="holds text"):
            db.query(query, P=value)


def test_exported_sql_gives_the_same_rows_or_fails(sqlite_file):
    path, exported = sqlite_file(TABLES), 0
    with deductdb.connect(path) as db, closing(sqlite3.connect(path)) as plain:
        db.execute(RULES)
        for query in ERRORS:
            with pytest.raises(sqlite3.OperationalError, match="deductdb:|overflow"):
                plain.execute(db.to_sql(query)).fetchall()
        for query, rows in ANSWERS.items():
            if not any(word in query for word in ("upper(", "lower(", "nulls", "length")):
                found = plain.execute(db.to_sql(query)).fetchall()
                assert (len(found), set(found)) == (len(rows), rows), query
                exported += 1
    assert exported == len(ANSWERS) - 4


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_utf16_text_is_ordered_by_code_point(sqlite_file, engine):
    script = "CREATE TABLE t (a); INSERT INTO t VALUES ('ÿ'), ('Ā');"
    with deductdb.connect(
        sqlite_file(f"PRAGMA encoding = 'UTF-16le'; {script}"), engine=engine
    ) as db:
        assert list(db.query("t(A), t(B), A < B")) == [("ÿ", "Ā")]
