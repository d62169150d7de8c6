"""Long answers are sorted and written from ids, with the same result as from Python objects."""

import random
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest

import deductdb
from deductdb.execution.native import answer, coding, relations
from deductdb.files import output_rows

TEXTS = ["a", "", " x", "007", "a,b", '"', "=1+1", "é 祖", "%s", "a\nb", "long " * 30, "1/2/2024"]
MIXED = [*TEXTS, None, 0, -5, 2**62, 2.5, float("inf"), b"\xff", Decimal("1.25"), (1, "a")]
POOLS = {
    "texts": [TEXTS, TEXTS, TEXTS],
    "pairs": [range(40), range(-5, 40)],
    "extremes": [[-(2**63), 2**63 - 1, -1], [2**63 - 1, 1 - 2**63, 0, 10**18], range(300)],
    "mixed": [MIXED, MIXED],
    "nulls": [[None, "1,5"], [None, 1], [None, "x"]],
    "single": [MIXED],
    "typed": [[True, False, None], [date(2024, 1, day) for day in range(1, 20)], TEXTS],
}


@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "jsonl"])
@pytest.mark.parametrize("pools", POOLS)
@pytest.mark.parametrize("most_sorted", [0, 1000])
def test_machine_code_writes_what_python_writes(tmp_path, monkeypatch, ending, pools, most_sorted):
    draw = random.Random(1).choice
    db = deductdb.connect(engine="native")
    db.register("t", [tuple(map(draw, POOLS[pools])) for _ in range(600)])
    result = db.query(f"t({', '.join('ABC'[: len(POOLS[pools])])})")
    monkeypatch.setattr(output_rows, "MOST_SORTED", most_sorted)
    monkeypatch.setattr(relations, "ROWS_AT_ONCE", 50)
    monkeypatch.setattr(coding, "_PIECE", 200)
    monkeypatch.setattr(coding, "_MOST_TEXT_KEPT", 250)
    written = []
    for fewest in (1, 10**9):
        monkeypatch.setattr(answer, "_FEWEST_FOR_BULK", fewest)
        result.to_file(tmp_path / f"out.{ending}")
        written.append((tmp_path / f"out.{ending}").read_bytes())
    assert written[0] == written[1]
    assert len(written[0]) > len(result)


def test_equal_numbers_tie_in_the_sort(monkeypatch):
    monkeypatch.setattr(answer, "_FEWEST_FOR_BULK", 1)
    db = deductdb.connect(engine="native")
    db.register("t", [(1, "c"), (1.0, "b"), (1, "a"), (None, "d"), (0.5, "e")])
    assert [name for _, name in db.query("t(A, B)").answer.sorted()] == list("deabc")


def test_commas_below_many_nulls_stay_text(tmp_path):
    rows = [*((None, number) for number in range(9000)), ("1,234", 0)]
    db = deductdb.connect(engine="native")
    db.register("t", rows)
    db.query("t(A, B)").to_file(tmp_path / "out.csv")
    db.load_file("back", tmp_path / "out.csv")
    assert set(db.query("back(A, B)")) == set(rows)


def test_a_long_answer_is_materialized_whole(tmp_path):
    rows = {(f"n{n % 97}", n // 3, None if n % 5 else n / 2) for n in range(20_011)}
    with deductdb.connect(tmp_path / "a.db", engine="native") as db:
        db.register("t", list(rows))
        assert db.materialize("t(A, B, C)", table="copy") == len(rows)
    with closing(sqlite3.connect(tmp_path / "a.db")) as stored:
        assert set(stored.execute("SELECT * FROM copy")) == rows
