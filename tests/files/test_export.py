import csv
import json
import math
import os
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deductdb
from deductdb import DataError, UsageError
from deductdb.analysis.core import Goal
from deductdb.execution.answer import ListedAnswer
from deductdb.files.exporting import write_file
from deductdb.files.importing import load_file

TEXTS = ["", " ", " x ", "007", "12", "-1.5", "a,b;c\td|e", '"', "a\r\nb\rc\n", "=1+1", "1/2/2024"]
TEXTS += ["null", "é 祖", "_x0041_", "# note", "sep=;", "31 Jan 2024", "\ufeffx", "−3", "#N/A"]
TEXTS += ["Mon Mar 4 2024", "2024-1-5", "31.01.24", "15/06/55"]
TEXTS += ["+5", "% x", "2024-05-01T10:00+02:00x", "+4915112345678", "@scope/name", "--all"]


def result_of(columns, rows, ordered=True):
    return deductdb.Result(
        Goal("", columns, ("any",) * len(columns), ordered), ListedAnswer([rows])
    )


def round_trip(path, columns, rows):
    write_file(path, result_of(columns, rows))
    table = load_file(path)
    assert table.names == columns
    assert sorted(map(repr, table.rows())) == sorted(map(repr, rows))


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "json", "jsonl", "xlsx"])
def test_export_then_import(tmp_path, ending):
    path = tmp_path / f"f.{ending}"
    round_trip(path, ("N", "T"), list(enumerate([None, *TEXTS])))
    round_trip(path, ("F", "I"), [(0.1 + 0.2, 2**53), (5e-324, None), (None, None), (1.234, 0)])
    for text in filter(None, TEXTS):
        round_trip(path, ("T",), [(text,), (None,)])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.floats(allow_nan=False),
            st.none() | st.text() | st.text('01.e- "\n;|/'),
        ),
        unique=True,
    ),
    st.sampled_from(["csv", "tsv", "jsonl"]),
)
def test_any_values_survive(tmp_path_factory, rows, ending):
    path = tmp_path_factory.getbasetemp() / f"any.{ending}"
    round_trip(path, ("Whole", "Fraction", "Words"), [(0, 0.0, None), *rows])


def test_other_programs_read_the_csv(tmp_path):
    write_file(
        tmp_path / "f.csv",
        result_of(("T",), [(None,), *zip(TEXTS)], ordered=False),
        formula_guard=False,
    )
    with (tmp_path / "f.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["T"], [""], *([text] for text in sorted(TEXTS))]


FORMULAS = ["=1+1", "@SUM(1)", "+1+1", "-2+3", "-A1*2", "+cmd|' /C x'!A0", " =1", "\t=1", "'=kept"]
FORMULAS += ['=HYPERLINK("a","b")', "''@SUM(1;2)", "=1\n+2 "]
HARMLESS = [
    "@scope/name",
    "+4915112345678",
    "+1 (555) 123-4567",
    "-5",
    "-1e+5",
    "--all",
    "'tis",
    "=",
]


@pytest.mark.parametrize(("ending", "separator"), [("csv", ","), ("tsv", "\t")])
def test_the_formula_guard_is_narrow_and_reversible(tmp_path, ending, separator):
    path, rows = tmp_path / f"f.{ending}", list(enumerate(FORMULAS + HARMLESS))
    round_trip(path, ("N", "=A1"), rows)
    with path.open(newline="") as file:
        written = [row[1] for row in csv.reader(file, delimiter=separator)]
    assert written == ["'=A1", *(f"'{text}" for text in FORMULAS), *HARMLESS]
    for text in FORMULAS:
        round_trip(path, ("T",), [(text,)])


def test_the_guard_can_be_turned_off(tmp_path):
    db = deductdb.connect()
    db.register("t", [(1, "=1+1"), (2, "'=kept")])
    db.query("t(N, T)").to_file(tmp_path / "f.csv", formula_guard=False)
    assert (tmp_path / "f.csv").read_text() == 'N,T\n1,=1+1\n2,"\'=kept"\n'
    assert list(load_file(tmp_path / "f.csv").rows()) == [(1, "=1+1"), (2, "'=kept")]


@pytest.mark.parametrize("text", ["1,234.5", "Jan 31, 2024", "1,2", "2024-05-01T10:00+02:00"])
def test_text_that_looks_typed_comes_back_as_text(tmp_path, text):
    round_trip(tmp_path / "f.csv", ("N", "T"), [(1, text), (2, None)])


@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "jsonl", "xlsx", "parquet"])
def test_a_zoned_time_stays_that_instant(tmp_path, ending):
    moment = datetime(2024, 5, 1, 10, tzinfo=timezone(timedelta(hours=2)))
    db = deductdb.connect()
    db.register("t", [(1, moment)])
    db.query("t(N, At)").to_file(tmp_path / f"f.{ending}")
    db.load_file("back", tmp_path / f"f.{ending}")
    assert list(db.query("back(N, At)")) == [(1, moment)]


def test_json_is_valid(tmp_path):
    row = (b"\0\xff", -math.inf, Decimal("0.10000000000000000001"), date(2024, 1, 2), True, "%s")
    write_file(tmp_path / "f.json", result_of(tuple("ABCDE%"), [row]))
    (record,) = json.loads(
        (tmp_path / "f.json").read_text(), parse_constant=pytest.fail, parse_float=Decimal
    )
    assert list(record.values()) == ["\\x00ff", Decimal("-1e999"), row[2], "2024-01-02", True, "%s"]


def test_text_stays_text_in_a_sheet(tmp_path):
    texts = ["#N/A", "+1", "007", "=1+1", "@x"]
    write_file(tmp_path / "f.xlsx", result_of(("=A",), list(zip(texts))))
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "f.xlsx").active]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=A", *texts]]


@pytest.mark.parametrize(
    "rows",
    [
        [(2**53 + 1,)],
        [(math.inf,)],
        [(b"x",)],
        [("\x01",)],
        [("x" * 32_768,)],
        [(Decimal("0.10000000000000000001"),)],
        [(1,)] * 2**20,
    ],
    ids=range(7),
)
def test_a_sheet_refuses_what_it_cannot_hold_and_the_old_file_stays(tmp_path, rows):
    (tmp_path / "f.xlsx").write_text("old")
    with pytest.raises(DataError, match="xlsx cannot hold"):
        write_file(tmp_path / "f.xlsx", result_of(("A",), rows))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f.xlsx", "old")]


def test_replacing_a_file_keeps_its_links_and_permissions(tmp_path):
    (tmp_path / "real.csv").touch(mode=0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    write_file(tmp_path / "link.csv", result_of(("A",), [(1,)]))
    assert (tmp_path / "real.csv").read_text() == "A\n1\n"
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


def test_places_that_cannot_be_written(tmp_path):
    answer = result_of(("A",), [(1,)])
    with pytest.raises(UsageError, match="cannot write .* as 'doc'"):
        write_file(tmp_path / "f.doc", answer)
    with pytest.raises(DataError, match="No such file"):
        write_file(tmp_path / "absent" / "f.csv", answer)
    if os.path.exists("/dev/full"):
        with pytest.raises(DataError, match="No space left"):
            write_file("/dev/full", answer, "csv")


@pytest.mark.parametrize(("ordered", "text"), [(False, "N\n1\n2\n"), (True, "N\n2\n1\n")])
def test_rows_are_sorted_unless_the_query_ordered_them(tmp_path, ordered, text):
    write_file(tmp_path / "f.csv", result_of(("N",), [(2,), (1,)], ordered))
    assert (tmp_path / "f.csv").read_text() == text
