"""The reference cases as exported SQL, and on PostgreSQL."""

import sqlite3
from contextlib import closing

import pytest

import deductdb
from deductdb.syntax.reader import parse_program
from tests.support import postgres
from tests.test_cases import CASES, comparable, database_of, expected_rows

SMALL = {name: case for name, case in CASES.items() if "load" not in case}
each_case = pytest.mark.parametrize("case", SMALL.values(), ids=SMALL)
REASONS = (
    "not linear",
    "through an aggregate",
    "level by level",
    "nothing that means exactly",
    "no lists or records",
)
TYPES = {int: "bigint", float: "float8", str: "text", bytes: "bytea"}


def query_of(case, db):
    program = parse_program(case["program"], "case.dl")
    db.add(program)
    return program.queries[0]


@each_case
def test_export(case, tmp_path, monkeypatch):
    if "error" in case:
        monkeypatch.setattr("deductdb.execution.sql.export.DEFAULT_MAX_WORK", 1_000_000)
    path = database_of(case, tmp_path)
    try:
        with deductdb.connect(path, readonly=bool(path)) as db:
            sql = db.to_sql(query_of(case, db))
    except deductdb.ProgramError as error:
        assert "error" in case or any(reason in error.message for reason in REASONS)
        return
    except deductdb.UsageError as error:
        assert "which needs inference" in error.message
        assert any(rule.weight for rule in parse_program(case["program"], "case.dl").clauses)
        return
    with closing(sqlite3.connect(f"file:{path or ':memory:'}?mode=ro", uri=True)) as plain:
        if "error" in case:
            with pytest.raises(sqlite3.OperationalError, match="deductdb:|overflow"):
                plain.execute(sql).fetchall()
            return
        cursor = plain.execute(sql)
        rows = [() if cursor.description[0][0] == "holds" else row for row in cursor]
        assert comparable(rows) == expected_rows(case)


def copy_tables(path, connection):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as source:
        tables = source.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        for (table,) in tables.fetchall():
            cursor = source.execute(f'SELECT * FROM "{table}"')
            rows, columns = cursor.fetchall(), []
            for place, (name, *_) in enumerate(cursor.description):
                kinds = {type(row[place]) for row in rows} & TYPES.keys() or {int}
                if len(kinds) > 1 and kinds != {int, float}:
                    pytest.skip("a column of PostgreSQL cannot hold both text and numbers")
                columns.append(f'"{name}" {TYPES[kinds.pop() if len(kinds) == 1 else float]}')
            connection.execute(f'CREATE TABLE "{table}" ({", ".join(columns)})')
            with connection.cursor().copy(f'COPY "{table}" FROM STDIN') as copy:
                for row in rows:
                    copy.write_row(row)


@pytest.fixture(scope="module")
def url():
    with postgres.empty_database() as url:
        yield url


@each_case
def test_postgres(case, url, tmp_path):
    with postgres.connect(url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        if path := database_of(case, tmp_path):
            copy_tables(path, connection)
    for engine in ("sql", "native"):
        options = {"max_work": 1_000_000} if "error" in case else {}
        with deductdb.connect(url, engine=engine, **options) as db:
            if "answer" in case:
                assert comparable(db.ask([query_of(case, db)])[0]) == expected_rows(case)
                continue
            with pytest.raises(deductdb.Error) as raised:
                db.ask([query_of(case, db)])
            assert all(word.lower() in str(raised.value).lower() for word in case["error"])
