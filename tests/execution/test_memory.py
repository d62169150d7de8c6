import pytest

from deductdb.execution import memory

GIB = 2**30


@pytest.mark.parametrize("limit", [None, GIB // 4, 2 * GIB, 64 * GIB])
def test_the_quick_test_never_promises_more_than_the_guard(monkeypatch, limit):
    monkeypatch.setattr(memory, "_container_limit", lambda: limit)
    assert not memory.has_ample_room(max(memory.MemoryGuard().room(), 0) + GIB // 2)
