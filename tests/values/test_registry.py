"""Every function and aggregate in the registry, on every executor and as exported SQL.

A new one fails here until it has a sample.
"""

import sqlite3
from contextlib import closing

import pytest

import deductdb
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import PAIR, Atom, Clause, Head, HeadAggregate, Program, Reduction
from deductdb.values.aggregates import AGGREGATES, WINDOWED
from deductdb.values.expressions import Call, Constant, Variable
from deductdb.values.functions import FUNCTIONS, LIST_FUNCTIONS, dialect_functions, function_named
from deductdb.values.kinds import MAX_INT, MIN_INT
from tests.support import postgres

# Rows of arguments, each followed by the result. A row of nulls is added to each.
SAMPLES = {
    "abs": [(-3, 3), (4, 4)],
    "round": [(2.5, 3.0), (-2.5, -3.0), (1.25, 1.0)],
    "floor": [(-1.5, -2.0), (1.5, 1.0)],
    "ceil": [(-1.5, -1.0), (1.5, 2.0)],
    "sqrt": [(6.25, 2.5)],
    "exp": [(0, 1.0)],
    "log": [(1, 0.0)],
    "least": [(3, 2, 2), (1, None, None)],
    "greatest": [("a", "B", "a"), ("a", None, None)],
    "coalesce": [(None, 2, 2), (1, 2, 1)],
    "length": [("né", 2), ("", 0)],
    "lower": [("ÉA", "éa")],
    "upper": [("éa", "ÉA")],
    "trim": [("  a b ", "a b")],
    "substr": [("hello", 2, 3, "ell"), ("hello", -2, 5, "lo"), ("hello", -7, 3, "h")],
    "concat": [("a", 1, "a1"), ("a", None, None)],
    "replace": [("banana", "an", "o", "booa"), ("ab", "", "x", "ab")],
    "year": [("2024-02-29", 2024), ("0987-01-01T10:00:00.5+02:00", 987)],
    "month": [("2024-02-29 23:59", 2)],
    "day": [("2024-02-29", 29)],
    "weekday": [("2024-02-26", 1), ("2024-03-03 10:00:00", 7)],
    "date_add": [("2024-01-31", 1, "month", "2024-02-29")],
    "date_diff": [("2024-01-31", "2024-03-01", "day", 30)],
    "date_trunc": [("2024-02-29", "week", "2024-02-26")],
    "date_if_midnight": [
        ("2024-02-29T00:00:00.000+00:00", "2024-02-29"),
        ("2024-02-29 00:00:00.5", "2024-02-29 00:00:00.5"),
        ("2024-02-29 00:00+01:00", "2024-02-29 00:00+01:00"),
    ],
    "if": [(1, 2, 3, 2), (0, 2, 3, 3)],
    "addend": [(0, 0), (2, 2)],
    "to_int": [(-2.7, -2), (2.7, 2)],
    "to_float": [(2, 2.0)],
    "to_text": [(-12, "-12")],
    "contains": [("abc", "b", 1), ("abc", "B", 0), ("abc", "%", 0)],
    "starts_with": [("abc", "ab", 1), ("abc", "_", 0)],
    "ends_with": [("abc", "bc", 1), ("abc", "", 1), ("abc", "b", 0)],
    "matches": [("a12", r"\d+$", 1), ("a12", r"^\d", 0)],
    "+": [(2, 3, 5)],
    "-": [(2, 3, -1)],
    "*": [(2, -3, -6)],
    "/": [(7, 2, 3.5), (6, 2, 3.0)],
    "div": [(7, 2, 3), (-7, 2, -4)],
    "mod": [(-7, 2, 1), (7, -2, -1)],
    "**": [(2, 10, 1024)],
    "neg": [(2, -2)],
    "=": [(1, 1.0, 1), (1, 1.5, 0)],
    "!=": [("a", "A", 1), ("a", "a", 0)],
    "<": [("B", "a", 1), ("a", "a", 0)],
    "<=": [(1, 1, 1), (2, 1, 0)],
    ">": [(2, 1.5, 1), (1, 1.0, 0)],
    ">=": [(1, 1, 1), (0, 1, 0)],
    "and": [(1, 1, 1), (1, 0, 0)],
    "or": [(0, 1, 1), (0, 0, 0)],
    "not": [(1, 0), (0, 1)],
    "is_null": [(1, 0)],
    "fails": [(1, 0)],
    "attempt": [(5, 5)],
    "range_bound": [(3, 3)],
    "non_negative": [(0, 0), (2, 2)],
    "wrapping_add": [(1, 2, 3), (MAX_INT, 1, MIN_INT)],
    "wrapping_sub": [(1, 2, -1), (MIN_INT, 1, MAX_INT)],
    "wrapping_mul": [(2, 3, 6), (MAX_INT, 2, -2)],
    "wrapping_neg": [(2, -2), (MIN_INT, MIN_INT)],
    "truncating_div": [(-7, 2, -3)],
    "truncating_mod": [(-7, 2, -1)],
    "truncating_pow": [(2, 3, 8), (2, -1, 0)],
    "bit_and": [(6, 3, 2)],
    "bit_or": [(6, 3, 7)],
    "bit_xor": [(6, 3, 5)],
    "bit_not": [(5, -6)],
    "shift_left": [(1, 4, 16), (1, 65, 2)],
    "shift_right": [(-8, 1, -4)],
    "shift_right_unsigned": [(-1, 1, MAX_INT)],
    "exact": [(3, 3)],
    "unsigned_div": [(-2, 2, MAX_INT)],
    "unsigned_mod": [(-1, 10, 5)],
    "unsigned_pow": [(2, 63, MIN_INT)],
    "unsigned_less": [(1, -1, 1), (-1, 1, 0), (1, 1, 0)],
    "unsigned_at_most": [(1, -1, 1), (-1, 1, 0), (1, 1, 1)],
    "unsigned_greater": [(1, -1, 0), (-1, 1, 1), (1, 1, 0)],
    "unsigned_at_least": [(1, -1, 0), (-1, 1, 1), (1, 1, 1)],
    "unsigned_to_float": [(MIN_INT, 2.0**63)],
    "unsigned_to_symbol": [(-1, "18446744073709551615")],
    "float_to_unsigned": [(2.7, 2), (2.0**63, MIN_INT)],
    "symbol_to_unsigned": [("18446744073709551615", -1)],
    "float_to_bits": [(1.0, 0x3FF0 << 48)],
    "bits_to_float": [(0x3FF0 << 48, 1.0)],
    "float_add": [(0.5, 0.25, 0.75)],
    "float_sub": [(0.5, 0.25, 0.25)],
    "float_mul": [(0.5, 0.25, 0.125)],
    "float_neg": [(0.5, -0.5)],
    "byte_concat": [("né", "e", "née")],
    "byte_contains": [("hello", "ell", 1), ("hello", "x", 0)],
    "float_div": [(1.0, 4.0, 0.25)],
    "float_pow": [(4.0, 0.5, 2.0)],
    "float_to_number": [(-2.7, -2)],
    "float_to_symbol": [(1.5, "1.500000")],
    "symbol_to_number": [("12ab", 12), ("0x10", 16)],
    "symbol_to_float": [("1.5x", 1.5)],
    "byte_length": [("né", 3)],
    "byte_substr": [("hello", 1, 3, "ell")],
    "full_match": [("a.", "ab", 1), ("a", "ab", 0)],
    "full_mismatch": [("a.", "ab", 0), ("a", "ab", 1)],
    "float_range_size": [(0.0, 1.0, 0.25, 4)],
    "float_range_item": [(2, 0.0, 1.0, 0.25, 0.5)],
}
CONNECTIVES = ("and", "or", "not")
"""Their arguments are tests, so each is given as `argument = 1`."""

