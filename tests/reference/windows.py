"""What `per`, `order by`, `limit` and the ranks mean, by sorting in Python."""

from collections import defaultdict

from tests.reference.meanings import rank


def in_order(entries, descending):
    """Sorts pairs of a row and its keys: by the keys, then by the row, with nulls last."""
    entries = list(entries)
    width = len(entries[0][0]) if entries else 0
    for at, reverse in reversed(list(enumerate([*descending, *[False] * width]))):
        known = [each for each in entries if (*each[1], *each[0])[at] is not None]
        nulls = [each for each in entries if (*each[1], *each[0])[at] is None]
        known.sort(key=lambda each, at=at: rank((*each[1], *each[0])[at]), reverse=reverse)
        entries = known + nulls
    return entries


def window(order, matches):
    """Each row that is kept, with its ranks by name. A match is a partition, a row and keys."""
    partitions = defaultdict(list)
    for partition, row, keys in matches:
        partitions[partition].append((row, keys))
    start = order.offset or 0
    stop = None if order.limit is None else start + order.limit
    for entries in partitions.values():
        first = {}
        for row, keys in in_order(entries, [descends for _, descends in order.keys]):
            first.setdefault(row, keys)
        every = list(first.values())
        different = list(dict.fromkeys(every))
        for number, (row, keys) in list(enumerate(first.items()))[start:stop]:
            places = every.index(keys) + 1, different.index(keys) + 1, number + 1
            yield row, dict(zip(("rank", "dense_rank", "row_number"), places, strict=True))
