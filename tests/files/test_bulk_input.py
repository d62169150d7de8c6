"""Long files are dictionary-encoded as they are read, which changes no result or message."""

import json
import random
import warnings
from datetime import date, datetime
from decimal import Decimal

import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deductdb
from deductdb import DataError
from deductdb.execution.native import splitting
from deductdb.files import decoding
from deductdb.files.csv.quoting import Unquoter
from deductdb.files.formats import arrow, json_lines, parquet
from deductdb.files.importing import load_file, read_file
from deductdb.files.inference import rows as grid_rows
from deductdb.files.options import FileOptions
from deductdb.library import sources
from deductdb.storage.coded import CodedColumn, built

COLUMNS = [
    ["apt", "libc6", "a rather long name, cut", "é", "祖先", "x" * 70, "abcdefgh1", "abcdefgh2"],
    ["1", "22", "-3", "", "4000000000"],
    ["1.5", "2.25", "", "3"],
    ["3.1", "3.2", "3.9"],
    ["01/02/2024", "03/04/2024"],
    ["2024-05-01T10:00+02:00", "2024-05-01T08:00Z"],
    ["true", "false"],
    ["", "", "z"],
]
ODD_CELLS = [" pad ", "\u00a0", '""', '"12"', '"a\nb"', "'=1+1", "n/a", "3.10", "007", "1E5"]
ODD_CELLS += ["25/12/2024", "#tag", "9:30", "1.0000000000000000001", '"stray', "NA", "\0"]
ODD_LINES = ["", "# a comment", "%", "   ", "one", "{s}{s}{s}{s}{s}x"]


def outcome(path, options, splitter):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = load_file(path, options, splitter)
        except DataError as error:
            return str(error), None
    described = table.describe("t").columns
    found = repr(list(table.rows())), repr(described), [str(each.message) for each in caught]
    return found, isinstance(built(table.columns[0]), CodedColumn)


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(splitting, "_MOSTLY_NEW", 0)
    monkeypatch.setattr(decoding, "PIECE", 300)
    monkeypatch.setattr(grid_rows, "TEXT_BEFORE_SPLITTER", 0)


def test_the_splitter_changes_no_result_or_message(tmp_path, monkeypatch, short_pieces):
    coded = refused = 0
    for seed in range(150):
        draw = random.Random(seed)
        monkeypatch.setattr(splitting, "_MOST_CELLS_KEPT", draw.choice([4, 1000]))
        monkeypatch.setattr(splitting, "_TRIAL_CELLS", draw.choice([2, 1000]))
        separator, pools = draw.choice(",;\t"), draw.choices(COLUMNS, k=draw.randint(1, 4))
        rows = [[draw.choice(pool) for pool in pools] for _ in range(300)]
        rows = [[f'"{cell}"' if "," in cell else cell for cell in row] for row in rows]
        for _ in range(draw.randrange(3)):
            rows[draw.randrange(150, 300)][draw.randrange(len(pools))] = draw.choice(ODD_CELLS)
        for _ in range(draw.randrange(3)):
            blank = [draw.choice(["", " ", '""'])] * len(pools)
            odd = draw.choice([[draw.choice(ODD_LINES).format(s=separator)], blank])
            rows.insert(draw.randrange(150, 300), odd)
        lines = map(separator.join, [[f"c{n}" for n in range(len(pools))], *rows])
        path = tmp_path / "f.csv"
        path.write_bytes(draw.choice(["\n", "\r\n"]).join(lines).encode())
        options = FileOptions(separator=separator, header=True, null=("NA",) * (seed % 2))
        expected, _ = outcome(path, options, None)
        found, is_coded = outcome(path, options, splitting.NativeSplitter)
        assert found == expected, seed
        coded, refused = coded + bool(is_coded), refused + (is_coded is None)
    assert coded > 50 and refused > 10


JSON_COLUMNS = [
    ["apt", "é", "祖先", "", None, 'say "a"', "a\nb", "{", "}"],
    [1, 22, -3, None, 2**70],
    [1.5, 2, None],
    [True, False],
    ["2024-05-01T10:00+02:00", "2024-05-01T08:00Z"],
]
ODD_VALUES = ["a,", "a, ", [1, 2], {"k0": 1, "k1": 2}, "12", "\ud800", float("nan"), [], "x"]
ODD_OBJECTS = ["", "{}", '{"k0": 1', "[1]", '{"late": 1}', '{"k0": 1, "k0": 2}', '{"k0": 1,2}']
ODD_OBJECTS += ['{"k0": [1}\n{"k0": 2]}', '{"k0": 1.00000000000000000000001}', '{"k0":\t1}']


