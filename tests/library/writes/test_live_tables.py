"""A refresh writes only the difference, and a live table follows every session's writes."""

import sqlite3
import threading
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy as sa

import deductdb
from deductdb.library.writes import answers
from tests.support.statements import sql

CLOSURE = "anc(X, Y) :- edge(X, Y). anc(X, Z) :- edge(X, Y), anc(Y, Z)."


def rows(target, table="lineage"):
    return sql(target, f"SELECT * FROM {table}")


def stored_format(target):
    return sql(target, "SELECT value FROM deductdb_meta WHERE key = 'format'")[0][0]


def row_ids(target, table):
    """They tell a row that was left alone from one that was written again."""
    identity = "xmin::text || ctid::text" if isinstance(target, str) else "rowid"
    return {row[1:]: row[0] for row in sql(target, f"SELECT {identity}, * FROM {table}")}


@pytest.fixture
def live(opened, target):
    db = opened(target)
    db.insert("edge", [(1, 2), (2, 3)])
    db.execute(CLOSURE)
    assert db.materialize("anc", table="lineage", live=True) == 3
    return db


@pytest.mark.parametrize("compiled", [False, True])
def test_a_refresh_leaves_unchanged_rows_alone(opened, target, monkeypatch, compiled):
    monkeypatch.setattr(answers, "_ROWS_WORTH_COMPILING", 0 if compiled else 100)
    db = opened(target)
    db.insert("t", [(1, "a"), (2, None), (3, "c"), (4, "d"), (5, None)])
    query = "t(N, T), L = [N]"
    db.materialize(query, table="copy")
    before = row_ids(target, "copy")
    db.delete("t", [(3, "c"), (5, None)])
    db.insert("t", [(0, "z")])
    assert db.materialize(query, table="copy") == 4
    after = row_ids(target, "copy")
    kept = [(1, "a", "[1]"), (2, None, "[2]"), (4, "d", "[4]")]
    assert after.keys() == {*kept, (0, "z", "[0]")}
    assert [after[row] for row in kept] == [before[row] for row in kept]
    sql(target, 'INSERT INTO copy SELECT * FROM copy WHERE "N" = 1')
    db.materialize(query, table="copy")
    assert len(rows(target, "copy")) == 4


def test_every_session_updates_it(live, opened, target):
    before = row_ids(target, "lineage")
    other = opened(target)
    other.execute("anc(9, 9).")  # Its unsaved clauses do not count.
    other.insert("edge", [(3, 4)])
    assert rows(target) == [(1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 4)]
    assert before.items() <= row_ids(target, "lineage").items()
    sql(target, "DELETE FROM edge WHERE column1 = 3")  # The first session never saw that edge.
    live.delete("edge", [(1, 2)])
    assert rows(target) == [(2, 3)]
    assert live.tables() in (["edge", "lineage"], ["lineage", "edge"])


def test_a_change_is_written_without_reading_the_table(live, target, monkeypatch):
    live.insert("edge", [(3, 4)])
    monkeypatch.setattr(answers, "write_answer", None)
    live.insert("edge", [(4, 5)])
    live.delete("edge", [(2, 3)])
    assert rows(target) == [(1, 2), (3, 4), (3, 5), (4, 5)]


def test_a_rollback_or_a_refusal_leaves_it(live, target):
    live.execute(":- lineage(X, X).")
    with pytest.raises(deductdb.ConstraintError):
        live.insert("edge", [(3, 1)])
    assert rows(target) == [(1, 2), (1, 3), (2, 3)]
    live.insert("edge", [(7, 8)])
    assert rows(target) == [(1, 2), (1, 3), (2, 3), (7, 8)]


def test_it_joins_the_transaction_of_a_lent_connection(live, opened, target):
    url = target if isinstance(target, str) else f"sqlite:///{target}"
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        db = opened(connection)
        for edge, end in [((0, 1), connection.rollback), ((5, 6), connection.commit)]:
            connection.exec_driver_sql("DELETE FROM edge WHERE column1 = 2")
            db.insert("edge", [edge])
            assert edge in connection.exec_driver_sql("SELECT * FROM lineage").all()
            end()
    assert rows(target) == [(1, 2), (5, 6)]


def test_an_error_in_a_rule_refuses_the_write(opened, target):
    db = opened(target)
    db.insert("t", [2])
    db.materialize("t(N), Q = 8 div N", table="q", live=True)
    with pytest.raises(deductdb.EvaluationError, match="the live table q cannot be updated"):
        db.insert("t", [4, 0])
    assert (rows(target, "t"), rows(target, "q")) == ([(2,)], [(2, 4)])
    db.insert("t", [8])
    assert rows(target, "q") == [(2, 4), (8, 1)]


