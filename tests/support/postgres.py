"""Empty databases on the server that `.ci/postgres` starts."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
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


@contextmanager
def standby_of(url):
    """A hot standby on loopback. Gives its URL, and a function that waits for it to catch up."""
    primary = make_url(url)
    with connect(url) as connection:
        [(programs,)] = connection.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    standby = primary.set(port=port).render_as_string(hide_password=False)
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.

    def run(program, *arguments):
        command = [f"{programs}/{program}", "--pgdata", f"{folder}/data", *arguments]
        environment = {"PGPASSWORD": primary.password, "LC_ALL": "C"}
        subprocess.run(command, check=True, user=user, cwd="/", env=environment, timeout=120)

    def catch_up():
        with connect(url) as first, connect(standby) as second:
            [(position,)] = first.execute("SELECT pg_current_wal_flush_lsn()::text")
            deadline, test = time.monotonic() + 60, "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
            while not second.execute(test, [position]).fetchone()[0]:
                assert time.monotonic() < deadline
                time.sleep(0.01)

    with tempfile.TemporaryDirectory(prefix="deductdb-standby-") as folder:
        if user:
            shutil.chown(folder, user)
        source = f"host={primary.host} port={primary.port} user={primary.username}"
        run(
            "pg_basebackup", "-d", source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"
        )
        options = f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories=''"
        run(
            "pg_ctl", "start", "--silent", "--log", f"{folder}/log", "-o", f"{options} -c fsync=off"
        )
        try:
            yield standby, catch_up
        finally:
            run("pg_ctl", "stop", "--silent", "--mode", "immediate")