def test_json_lines_are_the_same_with_a_splitter(tmp_path, monkeypatch, short_pieces):
    monkeypatch.setattr(json_lines, "TEXT_BEFORE_SPLITTER", 0)
    coded = refused = 0
    for seed in range(150):
        draw = random.Random(seed)
        monkeypatch.setattr(splitting, "_MOST_CELLS_KEPT", draw.choice([4, 1000]))
        monkeypatch.setattr(splitting, "_TRIAL_CELLS", draw.choice([2, 1000]))
        pools = draw.choices(JSON_COLUMNS, k=draw.randint(1, 3))
        rows = [{f"k{n}": draw.choice(pool) for n, pool in enumerate(pools)} for _ in range(200)]
        if draw.random() < 0.4:
            draw.choice(rows)[f"k{draw.randrange(len(pools))}"] = draw.choice(ODD_VALUES)
        if draw.random() < 0.3:
            rows[150] = dict(reversed(rows[150].items()))
        style = {"separators": draw.choice([(",", ":"), (", ", ": ")])}
        lines = [json.dumps(row, **style) for row in rows]
        for _ in range(draw.randrange(2)):
            lines.insert(draw.randrange(100, 200), draw.choice(ODD_OBJECTS))
        path = tmp_path / "f.jsonl"
        path.write_bytes(draw.choice(["\n", "\r\n"]).join(lines).encode())
        expected, _ = outcome(path, None, None)
        found, is_coded = outcome(path, None, splitting.NativeSplitter)
        assert found == expected, seed
        coded, refused = coded + bool(is_coded), refused + (is_coded is None)
    assert coded > 50 and refused > 10


def test_a_total_counts_the_repeated_cells(tmp_path, short_pieces):
    (tmp_path / "f.csv").write_text("item,count\n" + "pen,2\n" * 500 + "Total,1000\n")
    with pytest.raises(DataError, match=":502: the last row is the total"):
        load_file(tmp_path / "f.csv", None, splitting.NativeSplitter)


def test_many_distinct_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(grid_rows, "TEXT_BEFORE_SPLITTER", 0)
    rows = [(n, f"name {n * 7 % 30_011}") for n in range(70_000)]
    (tmp_path / "f.csv").write_text("id,name\n" + "".join(f"{n},{name}\n" for n, name in rows))
    assert list(load_file(tmp_path / "f.csv", None, splitting.NativeSplitter).rows()) == rows


@pytest.mark.parametrize("engine", ["native", "sql"])
def test_queries_read_encoded_columns(tmp_path, short_pieces, engine):
    lines = (f"k{n % 3},{n % 2 + 0.5},x{n}\n" for n in range(600))
    (tmp_path / "f.csv").write_text("key,price,note\n" + "".join(lines))
    db = deductdb.connect(engine=engine)
    db.load_file("t", tmp_path / "f.csv")
    db.execute("total(K, sum(P)) :- t(K, P, _).")
    assert set(db.query("total(K, S)")) == {("k0", 200.0), ("k1", 200.0), ("k2", 200.0)}


ARROW_COLUMNS = {
    "text": pa.array(["a", "é", None, ""]),
    "large": pa.array(["a", "b", "c", "a"], pa.large_string()),
    "category": pa.array(["a", None, "b", "a"])
    .dictionary_encode()
    .cast(pa.dictionary("int8", "str")),
    "no_text": pa.array([None] * 4, pa.string()),
    "small": pa.array([1, -2, 3, 4], pa.int16()),
    "gaps": pa.array([1, None, 2**62, 4]),
    "huge": pa.array([1, 2**64 - 1, 3, 4], pa.uint64()),
    "floats": pa.array([0.1, 2.0, -3.5, float("inf")], pa.float32()),
    "nans": pa.array([0.1, float("nan"), None, 1.0]),
    "flag": pa.array([True, False, None, True]),
    "day": pa.array([date(2024, 1, 2), None, date(1999, 1, 1), date(2024, 1, 2)]),
    "moment": pa.array([datetime(2024, 1, 2, 3)] * 3 + [None], pa.timestamp("us", "UTC")),
    "money": pa.array([Decimal("1.50"), None, Decimal("2.25"), Decimal("1.50")]),
    "bytes": pa.array([b"\xff", b"", None, b"a"]),
    "lists": pa.array([[1], [], None, [2, 3]]),
}


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_long_parquet_columns_are_like_short_ones(tmp_path, monkeypatch, use_dictionary):
    path, whole = tmp_path / "f.parquet", pa.table(ARROW_COLUMNS).take([0, 1, 2, 3, 3, 2, 1, 0, 1])
    pq.write_table(whole, path, row_group_size=2, use_dictionary=use_dictionary)
    expected = load_file(path)
    monkeypatch.setattr(parquet, "FEWEST_BULK_ROWS", 1)
    found = load_file(path)
    assert (found.types, repr(list(found.rows()))) == (expected.types, repr(list(expected.rows())))
    with read_file(path) as table:
        streamed = [row for batch in table.batches() for row in zip(*batch, strict=True)]
    assert repr(streamed) == repr(list(expected.rows()))


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_the_native_executor_reads_parquet_in_pieces(tmp_path, monkeypatch, opened, use_dictionary):
    path, whole = tmp_path / "f.parquet", pa.table(ARROW_COLUMNS).take([2, 2, 2, 0, 1, 3, 3, 1, 0])
    whole = whole.append_column("row", pa.array(range(len(whole))))
    pq.write_table(whole, path, row_group_size=3, use_dictionary=use_dictionary)
    db = opened(engine="native")
    db.load_file("short", path)
    monkeypatch.setattr(parquet, "FEWEST_BULK_ROWS", 1)
    monkeypatch.setattr(parquet, "_PIECE_ROWS", 5)
    monkeypatch.setattr(arrow, "_SLICE_ROWS", 2)
    db.load_file("long", path)
    path.unlink()
    for name in ARROW_COLUMNS:
        found, expected = (db.query(f"{t}(row: R, {name}: V)") for t in ("long", "short"))
        assert sorted(found) == sorted(expected) and len(found) == len(whole), name


