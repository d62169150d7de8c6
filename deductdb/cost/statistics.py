"""What the planner knows of a relation, and how that is inferred from a sample of its rows."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import field
from random import Random

from deductdb.analysis.catalog import Table
from deductdb.immutable import immutable

SAMPLE_ROWS = 400
_MOST_COMMON = 8
_TIMES_TO_BE_COMMON = 4


@immutable
class Distribution:
    """The values of a column or a variable.

    They are drawn from a *domain*, the stored column that they first came from. Selections and
    joins lower `distinct`, and leave the domain as it is.
    """

    distinct: float
    domain: float
    spread: float
    """Two values of the domain are equal one time in `spread`. Skew makes it less than `domain`."""
    common: Mapping[Hashable, float] = field(default_factory=dict)
    """The share of the rows that each frequent value has. Null is one of these."""

    @staticmethod
    def uniform(distinct: float) -> "Distribution":
        distinct = max(distinct, 1)
        return Distribution(distinct, distinct, distinct)

    @staticmethod
    def single(value: Hashable) -> "Distribution":
        return Distribution(1, 1, 1, {value: 1})

    def at_most(self, distinct: float) -> "Distribution":
        if distinct >= self.distinct:
            return self
        return Distribution(max(distinct, 1), self.domain, self.spread, self.common)

    def selectivity(self, other: "Distribution") -> float:
        """The chance that a value of this equals one of the other.

        Where both have been narrowed, the narrower is taken to lie within the wider. Rules mostly
        join what belongs together, and an estimate that is too low does the more harm.
        """
        if self.domain <= 1 < other.domain:
            return other.selectivity(self)
        if other.domain <= 1 and other.common:
            value = next(iter(other.common))
            return 1 / max(self.spread, other.spread) if value is None else self._share(value)
        coverage = self.distinct / self.domain
        if other.domain > 1:
            coverage = max(coverage, other.distinct / other.domain)
        return 1 / max(max(self.spread, other.spread) * coverage, 1)

    def _share(self, value: Hashable) -> float:
        if value in self.common:
            return self.common[value]
        rest = max(1 - sum(self.common.values()), 1 / SAMPLE_ROWS)
        return rest / max(self.distinct - len(self.common), 1)


@immutable
class Statistics:
    rows: float
    columns: tuple[Distribution, ...]
    indexed: Collection[int] = ()
    """The columns by which rows can be looked up without building an index first."""


Profiler = Callable[[Table, Sequence[int]], Mapping[int, Distribution]]
"""Gives the distributions of some columns of a table, as far as they can be had cheaply."""


def table_statistics(table: Table, known: Mapping[int, Distribution]) -> Statistics:
    rows = max(table.size, 1)
    # People index the columns that tell rows apart.
    guesses = (rows ** (0.8 if column.indexed else 0.6) for column in table.columns)
    columns = (known.get(place) or Distribution.uniform(n) for place, n in enumerate(guesses))
    indexed = {place for place, column in enumerate(table.columns) if column.indexed}
    return Statistics(rows, tuple(columns), indexed)


def roughly(rows: float) -> int:
    """An estimate to two digits, as it is shown."""
    return round(float(f"{rows:.2g}"))


def sample_places(rows: int) -> Sequence[int]:
    """Which of so many rows to sample, in order. They are the same each time, and so are plans."""
    return (
        range(rows) if rows <= SAMPLE_ROWS else sorted(Random(0).sample(range(rows), SAMPLE_ROWS))
    )


def from_sample(sample: Iterable[Hashable], rows: float) -> Distribution:
    """For a column of so many rows. Distinct values are counted by Haas and Stokes's Duj1."""
    counts = Counter(sample)
    size = counts.total()
    rows = max(rows, size)
    whole = rows == size
    common = {
        value: count / size
        for value, count in counts.most_common(_MOST_COMMON)
        if whole or count >= _TIMES_TO_BE_COMMON
    }
    filled = size - counts.pop(None, 0)
    if not filled:
        return Distribution(1, 1, max(rows, 1), common)
    # Duj1 takes values to be about equally frequent, so the common ones are counted apart.
    rare = [count for value, count in counts.items() if value not in common]
    singles = rare.count(1)
    distinct: float = len(counts) - len(rare)
    if rare:
        distinct += sum(rare) * len(rare) / (sum(rare) - singles + singles * size / rows)
    # The share of the sample's pairs that are equal, and the chance of drawing one row twice.
    pairs = sum(count * (count - 1) for count in counts.values()) / max(filled * (filled - 1), 1)
    spread = min(1 / (pairs + size / (rows * filled)), distinct)
    return Distribution(distinct, distinct, max(spread, 1) * size / filled, common)


def from_group_sizes(sizes: Sequence[int], rows: float) -> Distribution:
    """For a column of so many rows, from how many share the value of each of a few sampled rows."""
    distinct = max(rows * sum(1 / size for size in sizes) / len(sizes), 1)
    return Distribution(distinct, distinct, max(rows * len(sizes) / sum(sizes), 1))
