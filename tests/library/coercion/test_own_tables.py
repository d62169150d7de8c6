"""Text that stands for a number or a date never misleads on the tables that deductdb makes."""

from datetime import date, datetime

import pytest

import deductdb
from tests.support.statements import sql


def test_a_numeral_is_refused_where_the_rows_hold_only_numbers(opened, target):
    db = opened(target)
    db.insert("banned", [(5,)])
    db.execute("barred(U) :- banned(U).")
    for ask in (db.query, db.delete):
        with pytest.raises(deductdb.DataError, match="holds numbers"):
            ask("banned(U)", U="5")
    with pytest.raises(deductdb.DataError, match="holds numbers"):
        db.query("not barred(U)", U="5")
    with pytest.raises(deductdb.DataError, match="holds numbers"):
        db.delete("banned", [("5",)])
    assert not db.query("not barred(U)", U=5)


@pytest.mark.parametrize(
    "query", ["banned(@)", "not barred(@)", "banned(U), U > @", "banned(U), U in [@]"]
)
@pytest.mark.parametrize(
    ("held", "written", "message"), [(5, '"5"', "holds numbers"), ("5", "5", "holds text")]
)
def test_a_constant_of_the_other_kind_is_refused(opened, target, query, held, written, message):
    db = opened(target)
    db.insert("banned", [(held,)])
    db.execute("barred(U) :- banned(U).")
    with pytest.raises(deductdb.ProgramError, match=message):
        db.query(query.replace("@", written))


def test_a_number_is_refused_where_the_rows_hold_only_numerals(opened, target):
    db = opened(target)
    db.insert("banned", [("5",)])
    with pytest.raises(deductdb.DataError, match="holds text"):
        db.query("not banned(U)", U=5)
    with pytest.raises(deductdb.DataError, match="holds text"):
        db.delete("banned", [(5,)])


def test_an_untyped_column_is_checked_once_it_has_rows(opened, path):
    sql(path, "CREATE TABLE banned (id)")
    db = opened(path)
    assert not db.query('banned("5")')
    db.insert("banned", [(5,)])
    with pytest.raises(deductdb.ProgramError, match="holds numbers"):
        db.query('banned("5")')
    db.insert("banned", [("6",)])
    assert not db.query('banned("5")') and not db.query("banned(6)")


def test_untyped_numbers_are_not_joined_with_numerals(opened, path):
    db = opened(path)
    db.insert("ids", [(5,)])
    db.insert("codes", [("5",)])
    db.insert("names", [("ann",)])
    db.register("listed", [5])
    for query in ("ids(X), codes(X)", "ids(X), not codes(X)", "listed(X), codes(Y), X < Y"):
        with pytest.raises(deductdb.ProgramError, match="text never equals a number"):
            db.query(query)
    assert db.query("ids(X), codes(to_text(X))") and len(db.query("ids(X) ; codes(X)")) == 2
    assert not db.query("ids(X), names(X)") and not db.query("names(5)")


def test_an_untyped_column_takes_a_numeral_while_it_holds_text(opened, path):
    db = opened(path)
    db.insert("banned", [(5,), ("6",)])
    assert db.query("banned(U)", U="6")
    assert db.delete("banned", [("6",)]) == 1
    with pytest.raises(deductdb.DataError, match="holds numbers"):
        db.query("banned(U)", U="5")


@pytest.mark.parametrize(
    ("query", "more"),
    [('D < "tomorrow"', {}), ("D < E", {"E": "1/2/2023"}), ("early(D)", {})],
)
def test_text_that_is_no_date_is_not_ordered_against_a_date(opened, path, query, more):
    db = opened(path)
    db.execute('day("2024-01-01").  early(D) :- day(D), D < "31.01.2023".')
    with pytest.raises(deductdb.Error, match="dates"):
        db.query(query, D=date(2024, 1, 1), **more)
    assert db.query('D < "2024-02", D > E', D=date(2024, 1, 1), E="2023-12-31")


def test_a_time_in_the_other_spelling_is_not_compared_as_text(opened, path):
    db = opened(path)
    db.insert("event", [(datetime(2024, 1, 1, 12),)])
    for query, more in [('A > "2024-01-01T11:00"', {}), ("A > B", {"B": "2024-01-01T11:00"})]:
        with pytest.raises(deductdb.DataError, match="spells times"):
            db.query(f"event(A), {query}", **more)
    for bound in (datetime(2024, 1, 1, 11), "2024-01-01 11:00"):
        assert db.query("event(A), A > B", B=bound)


def test_an_imported_column_of_numbers_and_words_is_not_ordered(opened, target, tmp_path):
    (file := tmp_path / "scores.csv").write_text("id,score\n1,9\n2,10\n3,n/a\n")
    with pytest.warns(UserWarning, match="n/a"):
        opened(target).import_file("raw", file)
    db = opened(target)
    db.import_file("clean", file, null=["n/a"])
    db.import_file("words", file, text=["score"])
    db.execute(" ".join(f"top_{t}(max(S)) :- {t}(_, S)." for t in ("raw", "clean", "words")))
    for query in ("top_raw(S)", 'raw(_, S), S > "9"'):
        with pytest.raises(deductdb.ProgramError, match="imported as text"):
            db.query(query)
    assert list(db.query('raw(Id, "n/a")')) == [(3,)]
    assert list(db.query("top_clean(S), top_words(W)")) == [(10, "n/a")]


def test_a_files_times_are_not_compared_with_the_other_spelling(opened, path, tmp_path):
    (file := tmp_path / "log.csv").write_text("id,at\n1,2024-01-01T10:00:00\n")
    (db := opened(path)).load_file("log", file)
    with pytest.raises(deductdb.DataError, match="spells times"):
        db.query('log(_, A), A < "2024-01-01 11:00"')
    assert db.query('log(_, A), A < "2024-01-01T11:00"')
    assert db.query("log(_, A), A < B", B=datetime(2024, 1, 1, 11))


@pytest.mark.parametrize(
    ("held", "misspelled", "bound"),
    [
        *[("2024-03-01", text, "2024-02") for text in ("01/02/2024", "1.2.24", "2024/02/01")],
        *[("2024-03-01", text, "2024") for text in ("2024-2-1", "Feb 1, 2024", "20240201")],
        ("2024-03-01 10:00", "1 Feb 2024", "2024-03-01 09"),
        *[("10:15", text, "09:30") for text in ("9:30", "01:00 PM", "9am")],
        ("10/b", None, "1/a"),
    ],
)
def test_iso_text_is_not_ordered_against_another_spelling(opened, target, held, misspelled, bound):
    db = opened(target)
    db.insert("stored", [(held,), ("n/a",)])
    db.register("given", [(held,)])
    for name in ("stored", "given"):
        assert (held,) in db.query(f'{name}(A), A > "{bound}"')
        if misspelled:
            assert not db.query(f'{name}("{misspelled}")')
            for query, more in [(f'A > "{misspelled}"', {}), ("A > B", {"B": misspelled})]:
                with pytest.raises(deductdb.DataError, match=f'spells (dates|times) "{held}"'):
                    db.query(f"{name}(A), {query}", **more)
