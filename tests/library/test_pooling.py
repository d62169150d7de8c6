"""`using`: one program for each request's own session."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import deductdb
from deductdb.library import session as session_module

PATHS = "path(A, B) :- edge(a: A, b: B).  path(A, C) :- path(A, B), edge(a: B, b: C)."


@pytest.fixture
def tenant(tmp_path):
    """Makes a database with one edge from 1, and perhaps saved rules."""
    engines = []

    def make(end, columns=("a", "b"), saved=""):
        engines.append(sa.create_engine(f"sqlite:///{tmp_path}/{len(engines)}.db"))
        with deductdb.connect(engines[-1]) as db:
            db.insert("edge", [[{"a": 1, "b": end}[name] for name in columns]], columns)
            db.execute(saved)
            db.save()
        return engines[-1]

    yield make
    for each in engines:
        each.dispose()


@pytest.fixture
def rules(db):
    db.execute(PATHS)
    return db


@pytest.fixture
def plans(monkeypatch):
    made, plan = [], session_module.plan_program
    monkeypatch.setattr(
        session_module, "plan_program", lambda *a, **k: made.append(1) or plan(*a, **k)
    )
    return made


def ask(rules, bind, query="path(1, B)"):
    with Session(bind) as session, rules.using(session) as db:
        return sorted(value for (value,) in db.query(query))


def test_requests_share_a_plan_and_see_their_own_rows(rules, tenant, plans, engine):
    rules.configure(engine=engine)
    bind = tenant(2)
    plans.clear()
    for end in range(3, 7):
        with Session(bind.execution_options(logging_token="x")) as session:
            session.execute(sa.text(f"INSERT INTO edge VALUES (2, {end})"))
            assert sorted(rules.using(session).query("path(1, B)")) == [(2,), (end,)]
    assert ask(rules, bind) == [2]
    assert len(plans) == 1


def test_tenants_keep_their_rows_schemas_and_saved_rules(rules, tenant, engine):
    rules.configure(engine=engine)
    binds = [tenant(2, saved="path(1, B) :- B = 7."), tenant(3, ("b", "a")), tenant(4)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda bind: ask(rules, bind), binds * 10))
    assert found == [[2, 7], [3], [4]] * 10


def test_the_template_s_saved_rules_stay_with_its_database(tenant, opened):
    rules = opened(tenant(2, saved="secret(X) :- X = 1."))
    assert rules.query("secret(1)")
    with pytest.raises(deductdb.ProgramError, match="secret"):
        ask(rules, tenant(3), "secret(X)")


def test_schemas_of_one_postgresql_engine(rules, postgres_url, plans, engine):
    rules.configure(engine=engine)
    bind = sa.create_engine(postgres_url)

    def request(schema):
        session = Session(bind)
        session.execute(sa.text(f"SET LOCAL search_path = {schema}"))
        return session

    def answers():
        found = []
        for schema in ("one", "two"):
            with request(schema) as session, rules.using(session) as db:
                found.append(set(db.query("path(1, B)")))
        return found

    with bind.begin() as connection:
        connection.exec_driver_sql(
            "CREATE SCHEMA one; CREATE TABLE one.edge AS SELECT 1 a, 2 b;"
            "CREATE SCHEMA two; CREATE TABLE two.edge AS SELECT 3 b, 1 a"
        )
    for _ in range(3):
        assert answers() == [{(2,)}, {(3,)}]
    assert len(plans) == 2
    with request("one") as session, deductdb.connect(session) as db:
        db.execute("path(1, B) :- B = 7.")
        db.save()
        session.commit()
    for _ in range(2):
        assert answers() == [{(2,), (7,)}, {(3,)}]
    bind.dispose()


@pytest.mark.parametrize(
    "change",
    [
        lambda db: db.execute("path(1, 9)."),
        lambda db: db.retract("path"),
        lambda db: db.register("edge", [(1, 9)], ["a", "b"]),
        lambda db: db.parameters.update(From=5),
        lambda db: db.configure(max_memory=1, engine="native"),
    ],
)
def test_what_a_request_changes_is_its_own(rules, tenant, change):
    bind, rules.parameters["From"] = tenant(2), 1
    with Session(bind) as session, rules.using(session) as db:
        change(db)
    assert ask(rules, bind, "path($From, B)") == [2]


def test_later_requests_get_the_changed_program(rules, tenant):
    bind = tenant(2)
    assert ask(rules, bind) == [2]
    rules.execute("path(1, 9).")
    assert ask(rules, bind) == [2, 9]


def test_a_finished_request_cannot_reach_the_next(rules, tenant):
    bind = tenant(2)
    with Session(bind) as session:
        with rules.using(session) as first:
            view = first.watch("path(1, B)")
        with rules.using(session) as second:
            pass
        with rules.using(session) as third:
            for call in (view.refresh, second.tables, lambda: second.insert("edge", [(1, 1)])):
                with pytest.raises(deductdb.UsageError, match="closed"):
                    call()
            second.close()
            assert third.query("path(1, 2)")
    gone = weakref.ref(session)
    del session, first, view, call
    gc.collect()
    assert gone() is None


def test_only_sqlalchemy_s_objects_are_taken(rules, path):
    with pytest.raises(deductdb.UsageError, match="Session, Connection or Engine"):
        rules.using(path)


def test_a_scoped_session_plans_with_its_own_tenant_s_rules(tenant, opened, monkeypatch):
    """Another tenant's query comes between the snapshot and the plan."""
    ours, theirs = tenant(2, saved="p(X) :- X = ours."), tenant(3, saved="p(X) :- X = theirs.")
    scoped = scoped_session(sessionmaker(ours))
    db, plan = opened(scoped), session_module.Session.plan

    def other_request():
        scoped(bind=theirs)
        db.query("p(X)")
        scoped.remove()

    def late_plan(*arguments):
        monkeypatch.undo()
        thread = threading.Thread(target=other_request)
        thread.start()
        thread.join()
        return plan(*arguments)

    monkeypatch.setattr(session_module.Session, "plan", late_plan)
    assert "'ours'" in db.to_sql("p(X)")


def test_a_select_is_registered_where_its_table_is_missing(rules, tenant, engine):
    rules.configure(engine=engine)
    edge = sa.Table("edge", sa.MetaData(), sa.Column("a", sa.Integer), sa.Column("b", sa.Integer))
    rules.register("guarded", sa.select(edge).where(edge.c.b < 4))
    binds = [tenant(2), tenant(3), tenant(4)]
    assert [ask(rules, bind, "guarded(1, B)") for bind in binds * 2] == [[2], [3], []] * 2
    assert list(rules.query("X = 1")) == [(1,)]
    with pytest.raises(deductdb.DatabaseError, match="no such table: edge"):
        rules.query("guarded(A, B)")
