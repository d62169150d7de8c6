"""A spool gives back what it was given, from memory and from its file."""

import pytest

from deductdb import spool


@pytest.mark.parametrize("in_memory", [0, 5000, 10**9])
def test_reads_can_interleave_with_each_other_and_with_writes(in_memory, monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", in_memory)
    batches = [[list(range(size)), "x" * size] for size in (0, 1000, 5000, 3, 70_000)]
    kept = spool.Spool()
    for batch in batches:
        kept.append(batch)
        assert list(kept.batches())[-1] == batch
    assert list(kept.batches()) == batches
    assert list(map(list, zip(kept.column(0), kept.column(-1), strict=True))) == batches
