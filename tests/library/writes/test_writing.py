import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import pandas
import pytest

import deductdb
from tests.support.statements import sql

FAMILY = """
    ancestor(D, A) :- parent(D, A).
    ancestor(D, A) :- parent(D, P), ancestor(P, A).
    :- ancestor(X, X).
"""


def test_insert_creates_a_table_and_keeps_duplicates(opened, target):
    db = opened(target)
    rows = [(n % 700, f"'{n % 700}%s?", None) for n in range(1000)]
    assert db.insert('odd "name" %s ?', iter(rows), ["n", "te%xt", 'no"ne']) == 1000
    db.execute('size(count()) :- `odd "name" %s ?`(_, _, _).')
    assert list(db.query("size(N)")) == [(1000,)]
    assert db.delete('odd "name" %s ?', rows[:2]) == 4
    assert set(db.query('`odd "name" %s ?`(A, B, C)')) == set(rows[2:700])


def test_insert_goes_by_name_where_rows_have_names(opened, target):
    sql(target, "CREATE TABLE t (a integer, b text, c integer DEFAULT 9)")
    db = opened(target)
    db.insert("T", [{"B": "x", "a": 1}])
    db.insert("t", pandas.DataFrame({"c": [3], "b": ["y"], "a": [2]}))
    db.insert("t", db.query("X = 4, Y = z, Z = 5"))
    assert sql(target, "SELECT * FROM t") == [(1, "x", 9), (2, "y", 3), (4, "z", 5)]
    for bad in ([{"x": 1, "y": "", "z": 2}], pandas.DataFrame({"b": [1], "y": [""], "z": [2]})):
        with pytest.raises(deductdb.DataError, match="has no column"):
            db.insert("t", bad)


@pytest.mark.parametrize(
    "bad",
    [(1, "again", 0.5), (2, None, 0.5), ("007", "x", 0.5), (2, 7, 0.5), (2, "x", 2**53 + 1), (2,)],
)
def test_a_bad_row_undoes_the_whole_insert(opened, target, bad, monkeypatch):
    sql(target, "CREATE TABLE t (id bigint PRIMARY KEY, name text NOT NULL, x double precision)")
    db = opened(target)
    with pytest.raises(deductdb.Error):
        db.insert("t", iter([(1, "a", 0.5), *((n, "b", 1) for n in range(9, 500)), bad]))
    assert sql(target, "SELECT * FROM t") == []


def test_postgres_types_come_back(opened, postgres_url):
    row = (True, date(2024, 2, 29), Decimal("19.990"), b"\0", 0.1)
    db = opened(postgres_url)
    db.insert("t", [row, (None,) * 5])
    db.materialize("t", table="copy")
    assert set(sql(postgres_url, "SELECT * FROM copy")) == {row, (None,) * 5}
    assert db.delete("copy", [row]) == 1


def test_delete_compares_values_exactly(opened, path):
    sql(
        path,
        "CREATE TABLE t (name TEXT COLLATE NOCASE, n)",
        "CREATE INDEX by_name ON t (name)",
        "INSERT INTO t VALUES ('a', 1), ('A', 1), ('a', '1'), ('a', 1.0), ('5', 2), (NULL, 3)",
    )
    db = opened(path)
    assert db.delete("t", [("a", 1), (5, 2), (None, 3)]) == 3
    assert sql(path, "SELECT * FROM t") == [("5", 2), ("A", 1), ("a", "1")]


def test_delete_from_a_table_without_row_ids(opened, path):
    sql(path, "CREATE TABLE t (k PRIMARY KEY, v) WITHOUT ROWID")
    db = opened(path)
    db.insert("t", [(n, None) for n in range(12_000)])
    assert db.delete("t", ({"k": n} for n in range(1, 12_000))) == 11_999
    assert sql(path, "SELECT * FROM t") == [(0, None)]


