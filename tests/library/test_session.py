import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import deductdb
from deductdb.library import plans, session
from deductdb.library.rules import clauses

ANCESTOR = "ancestor(D, A) :- parent(D, A). ancestor(D, A) :- parent(D, P), ancestor(P, A)."


@pytest.fixture
def planned(monkeypatch):
    """The plans that are made."""
    made, plan_program = [], session.plan_program

    def recording(*arguments, **options):
        made.append(plan_program(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(session, "plan_program", recording)
    return made


def test_importing_is_cheap_and_a_small_query_needs_no_compiler():
    script = """if True:
        import sys, deductdb
        assert not {"sqlalchemy", "lark"} & set(sys.modules)
        db = deductdb.connect()
        db.execute("p(1).")
        assert list(db.query("p(X)")) == [(1,)]
        assert not {"llvmlite", "numpy", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_parameters_are_values(db):
    tricky = "x\"). q(1). %'; DROP TABLE t; --"
    db.insert("t", [(tricky, 1), ("x", 2), (None, 3)])
    assert list(db.query("t(K, V)", K=tricky)) == [(tricky, 1)]
    assert list(db.query("t(K, V)", K=None)) == [(None, 3)]
    assert list(db.query("t(_K, V)", _K="x")) == [(2,)]


def test_rules_may_come_before_what_they_use(db):
    db.execute(ANCESTOR)
    with pytest.raises(deductdb.ProgramError, match="parent"):
        db.query("ancestor(a, A)")
    db.execute("parent(a, b). parent(b, c).")
    assert set(db.query("ancestor(a, A)")) == {("b",), ("c",)}


def test_a_faulty_rule_blocks_only_the_queries_that_need_it(db):
    db.execute("a(1). b(X) :- later(X). :- a(2).")
    assert list(db.query("a(X)")) == [(1,)] and db.insert("other", [1]) == 1
    with pytest.raises(deductdb.ProgramError, match="later"):
        db.validate()


@pytest.mark.parametrize(
    "bad",
    [
        "p(1, 2).",
        "r(X) :- p(Y).",
        "p(X) :- base(X), not top(X).",
        "top(X, Y) :- p(X), p(Y).",
        "r(X) :- top(X, X).",
        "total(max(X)) :- p(X).",
        "p(X) :- base(X), not (middle(X), X > 1).",
        "?- unknown(X).",
        "?- p(X), Y = 1 / (X - 1).",
        "p(",
    ],
)
def test_a_bad_text_adds_nothing(db, bad):
    for clause in ("p(1).", "middle(X) :- p(X).", "top(X) :- middle(X).", "total(sum(X)) :- p(X)."):
        db.execute(clause)
    before = db.clauses()
    with pytest.raises(deductdb.Error):
        db.execute(f"p(2). base(1). {bad}")
    assert db.clauses() == before
    assert list(db.query("top(X)")) == [(1,)]


def test_a_cycle_through_an_old_negation_is_refused(db):
    db.execute("a(X) :- n(X), not b(X). b(X) :- c(X).")
    with pytest.raises(deductdb.ProgramError):
        db.execute("c(X) :- a(X).")
    db.retract("b")
    db.execute("c(X) :- a(X). n(1). b(2).")
    assert list(db.query("c(X)")) == [(1,)]


def test_an_earlier_predicate_still_hides_a_built_in(db):
    db.execute("range(a, b).")
    db.execute("p(X) :- range(X, _).")
    assert list(db.query("p(X)")) == [("a",)]


@pytest.mark.parametrize(
    "pattern",
    [
        "p({0}).",
        "p(X) :- q{0}(X), not r(X).",
        "p{1}(X) :- p{0}(X), not r(X).",
        "p{0}(X) :- p{1}(X), not r(X).",
        "p(X) :- p(Y), e{0}(Y, X).",
    ],
)
def test_each_execute_checks_only_a_few_clauses(db, monkeypatch, pattern):
    sizes = []
    monkeypatch.setattr(clauses, "check_clauses", lambda each: sizes.append(len(each.clauses)))
    for number in range(200):
        db.execute(pattern.format(number, number + 1))
    assert len(sizes) == 200 and max(sizes) <= 3


def test_a_text_gives_the_results_of_its_queries(db):
    first, second = db.execute("?- p(X). p(1). ?- p(2).")
    assert list(first) == [(1,)] and not second


def test_adding_a_rule_again_doubles_no_total(db):
    db.execute("n(1). n(2). total(sum(X)) :- n(X).")
    db.execute("total(sum(X))  :-  n(X).")
    assert list(db.query("total(T)")) == [(3,)]


def test_load_replaces_rules_and_what_the_file_gave_before(db, tmp_path):
    file = tmp_path / "rules.dl"
    db.execute("n(1). p(X) :- n(X). other(X) :- n(X).")
    file.write_text("n(2). p(Y) :- n(X), Y = X * 10. gone(X) :- n(X). :- n(2).")
    db.load(file)
    assert set(db.query("p(X)")) == {(10,), (20,)}

    file.write_text("n(3). p(X, X) :- n(X).")
    db.load(str(file))
    assert set(db.query("p(X, _)")) == {(1,), (3,)}
    assert db.predicates() == {"n": 1, "p": 2, "other": 1}
    db.check()

    file.write_text("n(4). p(X) :- n(Y).")
    with pytest.raises(deductdb.ProgramError, match="rules.dl:1"):
        db.load(file)
    assert set(db.query("p(X, _)")) == {(1,), (3,)}


def test_retract(db):
    db.execute("n(1). n(2). p(X) :- n(X). p(Y) :- n(X), Y = -X.")
    assert db.retract("n(1.0). p(Y):-n(X),Y = -X.") == 2
    assert list(db.query("p(X)")) == [(2,)]
    with pytest.raises(deductdb.UsageError, match="no such clause"):
        db.retract("n(2). n(7).")
    assert db.retract("p") == 1
    assert db.predicates() == {"n": 1}


def test_a_repeated_query_reuses_its_plan_and_sees_new_rows(opened, path, planned):
    db = opened(path)
    db.insert("parent", [("a", "b"), ("b", "c")])
    db.execute(ANCESTOR)
    assert set(db.query("ancestor(_D, A)", _D="a")) == {("b",), ("c",)}
    opened(path).insert("parent", [("c", "d")])
    assert set(db.query("ancestor(_D, A)", _D="b")) == {("c",), ("d",)}
    assert len(planned) == 1


def test_repeated_writes_reuse_the_plans_of_constraints_and_deletes(db, planned):
    db.insert("t", [1])
    db.execute(":- t(0).")
    for number in (2, 3, 4):
        db.insert("t", [number])
        assert db.delete("t(N)", N=number) == 1
    assert len(planned) == 2
    db.execute(":- t(5).")
    with pytest.raises(deductdb.ConstraintError):
        db.insert("t", [5])


def test_a_plan_is_made_again_when_what_it_rests_on_changes(opened, path):
    db = opened(path)
    db.insert("t", [(1, 2)], ["a", "b"])
    assert list(db.query("t(a: X)")) == [(1,)]
    other = sqlite3.connect(path)
    other.executescript("DROP TABLE t; CREATE TABLE t (b, a); INSERT INTO t VALUES (3, 4)")
    other.close()
    assert list(db.query("t(a: X)")) == [(4,)]
    db.execute("t(5, 6).")
    assert set(db.query("t(a: X)")) == {(4,), (6,)}
    db.retract("t")
    db.register("t", [{"a": 7}])
    assert list(db.query("t(a: X)")) == [(7,)]
    db.unregister("t")
    assert list(db.query("t(a: X)")) == [(4,)]


def test_a_plan_is_made_again_when_a_table_has_grown(db, planned, monkeypatch):
    monkeypatch.setattr(plans, "_SECONDS_BETWEEN_SIZE_CHECKS", 0)
    for size in (10, 10, 1000):
        db.insert("t", range(size))
        db.query("t(X)")
    assert [plan.tables["t"].size for plan in planned] == [10, 1020]


def test_only_the_latest_plans_are_kept(db, planned, monkeypatch):
    monkeypatch.setattr(plans, "_CAPACITY", 2)
    for number in (1, 2, 1, 3, 1, 2):
        assert list(db.query(f"X = {number}")) == [(number,)]
    assert len(planned) == 4


def test_options_for_one_query_or_for_all(db):
    db.execute(f"parent(1, 2). parent(2, 3). parent(3, 4). {ANCESTOR}")

    def derived(**options):
        stats = db.query("ancestor(D, A)", stats=True, **options).stats
        return sum(step.derived for step in stats.steps)

    seminaive = derived(strategy="seminaive")
    assert derived(strategy="naive") > seminaive
    db.configure(strategy="naive")
    assert derived() > seminaive


def test_explain(db):
    db.execute(f"parent(1, 2). parent(2, 3). {ANCESTOR}")
    plain = db.explain("ancestor(D, A)", closure="itc", engine="sql")
    assert "ITC" in plain and "sql" in plain.lower()
    assert db.explain("ancestor(D, A)", stats=True).count("round") > plain.count("round")
    for drawing in ("dot", "graph"):
        assert db.explain("ancestor(D, A)", format=drawing, D=1).startswith("digraph")


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_functions(opened, engine):
    db = opened(engine=engine)
    db.execute(
        "n(2). n(0).\nhalf(Y) :- n(X), X > 0, Y = invert(X).\nall(Y) :- n(X), Y = invert(X)."
    )

    @db.function
    def invert(number):
        return 1 / number

    assert list(db.query("half(Y)")) == [(0.5,)]
    with pytest.raises(deductdb.EvaluationError, match="<text>:3") as raised:
        db.query("all(Y)")
    causes = [raised.value]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    assert isinstance(causes[-1], ZeroDivisionError)

    db.function(name="invert")(lambda number: -number)
    assert list(db.query("half(Y)")) == [(-2,)]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda db: deductdb.connect(42),
        lambda db: deductdb.connect(engin="sql"),
        lambda db: deductdb.connect(progress=True),
        lambda db: db.configure(engine="fast"),
        lambda db: db.execute(b"p(1)."),
        lambda db: db.load(None),
        lambda db: db.load("a\0b"),
        lambda db: db.load("missing.dl"),
        lambda db: db.load("missing.dl", dialect="prolog"),
        lambda db: db.add("p(1)."),
        lambda db: db.query(["p(X)"]),
        lambda db: db.query("p(X)", X=[object()]),
        lambda db: db.query("p(X)", X=2**64),
        lambda db: db.query("p(X)", Y=1),
        lambda db: db.query("p(X)", magic=[]),
        lambda db: db.ask("p(X)", [1]),
        lambda db: db.explain("p(X)", format="svg"),
        lambda db: db.explain(3),
        lambda db: db.to_sql([]),
        lambda db: db.function(3),
        lambda db: db.function(lambda x: x),
        lambda db: db.register("", [(1,)]),
        lambda db: db.register("r", 3),
        lambda db: db.insert(None, [(1,)]),
        lambda db: db.import_file("t", 3),
        lambda db: db.delete(3),
        lambda db: db.materialize("p(X)"),
        lambda db: db.retract(None),
        lambda db: db.clauses([]),
        lambda db: db.run_plan("p"),
        lambda db: db.unregister("p"),
        lambda db: deductdb.connect(readonly="no"),
        lambda db: db.materialize("p", replace="no"),
        lambda db: db.to_sql("p(X)", dialect=["sqlite"]),
        lambda db: db.import_file("t", "\ud800"),
        lambda db: db.insert("t", [1], ["\ud800"]),
    ],
)
def test_misuse_raises_our_own_errors(db, misuse):
    db.execute("p(1).")
    with pytest.raises(deductdb.Error):
        misuse(db)


def test_a_closed_database(db):
    [result] = db.execute("p(1). ?- p(X).")
    db.close()
    assert list(result) == [(1,)]
    for use in (
        db.save,
        db.check,
        db.tables,
        lambda: db.execute("p(2)."),
        lambda: db.query("p(X)"),
    ):
        with pytest.raises(deductdb.UsageError, match="closed"):
            use()


def test_a_bound_query_is_exported_even_where_its_magic_sets_cannot_be(db):
    db.insert("e", [(1, 2), (2, 3), (3, 4)])
    db.execute(
        "r(X, Y) :- e(X, Y). r(X, Z) :- r(X, Y), e(Y, Z)."
        "s(X, Y) :- e(X, Y). s(X, Z) :- s(X, Y), r(Y, Z)."
    )
    query = "s(1, Z)"
    with closing(sqlite3.connect(":memory:")) as plain:
        plain.execute("CREATE TABLE e (column1, column2)")
        plain.executemany("INSERT INTO e VALUES (?, ?)", list(db.query("e(A, B)")))
        assert set(plain.execute(db.to_sql(query))) == {(2,), (3,), (4,)}


def test_validate_rejects_a_recursion_that_a_query_would(db):
    db.execute("e(1, 2, 3). d(X, Y, min(W)) :- e(X, Y, W).")
    db.execute("d(X, Z, min(B + A)) :- d(X, Y, A), e(Y, Z, B).")
    db.validate()
    db.execute("d(X, Z, min(B - A)) :- d(X, Y, A), e(Y, Z, B).")
    with pytest.raises(deductdb.ProgramError, match="still improving"):
        db.validate()
