"""Files that the rules can read, but perhaps not as they were meant."""

import re

import pytest

import deductdb
from deductdb import ProgramError


@pytest.fixture
def db():
    with deductdb.connect() as db:
        yield db


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return saved


@pytest.mark.parametrize("text", ["ann,bob\ncy,dan\n", "Ann Lee;Oslo\nBo Ek;Rome\n", "ann,bob\n"])
def test_a_first_row_that_nothing_sets_apart_is_never_lost_in_silence(db, saved, text):
    for read in (db.load_file, db.import_file):
        with pytest.warns(UserWarning, match="(?s):1: the first row .*--no-header"):
            read(read.__name__, saved(text))
    for header in (True, False):
        db.load_file("t", saved(text), header=header)
        assert len(db.query("t(X, Y)")) == text.count("\n") - header


@pytest.mark.filterwarnings("ignore:.*the first row")
@pytest.mark.parametrize("header", ["von,nach", "子,親", "foo,bar"])
def test_unusual_names_are_still_a_header(db, saved, header):
    db.load_file("t", saved(f"{header}\nmint,tea\n"))
    assert list(db.query("t(X, Y)")) == [("mint", "tea")]


@pytest.mark.filterwarnings("ignore:.*the first row")
def test_a_table_confirms_the_header(db, saved):
    db.insert("t", [("dill", "fish")], ["herb", "dish"])
    assert db.import_file("t", saved("herb,dish\nmint,tea\n")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "alice,owner\nbob,viewer\n",
        "main,init\n" + "parse_args,read_file\n" * 30,
        "root,admin\nu1,g1\n",
        "ann,parent\ncy,son\n",
        "ann,Bob\ncy,dan\n",
        "herb,dish\nmint,tea\nsage,tea\n",
    ],
)
def test_a_header_with_little_to_show_gets_a_warning(read, text):
    with pytest.warns(UserWarning, match="(?s):1: the first row .*--no-header"):
        assert len(read(text)) == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "gut,alt\nann,3\n",
        "X,Y\nann,bob\n",
        "Herb,Dish\n" + "".join(f"{herb},tea\n" for herb in "abcdefghij"),
        "synset,hypernym\n" + "".join(f"dog.n.{n},canine.n.2\n" for n in range(10)),
    ],
)
def test_a_header_that_stands_out_gets_no_warning(db, saved, text, recwarn):
    db.load_file("t", saved(text))
    assert len(db.query("t(X, Y)")) == text.count("\n") - 1 and not recwarn


def test_a_word_among_numbers(read, recwarn):
    text = "k,cost,code\na,1.5,007\nb,n/a,x\nc,2,12\n"
    assert [row[1] for row in read(text, null=["n/a"])[1:]] == [1.5, None, 2]
    assert read(text, text=["cost"])[1] == ("a", "1.5", "007")
    assert not recwarn
    with pytest.warns(UserWarning, match="(?s):3: column cost is text.*--null n/a"):
        assert read(text)[1] == ("a", "1.5", "007")


@pytest.mark.parametrize(
    ("first", "second"),
    [("9", stray) for stray in ("n/a", "$5", "-€1.50", "12 %", "(5.00)")]
    + [("31/01/2024", stray) for stray in ("n/a", "01/31/2024", "31/02/2024")]
    + [("2024-05-01T09:00Z", "2024-05-01T10:00")],
)
def test_a_column_that_one_cell_made_text_is_not_ordered(db, saved, first, second):
    path = saved(f"name,v\na,{first}\nb,{second}\n")
    with pytest.warns(UserWarning, match=re.escape(f"because of '{second}'")) as caught:
        db.load_file("t", path, header=True)
    assert ("--null" in str(caught[0].message)) == (second == "n/a")
    assert set(db.query("t(_, V)")) == {(first,), (second,)}
    db.execute("most(max(V)) :- t(_, V). copy(V) :- t(_, V).")
    for query in ("t(_, V), V > 100", "t(_, 9)", "most(V)", "copy(A), copy(B), A < B"):
        with pytest.raises(ProgramError, match=":3: column v is text"):
            db.query(query)
    db.load_file("t", path, header=True, text=["v"])
    assert list(db.query("most(V)")) == [(max(first, second),)]


def test_the_words_true_and_false(db, saved):
    db.load_file("t", saved("name,active\na,TRUE\nb,FALSE\n"), header=True)
    with pytest.raises(ProgramError, match='as in "TRUE"'):
        db.query("t(N, true)")
    assert list(db.query('t(N, "TRUE")')) == [("a",)]


def test_json_dates_that_are_not_iso_are_not_ordered(db, tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text('{"on": "31/01/2024"}\n{"on": "01/02/2024"}\n')
    db.load_file("t", path)
    with pytest.raises(ProgramError, match="not dates"):
        db.query('t(D), D > "2024-01-15"')
    db.load_file("t", path, text=["on"])
    assert list(db.query('t(D), D > "1"')) == [("31/01/2024",)]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
@pytest.mark.parametrize("time", ["9:30", "9:30:05", "01:05 PM", "100:00"])
def test_times_that_do_not_sort_as_text_are_not_ordered(db, tmp_path, name, time):
    def load(*times, **options):
        row = "1,{}\n" if name == "t.csv" else '{{"id": 1, "at": "{}"}}\n'
        (tmp_path / name).write_text(
            "id,at\n" * (name == "t.csv") + "".join(map(row.format, times))
        )
        db.load_file("t", tmp_path / name, **options)

    load("10:15", "n/a", time)
    assert db.query(f't(_, "{time}")')
    with pytest.raises(ProgramError, match=f"(?s)times such as '{time}'.*--text at"):
        db.query('t(_, T), T < "10:00"')
    load("10:15", time, text=["at"])
    assert db.query('t(_, T), T > "10:00"')
    load("10:15", "09:30")
    assert list(db.query('t(_, T), T < "10:00"')) == [("09:30",)]


def test_a_first_edge_in_capitals_is_not_dropped_in_silence(db, tmp_path):
    (tmp_path / "e.csv").write_text("Root,Animal\nanimal,dog\nanimal,cat\n")
    with pytest.warns(UserWarning, match="Root, Animal"):
        db.load_file("e", tmp_path / "e.csv")