@pytest.mark.parametrize(
    ("query", "parameters", "left"),
    [
        ("parent(a, _)", {}, "bcd"),
        ("parent(C, P), ancestor(P, d)", {}, "cd"),
        ("parent(C, _P), not parent(_, C)", {}, "bcd"),
        ("parent(elder: null)", {}, "abc"),
        ("parent(C, P)", {"P": "c"}, "acd"),
        ("parent(C, P)", {"P": None}, "abc"),
        ("parent(C, P), C > b", {}, "ab"),
        ("parent(C, C)", {}, "abcd"),
        ("parent(_, _), 1 = 2", {}, "abcd"),
        ("parent(_, _)", {}, ""),
    ],
)
def test_delete_by_query(opened, target, query, parameters, left):
    db = opened(target)
    db.insert("parent", [("a", "b"), ("b", "c"), ("c", "d"), ("d", None)], ["child", "elder"])
    db.execute(FAMILY)
    assert db.delete(query, **parameters) == 4 - len(left)
    assert sql(target, "SELECT child FROM parent") == [(name,) for name in left]


def test_what_cannot_be_written_is_refused(opened, path):
    sql(path, "CREATE TABLE Genre (id)", "INSERT INTO Genre VALUES (1)")
    sql(path, "CREATE VIEW v AS SELECT * FROM Genre")
    db = opened(path)
    db.register("r", [1])
    db.execute("genre(I) :- Genre(I). fact(1).")
    for write in (
        lambda: db.insert("r", [2]),
        lambda: db.insert("v", [2]),
        lambda: db.insert("fact", [(1, 2)]),
        lambda: db.insert("DeductDB_rules", [2]),
        lambda: db.delete("v(X)"),
        lambda: db.delete("genre(X)"),
        lambda: db.delete("fact", [1]),
        lambda: db.delete("Genre"),
        lambda: db.delete("not Genre(1)"),
    ):
        with pytest.raises(deductdb.Error):
            write()
    assert sql(path, "SELECT * FROM Genre") == [(1,)]


def test_readonly_refuses_every_write(opened, path, tmp_path):
    opened(path).insert("t", [1])
    (tmp_path / "t.csv").write_text("n\n2\n")
    before = path.read_bytes()
    db = opened(path, readonly=True)
    db.execute("t(3).")
    for write in (
        lambda: db.insert("t", [2]),
        lambda: db.delete("t", [1]),
        lambda: db.import_file("t", tmp_path / "t.csv"),
        lambda: db.materialize("t", table="copy"),
        db.save,
    ):
        with pytest.raises(deductdb.DatabaseError, match="read-only"):
            write()
    assert path.read_bytes() == before


def test_import_file(opened, target, tmp_path):
    db, file = opened(target), tmp_path / "places.csv"
    file.write_text("zip,people,area\n01234,5,1.5\n99999,,2\n")
    assert db.import_file("place", file) == 2
    file.write_text("Area;ZIP\n3,5;12345\n")
    assert db.import_file("place", file) == 1
    file.write_text("55555,7,4\n")
    assert db.import_file("place", file, header=False) == 1
    assert set(db.query("place(Z, P, A)")) == {
        ("01234", 5, 1.5),
        ("99999", None, 2),
        ("12345", None, 3.5),
        ("55555", 7, 4),
    }
    file.write_text("zip,people\n1,007\n")
    with pytest.raises(deductdb.DataError, match='places.csv: row 1: .*"007".* column people'):
        db.import_file("place", file)


@pytest.mark.filterwarnings("ignore:.*the first row")
def test_import_never_takes_a_row_for_a_header(db, tmp_path):
    db.insert("parent", [], ["child", "elder"])
    (tmp_path / "more.csv").write_text("ann,bob\ncy,di\n")
    with pytest.raises(deductdb.DataError, match="header"):
        db.import_file("parent", tmp_path / "more.csv")
    assert db.import_file("parent", tmp_path / "more.csv", header=False) == 2


