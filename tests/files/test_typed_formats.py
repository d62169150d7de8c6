import re
import sys
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from deductdb import DataError
from deductdb.errors import install_hint
from deductdb.files.importing import read_file


def test_json_lines(read):
    text = (
        '\ufeff{"a": "007", "b": 1}\r\n\n{"b": 2.5, "a": "", "c": [1, {"x": "é"}]}\n'
        '{"a": "12", "b": NaN, "c": 18446744073709551616}\n{"b": true}'
    )
    assert read(text, "f.jsonl") == [
        ("a", "b", "c"),
        ("007", 1, None),
        ("", 2.5, '[1,{"x":"é"}]'),
        ("12", None, "18446744073709551616"),
        (None, 1, None),
    ]
    assert read(text, "f.ndjson", columns=["b"])[:2] == [("b",), (1,)]


def test_an_array_of_objects(read):
    text = '[\n  {"a": 1},\n  {"a": 2,\n   "b": "x"}\n]'
    assert read(text, "f.json") == [("a", "b"), (1, None), (2, "x")]
    with pytest.raises(DataError, match="f.json:4:9: bad JSON"):
        read(text.replace('"b":', '"b" '), "f.json")
    with pytest.raises(DataError, match="item 1 is not a JSON object"):
        read("[[1, 2]]", "f.json")


def test_a_key_that_comes_late(read):
    rows = read('{"a": 1}\n' * 20_000 + '{"b": 2}\n', "f.jsonl")
    assert (rows[0], rows[1], rows[-1]) == (("a", "b"), (1, None), (None, 2))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1,]', ":2:9: bad JSON"),
        ('{"a": 1}, {"a": 2}', ":2:9: bad JSON"),
        ("[1]", ":2: this is not a JSON object"),
        ("[" * 1_000_000, ":2: .* nest too deeply"),
        ('{"a": "\\ud800"}', "key 'a'.* not valid Unicode"),
    ],
    ids=range(5),
)
def test_bad_json_lines(read, line, message):
    with pytest.raises(DataError, match=message):
        read('{"a": 1}\n' + line, "f.jsonl")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_cells_of_a_sheet(read, tmp_path):
    rows = [
        (None, "code", "on", "at", "note", "zip"),
        (None, "007", date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), " a\tb\nc ", 501),
        (),
        (None, 12, "31/01/2024"),
    ]
    book = workbook(tmp_path / "f.xlsx", Data=rows)
    book["Data"]["F2"].number_format = "00000"
    book.save(tmp_path / "f.xlsx")
    assert read(None, "f.xlsx") == [
        ("code", "on", "at", "note", "zip"),
        ("007", "2024-01-02", "2024-01-02 03:04:00", "a\tb\nc", "00501"),
        ("12", "2024-01-31", None, None, None),
    ]


def test_text_cells_and_merged_cells(read, tmp_path):
    rows = [("Staff",), ("team", "code", "room"), ("it", "1E5", 1), (None, "2.50"), ("hr", 7, 2)]
    book = workbook(tmp_path / "f.xlsx", S=rows)
    for cell_range in ("A1:C1", "A3:A4", "C3:C4"):
        book["S"].merge_cells(cell_range)
    for cell in book["S"]["B"][1:]:
        cell.number_format = "@"
    book.save(tmp_path / "f.xlsx")
    assert read(None, "f.xlsx") == [rows[1], ("it", "1E5", 1), ("it", "2.50", 1), ("hr", "7", 2)]


def test_choice_of_sheet(read, tmp_path):
    table, notes = [("a", "b"), (1, 2)], [("Read me",), ("Made on Monday",)]
    workbook(tmp_path / "f.xlsx", Empty=[], Data=table, Notes=notes)
    assert read(None, "f.xlsx") == table
    workbook(tmp_path / "f.xlsx", Notes=notes, Data=table)
    with pytest.raises(DataError, match="--sheet Data"):
        read(None, "f.xlsx")
    assert read(None, "f.xlsx", sheet="data") == table
    with pytest.raises(DataError, match="no sheet 'x'"):
        read(None, "f.xlsx", sheet="x")


def test_a_formula_with_no_saved_value_is_not_null(read, tmp_path):
    workbook(tmp_path / "f.xlsx", S=[("a", "b"), (1, 2), (2, "=A3*2")])
    with pytest.raises(DataError, match="sheet S, row 3: the formula in B3"):
        read(None, "f.xlsx")


def test_parquet(tmp_path):
    columns = {
        "i": [2**63 - 1, None],
        "f": [float("nan"), 0.5],
        "t": pyarrow.array(["007", ""]).dictionary_encode(),
        "d": [date(2024, 1, 2), None],
        "m": [Decimal("19.99"), None],
        "b": [True, False],
        "y": [b"\xff", None],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "f.parquet")
    with read_file(tmp_path / "f.parquet") as table:
        assert table.types == ("integer", "float", "text", "date", "decimal", "boolean", "bytes")
        assert list(zip(*next(table.batches()), strict=True)) == [
            (2**63 - 1, None, "007", "2024-01-02", Decimal("19.99"), 1, b"\xff"),
            (None, 0.5, "", None, None, 0, None),
        ]


@pytest.mark.parametrize(
    ("extra", "module"), [("xlsx", "openpyxl"), ("parquet", "pyarrow.parquet")]
)
def test_damaged_files_and_missing_extras(read, monkeypatch, extra, module):
    with pytest.raises(DataError, match=f"cannot use this as {extra}"):
        read("a,b\n1,2\n" * 5, f"f.{extra}")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=re.escape(install_hint(extra))):
        read(None, f"f.{extra}")
