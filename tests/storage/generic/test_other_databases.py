"""MariaDB and DuckDB as read-only sources."""

import asyncio
import subprocess
import sys
import uuid
from contextlib import ExitStack
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import product

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import deductdb
from tests.support.mariadb import empty_database

only_mariadb = pytest.mark.parametrize("source", ["mariadb"], indirect=True)
only_duckdb = pytest.mark.parametrize("source", ["duckdb"], indirect=True)

EDGES = "CREATE TABLE edge (a int, b int, note varchar(9)); INSERT INTO edge VALUES (1, 2, 'x')"
EDGES += ", (2, 3, 'y'), (3, 4, 'z')"
PATHS = "path(A, B) :- edge(a: A, b: B).  path(A, C) :- path(A, B), edge(a: B, b: C)."


@pytest.fixture(params=["mariadb", "duckdb"])
def source(request, tmp_path):
    with ExitStack() as stack:
        in_a_file = f"duckdb:///{tmp_path}/shop.db"
        url = stack.enter_context(empty_database()) if request.param == "mariadb" else in_a_file
        engine = sa.create_engine(url)
        yield engine
        engine.dispose()


def run(engine, script):
    with engine.begin() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement)


def reads(engine):
    """Collects the statements that read rows for a query."""
    found = []

    @sa.event.listens_for(engine, "before_cursor_execute")
    def note(connection, cursor, statement, parameters, context, many):
        if " AS c0" in statement:
            found.append((statement, parameters))

    return found


def test_rules_run_natively_over_current_rows(source, opened):
    run(source, f"{EDGES}; CREATE VIEW heads AS SELECT a FROM edge")
    db = opened(source)
    db.execute(PATHS)
    assert sorted(db.tables()) == ["edge", "heads"]
    result = db.query("path(1, B), not heads(B)", stats=True)
    assert (list(result), result.stats.executor) == ([(4,)], "native")
    run(source, "INSERT INTO edge VALUES (4, 5, 'w')")
    assert list(db.query("path(1, B), not heads(B)")) == [(5,)]
    assert "edge(4, 5" in str(db.why("path(1, 5)")).replace("a: ", "").replace("b: ", "")
    assert "only in SQLite and PostgreSQL" in db.explain("path(1, B)")
    with pytest.warns(UserWarning, match="only in SQLite and PostgreSQL"):
        assert db.query("path(1, 5)", engine="sql")


def test_any_name_may_be_a_table_s_or_a_column_s(source, opened):
    quote = source.dialect.identifier_preparer.quote_identifier
    for name in ("semi", "offset", "Odd 5% :x 'y'"):
        run(source, f"CREATE TABLE {quote(name)} AS SELECT 1 AS {quote(name)}")
        assert list(opened(source).query(f"`{name}`(N), N > 0")) == [(1,)]


def test_a_view_follows_the_source(source, opened):
    run(source, EDGES)
    db = opened(source)
    db.execute(PATHS)
    view = db.watch("path(2, B)")
    run(source, "INSERT INTO edge VALUES (4, 5, 'w')")
    assert list(view.refresh().added) == [(5,)]


def test_changes_to_the_schema_are_seen(source, opened):
    run(source, EDGES)
    db = opened(source)
    assert len(db.query("edge(a: A)")) == 3
    run(source, "DROP TABLE edge; CREATE TABLE edge (a date)")
    run(
        source,
        "INSERT INTO edge VALUES ('2024-02-29')",
    )
    assert list(db.query("edge(a: A)")) == [(date(2024, 2, 29),)]


@pytest.mark.parametrize(
    ("query", "fetched", "answers"),
    [
        ("edge(a: 2, b: B)", 1, 1),
        ("edge(a: $X, b: B)", 1, 1),
        ("edge(a: A), A >= 2", 2, 2),
        ("edge(a: A), A in [1, 3]", 2, 2),
        ("edge(a: A, note: y)", 1, 1),
        ("edge(a: 1, b: B), edge(a: 3, b: C)", 2, 1),
        ("edge(a: 1, b: B), edge(a: B, b: C)", 3, 1),
        ("edge(a: A), not edge(a: A, b: 3)", 3, 2),
    ],
)
def test_only_needed_rows_and_columns_are_read(source, opened, query, fetched, answers):
    run(source, EDGES)
    db, found = opened(source), reads(source)
    db.parameters["X"] = 2
    assert len(db.query(query)) == answers
    [(statement, parameters)] = found
    assert ("note" in statement) == ("note" in query)
    with source.connect() as connection:
        assert len(connection.exec_driver_sql(statement, parameters).all()) == fetched


