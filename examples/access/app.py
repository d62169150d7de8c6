"""A wiki in FastAPI that keeps its data in SQLAlchemy models, and its access policy in access.dl.

pip install fastapi httpx aiosqlite greenlet
"""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Query, Request
from pydantic import Field
from sqlalchemy import ForeignKey, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import deductdb


class Base(DeclarativeBase):
    pass


class Principal(Base):
    __tablename__ = "principal"
    name: Mapped[str] = mapped_column(primary_key=True)


class Membership(Base):
    __tablename__ = "membership"
    member: Mapped[str] = mapped_column(ForeignKey("principal.name"), primary_key=True)
    group: Mapped[str] = mapped_column(ForeignKey("principal.name"), primary_key=True)


class Page(Base):
    __tablename__ = "page"
    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    parent: Mapped[int | None] = mapped_column(ForeignKey("page.id"), index=True)


class Policy(Base):
    __tablename__ = "policy"
    principal: Mapped[str] = mapped_column(ForeignKey("principal.name"), primary_key=True)
    page: Mapped[int] = mapped_column(ForeignKey("page.id"), primary_key=True)
    role: Mapped[str] = mapped_column(primary_key=True)
    effect: Mapped[str]


def add_sample_rows(session):
    memberships = [("ada", "engineers"), ("ben", "contractors"), ("contractors", "engineers")]
    names = ["ada", "ben", "engineers", "contractors"]
    session.add_all(Principal(name=name) for name in names)
    session.add_all(Membership(member=member, group=group) for member, group in memberships)
    session.add_all(
        [
            Page(id=1, title="Engineering"),
            Page(id=2, title="Runbooks", parent=1),
            Page(id=3, title="Security", parent=1),
            Page(id=4, title="Incidents", parent=3),
            Policy(principal="engineers", page=1, role="viewer", effect="grant"),
            Policy(principal="ada", page=3, role="editor", effect="grant"),
            Policy(principal="contractors", page=3, role="viewer", effect="deny"),
        ]
    )


@asynccontextmanager
async def lifespan(app):
    """Makes a sample database, and reads the rules once."""
    with TemporaryDirectory() as folder:
        engine = create_async_engine(f"sqlite+aiosqlite:///{folder}/wiki.db")
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with AsyncSession(engine) as session, session.begin():
            add_sample_rows(session)
        async with deductdb.connect_async(engine) as rules:
            await rules.load(Path(__file__).with_name("access.dl"))
            app.state.engine, app.state.rules = engine, rules
            yield
        await engine.dispose()


async def request_session(request: Request):
    async with AsyncSession(request.app.state.engine, expire_on_commit=False) as session:
        yield session


Session = Annotated[AsyncSession, Depends(request_session)]


async def request_rules(request: Request, session: Session):
    async with request.app.state.rules.using(session) as db:
        yield db


Rules = Annotated[deductdb.AsyncDatabase, Depends(request_rules)]
# A real application would take the user from its login, not from a header.
User = Annotated[str, Header(alias="X-User")]
PageId = Annotated[int, Field(ge=1, lt=2**31)]

app = FastAPI(lifespan=lifespan)


async def require(db, who, action, page):
    if not await db.query("may(Who, Action, Page)", Who=who, Action=action, Page=page):
        raise HTTPException(403, f"{who} may not {action} page {page}")


@app.get("/pages/{page}")
async def read_page(page: PageId, who: User, session: Session, db: Rules):
    await require(db, who, "read", page)
    return (await session.get_one(Page, page)).title


@app.get("/pages")
async def list_pages(
    who: User,
    session: Session,
    db: Rules,
    offset: Annotated[int, Query(ge=0, le=10_000)] = 0,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
):
    """The rules become a subquery, so the database filters, sorts and pages in one statement."""
    allowed = await db.select("may(_Who, read, Page)", _Who=who)
    titles = select(Page.title).where(Page.id.in_(allowed)).order_by(Page.title, Page.id)
    return (await session.scalars(titles.offset(offset).limit(limit))).all()


@app.post("/pages/{parent}", status_code=201)
async def add_page(
    parent: PageId, title: Annotated[str, Body(embed=True)], who: User, session: Session, db: Rules
):
    """The rules see the new page before it is committed. A refusal rolls it back."""
    session.add(page := Page(title=title, parent=parent))
    await session.flush()
    await require(db, who, "write", page.id)
    await session.commit()
    return page.id


@asynccontextmanager
async def client_in_process():
    from httpx import ASGITransport, AsyncClient

    client = AsyncClient(transport=ASGITransport(app), base_url="http://localhost")
    async with lifespan(app), client:
        yield client


async def main():
    async with client_in_process() as client:
        for who, method, path, body in [
            ("ada", "GET", "/pages/4", None),
            ("ben", "GET", "/pages/4", None),
            ("ben", "POST", "/pages/3", {"title": "Backdoors"}),
            ("ada", "POST", "/pages/3", {"title": "Audits"}),
            ("ada", "GET", "/pages?limit=3", None),
            ("ben", "GET", "/pages?limit=3", None),
        ]:
            response = await client.request(method, path, json=body, headers={"X-User": who})
            print(who, method, path, response.status_code, response.text)


if __name__ == "__main__":
    asyncio.run(main())
