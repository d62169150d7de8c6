"""How a relation is partitioned over workers, and the operator that partitions it otherwise."""

import zlib
from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from deductdb.algebra.plan import Define
from deductdb.immutable import immutable
from deductdb.values.names import generated

GRAINS = (10, 6, 0)
"""The values that `Partitioning.grain` takes, the best first."""


@immutable
class Partitioning:
    """Which workers hold a row.

    `hashed`: the one that owns the values of `columns`. `copied`: all. `gathered`: the first.
    `dealt`: any one.
    """

    kind: Literal["hashed", "copied", "gathered", "dealt"]
    columns: tuple[int, ...] = ()
    grain: int = 0
    """Each 2 ** grain neighbouring values have one owner, which keeps bitmaps dense."""
    hot: frozenset[int] = frozenset()
    """The keys of values that have too many rows for one owner."""
    spread: tuple[int, ...] = ()
    """The columns by which rows with a hot value are hashed. With none, all workers get those."""
    index: int | None = None
    """If set, the copy is a set that is stored as its own index on this column."""

    @property
    def repeats_rows(self) -> bool:
        return self.kind == "copied" or bool(self.hot and not self.spread)


COPIED, GATHERED, DEALT = Partitioning("copied"), Partitioning("gathered"), Partitioning("dealt")

Copy = tuple[str, Partitioning]
"""A relation, as it is partitioned in one way."""

Duplicates = Literal["dropped", "kept", "absent", "harmless"]
"""What a worker does about a row that it receives twice."""


@immutable
class Exchange:
    """Each worker sends its rows of `source` to the workers that are to hold them in `target`."""

    source: str
    target: str
    to: Partitioning
    columns: tuple[int, ...]
    """The columns that the rows have. Of a table, those are only the ones that the plan reads."""
    duplicates: Duplicates


@immutable
class Superstep:
    """What the workers do between two barriers: each runs `defines`, and then `exchanges`.

    A branch that has no scan outside its nested plans runs on the first worker alone. A relation
    that is only there to be exchanged keeps equal numbers of different kinds apart.
    """

    defines: tuple[Define, ...]
    exchanges: tuple[Exchange, ...] = ()
    first_only: bool = False
    """Only the first worker runs it."""


@immutable
class ColumnProfile:
    """How evenly a hash of a column would partition its relation."""

    distinct: float = 0
    """Good only for comparing columns."""
    grain: int = GRAINS[0]
    """The coarsest that would be even."""
    crowded: bool = False
    """One value has more than a worker's share of the rows."""
    hot: Mapping[int, float] = field(default_factory=dict)
    """The rows of such values, by their keys, where those are many."""
    dominated: bool = False
    """One value has most of the rows, or the shares of several workers."""


@immutable
class Holding:
    """What the pass knows of a relation that the workers hold."""

    rows: float
    home: Partitioning
    """Where each of its rows is, once. Other copies are made from this one."""
    columns: Mapping[int, ColumnProfile]
    """Those that it can be partitioned on."""
    is_table: bool = False


def local_name(relation: str, partitioning: Partitioning) -> str:
    """The name by which a worker knows its partition of a copy."""
    suffix: str = partitioning.kind
    if partitioning.columns:
        suffix = "by" + "_".join(str(column + 1) for column in partitioning.columns)
    if partitioning.grain:
        suffix += f"x{1 << partitioning.grain}"
    if partitioning.hot:
        digest = zlib.crc32(repr((sorted(partitioning.hot), partitioning.spread)).encode())
        suffix += f"_{'spread' if partitioning.spread else 'hot'}{digest:x}"
    if partitioning.index is not None:
        suffix += f"_index{partitioning.index + 1}"
    return generated(relation, suffix)


def copying(relation: str, holding: Holding, to: Partitioning) -> Exchange:
    """The exchange that makes another copy of a relation."""
    of_table: Duplicates = "kept" if to.index is None else "dropped"
    return Exchange(
        local_name(relation, holding.home),
        local_name(relation, to),
        to,
        tuple(holding.columns),
        of_table if holding.is_table else "absent",
    )


def even_partitioning(columns: Mapping[int, ColumnProfile]) -> Partitioning:
    """A hash of the best of these columns, or of them all if each has a crowded value."""
    even = [column for column, profile in columns.items() if not profile.crowded]
    if not even:
        return Partitioning("hashed", tuple(columns)) if columns else GATHERED
    best = max(even, key=lambda column: (columns[column].grain, columns[column].distinct))
    return Partitioning("hashed", (best,), columns[best].grain)


def describe(partitioning: Partitioning) -> str:
    match partitioning.kind:
        case "copied":
            return "copied to every site"
        case "gathered":
            return "on the first site"
        case "dealt":
            return "dealt out evenly"
    numbers = ", ".join(str(column + 1) for column in partitioning.columns)
    text = f"hashed on column{'s' * (len(partitioning.columns) > 1)} {numbers}"
    if count := len(partitioning.hot):
        fate = "spread out" if partitioning.spread else "copied"
        text += f", with the rows of {count} hot value{'s' * (count > 1)} {fate}"
    return text
