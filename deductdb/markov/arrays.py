"""Operations on arrays and sparse matrices that NumPy and SciPy lack."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

Array = np.ndarray[Any, np.dtype[Any]]
Matrix = Any
"""A `scipy.sparse.csr_array`."""


def joined(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, np.int64), *parts])


def starts(lengths: Array) -> Array:
    """The offsets of consecutive segments of these lengths, and their total: a CSR `indptr`."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(boundaries: Array) -> Array:
    """The segment that each element is in, given the offsets from `starts`."""
    return np.repeat(np.arange(len(boundaries) - 1), np.diff(boundaries))


def matrix(rows: Array, columns: Array, shape: tuple[int, int], values: Any = 1) -> Matrix:
    """A CSR matrix from coordinates. Values with the same coordinates are summed."""
    data = np.broadcast_to(values, rows.shape)
    return sparse.csr_array((data, (rows, columns)), shape=shape)


def contains(ascending: Array, values: Array) -> Array:
    if not len(ascending):
        return np.zeros(len(values), bool)
    found: Array = ascending[np.searchsorted(ascending[:-1], values)] == values
    return found


def ranks(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and the place of each value among them."""
    return np.unique(values, return_inverse=True)


def row_ids(columns: Sequence[Array], count: int) -> Array:
    """A dense id for each row of these non-negative columns, in lexicographic order."""
    ids, size = np.zeros(count, np.int64), 1
    for column in columns:
        radix = int(column.max(initial=0)) + 1
        if size * radix >= 2**63:
            distinct, ids = ranks(ids)
            size = len(distinct)
        ids, size = ids * radix + column, size * radix
    return ranks(ids)[1]


def distinct_rows(rows: Matrix) -> tuple[Array, Array]:
    """Like `np.unique` on rows: the index of one of each distinct row, and the inverse.

    The order depends only on the contents of the rows.
    """
    rows.sum_duplicates()
    cells = rows.indices
    if not (rows.data == 1).all():
        cells = row_ids([cells, ranks(rows.data)[1]], rows.nnz)
    lengths = np.diff(rows.indptr)
    by_length = np.argsort(lengths, kind="stable")
    kinds, count = np.empty(len(lengths), np.int64), 0
    for group in np.split(by_length, np.flatnonzero(np.diff(lengths[by_length])) + 1):
        if len(group):
            first = rows.indptr[group]
            ids = row_ids([cells[first + i] for i in range(lengths[group[0]])], len(group))
            kinds[group] = count + ids
            count += int(ids.max()) + 1
    examples = np.empty(count, np.int64)
    examples[kinds] = np.arange(len(kinds))
    return examples, kinds


def components(boundaries: Array, members: Array, count: int) -> Array:
    """The connected component of each of `count` nodes. Each segment of `members` is an edge."""
    links = matrix(members[boundaries[owners(boundaries)]], members, (count, count), True)
    labels: Array = connected_components(links, directed=False)[1]
    return labels
