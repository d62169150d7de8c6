"""A refresh by `materialize` loses nothing that users have attached to the table."""

import sqlite3
from contextlib import closing

import pytest

import deductdb
from tests.support.statements import sql


def refresh(db, rows, query="e(K, V)", **options):
    db.register("e", rows, ["k", "v"])
    return db.materialize(query, table="out", **options)


@pytest.mark.parametrize("rows", [[], [(1, 1.5)], [(1, None)], [(1, 2**60 + 1)]])
def test_indexes_stay(opened, target, rows):
    refresh(db := opened(target), [(1, 2)])
    sql(target, 'CREATE UNIQUE INDEX by_v ON out ("V")')
    assert refresh(db, rows) == len(rows)
    assert sql(target, "SELECT * FROM out") == rows
    assert db.table("out").columns[1].indexed


@pytest.mark.parametrize("rows", [[], [(1, 1.5)], [(1, "a")]])
@pytest.mark.parametrize(
    ("attach", "kept"),
    [
        ("ALTER TABLE out ENABLE ROW LEVEL SECURITY", "relrowsecurity"),
        ("GRANT SELECT ON out TO PUBLIC", "relacl IS NOT NULL"),
        ('ALTER TABLE out ADD CHECK ("K" > 0)', "relchecks = 2"),
    ],
)
def test_postgres_widens_a_column(opened, postgres_url, attach, kept, rows):
    refresh(db := opened(postgres_url), [(1, 2)])
    sql(postgres_url, attach)
    refresh(db, rows)
    assert sql(postgres_url, "TABLE out") == rows
    assert sql(postgres_url, f"SELECT {kept} FROM pg_class WHERE relname = 'out'") == [(True,)]


def test_sqlite_refuses_to_lose_a_trigger(opened, path):
    with closing(sqlite3.connect(path)) as connection:
        refresh(db := opened(connection), [(1, 2)])
        connection.execute("CREATE TEMP TRIGGER log AFTER INSERT ON out BEGIN SELECT 1; END")
        with pytest.raises(deductdb.DataError, match="would lose trigger log"):
            refresh(db, [(1, "a")])
    assert sql(path, "SELECT * FROM out") == [(1, 2)]


def test_other_columns_are_refused_where_something_would_be_lost(opened, target):
    refresh(db := opened(target), [(1, 2)])
    sql(target, 'CREATE INDEX by_v ON out ("V")')
    with pytest.raises(deductdb.UsageError, match="would lose index by_v"):
        refresh(db, [(1, 2)], "e(K, _)", replace=True)


@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE", "ON DELETE SET NULL"])
def test_rows_that_refer_to_the_table_stay(opened, target, action):
    refresh(db := opened(target), [(1, 10), (2, 20)])
    sql(
        target,
        'CREATE UNIQUE INDEX by_k ON out ("K")',
        f'CREATE TABLE note (k bigint REFERENCES out ("K") {action})',
        "INSERT INTO note VALUES (1)",
    )
    assert refresh(db, [(1, 11.5), (3, 30)]) == 2
    for rows in ([], [(3, 30)], [(1, 1), (1, 2)]):
        with pytest.raises(deductdb.Error):
            refresh(db, rows)
    assert sql(target, "SELECT * FROM out") == [(1, 11.5), (3, 30)]
    assert sql(target, "SELECT * FROM note") == [(1,)]


def test_a_table_that_others_refer_to_is_not_replaced(opened, target):
    sql(
        target,
        "CREATE TABLE out (k integer PRIMARY KEY)",
        "CREATE TABLE note (k integer REFERENCES out ON DELETE CASCADE)",
    )
    with pytest.raises(deductdb.UsageError, match="foreign key of .?note"):
        refresh(opened(target), [(1, 2)], replace=True)


def test_replacing_a_users_table_keeps_its_indexes_and_constraints(opened, target):
    sql(
        target,
        "CREATE TABLE out (k bigint, v bigint CHECK (v > 0))",
        "INSERT INTO out VALUES (7, 7)",
    )
    db = opened(target)
    with pytest.raises(deductdb.UsageError, match="other columns"):
        refresh(db, [(1, 2)], "e(K, _)", replace=True)
    with pytest.raises(deductdb.ConstraintError):
        refresh(db, [(1, -2)], replace=True)
    assert sql(target, "SELECT * FROM out") == [(7, 7)]
    sql(target, "CREATE INDEX by_v ON out (v)")
    assert refresh(db, [(1, 2)], replace=True) == 1
    assert sql(target, "SELECT * FROM out") == [(1, 2)]
    assert db.table("out").columns[1].indexed


def test_replacing_a_users_table_keeps_its_policies(opened, postgres_url):
    sql(postgres_url, "CREATE TABLE out (k int, v int)", "CREATE POLICY mine ON out USING (k = 1)")
    refresh(opened(postgres_url), [(1, 2)], replace=True)
    assert sql(postgres_url, "SELECT count(*) FROM pg_policies WHERE tablename = 'out'") == [(1,)]
