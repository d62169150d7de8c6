"""A large table of PostgreSQL is read in ranges of pages, which changes no row."""

import pytest

from deductdb.storage.postgres import bulk
from tests.support.statements import sql

TABLE = r"""
    CREATE TABLE t AS SELECT i::int AS first, (-9223372036854775807 - mod(i, 2))::bigint AS low,
        (ARRAY['a', NULL, '', 'é𝄞', E'"\\\n\001', '[1]', 'null'])[1 + mod(i, 7)] AS words,
        nullif(mod(i, 3), 2)::bool AS flag, date '2024-01-01' + mod(i, 9) AS day, i / 4.0 AS quarter
    FROM generate_series(1, 3000) AS i
"""
QUERY = "t(First, Low, Words, Flag, Day, _)"


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that was read as JSON."""
    sizes, batch_of = [], bulk.batch_of
    monkeypatch.setattr(bulk, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(bulk, "_PAGES_OF_A_RANGE", 3)
    monkeypatch.setattr(bulk, "batch_of", lambda row: sizes.append(row[0]) or batch_of(row))
    return sizes


def same_rows(db, query):
    return set(db.query(query, engine="native")) == set(db.query(query, engine="sql"))


def test_ranges_give_every_row_once(opened, postgres_url, batches):
    sql(postgres_url, TABLE, "DELETE FROM t WHERE first BETWEEN 1000 AND 1999")
    db = opened(postgres_url)
    assert same_rows(db, QUERY) and sum(batches) == 2000 and len(batches) > 3
    assert list(
        opened(postgres_url).query("N = count { t(_, _, _, _, _, _) }", engine="native")
    ) == [(2000,)]


def test_other_tables_are_read_row_by_row(opened, postgres_url, batches):
    heir = "CREATE TABLE heir () INHERITS (kin)", "INSERT INTO heir SELECT first FROM t"
    sql(postgres_url, TABLE, "CREATE TABLE kin (n int)", *heir, "CREATE VIEW v AS TABLE kin")
    db = opened(postgres_url)
    for query in ("kin(N)", "v(N)", "t(quarter: Q)"):
        assert same_rows(db, query) and len(db.query(query)) == 3000
    assert not batches
