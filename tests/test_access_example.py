"""The FastAPI application of examples/access, called in process."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from examples.access.app import client_in_process


@pytest.fixture
def call():
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        client = loop.run(stack.enter_async_context(client_in_process()))
        yield lambda who, method, path, **body: loop.run(
            client.request(method, path, json=body or None, headers={"X-User": who})
        )
        loop.run(stack.aclose())


def test_a_check(call):
    assert call("ada", "GET", "/pages/4").json() == "Incidents"
    for who, page in [("ben", 4), ("ada", 99), ("ada' OR 1 --", 4)]:
        assert call(who, "GET", f"/pages/{page}").status_code == 403
    assert call("ada", "GET", f"/pages/{2**70}").status_code == 422


def test_a_sorted_page(call):
    assert call("ada", "GET", "/pages?offset=1&limit=2").json() == ["Incidents", "Runbooks"]
    assert call("ben", "GET", "/pages").json() == ["Engineering", "Runbooks"]


def test_a_write_is_kept_only_if_it_is_allowed(call):
    for who, parent in [("ben", 3), ("ada", 1), ("ada", 99)]:
        assert call(who, "POST", f"/pages/{parent}", title="Aardvark").status_code == 403
    assert call("ada", "POST", "/pages/4", title="Audits").status_code == 201
    assert call("ada", "GET", "/pages?limit=1").json() == ["Audits"]
    assert call("ben", "GET", "/pages?limit=1").json() == ["Engineering"]
