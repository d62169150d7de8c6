import pickle
import sys
import tracemalloc
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import networkx
import pandas
import polars
import pyarrow
import pytest

import deductdb

BIG = 2**62 + 1


@pytest.fixture(params=["sql", "native"])
def db(request, opened):
    return opened(engine=request.param)


def test_a_result_is_a_sized_set_that_outlives_changes(db):
    db.insert("t", [(1, "a"), (1, "a"), (2, None)])
    result = db.query("t(N, T)")
    db.delete("t(_, _)")
    assert (result.columns, len(result)) == (("N", "T"), 2)
    assert set(result) == set(result) == {(1, "a"), (2, None)}
    assert (2, None) in result
    assert not db.query("t(N, T)")


def test_rows_are_made_as_they_are_read(db):
    db.insert("n", range(1000, 1500))
    assert len(db.query("n(X), n(Y), X < 1002")) == 1000
    tracemalloc.start()
    try:
        rows = sum(1 for _ in db.query("n(X), n(Y)"))
        _, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert rows == 250_000 and most < rows * sys.getsizeof((0, 0))


def test_a_query_with_no_variables_is_true_or_false(db):
    db.execute("p(1).")
    assert [bool(db.query(text)) for text in ("p(1)", "p(2)")] == [True, False]
    assert repr(db.query("p(_)")) == "<Result True>"


def test_repr_and_html_are_short_and_escaped(db):
    db.register("t", [("<script>&",)])
    assert repr(db.query("t(X)")) == "<Result (X), 1 row: [('<script>&',)]>"
    assert "<td>&lt;script&gt;&amp;</td>" in db.query("t(X)")._repr_html_()
    long = db.query("range(X, 0, 5000)")
    assert len(repr(long)) < 100 and long._repr_html_().count("<td>") == 50
    assert "the first 50 of 5,000 rows" in long._repr_html_()


def test_frames_keep_types_and_nulls(db):
    db.register("t", [(1, BIG, 0.5, "a", b"x", True), (2, None, None, None, None, None)])
    result = db.query("t(A, B, C, D, E, F)")
    rows = [dict(zip("ABCDEF", row, strict=True)) for row in result]
    assert result.to_arrow().to_pylist() == rows
    assert result.to_polars().to_dicts() == rows
    assert result.to_arrow().schema.field("B").type == pyarrow.int64()
    assert result.to_polars().schema["B"] == polars.Int64
    frame = result.to_pandas().sort_values("A")
    assert [str(frame[name].dtype) for name in "ABCF"] == ["int64", "Int64", "float64", "boolean"]
    assert frame.iloc[0].tolist() == [1, BIG, 0.5, "a", b"x", True]
    assert frame.iloc[1].isna().tolist() == [False, *[True] * 5]


def test_frames_hold_dates_and_decimals(db):
    row = (date(2024, 2, 29), datetime(2024, 1, 1, 12, tzinfo=UTC), Decimal("19.99"))
    db.register("t", [row, (None, None, None)])
    result = db.query("t(D, T, M)")
    assert set(result) == {row, (None, None, None)}
    assert set(result.to_polars().rows()) == set(result)
    assert {tuple(each.values()) for each in result.to_arrow().to_pylist()} == set(result)
    assert tuple(result.to_pandas().dropna().iloc[0]) == row


@pytest.mark.parametrize("amounts", [["1.00", "300.00", "100.00"], ["3E+5", "0.003", "-3"]])
def test_frames_lose_no_decimal(db, amounts):
    db.register("sale", [None, *map(Decimal, amounts)])
    result = db.query("sale(_A), Third = _A / 3")
    thirds = [third for (third,) in result]
    assert result.to_arrow()["Third"].to_pylist() == thirds
    for given, exact in zip(result.to_polars()["Third"], thirds, strict=True):
        assert given is exact is None or abs(given - exact) < Decimal("1e-34")


@pytest.mark.parametrize("amounts", [["1e-30", "1e30"], ["1e40"], ["1", "Infinity"]])
def test_decimals_that_polars_cannot_hold_are_refused(db, amounts):
    db.register("sale", list(map(Decimal, amounts)))
    with pytest.raises(deductdb.DataError, match="38 digits"):
        db.query("sale(A)").to_polars()


def test_frames_keep_the_zone_of_a_time(db):
    db.register("t", [zoned := time.fromisoformat("09:00+02:00")])
    result = db.query("t(T)")
    assert result.to_pandas()["T"].tolist() == [zoned]
    assert list(result.to_polars()["T"]) == result.to_arrow()["T"].to_pylist() == [str(zoned)]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_frames_keep_nanoseconds(db, zone):
    moments = pandas.to_datetime([1, 1000, None]).tz_localize(zone)
    db.register("t", pandas.DataFrame({"n": [1, 2, 3], "at": moments}))
    result = db.query("t(N, T)")
    for frame in (result.to_pandas(), result.to_arrow(), result.to_polars()):
        frame = frame if isinstance(frame, pandas.DataFrame) else frame.to_pandas()
        assert frame.sort_values("N")["T"].tolist() == moments.tolist()


def test_frames_hold_uuids(db):
    db.register("t", [UUID(int=7)])
    assert db.query("t(U)").to_pandas()["U"].tolist() == [UUID(int=7)]
    assert db.query("t(U)").to_polars()["U"].to_list() == [str(UUID(int=7))]


def test_empty_frames_have_their_columns(db):
    db.register("t", [(1, "a")])
    result = db.query("t(N, T), N > 5")
    assert result.to_pandas().shape == result.to_polars().shape == result.to_arrow().shape == (0, 2)
    assert result.to_pandas()["N"].dtype == "int64"


@pytest.mark.parametrize("values", [[1, "1"], [BIG, 0.5], ["a", b"a"]])
def test_mixed_kinds_are_never_coerced(db, values):
    db.register("t", values)
    result = db.query("t(X)")
    assert set(result.to_pandas()["X"]) == set(values)
    for convert in (result.to_arrow, result.to_polars):
        with pytest.raises(deductdb.DataError, match="column X"):
            convert()


def test_integers_among_floats_become_floats_where_that_is_exact(db):
    db.register("t", [1, 2.5])
    assert db.query("t(X)").to_pandas()["X"].dtype == "float64"
    assert sorted(db.query("t(X)").to_arrow()["X"].to_pylist()) == [1, 2.5]


def test_to_networkx(db):
    db.execute("road(a, b, 1). road(a, b, 2). road(b, c, 3). road(c, null, 4).")
    graph = db.query("road(X, Y, _), Y != null").to_networkx()
    assert type(graph) is networkx.DiGraph and set(graph.edges) == {("a", "b"), ("b", "c")}
    graph = db.query("road(X, Y, Km), Km < 3").to_networkx(source="Y")
    assert sorted(graph.edges(data="Km")) == [("b", "a", 1), ("b", "a", 2)]
    for query in ("road(X, Y, _)", "road(X, _, _)"):
        with pytest.raises(deductdb.Error):
            db.query(query).to_networkx()


def test_to_file(db, tmp_path):
    db.query("range(N, 0, 3)").to_file(tmp_path / "numbers.csv")
    assert sorted(pandas.read_csv(tmp_path / "numbers.csv")["N"]) == [0, 1, 2]


def test_a_missing_package_is_named(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(deductdb.UsageError, match="pip install polars"):
        db.query("X = 1").to_polars()


def test_a_result_can_be_pickled(db):
    result = db.query("range(N, 0, 70000), Half = N / 2")
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.columns, len(copy), set(copy)) == (result.columns, 70000, set(result))
