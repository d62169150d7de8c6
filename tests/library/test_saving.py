import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import deductdb

FORMAT_1 = Path(__file__).with_name("format-1.db")


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def answers(db):
    """Every predicate's rows, with their kinds, and how often an aggregate meets them."""
    found = {}
    for name, arity in db.predicates().items():
        atom = f"`{name}`({', '.join(f'X{n}' for n in range(arity))})"
        found[atom] = measure(db, atom)
    return found


def measure(db, atom):
    db.execute(f"measured(count()) :- {atom}.")
    found = sorted(map(repr, db.query(atom))), list(db.query("measured(N)"))
    db.retract("measured")
    return found


def assert_survives(opened, target, db):
    before = answers(db)
    for _ in range(2):
        db.save()
        assert not db.unsaved
        for view in (db, opened(target)):
            assert {atom: measure(view, atom) for atom in before} == before


@pytest.mark.parametrize(
    "program",
    [
        "e(1, 2). e(1, 2). e(2, 3). e(null, null). e(null, null). t(X, Y) :- e(X, Y).",
        "e(a, b). r(a). r(Y) :- r(X), e(X, Y).",
        "e(a, b, 2). d(a, 0). d(a, 0). d(Y, min(D)) :- d(X, C), e(X, Y, W), D = C + W.",
        "n(1). n(2). s(5). s(5). s(sum(X)) :- n(X). s(sum(X)) :- n(X).",
        "ready. go() :- ready. two(1 + 1).",
        '`a "b" %`("x\\ny\\"", -1.5, 9223372036854775807). 祖先(größe).',
        "p(1). P(X) :- p(X).",
        "p(1, null). n(1). q(X) :- p(_, X), n(X).",
        "range(1, 2, 3). q(X) :- range(X, _, _).",
        "n(1). odd(X) :- % why\n n(X), /* so */ not (X = 2 ; X = 4). :- n(X), X < 0.",
    ],
)
def test_reopening_changes_no_answer(opened, target, program):
    db = opened(target)
    db.execute(program)
    assert_survives(opened, target, db)


def test_sqlite_keeps_every_kind_in_one_column(opened, path):
    db = opened(path)
    db.execute('p(1). p("1"). p("01"). p(2.0). p(null). p(""). p(a). p("A").')
    assert_survives(opened, path, db)


def test_facts_become_ordinary_rows_and_only_absent_ones_are_added(opened, path):
    sql(
        path, "CREATE TABLE p (n INT, t TEXT COLLATE NOCASE); INSERT INTO p VALUES (1,'a'), (1,'a')"
    )
    db = opened(path)
    db.execute('p(1, a). p(1, "A"). p(2, null). p(2, null).')
    assert db.save() == (2, 0)
    assert db.tables() == ["p"] and db.clauses() == []
    db.execute("p(2, null). p(3, c).")
    assert_survives(opened, path, db)
    assert db.delete("p(1, _)") == 3


