"""Counts the matches of conjunctions, for each of a list of atoms.

The search asks thousands of small questions about the same few thousand atoms, and planning each
as a Datalog query would cost far more than answering it. So these are index joins on arrays.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from deductdb.markov.arrays import Array, owners, starts
from deductdb.markov.grounding.world import World
from deductdb.markov.language.formulas import Const
from deductdb.markov.learning.structure.conjunctions import (
    Conjunct,
    Conjunction,
    equality,
    renumbered,
    types_of,
    variables_in,
)
from deductdb.union_find import UnionFind

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_FAN_OUT = 256
"""A conjunction with more matches than this for the average atom is too costly to consider."""
_CACHED_COLUMNS = 512

Bindings = dict[int, Array]
"""A column of constants for each variable."""


class NotCountable(Exception):
    """A conjunction has too many matches, or a variable that no true atom binds."""


def hashed(columns: Iterable[Array], length: int) -> Array:
    """A 64-bit key for each row."""
    keys = np.zeros(length, np.uint64)
    for column in columns:
        keys = keys * _MULTIPLIER + column.astype(np.uint64)
    return keys


@dataclass(frozen=True, slots=True)
class _JoinIndex:
    keys: Array
    """Distinct and ascending."""
    first: Array
    """For each key, the offset of its rows."""
    columns: Bindings

    @property
    def fan_out(self) -> float:
        return float(self.first[-1]) / max(len(self.keys), 1)


class JoinedWorlds:
    """The true atoms of several worlds, in which no two worlds share a constant's number."""

    def __init__(self, worlds: Sequence[World]) -> None:
        self.worlds, self.model = worlds, worlds[0].model
        self.offsets = {
            kind: starts(np.array([len(world.domains[kind]) for world in worlds]))
            for kind in worlds[0].domains
        }
        self.true = {
            name: self.numbered(name, [world.true[name] for world in worlds])
            for name in self.model.predicates
        }
        for kind, offsets in self.offsets.items():
            self.true[f"={kind}"] = np.arange(offsets[-1])[:, None].repeat(2, axis=1)
        self._index = cache(self._built_index)

    def numbered(self, name: str, tables: Sequence[Array]) -> Array:
        """Rows of codes from each world, as one table."""
        return np.concatenate([table + self.shift(name, i) for i, table in enumerate(tables)])

    def shift(self, name: str, world: int) -> Array:
        """What turns a row of one world's codes into numbers."""
        types = self.model.signatures[name].types
        return np.array([self.offsets[kind][world] for kind in types], np.int64)

    def world_of(self, name: str, rows: Array) -> Array:
        offsets = self.offsets[self.model.signatures[name].types[0]]
        return np.searchsorted(offsets, rows[:, 0], side="right") - 1

    def fan_out(self, conjunct: Conjunct, bound: Iterable[int]) -> float:
        return self._index_for(conjunct, bound)[0].fan_out

    def extended(
        self, bindings: Bindings, length: int, conjunct: Conjunct, limit: int
    ) -> tuple[Array, Bindings]:
        """Joins with the true atoms. Gives each match's row of `bindings`, and new bindings."""
        index, known, free = self._index_for(conjunct, bindings)
        keys = hashed((bindings[variable] for variable in known), length)
        places = np.searchsorted(index.keys[:-1], keys)
        found = np.flatnonzero(index.keys[places] == keys) if len(index.keys) else places[:0]
        if not free:
            return found, {}
        begins = index.first[places[found]]
        bounds = starts(index.first[places[found] + 1] - begins)
        if bounds[-1] > limit:
            raise NotCountable
        groups = owners(bounds)
        rows = np.arange(bounds[-1]) + (begins - bounds[:-1])[groups]
        return found[groups], {v: index.columns[len(known) + i][rows] for i, v in enumerate(free)}

    def _index_for(
        self, conjunct: Conjunct, bound: Iterable[int]
    ) -> tuple[_JoinIndex, list[int], list[int]]:
        variables, bound = variables_in([conjunct]), set(bound)
        known = [variable for variable in variables if variable in bound]
        free = [variable for variable in variables if variable not in bound]
        pattern = conjunct.renamed({v: number for number, v in enumerate([*known, *free])})
        return self._index(pattern._replace(positive=True), len(known)), known, free

    def _built_index(self, pattern: Conjunct, known: int) -> _JoinIndex:
        rows, types = self.true[pattern.predicate], types_of(pattern, self.model)
        for place, argument in enumerate(pattern.arguments):
            if isinstance(argument, Const):
                rows = rows[np.isin(rows[:, place], self._numbers(types[place], argument))]
            else:
                rows = rows[rows[:, place] == rows[:, pattern.arguments.index(argument)]]
        columns = {v: rows[:, pattern.arguments.index(v)] for v in pattern.variables}
        keys = hashed((columns[variable] for variable in range(known)), len(rows))
        order = np.argsort(keys, kind="stable")
        distinct, lengths = np.unique(keys, return_counts=True)
        return _JoinIndex(distinct, starts(lengths), {v: c[order] for v, c in columns.items()})

    def _numbers(self, kind: str, constant: Const) -> list[int]:
        codes = (world.codes[kind].get(constant.value) for world in self.worlds)
        pairs = zip(self.offsets[kind], codes, strict=False)
        return [offset + code for offset, code in pairs if code is not None]


