"""The lines that `--stats` shows of a run on a cluster."""

from collections.abc import Iterator, Sequence

from deductdb.analysis.hints import counted
from deductdb.execution.cluster.requests import Traffic

_MOST_ROUNDS_SHOWN = 40


def sent(traffic: Traffic) -> str:
    return f"{counted(traffic.tuples, 'tuple')} and {counted(traffic.size, 'byte')} sent"


def on_sites(count: int) -> str:
    return f"on {counted(count, 'site')}"


def shares(sizes: Sequence[int]) -> list[str]:
    return [f"{size / max(sum(sizes), 1):.0%}" for size in sizes]


def round_lines(rounds: Sequence[Traffic]) -> Iterator[str]:
    is_cut = len(rounds) > _MOST_ROUNDS_SHOWN
    for number, traffic in enumerate(rounds[: _MOST_ROUNDS_SHOWN - is_cut], 1):
        yield f"  round {number}: {sent(traffic)}"
    if is_cut:
        rest = sum(rounds[_MOST_ROUNDS_SHOWN - 1 :], Traffic())
        yield f"  rounds {_MOST_ROUNDS_SHOWN} to {len(rounds)}: {sent(rest)}"


def site_lines(addresses: Sequence[str], sizes: Sequence[int]) -> Iterator[str]:
    for number, (address, size, share) in enumerate(
        zip(addresses, sizes, shares(sizes), strict=True), 1
    ):
        yield f"  site {number} ({address}): {counted(size, 'row')}, a share of {share}"
