"""Empty databases on the server that `.ci/mariadb` starts."""

import os
import uuid
from contextlib import contextmanager

import pytest
from sqlalchemy import NullPool, create_engine


@contextmanager
def empty_database():
    server = os.environ.get("DEDUCTDB_TEST_MARIADB")
    if not server:
        pytest.skip("there is no MariaDB server: run the tests under .ci/mariadb")
    name = f"test_{uuid.uuid4().hex}"
    with create_engine(server, poolclass=NullPool).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield f"{server}/{name}"
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name}")