# The results over the inputs 1, 1, 4 and null, and over only a null.
AGGREGATE_SAMPLES = {
    "median": [1, None],
    "list": [(4, 1, 1), ()],
    "middle_mean": [2.0, None],
    "arg_min": [4, None],
    "arg_max": [1, None],
    "count": (3, 0),
    "count_distinct": (2, 0),
    "sum": (6, 0),
    "wrapping_sum": (6, 0),
    "ieee_sum": (6, 0),
    "avg": (2.0, None),
    "min": (1, None),
    "max": (4, None),
}
KEY, VALUE, RESULT = Variable("K"), Variable("V"), Variable("R")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def target(request, tmp_path_factory):
    if request.param == "sqlite":
        yield tmp_path_factory.mktemp("registry") / "samples.db"
    else:
        with postgres.empty_database() as url:
            yield url


def exported_rows(db, target):
    """None where the export is refused."""
    try:
        sql = db.to_sql("q(K, R)")
    except deductdb.ProgramError as error:
        assert "cannot be one" in error.message
        return None
    plain = postgres.connect(target) if isinstance(target, str) else sqlite3.connect(target)
    with closing(plain):
        return plain.execute(sql).fetchall()


def check(db, target, rule, expected):
    db.add(Program((rule,)), replace=True)
    answers = {engine: list(db.query("q(K, R)", engine=engine)) for engine in ("native", "sql")}
    answers["export"] = exported_rows(db, target)
    for executor, rows in answers.items():
        if rows is not None:
            typed = [(key, repr(value)) for key, value in sorted(rows)]
            if "median" in show_clause(rule):  # One column of PostgreSQL cannot hold 1 and 1.5.
                typed = [(key, text.removesuffix(".0")) for key, text in typed]
            assert typed == list(enumerate(map(repr, expected))), executor