def test_it_follows_the_saved_rules_and_saves_only_what_it_needs(opened, target):
    db = opened(target)
    db.execute("edge(1, 2). anc(X, Y) :- edge(X, Y). other(7). loop(X) :- edge(X, X).")
    db.materialize("anc", live=True)
    assert db.unsaved and opened(target).predicates() == {"anc": 2}
    db.execute("edge(2, 3). anc(X, Z) :- edge(X, Y), anc(Y, Z).")
    db.save()
    assert rows(target, "anc") == [(1, 2), (1, 3), (2, 3)]
    db.retract("anc")
    with pytest.raises(deductdb.UsageError, match="live table anc"):
        db.save()


def test_parameters_are_saved_with_their_types(opened, target):
    db = opened(target)
    db.insert("sale", [(1, date(2024, 1, 1), 5)], ["id", "day", "price"])
    db.execute("big(I) :- sale(I, D, P), D >= $Since, P > $Least, I in $Ids, $R = $R.")
    db.parameters.update(Least=Decimal("4.5"), Unused=1, R={"a": [1, [b"x"]]})
    db.materialize("big", live=True, Since=date(2024, 1, 1), Ids=[1, 2, 3, 4])
    other = opened(target)
    other.parameters["Least"] = 100
    day = date(2024, 3, 1)
    other.insert("sale", [(2, day, 9), (3, date(2023, 1, 1), 9), (4, day, 4), (5, day, 9)])
    assert rows(target, "big") == [(1,), (2,)]


def test_an_empty_table_takes_the_types_of_later_rows(opened, target):
    db = opened(target)
    db.insert("t", [(1, 1.5)])
    db.materialize("t(A, F), A > 1, V = if(A > 2, F, A)", table="v", live=True)
    db.insert("t", [(2, 2.5)])
    db.insert("t", [(3, 3.5)])
    assert rows(target, "v") == [(2, 2.5, 2), (3, 3.5, 3.5)]


def test_one_reads_another(live, target):
    live.materialize("N = count { lineage(_, _) }", table="a_count", live=True)
    live.insert("edge", [(3, 4)])
    assert rows(target, "a_count") == [(6,)]


def test_the_format_is_2_only_while_there_is_one(live, target):
    assert stored_format(target) == "2"
    live.execute("p(X) :- edge(X, _).")
    live.save()
    live.materialize("anc", table="lineage")
    assert stored_format(target) == "2"
    live.materialize("anc", table="lineage", live=False)
    live.insert("edge", [(5, 6)])
    assert (stored_format(target), len(rows(target))) == ("1", 3)


def test_a_dropped_table_is_forgotten(live, target):
    sql(target, "DROP TABLE lineage", "CREATE TABLE lineage (a int, b int)")
    live.insert("edge", [(5, 6)])
    assert (stored_format(target), rows(target)) == ("1", [])


def test_refusals(live, target):
    with pytest.raises(deductdb.UsageError, match="is a live table"):
        live.insert("lineage", [(7, 7)])
    with pytest.raises(deductdb.UsageError, match="is a live table"):
        live.delete("lineage(1, _)")
    live.register("frame", [1])
    live.function(abs, name="size")
    for query, message in [
        ("frame(X)", "only in this session"),
        ("edge(X, _), Y = size(X)", "Python function"),
        ("edge(X, _), D = today()", "cannot depend on today"),
        ("lineage(X, Y)", "from itself"),
    ]:
        with pytest.raises(deductdb.UsageError, match=message):
            live.materialize(query, table="lineage", live=True)
    live.register("edge", [(8, 9)])
    with pytest.raises(deductdb.UsageError, match="unregister edge"):
        live.insert("other", [1])
    assert rows(target) == [(1, 2), (1, 3), (2, 3)]


