"""Disjoint sets. networkx has them too, but importing it takes longer than most queries."""

from collections.abc import Hashable


class UnionFind:
    """An element is in a set of its own until it is united with others."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def __getitem__(self, element: Hashable) -> Hashable:
        """The representative of the element's set."""
        parents = self._parents
        while (parent := parents.get(element, element)) != element:
            parents[element] = parents[parent]  # Path splitting.
            element = parent
        return element

    def union(self, *elements: Hashable) -> None:
        roots = [self[element] for element in elements]
        for root in roots:
            self._parents[root] = roots[0]