def test_transactions_nest(opened, target):
    db = opened(target)
    db.insert("t", [0])
    with db.transaction():
        db.insert("t", [1])
        with pytest.raises(KeyError), db.transaction():
            db.insert("t", [2])
            db.insert("other", [2])
            raise KeyError
        with pytest.raises(deductdb.DataError):
            db.insert("t", [(3, 3)])
        assert db.in_transaction and set(db.query("t(X)")) == {(0,), (1,)}
        assert sql(target, "SELECT * FROM t") == [(0,)]
    assert sql(target, "SELECT * FROM t") == [(0,), (1,)]
    assert db.tables() == ["t"] and not db.in_transaction


def test_a_callers_transaction_is_never_committed(opened, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE t (n)")
        connection.execute("INSERT INTO t VALUES (1)")
        db = opened(connection)
        db.execute("p(X) :- t(X). t(3). :- t(4).")
        db.insert("t", [2])
        with pytest.raises(deductdb.ConstraintError):
            db.insert("t", [4])
        db.materialize("p")
        db.save()
        assert len(db.query("p(X)")) == 3
        connection.rollback()
    assert sql(path, "SELECT name FROM sqlite_master UNION ALL SELECT n FROM t") == [("t",)]


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_a_write_that_breaks_a_constraint_is_undone(opened, target, engine):
    db = opened(target, engine=engine)
    db.execute(FAMILY)
    db.insert("parent", [("ann", "bob")])
    with pytest.raises(deductdb.ConstraintError) as raised:
        db.insert("parent", [("cy", "di"), ("bob", "ann")])
    for shown in ("2 rows", 'X = "ann"', 'X = "bob"', ":- ancestor(X, X)."):
        assert shown in str(raised.value)
    assert list(db.query("parent(C, P)")) == [("ann", "bob")]

    with db.transaction():
        db.insert("parent", [("bob", "ann")])
        with pytest.raises(deductdb.ConstraintError):
            db.check()
        db.delete("parent(ann, _)")
    db.execute(":- not parent(_, _).")
    with pytest.raises(deductdb.ConstraintError):
        db.delete("parent(_, _)")
    assert list(db.query("parent(C, P)")) == [("bob", "ann")]


def test_materialize_replaces_only_its_own_tables(opened, target):
    db = opened(target)
    db.insert("parent", [("a", "b"), ("b", "c")])
    db.execute(FAMILY)
    assert db.materialize("ancestor", table="out") == 3
    assert sql(target, 'SELECT "A" FROM out WHERE "D" = \'a\'') == [("b",), ("c",)]
    assert db.materialize("ancestor(D, A), N = 1", table="out", D="b") == 1
    assert sql(target, "SELECT * FROM out") == [("b", "c", 1)]

    sql(target, "DROP TABLE out", "CREATE TABLE out (mine integer)", "INSERT INTO out VALUES (7)")
    for name in ("out", "OUT", "parent"):
        with pytest.raises(deductdb.UsageError, match="not made by materialize"):
            db.materialize("ancestor", table=name)
    assert sql(target, "SELECT * FROM out") == [(7,)]
    assert db.materialize("ancestor", table="out", replace=True) == 3


def test_a_materialized_predicate_does_not_feed_itself(opened, target):
    db = opened(target)
    db.insert("parent", [("a", "b"), ("b", "c")])
    db.execute(FAMILY)
    assert db.materialize("ancestor") == 3
    sql(target, 'CREATE INDEX by_descendant ON ancestor ("D")')
    db.delete("parent(b, c)")
    assert list(db.query("ancestor(D, A)")) == [("a", "b")]
    assert db.materialize("ancestor") == 1
    assert db.table("ancestor").columns[0].indexed
    assert list(opened(target).query("ancestor(D, A)")) == [("a", "b")]


def test_materialize_keeps_every_kind(opened, path):
    sql(path, "CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (1), ('x'), (2.5), (NULL)")
    db = opened(path)
    db.execute('p(X) :- t(X). p("1").')
    db.materialize("p", table="out")
    assert set(sql(path, "SELECT * FROM out")) == {(1,), ("x",), (2.5,), (None,), ("1",)}