def test_no_collation_or_conversion_changes_an_answer(source, opened):
    """The same rows in memory, where nothing is pushed down, give the right answers."""
    loose = "COLLATE NOCASE.NOACCENT" if source.name == "duckdb" else "CHARACTER SET latin1"
    run(
        source,
        f"CREATE TABLE t (s varchar(9) {loose}, i tinyint, d decimal(9, 2), f float, g double,"
        " day date, moment datetime, e enum('b', '1', 'a'));"
        "INSERT INTO t VALUES ('a', 1, 0.1, 0.1, 0.1, '2024-01-01', '2024-01-01 10:00:00', 'a'),"
        " ('A', -128, 1, 1234567, 1, '2024-01-02', '2024-01-02 00:00:00', '1'),"
        " ('a ', 127, 2.5, 1234568, 2.5, '1000-01-01', '2023-12-31 23:59:59', 'b'),"
        " ('á', 0, -1, 1, 9007199254740992, '9999-12-31', NULL, NULL),"
        " ('01', 2, 0, 0, 0, NULL, NULL, 'a'),"
        " (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
    )
    db, memory = opened(source), opened(engine="native")
    everything = db.query("t(S, I, D, F, G, Day, At, E)")
    assert {row[3] for row in everything} == {0.1, 1234567, 1234568, 1, 0, None}
    memory.register("t", list(everything), ["s", "i", "d", "f", "g", "day", "moment", "e"])
    texts, numbers = ["a", "A", "a ", "á", "1", "😀", "", "%s'\\"], [0.1, 1, 2.5, 1000, 2**53 + 1]
    days = ["2024-01-01", "2024-01-01 10:00:00", date(2024, 1, 2)]
    cases = [*product("se", texts), *product("idfg", numbers), *product(["day", "moment"], days)]
    for (column, value), test in product(cases, ["=", "<", ">="]):
        query = f"t({column}: V), V {test} $X"
        assert set(db.query(query, X=value)) == set(memory.query(query, X=value)), (query, value)
    assert len(db.query("t(s: S)")) == 6
    with pytest.raises(deductdb.DataError, match="holds numbers"):
        db.query("not t(i: $X)", X="1")


@only_mariadb
def test_zero_dates_can_be_asked_for(source, opened):
    run(
        source,
        "CREATE TABLE t (n int, d date, at datetime(6)); INSERT INTO t VALUES"
        " (1, '0000-00-00', '0000-00-00'), (2, '2024-05-00', '2024-05-01 10:00')",
    )
    db = opened(source)
    for test in ('d: "0000-00-00"', 'at: "0000-00-00"', 'at: "0000-00-00 00:00:00"'):
        assert list(db.query(f"t(n: N, {test})")) == [(1,)]
    assert list(db.query("t(N, _D, _)", _D="2024-05-00")) == [(2,)]
    assert list(db.query('t(N, _D, _At), _D != "0000-00-00", _At > "0000-00-00"')) == [(2,)]
    with pytest.raises(deductdb.ProgramError, match="holds dates"):
        db.query('t(d: "2024-13-01")')


@only_mariadb
def test_types_of_mariadb(source, opened):
    run(
        source,
        "CREATE TABLE t (a year, b bit(9), c time(6), d set('x', 'y'), e blob, f json, g uuid,"
        " h decimal(30, 20), i date, j char(32)); CREATE TABLE one (n bigint unsigned);"
        "INSERT INTO one VALUES (1); INSERT INTO t VALUES (2024, 257, '09:30:00.5', 'x,y', x'ff00',"
        f" '[1]', '{(key := uuid.uuid4())}', 0.1, '0000-00-00', '{key.hex}')",
    )
    db = opened(source)
    row = 2024, 257, time(9, 30, 0, 500_000), "x,y", b"\xff\0", "[1]", key, Decimal("0.1")
    for joined in ("", ", one(1)"):
        query = f"t(A, B, C, D, E, F, G, H, I, _){joined}"
        assert list(db.query(query)) == [(*row, "0000-00-00")]
    assert db.query("t(a: A), A > 30") and db.query("t(j: $K)", K=key)
    run(source, "INSERT INTO one VALUES (18446744073709551615)")
    with pytest.raises(deductdb.DataError, match=r"one\.n: .* does not fit"):
        db.query("one(N)")


@only_duckdb
def test_types_of_duckdb(source, opened):
    run(
        source,
        "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT true a, 'nan'::double b, 'infinity'::date c,"
        " timestamptz '2024-01-01 02:00:00.5+02' d, time '09:30:00.5' e, [1, 2] f, 'x'::blob g,"
        " 5::hugeint h; CREATE TABLE one AS SELECT 1 n",
    )
    moment = datetime(2024, 1, 1, 0, 0, 0, 500_000, UTC)
    row = True, None, "infinity", moment, time(9, 30, 0, 500_000), "[1, 2]", b"x", 5
    for joined in ("", ", one(1)"):
        assert list(opened(source).query(f"`s.t`(A, B, C, D, E, F, G, H){joined}")) == [row]


