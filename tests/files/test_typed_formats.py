import re
import sys
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from deductdb import DataError, ProgramError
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


@pytest.mark.parametrize("rows", [100, 12_000])
@pytest.mark.parametrize("engine", ["native", "sql"])
def test_a_damaged_parquet_page_names_its_file(tmp_path, db, rows, engine):
    path = tmp_path / "f.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"n": range(rows)}), path)
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 40 + data[44:])
    with pytest.raises(DataError, match=r"f\.parquet: cannot use this as parquet") as caught:
        db.load_file("t", path)
        list(db.query("t(N)", engine=engine))
    assert caught.value.message.isprintable()


def test_nested_nan_and_infinity_become_json(tmp_path, db):
    path = tmp_path / "f.jsonl"
    path.write_text(r'{"v": [NaN, 1e999, -1e999, "NaN \" Infinity"]}')
    db.load_file("t", path)
    [(_, parsed)] = db.query("t(V), L = parse_json(V)")
    assert list(parsed) == [None, float("inf"), float("-inf"), 'NaN " Infinity']


def save_integers(path, numbers):
    if path.suffix == ".parquet":
        column = pyarrow.array(numbers, pyarrow.uint64())
        pyarrow.parquet.write_table(pyarrow.table({"v": column}), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(f'{{"v": {number}}}\n' for number in numbers))
    else:
        path.write_text("v\n" + "\n".join(map(str, numbers)))
    return path


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("small", [[], [1], [1] * 10_000])
def test_integers_beyond_64_bits_are_not_ordered_as_text(tmp_path, db, ending, small):
    db.load_file("t", save_integers(tmp_path / f"f.{ending}", [*small, 2**63, 2**64 - 1]))
    for query in ("t(V), V < 1e30", "t(V), t(W), V < W", "M = max { V : t(V) }"):
        with pytest.raises(ProgramError, match="column v holds integers beyond signed 64 bits"):
            db.query(query)
    assert list(db.query("t(V), to_float(V) > 1e19")) == [(str(2**64 - 1),)]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_long_codes_of_one_width_are_ordered(tmp_path, db, ending):
    db.load_file("t", save_integers(tmp_path / f"f.{ending}", [10**19, 2**64 - 1]))
    assert list(db.query("t(V), t(W), V < W")) == [(str(10**19), str(2**64 - 1))]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_small_integers_beside_long_ones_stay_numbers(tmp_path, db, ending):
    path = save_integers(tmp_path / f"f.{ending}", [1, 2**63])
    db.load_file("t", path)
    assert list(db.query("t(V), V = 1")) == [(1,)]
    with pytest.warns(UserWarning, match="beyond signed 64 bits"):
        db.import_file("stored", path)
    assert set(db.query("stored(V)")) == {(1,), (str(2**63),)}


@pytest.mark.parametrize(
    "query",
    [
        "M = max { V : t(_, V) }",
        "t(K, _), K > 1, M = min { V : t(K, V) }",
        "M = arg_max { K, V : t(K, V) }",
        "M = max { V : t(1, V) ; t(2, V) }",
        "t(1, V), t(2, W), M = greatest(V, W)",
        't(K, _), not (t(K, V), least(V, "5") = "5")',
        "t(K, V) order by V",
        "t(K, V) order by V desc limit 1",
    ],
)
def test_numbers_read_as_text_are_never_ordered(tmp_path, db, query):
    path = tmp_path / "f.csv"
    path.write_text("k,v\n1,9\n2,10\n3,n/a\n4,5\n")
    with pytest.warns(UserWarning, match="column v is text"):
        db.load_file("t", path)
    with pytest.raises(ProgramError, match=r"this compares t\.v as text"):
        db.query(query)
    assert list(db.query("M = arg_max { V, K : t(K, V) }")) == [("5",)]
    assert len(list(db.query("t(K, V) per K limit 1"))) == 4
    assert list(db.query("t(K, V) order by K desc limit 1")) == [(4, "5")]