def test_a_parquet_column_is_decoded_only_for_a_query_that_reads_it(tmp_path, monkeypatch, db):
    broken = pa.array([b"\xff", b"a"]).view(pa.string())
    pq.write_table(pa.table({"good": ["a", "b"], "bad": broken}), tmp_path / "f.parquet")
    monkeypatch.setattr(parquet, "FEWEST_BULK_ROWS", 1)
    db.load_file("t", tmp_path / "f.parquet")
    assert set(db.query("t(G, _)", engine="native")) == {("a",), ("b",)}
    for engine in ("native", "sql"):
        with pytest.raises(DataError, match=r"f\.parquet: cannot use this as parquet"):
            db.query("t(_, B)", engine=engine)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.combine_chunks().to_batches()[0].slice(1),
        lambda table: table.to_pandas(),
        lambda table: table.to_pandas(types_mapper=pandas.ArrowDtype),
        lambda table: table.to_pandas().convert_dtypes(),
        polars.from_arrow,
    ],
)
def test_long_frames_are_like_short_ones(monkeypatch, convert):
    table = pa.table(ARROW_COLUMNS).drop_columns(["huge", "lists"])
    table = table.append_column("nul", pa.array(["a", "a\0b", "a\0c", "a"]))
    table = table.append_column("truth", pa.array([True, False, True, True]))
    table = table.append_column("naive", pa.array([datetime(2024, 1, n) for n in (3, 1, 2, 1)]))
    frame = convert(table.take([0, 1, 2, 3, 3, 2, 1]))
    expected = sources.relation(frame, None)
    monkeypatch.setattr(sources, "FEWEST_BULK_ROWS", 1)
    found = sources.relation(frame, None)
    assert (found.types, repr(list(found.rows()))) == (expected.types, repr(list(expected.rows())))
    assert any(isinstance(column, CodedColumn) for column in found.columns)


def test_a_bad_value_in_a_long_frame_has_its_row():
    table = pa.table({"n": pa.array([1] * 10_000 + [2**64 - 1], pa.uint64())})
    with pytest.raises(DataError, match="row 10,001, column n"):
        deductdb.connect().register("t", table)


def test_splitting_at_quotes_agrees_with_the_csv_module(tmp_path, monkeypatch, short_pieces):
    quoted = ['"a,b"', '""', '" x"', '"#1"', '"a\nb"', '"12"', "plain", "", '"1,5"', '"a\r\nb"']
    for seed in range(60):
        draw = random.Random(seed)
        pool = quoted + draw.choice([[], ['"word"'], ['"a""b"'], ['5" disk'], [' "x" '], ['"a"b']])
        lines = (",".join(draw.choices(pool, k=3)) for _ in range(120))
        (tmp_path / "f.csv").write_bytes(
            ("a,b,c\n" + draw.choice(["\n", "\r\n"]).join(lines)).encode()
        )
        found = outcome(tmp_path / "f.csv", FileOptions(header=True), None)
        with monkeypatch.context() as patch:
            patch.setattr(Unquoter, "_at_quotes", lambda self, text: None)
            assert outcome(tmp_path / "f.csv", FileOptions(header=True), None) == found, seed