def test_tables_are_read_from_one_snapshot(source, opened):
    run(source, "CREATE TABLE a (n int); CREATE TABLE b (n int)")
    numbers, writer = iter(range(100)), sa.create_engine(source.url)
    with source.connect() as connection:
        if source.name != "duckdb":
            connection.execution_options(isolation_level="READ COMMITTED")
        db = opened(connection)

        @sa.event.listens_for(connection, "before_cursor_execute")
        def commit_meanwhile(*arguments):
            number = next(numbers)
            run(writer, f"INSERT INTO a VALUES ({number}); INSERT INTO b VALUES ({number})")

        assert not db.query("a(N), not b(N) ; b(N), not a(N)")
        assert not connection.in_transaction()
    writer.dispose()


def test_a_lent_session_keeps_its_transaction(source, opened):
    run(source, EDGES)
    edge = sa.table("edge", sa.column("a", sa.Integer), sa.column("note", sa.String))
    with Session(source) as session:
        session.execute(sa.text("INSERT INTO edge VALUES (7, 8, '5%')"))
        db = opened(session)
        db.register("marked", sa.select(edge.c.a).where(edge.c.note == "5%"))
        assert list(db.query("marked(A), edge(A, B, _)")) == [(7, 8)]
        session.rollback()
        assert not db.query("marked(A)")


@only_mariadb
def test_a_change_of_the_default_database_is_followed(source, opened):
    run(source, EDGES)
    with empty_database() as other, source.connect() as connection:
        db = opened(connection)
        assert len(db.query("edge(a: A)")) == 3
        connection.exec_driver_sql(f"USE {sa.make_url(other).database}")
        connection.exec_driver_sql("CREATE TABLE edge AS SELECT 'theirs' a")
        assert list(db.query("edge(a: A)")) == [("theirs",)]
        connection.rollback()


def test_writes_and_exports_are_refused(source, opened):
    run(source, EDGES)
    db = opened(source)
    db.execute(PATHS)
    for write in (
        lambda: db.insert("edge", [(5, 6, "")]),
        lambda: db.delete("edge(1, _, _)"),
        lambda: db.materialize("path"),
        lambda: db.track("edge"),
        db.save,
    ):
        with pytest.raises(deductdb.DatabaseError, match="read-only source"):
            write()
    for export in (db.to_sql, db.select):
        with pytest.raises(deductdb.UsageError, match="only for tables of SQLite"):
            export("path(A, B)")
    assert len(db.query("edge(A, B, _)")) == 3


@only_mariadb
def test_no_message_has_the_password(source, opened):
    db = opened(source.url.render_as_string(hide_password=False))
    with pytest.raises(deductdb.DatabaseError, match="read-only") as raised:
        db.insert("t", [(1,)])
    assert source.url.password not in f"{raised.value} {db!r}"
    for url, words in [
        (source.url.set(password="hunter2"), "Access denied"),
        (source.url.set(password="hunter2", drivername="nonesuch"), "no dialect"),
        (source.url.set(password="hunter2", query={"colour": "red"}), "colour"),
    ]:
        with pytest.raises(deductdb.DatabaseError, match=words) as raised:
            deductdb.connect(url)
        assert "hunter2" not in str(raised.value)


def test_cancelling_stops_the_statement(source):
    endless = "seq_1_to_900000000000" if source.name != "duckdb" else "range(900000000000) t(seq)"
    run(source, f"{EDGES}; CREATE VIEW slow AS SELECT sum(sin(seq)) AS n FROM {endless}")

    async def main():
        async with deductdb.connect_async(source) as db:
            found, task = reads(source), asyncio.create_task(db.query("slow(N)"))
            while not (found or task.done()):
                await asyncio.sleep(0.01)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert await db.query("edge(1, 2, x)")

    asyncio.run(main())


@only_duckdb
def test_the_command_line_opens_a_duckdb_file(source, tmp_path):
    run(source, EDGES)
    source.dispose()
    (tmp_path / "paths.dl").write_text(f"{PATHS} ?- path(3, Far).")
    command = [sys.executable, "-m", "deductdb", "run", tmp_path / "paths.dl"]
    done = subprocess.run([*command, "--db", source.url.database], capture_output=True, text=True)
    assert (done.stderr, done.stdout.split()[-1]) == ("", "4")


@pytest.mark.parametrize("pool", [sa.SingletonThreadPool, sa.StaticPool])
def test_a_transaction_on_an_engine_s_only_connection_survives(opened, pool):
    engine = sa.create_engine("duckdb:///:memory:", poolclass=pool)
    run(engine, EDGES)
    db = opened(engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("INSERT INTO edge VALUES (7, 8, '')")
        assert db.query("edge(7, 8, _)")
    assert len(db.query("edge(a: A)")) == 4


def test_a_missing_duckdb_file_is_not_made_as_sqlite(tmp_path):
    with pytest.raises(deductdb.DatabaseError, match="does not exist"):
        deductdb.connect(tmp_path / "typo.duckdb")
