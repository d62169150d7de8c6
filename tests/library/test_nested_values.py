"""Lists and records on their way in and out: frames, files, tables, saved rules and proofs."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime

import pytest

import deductdb
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_clause
from tests.support import postgres

NESTED = 'n(1, [1, 2.5, null], {a: "x,\\"", b: [[]]}). n(2, [], {a: null, c: 1}). n(3, null, null).'
ROWS = [
    {"K": 1, "L": [1, 2.5, None], "R": {"a": 'x,"', "b": [[]]}},
    {"K": 2, "L": [], "R": {"a": None, "c": 1}},
    {"K": 3, "L": None, "R": None},
]
AS_STRUCTS = [row | {"R": row["R"] and dict.fromkeys("abc") | row["R"]} for row in ROWS]
AS_TEXT = [(1, "[1,2.5,null]", '{"a":"x,\\"","b":[[]]}'), (2, "[]", '{"a":null,"c":1}')]


@pytest.fixture
def db():
    with deductdb.connect() as opened:
        opened.execute(NESTED)
        yield opened


def by_key(rows):
    return sorted(rows, key=lambda row: row["K"])


def test_typed_frames_get_nested_types(db, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    pytest.importorskip("polars")
    result = db.query("n(K, L, R)")
    assert result.types == ("integer", "list", "record")
    assert by_key(result.to_arrow().to_pylist()) == AS_STRUCTS
    assert by_key(result.to_polars().to_dicts()) == AS_STRUCTS
    result.to_file(tmp_path / "n.parquet")
    assert by_key(parquet.read_table(tmp_path / "n.parquet").to_pylist()) == AS_STRUCTS
    for convert in (deductdb.Result.to_arrow, deductdb.Result.to_polars):
        with pytest.raises(deductdb.DataError, match="column X, which has a number and text"):
            convert(db.query("X = [1, a]"))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_of_lists_can_be_registered_again(db, library):
    pytest.importorskip(library)
    result = db.query("n(K, L, _)")
    db.register("back", getattr(result, f"to_{library.removeprefix('py')}")())
    assert set(db.query("back(K, L)")) == set(result)
    assert list(db.query("back(K, _L), 2.5 in _L")) == [(1,)]


def test_json_gets_nested_values_and_other_files_json_text(db, tmp_path):
    db.query("n(K, L, R)").to_file(tmp_path / "n.json")
    assert json.loads((tmp_path / "n.json").read_text()) == ROWS
    for name in ("n.json", "n.csv", "n.tsv", "n.xlsx"):
        db.query("n(K, L, R), K < 3").to_file(tmp_path / name)
        db.load_file("back", tmp_path / name)
        assert sorted(db.query("back(K, L, R)")) == AS_TEXT
        assert len(db.query("back(K, _L, _R), n(K, parse_json(_L), parse_json(_R))")) == 2


def test_tables_get_json_text(db):
    db.materialize("n(K, L, R), K < 3", table="kept")
    db.insert("given", [(1, [1, 2.5, None], ROWS[0]["R"]), (2, (), ROWS[1]["R"])])
    assert sorted(db.query("kept(K, L, R)")) == sorted(db.query("given(K, L, R)")) == AS_TEXT
    assert db.delete("given", [(2, [], ROWS[1]["R"])]) == 1


def test_a_json_file_of_one_object_is_one_row(db, tmp_path):
    path = tmp_path / "one.json"
    path.write_text("\n" + json.dumps({"name": "a", "in": {"b": [1] * 500_000}}, indent=2))
    db.load_file("one", path)
    assert list(db.query('one(name: N, in: _I), S = length(parse_json(_I)["b"])')) == [
        ("a", 500_000)
    ]
    path.write_text('{\n "a": 1,\n "b": }\n')
    with pytest.raises(deductdb.DataError, match="one.json:3:7: bad JSON"):
        db.load_file("one", path)
    path.write_text('{\n"a": ' + "[" * 100_000 + "]" * 100_000 + "}")
    with pytest.raises(deductdb.DataError, match="nest too deeply"):
        db.load_file("one", path)


def test_saved_facts_and_rules_keep_their_lists(tmp_path):
    with deductdb.connect(tmp_path / "saved.db") as db:
        db.execute(NESTED + "first(H, R['a']) :- n(K, [H | _], R), K not in [2].")
        rows = set(db.query("n(K, L, R)"))
        db.save()
    with deductdb.connect(tmp_path / "saved.db") as db:
        assert set(db.query("n(K, L, R)")) == rows
        assert list(db.query("first(H, A)")) == [(1, 'x,"')]


@pytest.mark.parametrize(
    "text",
    [
        'p([], [1, ["a"]], {"a b": 1, in: [null]}).',
        "p([A, B | T], {z: A + 1, a: T[-1][B]}) :- q([A, B], T), A in T, not B in [1, A].",
        'p((A + 1)[2]) :- in(A), entry(A, _, "list").',
    ],
)
def test_a_clause_prints_as_it_was_written(text):
    assert show_clause(parse_program(text).clauses[0]) == text


@pytest.fixture
def numbers():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("""
            create table e(a integer, b integer, at datetime);
            with recursive n(i) as (select 0 union all select i + 1 from n where i < 20000)
            insert into e select i, i + 1, datetime(i * 60, 'unixepoch') from n;
            create index by_a on e(a);""")
        yield connection


@pytest.mark.parametrize("items", ["[19998, 19999, 19999]", "_L", "$_L"])
@pytest.mark.filterwarnings("error")
def test_in_runs_in_sql_on_an_index_and_binds_goals(numbers, items):
    given = {"_L": {19998, 19999}} if "_L" in items else {}
    query = f"r(A, B), A in {items}"
    expected = [(a, b) for a in (19998, 19999) for b in range(a + 1, 20002)]
    with deductdb.connect(numbers, engine="sql") as db:
        db.execute("r(A, B) :- e(A, B, _). r(A, C) :- r(A, B), e(B, C, _).")
        result = db.query(query, **given)
        assert sorted(result) == expected
        steps = []
        numbers.set_progress_handler(lambda: steps.append(1), 100)
        assert sorted(numbers.execute(db.to_sql(query, **given))) == expected
        assert len(steps) < 50


def test_each_list_parameter_gets_its_own_answer(numbers):
    with deductdb.connect(numbers) as db:
        for items in ([], [5], (5, 7, None), range(3, 3000, 2)):
            expected = {(each,) for each in items if each is not None}
            assert set(db.query("e(A, _, _), A in _L", _L=items)) == expected
            assert len(db.query("e(A, _, _), not A in _L", _L=items)) == 20001 - len(expected)


def test_the_elements_of_a_list_are_read_as_their_column_is(numbers):
    with deductdb.connect(numbers) as db:
        db.register("seen", [(datetime(1970, 1, 1, 0, 1),), (datetime(1970, 1, 2),)])
        assert len(db.query('seen(T), T in ["1970-01-01T00:01", "1970-01-02"]')) == 2
        with pytest.raises(deductdb.Error, match="spells times"):
            db.query('e(A, _, T), T in ["1970-01-01T00:01", "1970-01-01T00:02"]')
        with pytest.raises(deductdb.Error, match="e.a"):
            db.query('e(A, _, _), A in ["1", "2"]')


def test_proofs_show_patterns_as_they_were_written(db):
    db.execute("""
        pair([1, [2, 3]]).
        p(X, V) :- pair([X, L]), L = [_ | T], Y in T, entry({k: Y}, _, V), not X in T.
    """)
    proof = str(db.why("p(1, 3)"))
    for step in ("[2, 3] = [2 | [3]]", "3 in [3]", 'entry({k: 3}, "k", 3)', "not 1 in [3]"):
        assert step in proof
    missing = str(db.why_not("p(2, 3)"))
    assert "pair([2, L])  [fails]" in missing
    assert not any(word in proof + missing for word in ("value_at", "list_length", "range"))


def test_a_million_elements_are_ordinary(db):
    items = tuple(range(1_000_000))
    query = "[_ | _T] = _L, M = append(_T, 0), _L < M, N = count { _X in M }"
    assert list(db.query(query, _L=items)) == [((*items[1:], 0), 1_000_000)]


@pytest.mark.filterwarnings("error")
def test_in_runs_and_exports_on_postgresql():
    with postgres.empty_database() as url, deductdb.connect(url, engine="sql") as db:
        db.insert(
            "t", [(1, "it's", date(2024, 1, 31)), (2, "b", date(2024, 2, 1)), (3, None, None)]
        )
        for test, given, expected in [
            ('_S in ["it\'s", c]', {}, [(1,)]),
            ('not _S in ["it\'s", c]', {}, [(2,), (3,)]),
            ("_D in _L", {"_L": [date(2024, 2, 1), date(2020, 1, 1)]}, [(2,)]),
            ("K in _L", {"_L": []}, []),
            ("K in [1.0, 3, 2.5]", {}, [(1,), (3,)]),
        ]:
            query = f"t(K, _S, _D), {test}"
            assert sorted(db.query(query, **given)) == expected
            with closing(postgres.connect(url)) as plain:
                assert sorted(plain.execute(db.to_sql(query, **given))) == expected
