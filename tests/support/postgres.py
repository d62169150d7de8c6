"""Empty databases on the server that `.ci/postgres` starts."""

import os
import uuid
from contextlib import contextmanager

import pytest
from sqlalchemy import make_url


def connect(url, **options):
    """A psycopg connection, for a URL in SQLAlchemy's form."""
    import psycopg

    return psycopg.connect(url.replace("+psycopg", "", 1), **options)


@contextmanager
def empty_database(options=""):
    server = os.environ.get("DEDUCTDB_TEST_POSTGRES")
    if not server:
        pytest.skip("there is no PostgreSQL server: run the tests under .ci/postgres")
    name = f"test_{uuid.uuid4().hex}"
    with connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url():
    with empty_database() as url:
        yield url
