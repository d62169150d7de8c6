import csv
import gzip
import io
import os
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deductdb import DataError, UsageError, spool
from deductdb.files import decoding
from deductdb.files.csv import delimited
from deductdb.files.importing import load_file, read_file
from deductdb.files.options import FileOptions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLEAN = [("id", "name", "price"), (1, "ann", 1.5), (2, "bob b", None), (3, None, 20.0)]


@pytest.mark.parametrize(
    "text",
    [
        "id,name,price\n1,ann,1.5\n2,bob b,\n3,,20\n",
        "id,name,price\n1,ann,1.5\n2,bob b,\n3,,20",
        "\ufeffid,name,price\r\n1,ann,1.5\r\n2,bob b,\r\n3,,20\r\n",
        "id,name,price\r1,ann,1.5\r2,bob b,\r3,,20\r",
        "id,name,price\r\r\n1,ann,1.5\r\r\n2,bob b,\r\r\n3,,20\r\r\n",
        "id;name;price\n1;ann;1,5\n2;bob b;\n3;;20\n",
        "id;name;price\n1;ann;1.5\n2;bob b;\n3;;20\n",
        "id\tname\tprice\n1\tann\t1,5\n2\tbob b\t\n3\t\t20\n",
        "id|name|price\n1|ann|1.5\n2|bob b|\n3||20\n",
        "sep=:\nid:name:price\n1:ann:1.5\n2:bob b:\n3::20\n",
        '"id","name","price"\n"1","ann","1.5"\n"2","bob b",""\n"3","","20"\n',
        'id,name,price\n"1","ann","1.5"\n"2","bob b",""\n"3","","20"\n',
        ' id , name ,price \n1, "ann" , 1.5\n 2,\u00a0bob b , \n3,\t,20 \n',
        "\n\nid,name,price\n\n1,ann,1.5\n,,\n   \n2,bob b,\n3,,20\n,,\n\n",
        "id,name,price,,\n1,ann,1.5,,\n2,bob b,,,\n3,,20,,\n",
        "id,name,price\n1,ann,1.5,\n2,bob b,,\n3,,20,\n",
        "id,name,price,\n1,ann,1.5\n2,bob b,\n3,,20\n",
        ",id,name,price\n,1,ann,1.5\n,2,bob b,\n,3,,20\n",
        "Prices\nid,name,price\n1,ann,1.5\n2,bob b,\n3,,20\n",
        "Prices, 2024;;\n;;\nid;name;price\n1;ann;1,5\n2;bob b;\n3;;20\n",
        "# By: a, b, c\n# On: Monday\nid,name,price\n1,ann,1.5\n2,bob b,\n3,,20\n",
        "id,name,price\n1,ann,15E-1\n2,bob b,\n3,,2e+01\n",
    ],
)
def test_forms_of_one_table(read, text):
    assert repr(read(text)) == repr(CLEAN)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1 -2 0", [1, -2, 0]),
        ("1 .5 -.25", [1.0, 0.5, -0.25]),
        ("007 12", ["007", "12"]),
        ("00.5 1", ["00.5", "1"]),
        ("nan 1", ["nan", "1"]),
        ("inf 1", ["inf", "1"]),
        ("1_000 1", ["1_000", "1"]),
        ("+5 -3 10", [5, -3, 10]),
        ("+1.5 +2.25", [1.5, 2.25]),
        ("+12345678 -3", [12345678, -3]),
        ("+49 +1", ["+49", "+1"]),
        ("+4915112345678 4915112345679", ["+4915112345678", "4915112345679"]),
        ("3.10 3.25 12.5 3", [3.1, 3.25, 12.5, 3.0]),
        ("0.30000000000000004 1.000000000000000056e-01", [0.1 + 0.2, 0.1]),
        ("1e5 1.5E3 2E+02", [1e5, 1500.0, 200.0]),
        (
            "2024-05-01T09:00:00Z 2024-05-01T10:00+02:00",
            [f"2024-05-01 0{h}:00:00+00:00" for h in (9, 8)],
        ),
        ("- 1", ["-", "1"]),
        ("٣ 1", ["٣", "1"]),
        ("12E345 1", ["12E345", "1"]),
        ("9223372036854775807 -9223372036854775808", [2**63 - 1, -(2**63)]),
        ("9223372036854775808 1", ["9223372036854775808", "1"]),
        ("9007199254740993 0.5", [9007199254740993, 0.5]),
        ("1.234 2.5", [1.234, 2.5]),
        ("1.234 2", [1.234, 2.0]),
        ('"1,234.5" 2', [1234.5, 2.0]),
        ('"1,234,567" 2', [1234567, 2]),
        ("−3 1'000", [-3, 1000]),
        ("10.100.200.123 10.100.200.124", ["10.100.200.123", "10.100.200.124"]),
        ('"12" 13', ["12", "13"]),
        ('"" 13', [None, 13]),
        ("31/01/2024 01/02/2024", ["2024-01-31", "2024-02-01"]),
        ("1/31/2024 1/2/24", ["2024-01-31", "2024-01-02"]),
        ("01.02.2024 2024-03-04", ["2024-02-01", "2024-03-04"]),
        ("2024/1/2 3-Feb-2024", ["2024-01-02", "2024-02-03"]),
        ("2024-1-5 05-Jan-24", ["2024-01-05", "2024-01-05"]),
        ("31/02/2024 01/02/2024", ["31/02/2024", "01/02/2024"]),
        ("2024-01-02T10:00Z 2024-01-03", ["2024-01-02T10:00Z", "2024-01-03"]),
    ],
)
def test_values_of_a_column(read, cells, values):
    text = "k,v\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells.split()))
    assert repr([row[1] for row in read(text)[1:]]) == repr(values)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a;b\n1.234,5;1.234\n", [(1234.5, 1234)]),
        ("a;b\n0,5;1,234\n", [(0.5, 1.234)]),
        ("a;b\nx;1 234,5\ny;2 000\n", [("x", 1234.5), ("y", 2000.0)]),
        ('a,b\n0.5,"1,234"\n', [(0.5, 1234)]),
        ("a,b\nx,555 123 456\n", [("x", "555 123 456")]),
        ("a,b\n31/01/2024,01/02/2024\n", [("2024-01-31", "2024-02-01")]),
        ('a,b\n"Jan 31, 2024",1/31/2024 1:05 PM\n', [("2024-01-31", "2024-01-31 13:05")]),
        ('a,b\n"Monday, March 4th, 2024",4. 3. 2024\n', [("2024-03-04", "2024-03-04")]),
        ("a,b\nx,2024-01-31 9:05\n", [("x", "2024-01-31 09:05")]),
        ("# of parts,item\n3,x\n", [(3, "x")]),
        ("a;b;c\n0,5;10.100.200.101;1.234\n", [(0.5, "10.100.200.101", 1234)]),
        ("tag\tuses\n#python\t5\n# old ones\n%s\t6\n#\t7\n", [("#python", 5), ("%s", 6), ("#", 7)]),
        (
            'a,b\n"x\n# no comment\ny",1\n"# nor this",2\n',
            [("x\n# no comment\ny", 1), ("# nor this", 2)],
        ),
        ('id,at\n1,"12 Main St\nSpringfield, IL"\n', [(1, "12 Main St\nSpringfield, IL")]),
        ('a,b\n"x\r\n""y""",5" nail\n', [('x\r\n"y"', '5" nail')]),
        ('a,b\n"x"," y "\n', [("x", " y ")]),
        ('a,b\nx,""\n', [("x", "")]),
        ("child,parent\nann,bob\nbob,cy\n", [("ann", "bob"), ("bob", "cy")]),
        ("Our family\nchild,parent\nann,bob\n", [("ann", "bob")]),
        ("word,count\nword,3\n", [("word", 3)]),
        ("a,b\nx;y,1\nz;w,2\n", [("x;y", 1), ("z;w", 2)]),
        ("name\nann\n\nb;c\ncy\n", [("ann",), ("b;c",), ("cy",)]),
        ("a,b\n#1,2\n", [("#1", 2)]),
        ("a,b\n", []),
        ("a,b\nx,5\ny,6\nTotal,3\n", [("x", 5), ("y", 6), ("Total", 3)]),
    ],
)
def test_rows(read, text, rows):
    assert read(text)[1:] == rows


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ending", ["txt", "tsv", "csv", "edges"])
@pytest.mark.parametrize("options", [{}, {"header": False}, {"columns": ["a", "b"]}])
@pytest.mark.parametrize(
    "text",
    [
        "# Directed graph\n# Nodes: 3 Edges: 2\n0\t1\n1\t20\n",
        "% asym unweighted\n% 3 3 3\n0 1\n1 20\n",
        "# FromNodeId\tToNodeId\r\n0\t1\r\n# second batch\r\n1\t20\r\n# end\r\n",
        "#from,to\n0,1\n#more\n1,20\n",
        "# source, target\n0,1\n# second batch, by Ann\n1,20\n",
        '# The "big, "old" graph\n#\n0 1\n# next\n%% more of it\n1 20\n',
        "  0    1\n  1   20  \n",
        "0 1\n1\t20\n",
        "%%MatrixMarket matrix coordinate pattern general\n% a note\n\n20 20 2\n0 1\n1 20\n",
    ],
)
def test_edge_lists(read, text, options, ending):
    assert read(text, f"graph.{ending}", **options)[1:] == [(0, 1), (1, 20)]