@pytest.mark.parametrize(
    ("schema", "program"),
    [
        ("", "p(1). P(2)."),
        ("CREATE TABLE P (n)", "p(1)."),
        ("CREATE TABLE p (n, m)", "p(1)."),
        ("CREATE TABLE p (n INTEGER)", 'p("01").'),
        ("CREATE TABLE p (n DATE)", 'p("2024").'),
        ("CREATE TABLE p (n TEXT)", "p(1)."),
        ("CREATE TABLE p (n REAL)", "p(9007199254740993)."),
        ("CREATE TABLE p (n NOT NULL)", "p(null)."),
        ("CREATE TABLE p (n INTEGER PRIMARY KEY)", "p(null)."),
        ("CREATE TABLE p (n NOT NULL ON CONFLICT REPLACE DEFAULT 5)", "p(null)."),
        (
            "CREATE TABLE p (k UNIQUE ON CONFLICT REPLACE, v); INSERT INTO p VALUES (1,1)",
            "p(1, 2).",
        ),
        ("CREATE TABLE p (k COLLATE NOCASE UNIQUE ON CONFLICT IGNORE)", 'p(a). p("A").'),
        ("", "deductdb_rules(1)."),
        ("", "deductdb_meta(X) :- good(X)."),
        ("", "sqlite_master(1)."),
        ("", ":- good(1)."),
        ("", ":- misspelt(1)."),
        ("", "p(X) :- frame(X)."),
        ("", "p(X) :- good(X), not FRAME(X)."),
        ("", "frame(2)."),
        ("", "p(Y) :- good(X), Y = double(X)."),
    ],
)
def test_what_cannot_be_stored_is_refused_and_nothing_is_lost(opened, path, schema, program):
    sql(path, f"CREATE TABLE other (n); {schema}")
    before = path.read_bytes()
    db = opened(path)
    db.register("frame", [1])
    db.function("double")(lambda number: number * 2)
    db.execute(f"good(1). fine(X) :- good(X). {program}")
    clauses = db.clauses()
    with pytest.raises(deductdb.Error):
        db.save()
    assert path.read_bytes() == before
    assert db.unsaved and db.clauses() == clauses


def test_postgres_refuses_what_its_types_cannot_hold(opened, postgres_url):
    for program in ("p(1). p(a).", f"{'long' * 20}(1).", "p(0.5). p(9007199254740993)."):
        db = opened(postgres_url)
        db.execute(program)
        with pytest.raises(deductdb.DataError):
            db.save()
        assert db.tables() == []


def test_facts_for_a_view_or_a_materialized_table_stay_apart_from_it(opened, path):
    sql(path, "CREATE VIEW v AS SELECT 1 AS n")
    db = opened(path)
    db.materialize("X = 1", table="m")
    db.execute("v(2). m(2).")
    assert_survives(opened, path, db)
    db.materialize("X = 3", table="m")
    assert set(opened(path).query("m(X)")) == {(2,), (3,)}


def test_only_save_writes_clauses(opened, path):
    db = opened(path)
    db.execute("n(1). p(X) :- n(X).")
    db.insert("t", [1])
    assert opened(path).tables() == ["t"] and opened(path).clauses() == []


def test_retracted_and_replaced_rules_stay_so(opened, target, tmp_path):
    db = opened(target)
    db.execute("n(1). p(X) :- n(X). q(X) :- n(X). r(X) :- n(X). :- n(2).")
    db.save()
    db = opened(target)
    (tmp_path / "p.dl").write_text("p(Y) :- n(X), Y = X + 1.")
    db.load(tmp_path / "p.dl")
    db.retract("q")
    db.retract(":- n(2).")
    db.execute("r(X) :- n(X).")
    assert db.unsaved and db.save() == (0, 2)
    db = opened(target)
    assert db.predicates() == {"p": 1, "r": 1} and list(db.query("p(X)")) == [(2,)]
    db.load(tmp_path / "p.dl")
    assert not db.unsaved
    db.insert("n", [2])


def test_two_sessions_lose_none_of_each_others_clauses(opened, target):
    first, second = opened(target), opened(target)
    first.execute("n(1). p(X) :- n(X). a(X) :- n(X).")
    second.execute("n(2). n(1). p(Y) :- n(X), Y = -X. b(X) :- n(X).")
    first.save()
    second.save()
    for db in (first, second, opened(target)):
        assert db.predicates() == {"p": 1, "a": 1, "b": 1}
        assert set(db.query("p(X)")) == {(1,), (2,), (-1,), (-2,)}


