"""Holds deductdb to the reference evaluator's outcome."""

import os
import sqlite3
from collections import Counter
from contextlib import closing

from hypothesis import HealthCheck, settings

import deductdb
from deductdb.errors import EvaluationError, LimitError
from tests.reference.evaluator import Fault, evaluate


def examples(count):
    """Settings for a seeded run. DEDUCTDB_EXAMPLES=10 tries ten times as many, with a new seed."""
    return settings(
        max_examples=max(1, round(count * float(os.environ.get("DEDUCTDB_EXAMPLES", 1)))),
        derandomize="DEDUCTDB_EXAMPLES" not in os.environ,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )


def write_tables(program, connection, marker="?"):
    """Makes the program's tables through a DB-API connection. The marker of psycopg is `%s`."""
    cursor = connection.cursor()
    for table in program.tables:
        for statement in table.definition():
            cursor.execute(statement)
        markers = ", ".join([marker] * len(table.types))
        cursor.executemany(f"INSERT INTO {table.name} VALUES ({markers})", table.rows)
    connection.commit()


def sqlite_file(program, path):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        write_tables(program, connection)
    return path


def _comparable(rows):
    return Counter(tuple(round(v, 9) if isinstance(v, float) else v for v in row) for row in rows)


def assert_rows(outcome, columns, rows, context=""):
    """Checks the rows of a run that answered. Columns that hold parameters are ignored."""
    assert outcome.fault != Fault.CERTAIN, f"an error went unreported {context}"
    if outcome.rows is None:
        return
    places = [list(columns).index(name) for name in outcome.columns]
    rows = list(rows)
    found = _comparable([row[place] for place in places] for row in rows)
    wanted = _comparable(outcome.rows)
    assert found == wanted, f"missing {wanted - found}, extra {found - wanted} {context}"
    if outcome.sequence is not None:
        in_order = [_comparable([[row[place] for place in places]]) for row in rows]
        assert in_order == [_comparable([row]) for row in outcome.sequence], f"order {context}"


def assert_agrees(program, target, configurations):
    """Asks the query of a database that holds the program's tables, under each set of options."""
    outcomes = [evaluate(program, parameters) for parameters in program.parameters]
    for options in configurations:
        with deductdb.connect(target, **options) as db:
            db.execute(program.rules_text())
            for parameters, outcome in zip(program.parameters, outcomes, strict=True):
                try:
                    result = db.query(program.query_text(), **parameters)
                except EvaluationError as error:
                    if not outcome.fault or isinstance(error, LimitError):
                        error.add_note(f"with {options} and {parameters}")
                        raise
                else:
                    assert_rows(outcome, result.columns, result, f"with {options}, {parameters}")