def test_the_size_of_a_matrix_is_no_entry(read):
    text = "%%MatrixMarket matrix coordinate integer general\r\n3 3 1\r\n1 2 7\r\n"
    assert read(text, "f.mtx")[1:] == [(1, 2, 7)]
    assert read("%%MatrixMarket matrix\n2 2 1\n1 2\n", "f.mtx") == [("column1", "column2"), (1, 2)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("nodes", [(1, 2), ("ann", "bob")])
@pytest.mark.parametrize("data", ["{}", "{'w': 3, 'by': {'name': \"O'Neil\"}}", '{"w": 3}'])
def test_the_attributes_of_an_edge_are_one_cell(read, nodes, data):
    rows = [(*nodes, data), (*nodes[::-1], "{'w': 1, 'x': 2}")]
    assert read("".join("{} {} {}\n".format(*row) for row in rows), "f.edgelist")[1:] == rows


def test_words_between_spaces(read):
    text = 'from to\nann   "bob b"\n# family\n#cy ann\n'
    assert read(text, "f.txt") == [("from", "to"), ("ann", "bob b"), ("#cy", "ann")]
    assert read("Full name\nAnn Lee\n") == [("Full name",), ("Ann Lee",)]
    assert read("Ann Lee\n", "f.txt", columns=["name"]) == [("name",), ("Ann Lee",)]


def test_names(read):
    assert read("# A graph\n# From\tTo\n0\t1\n", "f.txt") == [("From", "To"), (0, 1)]
    assert read("# from,to\nann,bob\n", header=True) == [("from", "to"), ("ann", "bob")]
    assert read("#,name\n1,ann\n") == [("#", "name"), (1, "ann")]
    assert read(",a\n0,x\n1,y\n") == [("column1", "a"), (0, "x"), (1, "y")]
    assert read('"Unit\nPrice",b\n1,\n') == [("Unit\nPrice", "b"), (1, None)]
    assert read("1,,x\n", header=False) == [("column1", "column2", "column3"), (1, None, "x")]


@pytest.mark.parametrize(
    ("text", "message", "options", "rows"),
    [
        ("1,2\n3,4\n", ":1: the first row looks", {"header": False}, [(1, 2), (3, 4)]),
        ("007,x\n", ":1: the first row looks", {"header": False}, [("007", "x")]),
        ("a,b\nb,c\n", "'b' is like a value", {"header": False}, [("a", "b"), ("b", "c")]),
        ("A-1\nA-2\n", "like a value", {"header": False}, [("A-1",), ("A-2",)]),
        (
            "a,b,\nc,d,5\n",
            "column 3 has values",
            {"header": False},
            [("a", "b", None), ("c", "d", 5)],
        ),
        ("u1,admin\nu2,x\n", "like a value", {"header": False}, [("u1", "admin"), ("u2", "x")]),
        ("a,n/a\nb,4\n", "but no name", {"header": False}, [("a", "n/a"), ("b", "4")]),
        ("k,v\nk,v\n", ":2: this row repeats", {"header": False}, [("k", "v")] * 2),
        ("Sales, all\n\nk,v\na,1\nb,2\n", ":3: this row", {"skip": 2}, [("a", 1), ("b", 2)]),
        ("Staff, by floor\nname,team\na,x\n", "below line 1", {"skip": 1}, [("a", "x")]),
        ("k,d\na,31.01.24\n", "a date or a code", {"dates": "dmy"}, [("a", "2024-01-31")]),
        ("k,d\na,15/06/55\n", "the 1900s", {"text": ["d"]}, [("a", "15/06/55")]),
        ("land,2020\nx,5\n", "'2020' is a number", {"header": True}, [("x", 5)]),
        (
            "n,n\n1,2\n",
            "2 columns are named 'n'",
            {"columns": ["a", "b"], "header": True},
            [(1, 2)],
        ),
        ("", "no rows", {"columns": ["a", "b"]}, []),
        ('a,b\nx,5\ny,"1,234"\n', ":3: cannot tell", {"decimal": "."}, [("x", 5), ("y", 1234)]),
        ("a;b\nx;1,234\n", "'1,234' in column b", {"decimal": ","}, [("x", 1.234)]),
        ("a;b\nx;1.234\n", "'1.234' in column b", {"decimal": ","}, [("x", 1234)]),
        ("a\tb\n0,5\t1.234\n", "'1.234' in column b", {"decimal": ","}, [(0.5, 1234)]),
        ('a,b\nx,"1,2"\n', "is a list", {"text": ["b"]}, [("x", "1,2")]),
        (
            "a\n1/1/2024\n1/2/2024\n",
            ":3: cannot",
            {"dates": "mdy"},
            [("2024-01-01",), ("2024-01-02",)],
        ),
        ("a;b\nx;555 123\n", "or a code", {"decimal": "."}, [("x", 555123)]),
        ("a,b;c\nx,y;z\n", "separates", {"separator": ","}, [("x", "y;z")]),
        (
            "name\nDoe, J\nRoe, K\n",
            ":2: the row has",
            {"separator": "|"},
            [("Doe, J",), ("Roe, K",)],
        ),
        ("a,b\n1,2\nthe end\n", ":3: the row has 1 cell,", {"footer": 1}, [(1, 2)]),
        ("a,b\n1,5\n2,6\nTotal,11\n", ":4: the last row", {"footer": 1}, [(1, 5), (2, 6)]),
        ("x,,y\na,b,c\n1,2,3\n1,2,3\n", ":2: this row", {"skip": 1}, [(1, 2, 3)] * 2),
        (
            "n,w\n,kg\nx,1\nx,1\n",
            ":2: this row",
            {"skip": 2, "columns": ["a", "b"]},
            [("x", 1)] * 2,
        ),
        (
            'a,b\n1,"x\ny"\n2,"z\n',
            ":4: a quote is never",
            {"quotes": False, "footer": 2},
            [(1, '"x')],
        ),
        ('a,b\n1,"x" y\n', ":2: a quote is not closed", {"quotes": False}, [(1, '"x" y')]),
        (b"a\nx\n\xe9\n", ":3: this is not UTF-8", {"encoding": "cp1252"}, [("x",), ("é",)]),
        ("a\né\n".encode("utf-16-le"), ":2: this is not", {"encoding": "utf-16-le"}, [("é",)]),
        ("a\nb\n".encode("utf-16-le"), "a NUL", {"encoding": "utf-16-le"}, [("b",)]),
    ],
)
def test_a_message_names_the_option_that_settles_it(read, text, message, options, rows):
    with pytest.raises(DataError, match=re.escape(message)) as raised:
        read(text)
    assert f"({next(iter(options))}=" in raised.value.hint
    assert read(text, **options)[1:] == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2,3\n", ":2: the row has 3 cells, but line 1 has 2"),
        ("a,b\n1,2,3\n4\n", ":2: the row has 3 cells"),
        ('a,b\n"x\ny",1\n\n2\n', ":5: the row has 1 cell,"),
        ("a,b\n" + "1,2\n" * 50_000 + "3\n", ":50002: the row has 1 cell,"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', ":2: a quote is not closed"),
    ],
    ids=range(5),
)
def test_malformed_rows(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_the_last_cell_can_make_a_column_text(read):
    rows = read("code\n" + "12\n" * 100_000 + "007\n")
    assert (rows[1], rows[-1], len(rows)) == (("12",), ("007",), 100_002)


def test_long_cells(read, monkeypatch):
    long = "a line\n" * 100_000
    assert read(f'a,b\n"{long}",1\nx,2\n')[1:] == [(long, 1), ("x", 2)]
    monkeypatch.setattr(decoding, "LONGEST_ROW", 1000)
    with pytest.raises(DataError, match=":2: a row is longer"):
        read("a\n" + "x" * 400_000)


def test_compressed_files(read):
    packed = gzip.compress(b"a\tb\nx,y\t1\n")
    assert read(packed, "DATA.TSV.GZ") == [("a", "b"), ("x,y", 1)]
    for damaged in (packed[:-9], packed[:12] + bytes(20), b"a,b\n"):
        with pytest.raises(DataError, match="cannot read"):
            read(damaged, "data.csv.gz")


def test_a_pipe_is_read_once():
    reader, writer = os.pipe()
    os.write(writer, b"a\n1\n")
    os.close(writer)
    assert list(load_file(f"/dev/fd/{reader}").rows()) == [(1,)]
    os.close(reader)


def test_what_is_no_file(read, tmp_path):
    with pytest.raises(DataError, match="absent.csv: No such file"):
        read(None, "absent.csv")
    with pytest.raises(DataError, match="Is a directory"):
        load_file(tmp_path)
    with pytest.raises(DataError, match=r"\.xls files cannot be read"):
        read("a\n", "old.xls")


@pytest.mark.parametrize(
    "options",
    [{"sep": ","}, {"separator": ",,"}, {"encoding": "hex"}, {"skip": -1}, {"columns": [1]}]
    + [{"encoding": None}, {"skip": 2**70}, {"header": [1]}],
)
def test_bad_options(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        FileOptions.of(**options)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(decoding, "PIECE", 20_000)
    peaks = []
    for count in (10_000, 50_000):
        (tmp_path / "f.csv").write_text("a,b\n" + "1234,some text\n" * count)
        tracemalloc.start()
        with read_file(tmp_path / "f.csv") as table:
            assert sum(len(batch[0]) for batch in table.batches()) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.text('x,;" \n\r').map("<{}>".format)] * 2), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 40),
)
def test_reads_what_the_csv_module_writes(tmp_path_factory, rows, separator, quoting, piece):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("a", "b"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        for module in (decoding, delimited):
            patch.setattr(module, "PIECE", piece)
        options = FileOptions(separator=separator, header=True, quotes=True)
        assert list(load_file(path, options).rows()) == rows


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(*[st.text('x1,;" \t\n\r\u00a0', max_size=3) | st.integers(0, 9)] * 2), max_size=6
    ),
    st.sampled_from(",\t"),
    st.sampled_from([csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_the_size_of_pieces_changes_nothing(tmp_path_factory, rows, separator, quoting, end):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows([("a", "b"), *rows])
    path = tmp_path_factory.getbasetemp() / "bulk.csv"
    path.write_bytes(text.getvalue().encode())
    options = FileOptions(separator=separator, header=True, quotes=True, text=("a", "b"))
    whole = list(load_file(path, options).rows())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "PIECE", 9)
        assert list(load_file(path, options).rows()) == whole


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_no_room_for_the_temporary_file(read, monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(spool, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(DataError, match="(?s)temporary file: No space left.*TMPDIR"):
        read("a\n1\n")
