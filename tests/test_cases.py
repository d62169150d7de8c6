"""The programs of `cases/` with their right answers, through the library, on every engine.

A case has a `program` with one query, perhaps `sql` that sets up its database, and either an
`answer` in JSON or the words that its `error` must hold. With `ordered`, the order of the rows
counts too. Cases over public data (`load`, `db`) are
added from the reference folder, where that is present.
"""

import json
import sqlite3
import tomllib
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import deductdb
from deductdb.syntax.reader import parse_program
from deductdb.values.convert import to_value
from tests.conftest import SHARED

FOLDER = Path(__file__).parent / "cases"


def read_cases(files):
    return {
        f"{file.stem}/{name}": case
        for file in sorted(files)
        for name, case in tomllib.loads(file.read_text(encoding="utf-8")).items()
    }


INPUTS = read_cases([FOLDER / "inputs.toml"])
CASES = read_cases(file for file in FOLDER.glob("*.toml") if file.stem != "inputs")
CASES |= {
    name: case
    for name, case in read_cases(SHARED.glob("cases/*.toml")).items()
    if "load" in case or "db" in case
}


def _comparable_value(value):
    if isinstance(value, list | dict):
        return to_value(value)
    return round(value, 6) if isinstance(value, float) else value


def comparable(rows):
    return Counter(tuple(map(_comparable_value, row)) for row in rows)


def expected_rows(case):
    answer = json.loads(case["answer"])
    return comparable([()] * answer if isinstance(answer, bool) else answer)


def database_of(case, folder):
    if "sql" in case:
        with closing(sqlite3.connect(folder / "case.db")) as connection:
            connection.executescript(case["sql"])
        return folder / "case.db"
    return SHARED / "data" / case["db"] if "db" in case else None


def run(case, folder, engine):
    if ("load" in case or "db" in case) and not SHARED.is_dir():
        pytest.skip("the reference folder ../shared is absent")
    database = database_of(case, folder)
    with deductdb.connect(database, readonly=database is not None, engine=engine) as db:
        for name, file in case.get("load", {}).items():
            db.load_file(name, SHARED / "data" / file)
        program = parse_program(case["program"], "case.dl")
        db.add(program)
        (result,) = db.ask(program.queries)
        if case.get("ordered"):
            assert [comparable([row]) for row in result] == [
                comparable([row]) for row in json.loads(case["answer"])
            ]
        return comparable(result)


@pytest.mark.parametrize("engine", ["native", "sql", "auto"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, engine, tmp_path):
    if "answer" in case:
        assert run(case, tmp_path, engine) == expected_rows(case)
        return
    with pytest.raises(deductdb.Error) as raised:
        run(case, tmp_path, engine)
    assert [word for word in case["error"] if word.lower() not in str(raised.value).lower()] == []
