"""`connect_async` on a real event loop, with each async driver."""

import asyncio
import inspect
from contextlib import asynccontextmanager
from datetime import date
from decimal import Decimal
from functools import wraps

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, with_loader_criteria

import deductdb

PATHS = "path(A, B) :- edge(A, B).  path(A, C) :- path(A, B), edge(B, C)."
ENDLESS = "n(_A), n(_B), n(_C), n(_D), _A * _B + _C * _D = -1"


class Base(DeclarativeBase):
    pass


class Edge(Base):
    __tablename__ = "edge"
    a: Mapped[int] = mapped_column(primary_key=True)
    b: Mapped[int] = mapped_column(primary_key=True)


def on_a_loop(test):
    @wraps(test)
    def run(*arguments, **keywords):
        asyncio.run(test(*arguments, **keywords))

    return run


@pytest.fixture(params=["aiosqlite", "aiosqlite in memory", "psycopg", "asyncpg"])
def url(request, path):
    if request.param.startswith("aiosqlite"):
        return "sqlite+aiosqlite://" + ("" if "memory" in request.param else f"/{path}")
    return request.getfixturevalue("postgres_url").replace("psycopg", request.param)


@asynccontextmanager
async def filled(url, **options):
    pool = create_async_engine(url, **options)
    try:
        async with pool.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
            await connection.execute(sa.text("INSERT INTO edge VALUES (1, 2), (2, 3)"))
        yield pool
    finally:
        await pool.dispose()


@pytest.mark.parametrize(
    ("blocking", "awaited"),
    [(deductdb.Database, deductdb.AsyncDatabase), (deductdb.View, deductdb.AsyncView)],
)
def test_every_call_has_its_counterpart(blocking, awaited):
    calls = {name for name in dir(blocking) if name[0] != "_" and not name.endswith("_fork")}
    assert calls <= set(dir(awaited))
    assert inspect.iscoroutinefunction(awaited.close)


@on_a_loop
async def test_a_session_s_uncommitted_rows_are_seen(url, engine):
    async with filled(url) as pool, AsyncSession(pool) as session:
        db = await deductdb.connect_async(session, engine=engine)
        await db.execute(PATHS)
        assert not session.in_transaction()
        session.add(Edge(a=3, b=4))
        assert sorted(await db.query("path(1, B)")) == [(2,), (3,), (4,)]
        assert (await session.scalars(await db.select("path(3, B)"))).all() == [4]
        assert await db.insert("edge", [(4, 5)]) == 1
        await session.rollback()
        assert sorted(await db.query("path(1, B)")) == [(2,), (3,)]
        await db.close()


@on_a_loop
async def test_a_write_joins_a_transaction_that_has_run_nothing(url):
    async with filled(url) as pool, pool.connect() as connection:
        db = await deductdb.connect_async(connection)
        await connection.begin()
        await db.insert("edge", [(4, 5)])
        await connection.rollback()
        assert not await db.query("edge(4, 5)")


@on_a_loop
async def test_the_orm_s_guards_hold(url):
    async with filled(url) as pool, AsyncSession(pool) as session:

        @sa.event.listens_for(session.sync_session, "do_orm_execute")
        def hide(state):
            state.statement = state.statement.options(with_loader_criteria(Edge, Edge.a != 1))

        async with deductdb.connect_async(session) as db:
            await db.register("shown", Edge)
            assert list(await db.query("shown(A, B)")) == [(2, 3)]


@on_a_loop
async def test_writes_and_values(url, engine):
    row = (-1, 0.1, "it's 5%s \\'; --$a$", b"\0\xff", date(2024, 2, 29).isoformat(), None)
    async with filled(url) as pool, deductdb.connect_async(pool, engine=engine) as db:
        await db.insert("t", [row])
        assert list(await db.query("t(A, B, C, D, E, F)", C=row[2])) == [row]
        await db.insert("typed", [(date(2024, 2, 29), Decimal("1.5"), True)])
        assert await db.query("typed($Day, 1.5, true)", Day=date(2024, 2, 29))
        await db.execute(f"{PATHS}  :- path(A, A).")
        assert await db.unsaved and (await db.save()).rules == 3
        await db.track("edge")
        for wrong in [(3, 1), (1, 2)]:
            with pytest.raises(deductdb.ConstraintError):
                await db.insert("edge", [wrong])
        assert await db.materialize("path(A, B)", "paths") == 3
        assert "edge(2, 3)" in str(await db.why("path(1, 3)"))
        assert len(await db.query("path(A, B)", strategy="naive")) == 3
        assert await db.delete("edge(1, _)") == 1
        with pytest.raises(deductdb.EvaluationError, match="zero"):
            await db.query("edge(A, _), X = 1 / (A - 2)")


@on_a_loop
async def test_transactions_belong_to_their_task(url):
    async with filled(url) as pool, deductdb.connect_async(pool) as db:
        begun = asyncio.Event()

        async def outsider():
            await begun.wait()
            assert not db.in_transaction
            return len(await db.query("edge(A, B)"))

        other = asyncio.create_task(outsider())
        with pytest.raises(KeyError):
            async with db.transaction():
                await asyncio.gather(*(db.insert("edge", [(n, n)]) for n in range(3)))
                begun.set()
                assert db.in_transaction and len(await db.query("edge(A, B)")) == 5
                raise KeyError
        assert await other == 2
        async with db.transaction():
            await db.insert("edge", [(8, 9)])
            with pytest.raises(KeyError):
                async with db.transaction():
                    await db.insert("edge", [(9, 9)])
                    raise KeyError
        assert list(await db.query("edge(A, 9)")) == [(8,)]