class MatchCounter:
    """Counts for some atoms of one predicate, whose arguments are the variables 0, 1, and so on.

    An atom's own truth, and that of the rest of its `!` block, never counts for it.
    """

    def __init__(self, worlds: JoinedWorlds, predicate: str, rows: Array) -> None:
        self._worlds, self._predicate, self._rows = worlds, predicate, rows
        self._signature = signature = worlds.model.signatures[predicate]
        self._arity = len(signature.types)
        self._block = [place for place in range(self._arity) if place not in signature.exclusive]
        self._limit = _MAX_FAN_OUT * max(len(rows), 256)
        self._distinct = cache(self._projected)
        self._connected = lru_cache(_CACHED_COLUMNS)(self._joined)

    def matches(self, conjuncts: Conjunction) -> Array:
        """For each atom, the number of ways to bind the other variables. Raises NotCountable."""
        linked, parts = UnionFind(), dict[object, list[Conjunct]]()
        # A conjunct with no variable of its own is a part by itself.
        own = [
            [variable for variable in each.variables if variable >= self._arity] or [-1 - place]
            for place, each in enumerate(conjuncts)
        ]
        for variables in own:
            linked.union(*variables)
        for conjunct, variables in zip(conjuncts, own, strict=True):
            parts.setdefault(linked[variables[0]], []).append(conjunct)
        counts, head = np.ones(len(self._rows)), {place: place for place in range(self._arity)}
        for part in parts.values():
            counts *= self._connected(renumbered(part, head, self._arity))
        return counts

    def gains(self, conjuncts: Conjunction) -> Array:
        """For each atom, the conjunction's count with the atom true, less that with it false."""
        gains = np.zeros(len(self._rows))
        for place, pivot in enumerate(conjuncts):
            rest = [*conjuncts[:place], *conjuncts[place + 1 :]]
            if pivot.predicate == self._predicate and not self._ignores_value(pivot, rest):
                gains += (1 if pivot.positive else -1) * self.matches(self._anchored(pivot, rest))
        return gains

    def _ignores_value(self, pivot: Conjunct, rest: list[Conjunct]) -> bool:
        """Whether the count is the same whichever atom of a `!` block is true."""
        used = variables_in(rest)
        values = [pivot.arguments[place] for place in self._signature.exclusive]
        return bool(values) and all(
            isinstance(value, int) and pivot.variables.count(value) == 1 and value not in used
            for value in values
        )

    def _anchored(self, pivot: Conjunct, rest: list[Conjunct]) -> Conjunction:
        """The rest of a conjunction, where the pivot is the atom that is counted for."""
        names, tests = dict[int, int](), []
        for place, argument in enumerate(pivot.arguments):
            kind = self._signature.types[place]
            if isinstance(argument, Const):
                tests.append(equality(kind, place, argument))
            elif argument is not None and names.setdefault(argument, place) != place:
                tests.append(equality(kind, names[argument], place))
        return (*tests, *renumbered(rest, names, self._arity))

    def _projected(self, places: tuple[int, ...]) -> tuple[Array, Array]:
        keys = hashed(self._rows.T[list(places)], len(self._rows))
        _, examples, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return examples, inverse

    def _joined(self, conjuncts: Conjunction) -> Array:
        used = variables_in(conjuncts)
        if any(each.predicate == self._predicate for each in conjuncts):
            used += self._block
        places = tuple(place for place in range(self._arity) if place in used)
        examples, inverse = self._distinct(places)
        bindings = {place: self._rows[examples, place] for place in places}
        origins, pending = np.arange(len(examples)), list(conjuncts)
        while pending:
            pending.remove(conjunct := self._cheapest(pending, bindings))
            kept, new = self._step(bindings, len(origins), conjunct)
            origins, bindings = origins[kept], {v: c[kept] for v, c in bindings.items()} | new
        return np.bincount(origins, minlength=len(examples)).astype(np.float32)[inverse]

    def _cheapest(self, pending: list[Conjunct], bindings: Bindings) -> Conjunct:
        for conjunct in pending:
            if all(variable in bindings for variable in conjunct.variables):
                return conjunct
        joinable = [
            x for x in pending if x.positive and not bindings.keys().isdisjoint(x.variables)
        ]
        with suppress(ValueError):
            return min(joinable, key=lambda each: self._worlds.fan_out(each, bindings))
        raise NotCountable

    def _step(self, bindings: Bindings, length: int, conjunct: Conjunct) -> tuple[Array, Bindings]:
        atom = conjunct.without_wildcards()
        kept, new = self._worlds.extended(bindings, length, atom, self._limit)
        if atom.predicate == self._predicate:
            others = ~self._is_own(atom, {v: c[kept] for v, c in bindings.items()} | new, len(kept))
            kept, new = kept[others], {variable: c[others] for variable, c in new.items()}
        if conjunct.positive:
            return kept, new
        false = np.bincount(kept, minlength=length) == 0
        if atom.predicate == self._predicate:
            false &= ~self._is_own(atom, bindings, length)
        return np.flatnonzero(false), {}

    def _is_own(self, atom: Conjunct, bindings: Bindings, length: int) -> Array:
        """Where an atom of the predicate is the one that is counted for, or in its block."""
        own = np.ones(length, bool)
        for place in self._block:
            if isinstance(argument := atom.arguments[place], int):
                own &= bindings[argument] == bindings[place]
            else:
                test = equality(self._signature.types[place], place, argument)
                equal = self._worlds.extended(bindings, length, test, length)[0]
                own &= np.bincount(equal, minlength=length) > 0
        return own
