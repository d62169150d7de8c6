"""The strata of random dependency graphs, against networkx."""

from random import Random

import networkx
import pytest

from deductdb.analysis.strata import stratify


@pytest.mark.parametrize("seed", range(5))
def test_strata_are_the_strong_components_in_order(seed):
    rng = Random(seed)
    for size in range(1, 40):
        names = [f"p{number}" for number in range(size)]
        reads = {name: rng.choices(names, k=rng.randrange(4)) for name in names}
        groups = [stratum.names for stratum in stratify(reads)]
        expected = networkx.strongly_connected_components(networkx.DiGraph(reads))
        assert sorted(map(sorted, groups)) == sorted(map(sorted, expected))
        place = {name: index for index, group in enumerate(groups) for name in group}
        assert all(place[other] <= place[name] for name in reads for other in reads[name])


def test_a_long_ring_is_one_stratum():
    reads = {f"p{number}": [f"p{(number + 1) % 5000}"] for number in range(5000)}
    assert [stratum.names for stratum in stratify(reads)] == [tuple(reads)]