@on_a_loop
async def test_many_tasks_share_a_database(url):
    async with filled(url) as pool, deductdb.connect_async(pool) as db:
        await db.execute(PATHS)
        results = await asyncio.gather(*(db.query("path(A, B)", A=n % 3) for n in range(45)))
        assert list(map(len, results)) == [0, 2, 1] * 15


async def cancel_while_ticking(db):
    """The query would take hours, so the loop's turns show that it is not blocked."""
    task = asyncio.create_task(db.query(ENDLESS))
    for _ in range(60):
        await asyncio.sleep(0.01)
    assert not task.done()
    while not task.done():
        task.cancel()
        await asyncio.sleep(0.001)
    assert task.cancelled()


@on_a_loop
async def test_cancelling_stops_the_query_and_spares_the_transaction(url, engine):
    async with filled(url) as pool, AsyncSession(pool) as session:
        db = await deductdb.connect_async(session, engine=engine)
        session.add(Edge(a=3, b=4))
        await db.insert("n", range(2000))
        await db.query("n(1)")
        await cancel_while_ticking(db)
        assert await db.query("edge(3, 4)")
        await session.commit()
        assert await session.scalar(sa.text("SELECT count(*) FROM edge")) == 3


@on_a_loop
async def test_a_path_or_a_url(target, engine):
    async with deductdb.connect_async(target, engine=engine) as db:
        await db.insert("n", range(2000))
        await cancel_while_ticking(db)
        assert await db.query("n(7)")
    with pytest.raises(deductdb.UsageError, match="closed"):
        await db.query("n(7)")


@on_a_loop
async def test_a_url_with_an_async_driver(url):
    async with deductdb.connect_async(url) as db:
        db.function(abs, name="size")
        await db.insert("n", [-2])
        assert list(await db.query("n(_N), S = size(_N)")) == [(2,)]


@on_a_loop
async def test_a_cancelled_write_is_rolled_back(path):
    async with deductdb.connect_async(path) as db:
        await db.insert("n", [0])
        loop = asyncio.get_running_loop()

        async def cancel():
            task.cancel()
            await asyncio.sleep(0.01)

        def rows():
            yield from range(5000)
            asyncio.run_coroutine_threadsafe(cancel(), loop).result()

        task = asyncio.create_task(db.insert("n", rows()))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(await db.query("n(N)")) == 1


@on_a_loop
async def test_waiting_for_the_pool_can_be_cancelled(path):
    options = {"poolclass": sa.AsyncAdaptedQueuePool, "max_overflow": 0, "pool_timeout": 1e6}
    async with filled(f"sqlite+aiosqlite:///{path}", pool_size=1, **options) as pool:
        db = await deductdb.connect_async(pool)
        async with pool.connect():
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(db.query("edge(1, 2)"), 0.1)
        assert await db.query("edge(1, 2)")


@on_a_loop
async def test_views(url):
    async with filled(url) as pool, deductdb.connect_async(pool) as db:
        await db.execute(PATHS)
        heard = []

        async def hear(change):
            heard.append((list(change.added), len(await db.query("edge(A, B)"))))

        async with db.watch("path(1, B)") as view:
            unsubscribe = await view.subscribe(hear)
            async with db.transaction():
                await db.insert("edge", [(3, 4)])
            await unsubscribe()
            await db.insert("edge", [(4, 5)])
            assert heard == [([(4,)], 3)]
            assert list((await view.refresh()).added) == [(5,)]
            assert (view.columns, len(await view.result())) == (("B",), 4)


@on_a_loop
async def test_a_view_of_a_tracked_table(url):
    async with filled(url) as pool, deductdb.connect_async(pool) as db:
        await db.track("edge")
        await db.execute(PATHS)
        await db.materialize("path(A, B)", "paths", live=True)
        view = await db.watch("path(1, B)")
        for end in (4, 5):
            async with pool.begin() as connection:
                await connection.execute(sa.insert(Edge).values(a=3, b=end))
            assert list((await view.refresh()).added) == [(end,)]
        await db.insert("edge", [(5, 6)])
        assert await db.query("paths(1, 6)")


@on_a_loop
async def test_an_engine_with_a_database_for_each_thread_is_refused():
    bind = sa.create_engine("sqlite://", poolclass=sa.SingletonThreadPool)
    with pytest.raises(deductdb.UsageError, match="each thread"):
        await deductdb.connect_async(bind)


@on_a_loop
async def test_connect_inside_run_sync(url, engine):
    def work(session):
        session.add(Edge(a=3, b=4))
        with deductdb.connect(session, engine=engine) as db:
            db.execute(PATHS)
            db.insert("edge", [(4, 5)])
            return len(db.query("path(1, B)"))

    async with filled(url) as pool, AsyncSession(pool) as session:
        assert await session.run_sync(work) == 4
        with pytest.raises(deductdb.UsageError) as raised:
            deductdb.connect(session)
        assert "connect_async" in raised.value.hint


@pytest.mark.parametrize("url", ["psycopg", "asyncpg"], indirect=True)
@on_a_loop
async def test_concurrent_requests_see_only_their_own_session(url):
    async with filled(url) as pool, deductdb.connect_async(pool) as rules:
        await rules.execute(PATHS)

        async def request(number):
            async with AsyncSession(pool) as session, rules.using(session) as db:
                session.add(Edge(a=3, b=number))
                return list(await db.query("path(3, B)"))

        for _ in range(2):
            found = await asyncio.gather(*map(request, range(10, 16)))
            assert found == [[(number,)] for number in range(10, 16)]


@pytest.mark.parametrize("url", ["psycopg", "asyncpg"], indirect=True)
@on_a_loop
async def test_a_refused_login_names_no_password(url):
    with pytest.raises(deductdb.DatabaseError, match="authentication") as raised:
        await deductdb.connect_async(sa.make_url(url).set(password="hunter2"))
    assert "hunter2" not in str(raised.value)