def test_replacing_what_another_has_changed_is_a_conflict(opened, target, tmp_path):
    first, second, third = opened(target), opened(target), opened(target)
    first.execute("p(X) :- X = 1.")
    first.save()
    (tmp_path / "p.dl").write_text("n(1). p(X) :- X = 2.")
    second.load(tmp_path / "p.dl")
    for _ in range(2):
        with pytest.raises(deductdb.DatabaseError, match="conflict"):
            second.save()
    third.execute("p(X, X) :- X = 3.")
    with pytest.raises(deductdb.ProgramError):
        third.save()
    assert list(first.query("p(X)")) == [(1,)] and first.tables() == []
    second.save(overwrite=True)
    assert list(first.query("p(X)")) == [(2,)]


def test_a_constraint_saved_by_another_holds_at_once(opened, target):
    early, other = opened(target), opened(target)
    early.insert("sale", [1])
    other.execute("customer(1). :- sale(C), not customer(C).")
    other.save()
    with pytest.raises(deductdb.ConstraintError):
        early.insert("sale", [2])
    # An unsaved fact would leave the database broken for everybody else.
    early.execute("customer(2).")
    with pytest.raises(deductdb.ConstraintError):
        early.insert("sale", [2])
    with early.transaction():
        early.insert("sale", [2])
        early.save()
    other.check()


def test_a_save_that_is_rolled_back_leaves_the_clauses_unsaved(opened, target):
    db = opened(target)
    db.execute("n(1). n(2). p(X) :- n(X).")
    with pytest.raises(KeyError), db.transaction():
        db.save()
        db.delete("n(1)")
        assert list(db.query("p(X)")) == [(2,)]
        raise KeyError
    assert db.unsaved and db.tables() == []
    with db.transaction():
        db.retract("p")
        db.execute("p(X) :- n(X), X > 5.")
        db.save()
        db.execute("p(X) :- n(X), X < 2.")
        db.save()
    assert not db.unsaved and list(opened(target).query("p(X)")) == [(1,)]


def test_saving_a_copy(opened, db, path):
    db.insert("n", [1])
    db.execute("n(2). p(X) :- n(X).")
    assert db.save(path) == (1, 1) and not db.unsaved
    assert set(opened(path).query("p(X)")) == set(db.query("p(X)")) == {(1,), (2,)}
    for taken in (path, path / "inside.db"):
        with pytest.raises(deductdb.Error):
            db.save(taken)
    db.execute("q(1). Q(1).")
    with pytest.raises(deductdb.DataError):
        db.save(path.with_name("other.db"))
    assert db.unsaved and list(path.parent.iterdir()) == [path]


def test_format_1_is_still_read(opened, path):
    shutil.copy(FORMAT_1, path)
    db = opened(path)
    assert set(db.query("ancestor(sarah, A)")) == {("cathy",), ("john",), ("ann",)}
    assert list(db.query("generation(ann, G), complete")) == [(3,)]
    with pytest.raises(deductdb.ConstraintError):
        db.insert("parent", [("ann", "sarah")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE deductdb_meta SET value = '3' WHERE key = 'format'", "format 3, which is newer"),
        ("DELETE FROM deductdb_meta", "damaged"),
        ("UPDATE deductdb_rules SET source = 'p(' WHERE number = 2", r"deductdb_rules\[2\]"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused(path, change, message):
    shutil.copy(FORMAT_1, path)
    sql(path, change)
    with pytest.raises(deductdb.Error, match=message):
        deductdb.connect(path)


def test_a_file_upgraded_meanwhile_is_not_written(opened, path):
    shutil.copy(FORMAT_1, path)
    db = opened(path)
    db.execute("p(X) :- X = 1.")
    sql(path, "UPDATE deductdb_meta SET value = '3' WHERE key = 'format'")
    with pytest.raises(deductdb.DatabaseError, match="newer"):
        db.save()


@pytest.mark.parametrize("text", ["p", "p(X) :- e(X)."])
def test_retract_sees_what_another_session_saved(opened, target, text):
    first, second = opened(target), opened(target)
    first.execute("e(1). p(X) :- e(X).")
    first.save()
    assert second.retract(text) == 1
    second.save()
    assert "p" not in first.predicates()
