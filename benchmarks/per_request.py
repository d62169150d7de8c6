"""What one access check costs a request that has a Session of its own.

python -m benchmarks.per_request [--url URL] [--requests N]
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import deductdb
from benchmarks.applications.__main__ import filled
from benchmarks.applications.scenario import TableData
from benchmarks.measure import agreed, hardware, print_table

RULES = Path(__file__).resolve().parents[1] / "examples" / "access" / "access.dl"
CHECK = "may(Who, read, Page)"
PEOPLE, GROUPS, PAGES = 1000, 20, 5000
SHARED = "a shared Database, with no session"


def tables() -> dict[str, TableData]:
    people, groups = [f"p{n}" for n in range(PEOPLE)], [f"g{n}" for n in range(GROUPS)]
    return {
        "principal": TableData("name text", ["name"], [(name,) for name in people + groups]),
        "membership": TableData(
            'member text, "group" text',
            ["member"],
            [(name, groups[n % GROUPS]) for n, name in enumerate(people)],
        ),
        "page": TableData(
            "id integer, parent integer", ["id"], [(n, n // 5 or None) for n in range(1, PAGES)]
        ),
        "policy": TableData(
            "principal text, page integer, role text, effect text",
            ["principal, page"],
            [(name, 1 + n % 4, "viewer", "grant") for n, name in enumerate(groups)],
        ),
    }


async def measure(url: sqlalchemy.URL, requests: int) -> dict[str, float]:
    engine = sqlalchemy.create_engine(url)
    driver = "sqlite+aiosqlite" if engine.name == "sqlite" else "postgresql+psycopg"
    async_engine = create_async_engine(url.set(drivername=driver))

    async def shared(parameters):
        return rules.query(CHECK, **parameters)

    async def using(parameters):
        with Session(engine) as session, rules.using(session) as db:
            return db.query(CHECK, **parameters)

    async def awaited(parameters):
        async with AsyncSession(async_engine) as session, async_rules.using(session) as db:
            return await db.query(CHECK, **parameters)

    async def connecting(parameters):
        with Session(engine) as session, deductdb.connect(session) as db:
            db.load(RULES)
            return db.query(CHECK, **parameters)

    contenders = {
        "using(session)": using,
        "using(session), async": awaited,
        "connect(session) and load": connecting,
        SHARED: shared,
    }
    medians, answers = {}, {}
    with filled(engine, tables()), deductdb.connect(engine) as rules:
        async with deductdb.connect_async(async_engine) as async_rules:
            rules.load(RULES)
            await async_rules.load(RULES)
            for name, request in contenders.items():
                seconds, answers[name] = [], []
                for number in range(requests):
                    parameters = {"Who": f"p{number % PEOPLE}", "Page": 1 + number * 37 % PAGES}
                    start = time.perf_counter()
                    answers[name].append(list(await request(parameters)))
                    seconds.append(time.perf_counter() - start)
                medians[name] = statistics.median(seconds)
    await async_engine.dispose()
    engine.dispose()
    agreed(answers)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", help="an empty database; by default, a new SQLite file")
    parser.add_argument("--requests", type=int, default=300)
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = sqlalchemy.make_url(settings.url or f"sqlite:///{folder}/wiki.db")
        medians = asyncio.run(measure(url, settings.requests))
    print(hardware(), end="\n\n")
    rows = [[name, seconds * 1e3, seconds / medians[SHARED]] for name, seconds in medians.items()]
    print_table("One check", ["Each request uses", "Median ms", "Times shared"], rows)


if __name__ == "__main__":
    main()
