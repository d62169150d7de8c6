"""The constants and the evidence of one run, encoded as integers.

A constant's *code* is its index in its type. A ground atom's *key* is its predicate's offset plus
its codes read as a mixed-radix number.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from deductdb.errors import ConstraintError, LimitError
from deductdb.markov.arrays import Array, contains, row_ids
from deductdb.markov.language.evidence import Evidence, Truth
from deductdb.markov.language.formulas import show_call, show_constant, show_ground
from deductdb.markov.language.model import Model, Signature, domains_of
from deductdb.values.kinds import Row

FALSE, TRUE, UNKNOWN = 0, 1, -1


class AtomNames(Protocol):
    """What messages need to know of the evidence. A `World` is one."""

    name: str

    def show(self, key: int) -> str: ...


class World:
    """The evidence. `true` and `exceptions` have, by predicate, a row of codes for each atom."""

    def __init__(
        self,
        model: Model,
        evidence: Evidence,
        open: Collection[str],
        candidates: Collection[str] = (),
    ) -> None:
        """Of the `candidates` predicates, learning varies only the atoms that are listed."""
        self.model = model
        self.name = evidence.name
        self.open = frozenset(open)
        self.domains = domains_of(model, [evidence])
        self.codes = {
            name: {value: code for code, value in enumerate(values)}
            for name, values in self.domains.items()
        }
        self.true: dict[str, Array] = {}
        self.exceptions: dict[str, Array] = {}
        """The false atoms of an open predicate, and the unknown atoms of a closed one."""
        self._offsets = self._lay_out_keys()
        self._known: dict[str, tuple[Array, Array]] = {}
        functions = model.function_values | Evidence(evidence.name, functions=evidence.functions)
        functions.check_functions()
        for name, signature in model.signatures.items():
            rows = evidence.atoms.get(name) or dict.fromkeys(
                functions.functions.get(name, ()), True
            )
            self.true[name] = self._coded(signature, rows, True)
            self.exceptions[name] = self._coded(signature, rows, False if name in open else None)
            if signature.exclusive:
                self._close_blocks(signature)
        self.candidates = {
            name: self._coded(
                model.signatures[name], dict.fromkeys(evidence.atoms.get(name, ()), True), True
            )
            for name in candidates
        }

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(len(self.domains[kind]) for kind in self.model.signatures[name].types)

    def has_unknown(self, name: str) -> bool:
        return name in self.open or len(self.exceptions[name]) > 0

    def unknown_count(self, name: str) -> int:
        """At most this many atoms are unknown."""
        return math.prod(self.shape(name)) if name in self.open else len(self.exceptions[name])

    def unknown_keys(self, name: str) -> Array:
        rows = all_rows(self.shape(name)) if name in self.open else self.exceptions[name]
        keys = self.row_keys(name, rows)
        unknown: Array = keys[self.truth(name, keys) == UNKNOWN]
        return unknown

    def keys(self, name: str, columns: Iterable[Array | int], count: int) -> Array:
        if name not in self._offsets:
            message = f"{name} has {math.prod(self.shape(name)):,} ground atoms, which is too many"
            raise LimitError(message, self.model.signatures[name].position)
        keys = np.zeros(count, np.int64)
        for column, size in zip(columns, self.shape(name), strict=True):
            keys = keys * size + column
        return keys + self._offsets[name]

    def row_keys(self, name: str, rows: Array) -> Array:
        return self.keys(name, rows.T, len(rows))

    def truth(self, name: str, keys: Array) -> Array:
        if name not in self._known:
            true, other = (self.row_keys(name, t[name]) for t in (self.true, self.exceptions))
            self._known[name] = np.sort(true), np.sort(other)
        true, other = self._known[name]
        unknown = contains(other, keys) != (name in self.open)
        return np.where(contains(true, keys), TRUE, np.where(unknown, UNKNOWN, FALSE))

    def may_vary(self, name: str, keys: Array) -> Array:
        """Which of these atoms are unknown once their predicate is hidden."""
        if name not in self.candidates:
            return np.ones(len(keys), bool)
        return contains(np.sort(self.row_keys(name, self.candidates[name])), keys)

    def block_keys(self, name: str, keys: Array) -> Array:
        """The first atom of each atom's `!` block."""
        rows = self.rows(name, keys)
        rows[:, self.model.signatures[name].exclusive] = 0
        return self.row_keys(name, rows)

    def whole_blocks(self, name: str, keys: Array) -> Array:
        """These ascending atoms, and those that share a `!` block with one and may vary."""
        signature = self.model.signatures[name]
        if not signature.exclusive:
            return keys
        blocks = self.rows(name, np.unique(self.block_keys(name, keys)))
        keys = np.sort(self.row_keys(name, self._filled(signature, blocks)))
        return keys[self.may_vary(name, keys)]

    def split(self, keys: Array) -> Iterator[tuple[str, slice]]:
        """The slice of an ascending array of keys that belongs to each predicate."""
        for name, offset in self._offsets.items():
            first, end = np.searchsorted(keys, [offset, offset + math.prod(self.shape(name))])
            if first < end:
                yield name, slice(first, end)

    def rows(self, name: str, keys: Array) -> Array:
        shape = self.shape(name)
        if not shape:
            return np.empty((len(keys), 0), np.int64)
        return np.column_stack(np.unravel_index(keys - self._offsets[name], shape))

    def values(self, name: str, rows: Array) -> list[Row]:
        domains = [self.domains[kind] for kind in self.model.signatures[name].types]
        columns = [[d[code] for code in c] for d, c in zip(domains, rows.T.tolist(), strict=True)]
        return list(zip(*columns, strict=True)) if columns else [()] * len(rows)

    def show(self, key: int) -> str:
        keys = np.array([key])
        [(name, _)] = self.split(keys)
        return show_ground(name, self.values(name, self.rows(name, keys))[0])

    def _lay_out_keys(self) -> dict[str, int]:
        offsets, end = {}, 0
        for name in self.model.predicates:
            if (size := math.prod(self.shape(name))) < 2**62 // len(self.model.signatures):
                offsets[name], end = end, end + size
        return offsets

    def _coded(self, signature: Signature, rows: dict[Row, Truth], truth: Truth) -> Array:
        chosen = [row for row, given in rows.items() if given is truth]
        table = np.empty((len(chosen), len(signature.types)), np.int64)
        for place, kind in enumerate(signature.types):
            codes = self.codes[kind]
            table[:, place] = [codes[row[place]] for row in chosen]
        return table

    def _close_blocks(self, signature: Signature) -> None:
        """Makes false the other atoms of each `!` block that has a true one."""
        name = signature.name
        true, exceptions = self.true[name], self.exceptions[name]
        fixed = [place for place in range(true.shape[1]) if place not in signature.exclusive]
        both = np.concatenate([true, exceptions])
        blocks = row_ids(list(both.T[fixed]), len(both))
        taken = np.bincount(blocks[: len(true)], minlength=len(both))
        if (taken > 1).any():
            raise self._block_conflict(signature, true[blocks[: len(true)] == taken.argmax()])
        elsewhere = exceptions[taken[blocks[len(true) :]] == 0]
        if name not in self.open:
            self.exceptions[name] = elsewhere
            return
        rivals = self._filled(signature, true)
        chosen = np.repeat(true, len(rivals) // max(len(true), 1), axis=0)
        self.exceptions[name] = np.concatenate([elsewhere, rivals[(rivals != chosen).any(axis=1)]])

    def _filled(self, signature: Signature, rows: Array) -> Array:
        """Every atom of the `!` block of each of these atoms."""
        fillings = all_rows([self.shape(signature.name)[place] for place in signature.exclusive])
        filled = np.repeat(rows, len(fillings), axis=0)
        filled[:, signature.exclusive] = np.tile(fillings, (len(rows), 1))
        return filled

    def _block_conflict(self, signature: Signature, rows: Array) -> ConstraintError:
        one, other = self.values(signature.name, rows[:2])
        block = ["_" if i in signature.exclusive else show_constant(v) for i, v in enumerate(one)]
        return ConstraintError(
            f"contradiction: exactly one {show_call(signature.name, block)} is true, but "
            f"{self.name} has both {show_ground(signature.name, one)} "
            f"and {show_ground(signature.name, other)}",
            signature.position,
        )


def all_rows(shape: Sequence[int]) -> Array:
    """Every row of codes below these sizes, in order."""
    return np.indices(shape).reshape(len(shape), math.prod(shape)).T