def test_writers_at_once(live, opened, target):
    def write(db, start):
        for node in range(start, 12, 3):
            db.insert("edge", [(node, node + 1)])

    threads = [threading.Thread(target=write, args=(opened(target), n)) for n in (3, 4, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(rows(target)) == [(a, b) for a in range(1, 13) for b in range(a + 1, 13)]


def test_an_old_snapshot_cannot_leave_it_stale(opened, postgres_url):
    db = opened(postgres_url)
    db.execute(f"edge(1, 2). {CLOSURE}")
    db.materialize("anc", table="lineage", live=True)
    engine = sa.create_engine(postgres_url, isolation_level="REPEATABLE READ")
    with engine.begin() as connection:
        old = opened(connection)
        connection.exec_driver_sql("TABLE edge")
        db.insert("edge", [(2, 3)])
        with pytest.raises(deductdb.DatabaseError):
            old.insert("edge", [(3, 4)])
    engine.dispose()


def test_row_level_security_is_refused(opened, postgres_url):
    sql(postgres_url, "CREATE TABLE t (a int); ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    with pytest.raises(deductdb.UsageError, match="row-level security"):
        opened(postgres_url).materialize("t(A)", table="copy", live=True)


def test_a_sqlite_connection_with_its_own_row_factory(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = lambda cursor, row: dict(enumerate(row))
        db = deductdb.connect(connection)
        db.execute(f"edge(1, 2). {CLOSURE} :- anc(X, X).")
        db.save()
        db.materialize("anc", table="lineage", live=True)
        db.track("edge")
        db.insert("edge", [(2, 3)])
        connection.commit()
    assert rows(path) == [(1, 2), (1, 3), (2, 3)]


def test_live_tables_cannot_be_computed_from_one_another(live, target):
    live.materialize("lineage(X, Y)", table="second", live=True)
    live.materialize("second(X, Y)", table="third", live=True)
    with pytest.raises(deductdb.Error, match=r"from itself.*third(, which)? reads second"):
        live.materialize("third(X, Y)", table="lineage", live=True)
    live.delete("edge(2, 3)")
    assert rows(target) == rows(target, "third") == [(1, 2)]


def test_a_write_does_not_drop_a_column_that_was_added_to_a_live_table(live, target):
    sql(target, "ALTER TABLE lineage ADD COLUMN note TEXT", "UPDATE lineage SET note = 'mine'")
    with pytest.raises(deductdb.Error, match="it has 3 columns, and its query has 2"):
        live.insert("edge", [(3, 4)])
    assert rows(target) == [(1, 2, "mine"), (1, 3, "mine"), (2, 3, "mine")]
    live.materialize("anc", table="lineage", live=True)
    live.insert("edge", [(3, 4)])
    assert len(rows(target)) == 6


def test_a_live_table_that_blocks_writes_says_how_to_end_it(live, target):
    sql(target, "DROP TABLE edge")
    with pytest.raises(deductdb.Error, match="to write without it, drop the table lineage"):
        live.insert("other", [(1,)])
    sql(target, "DROP TABLE lineage")
    assert live.insert("other", [(1,)]) == 1


def test_a_live_table_may_read_another_through_a_view_but_not_itself(live, target):
    sql(target, "CREATE VIEW shown AS SELECT * FROM lineage")
    live.materialize("shown(X, Y)", table="copy", live=True)
    with pytest.raises(deductdb.Error, match="from itself, and lineage reads lineage"):
        live.materialize("shown(X, Y)", table="lineage", live=True)
    live.delete("edge(2, 3)")
    assert rows(target) == rows(target, "copy") == [(1, 2)]


def test_a_renamed_table_stays_live(live, target, opened):
    sql(target, "ALTER TABLE lineage RENAME TO kin", "CREATE TABLE lineage (a integer)")
    with pytest.raises(deductdb.UsageError, match="kin is a live table"):
        live.insert("kin", [(7, 8)])
    live.insert("edge", [(3, 4)])
    assert len(rows(target, "kin")) == 6 and not rows(target)
    sql(target, "ALTER TABLE kin RENAME TO family")
    opened(target).delete("edge", [(1, 2)])
    assert rows(target, "family") == [(2, 3), (2, 4), (3, 4)]


def test_the_old_name_of_a_live_table_can_be_used_again(live, target):
    sql(target, "ALTER TABLE lineage RENAME TO kin")
    live.materialize("edge(X, _)", table="lineage", live=True)
    renames = [("kin", "spare"), ("lineage", "kin"), ("spare", "lineage")]
    sql(target, *(f"ALTER TABLE {old} RENAME TO {new}" for old, new in renames))
    live.insert("edge", [(3, 4)])
    assert len(rows(target)) == 6 and rows(target, "kin") == [(1,), (2,), (3,)]
    sql(target, "ALTER TABLE kin RENAME TO sources")
    live.materialize("edge(X, _)", table="sources", live=False)
    live.insert("edge", [(4, 5)])
    assert len(rows(target)) == 10 and len(rows(target, "sources")) == 3
