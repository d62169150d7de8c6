"""Saved constraints hold beside other sessions, and at every isolation level of PostgreSQL."""

import threading
import uuid

import pytest
import sqlalchemy as sa

import deductdb
from tests.support.statements import sql

ONE_EACH = ":- seat(A, N), seat(B, N), A != B."
SNAPSHOT_LEVELS = ["REPEATABLE READ", "SERIALIZABLE"]


@pytest.fixture
def url(postgres_url):
    sql(postgres_url, "CREATE TABLE seat (who text, n int)")
    return postgres_url


def save(db, text):
    db.execute(text)
    db.save()


def engine_at(url, level):
    return sa.create_engine(url, isolation_level=level, poolclass=sa.NullPool)


@pytest.mark.parametrize("level", ["READ COMMITTED", *SNAPSHOT_LEVELS])
def test_a_lent_transaction_cannot_miss_a_write(opened, url, level):
    save(rival := opened(url), ONE_EACH)
    with engine_at(url, level).begin() as connection:
        db = opened(connection)
        connection.exec_driver_sql("TABLE seat")
        rival.insert("seat", [("ben", 1)])
        with pytest.raises((deductdb.ConstraintError, deductdb.DatabaseError)):
            db.insert("seat", [("ann", 1)])
    with engine_at(url, level).begin() as connection:
        opened(connection).insert("seat", [("ann", 2)])
        opened(connection).insert("seat", [("ann", 3)])
    assert sql(url, "TABLE seat") == [("ann", 2), ("ann", 3), ("ben", 1)]


@pytest.mark.parametrize("level", SNAPSHOT_LEVELS)
def test_an_own_transaction_ignores_the_default_level(opened, url, level):
    name = sa.make_url(url).database
    sql(url, f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    save(db := opened(url), ONE_EACH)
    with pytest.raises((deductdb.ConstraintError, deductdb.DatabaseError)), db.transaction():
        db.insert("seat", [("ann", 1)])
        opened(url).insert("seat", [("ben", 1)])
    assert sql(url, "TABLE seat") == [("ben", 1)]


@pytest.mark.parametrize("has_rules", [False, True])
def test_an_old_snapshot_cannot_miss_a_new_constraint(opened, url, has_rules):
    if has_rules:
        save(opened(url), "taken(N) :- seat(_, N).")
    with engine_at(url, "REPEATABLE READ").begin() as connection:
        connection.exec_driver_sql("TABLE seat")
        save(opened(url), ONE_EACH)
        with pytest.raises(deductdb.DatabaseError):
            opened(connection).insert("seat", [("ann", 1), ("ben", 1)])


def test_a_new_constraint_waits_for_an_uncommitted_write(opened, url):
    saver, errors = opened(url), []

    def try_to_save():
        with pytest.raises(deductdb.ConstraintError) as caught:
            save(saver, ONE_EACH)
        errors.append(caught.value)

    thread = threading.Thread(target=try_to_save)
    with engine_at(url, "READ COMMITTED").begin() as connection:
        opened(connection).insert("seat", [("ann", 1), ("ben", 1)])
        thread.start()
        while thread.is_alive() and not sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"):
            thread.join(0.01)
    thread.join()
    assert errors


def test_a_role_that_cannot_mark_its_writes_rules_out_old_snapshots(opened, url):
    role = f"r{uuid.uuid4().hex}"
    save(opened(url), ONE_EACH)
    sql(url, f"CREATE ROLE {role}; GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO {role}")
    assert opened(f"{url}?options=-crole%3D{role}").insert("seat", [("ann", 1)]) == 1
    with (
        engine_at(url, "REPEATABLE READ").begin() as connection,
        pytest.raises(deductdb.DatabaseError, match=f"GRANT UPDATE ON deductdb_meta TO .{role}"),
    ):
        opened(connection).insert("seat", [("ben", 2)])


def test_registered_rows_do_not_stand_in_for_a_table(opened, target):
    db = opened(target)
    save(db, "customer(1). sale(1). known(C) :- customer(C). :- sale(C), not known(C).")
    db.register("other", [2])
    db.insert("sale", [1])
    db.register("customer", [1, 2])
    with pytest.raises(deductdb.UsageError, match="unregister customer"):
        db.insert("sale", [2])