# No table holds a list, so tests/values/test_lists.py has those functions.
OF_SCALARS = [name for name in FUNCTIONS if name not in LIST_FUNCTIONS]


@pytest.mark.parametrize("name", [*OF_SCALARS, *dialect_functions()])
def test_function(name, target, opened):
    function, width = function_named(name), len(SAMPLES[name][0]) - 1
    samples = [*SAMPLES[name], (*[None] * width, function.apply(*[None] * width))]
    assert [function.apply(*row[:-1]) for row in samples] == [row[-1] for row in samples]

    db, table = opened(target), f"arguments_{list(SAMPLES).index(name)}"
    db.insert(table, [(key, *row[:-1]) for key, row in enumerate(samples)])
    columns = tuple(Variable(f"A{index}") for index in range(width))
    arguments = columns
    if name in CONNECTIVES:
        arguments = tuple(Call("=", (each, Constant(1))) for each in columns)
    rule = Clause(Head("q", (KEY, Call(name, arguments))), (Atom(table, (KEY, *columns)),))
    check(db, target, rule, [row[-1] for row in samples])


@pytest.mark.parametrize("name", [name for name in AGGREGATES if name != WINDOWED.name])
def test_aggregate_in_a_head_and_in_a_body(name, target, opened):
    expected = AGGREGATE_SAMPLES[name]
    assert expected[1] == AGGREGATES[name].empty

    db, table = opened(target), f"inputs_{name}"
    db.insert(table, [(0, 1), (0, 1), (0, 4), (0, None), (1, None)])
    inputs = (Atom(table, (KEY, VALUE)),)
    key = Call("neg", (VALUE,)) if AGGREGATES[name].key else None
    total = HeadAggregate(name, VALUE, key=key)
    check(db, target, Clause(Head("q", (KEY, total)), inputs), expected)
    value = Call(PAIR, (VALUE, key)) if key else VALUE
    body = Atom(table, (KEY, Variable("_Any"))), Reduction(RESULT, name, value, inputs)
    check(db, target, Clause(Head("q", (KEY, RESULT)), body), expected)
