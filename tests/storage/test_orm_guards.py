"""A registered class or select gives what the Session would."""

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import deductdb


class Base(orm.DeclarativeBase):
    pass


class Doc(Base):
    __tablename__ = "doc"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)


def filled(url, ids):
    bind = sa.create_engine(url, poolclass=sa.NullPool)
    Base.metadata.create_all(bind)
    with bind.begin() as connection:
        connection.execute(sa.insert(Doc), [{"id": each} for each in ids])
    return bind


@pytest.fixture
def bind(target):
    return filled(target if isinstance(target, str) else f"sqlite:///{target}", [1, 2, 3])


def ids(db):
    return sorted(each for (each,) in db.query("d(I)"))


SOURCES = {
    "class": lambda session: Doc,
    "alias": lambda session: orm.aliased(Doc),
    "entity": lambda session: sa.select(Doc),
    "column": lambda session: sa.select(Doc.id).where(Doc.id > 0),
    "subquery": lambda session: sa.select(Doc.id).subquery(),
    "union": lambda session: sa.union(sa.select(Doc.id), sa.select(Doc.id)),
    "query": lambda session: session.query(Doc),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_hook_filters_each_query_anew(bind, source, engine):
    with orm.Session(bind) as session, deductdb.connect(session, engine=engine) as db:
        db.register("d", SOURCES[source](session), ["n"])
        assert ids(db) == [1, 2, 3]

        @sa.event.listens_for(session, "do_orm_execute")
        def only_the_tenants(state):
            tenant = session.info["tenant"]
            mine = orm.with_loader_criteria(Doc, lambda c: c.id == tenant, include_aliases=True)
            state.statement = state.statement.options(mine)

        for session.info["tenant"] in (1, 2, 1):
            assert ids(db) == [session.info["tenant"]]
        assert not session.in_transaction()


def test_a_selects_own_criteria_and_callable_parameters(bind):
    least = [2]
    criteria = orm.with_loader_criteria(
        Doc, Doc.id >= sa.bindparam("n", callable_=lambda: least[0])
    )
    with deductdb.connect(bind) as db:
        db.register("d", sa.select(Doc).options(criteria))
        assert ids(db) == [2, 3]
        least[0] = 3
        assert ids(db) == [3]


@pytest.mark.parametrize("source", [Doc, Doc.__table__], ids=["class", "table"])
def test_binds(bind, tmp_path, source, engine):
    elsewhere = filled(f"sqlite:///{tmp_path / 'other.db'}", [3, 7])
    with orm.Session(bind, binds={Doc: elsewhere}) as session:
        db = deductdb.connect(session, engine=engine)
        db.register("d", source)
        assert ids(db) == [3, 7]
        session.add(Doc(id=8))
        assert ids(db) == [3, 7, 8]
        assert list(db.query("d(I), doc(I)")) == [(3,)]


@pytest.mark.parametrize("place", ["engine", "connection", "statement", "hook"])
def test_schema_translate_map(postgres_url, place):
    bind, options = filled(postgres_url, [1]), {"schema_translate_map": {None: "acme"}}
    with bind.begin() as connection:
        connection.exec_driver_sql("CREATE SCHEMA acme; CREATE TABLE acme.doc AS SELECT 2 AS id")
    with orm.Session(bind.execution_options(**options) if place == "engine" else bind) as session:
        db = deductdb.connect(session)
        db.register(
            "d", sa.select(Doc).execution_options(**options if place == "statement" else {})
        )
        if place == "connection":
            assert ids(db) == [1]
            session.connection(execution_options=options)
        elif place == "hook":
            sa.event.listen(
                session, "do_orm_execute", lambda s: s.update_execution_options(**options)
            )
        assert ids(db) == [2]


def test_a_hook_that_supplies_rows_is_refused(bind):
    with orm.Session(bind) as session, deductdb.connect(session) as db:
        db.register("d", Doc)
        sa.event.listen(session, "do_orm_execute", lambda s: s.invoke_statement().freeze()())
        with pytest.raises(deductdb.UsageError, match="supplies this select's rows"):
            ids(db)


def test_settings_made_when_a_transaction_begins(postgres_url):
    bind = filled(postgres_url, [1, 2])
    with bind.begin() as connection:
        connection.exec_driver_sql(
            "CREATE VIEW d AS SELECT id FROM doc"
            " WHERE id::text = coalesce(current_setting('app.tenant', true), id::text)"
        )
    with orm.Session(bind) as session:

        @sa.event.listens_for(session, "after_begin")
        def set_tenant(session, transaction, connection):
            connection.exec_driver_sql("SET LOCAL app.tenant = 9")

        db = deductdb.connect(session)
        assert ids(db) == []
        db.insert("doc", [9])
        assert (ids(db), session.in_transaction()) == ([9], False)
