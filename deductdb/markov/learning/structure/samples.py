"""A stratified sample of each target predicate's atoms, on which clauses are scored.

False atoms can outnumber the data many times over. The few whose arguments a short path links are
the ones that tell good clauses from bad, so they are a stratum of their own.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.grounding.world import all_rows
from deductdb.markov.learning.structure.conjunctions import Conjunction, variables_in
from deductdb.markov.learning.structure.joins import (
    JoinedWorlds,
    MatchCounter,
    NotCountable,
    hashed,
)
from deductdb.markov.learning.structure.paths import PathFinder

FOLDS = 4
_PILOT = 256
_LINKED_PER_ATOM = 16
"""A path that links more pairs than this for each true atom of the data singles none out."""

LogOdds = Callable[[str, Array], Array]
"""For rows of a predicate: the log odds of each atom given the rest, under the given formulas."""


@dataclass(frozen=True, slots=True)
class AtomSample:
    predicate: str
    counter: MatchCounter
    truths: Array
    weights: Array
    """In proportion to how many atoms each stands for."""
    folds: Array
    offsets: Array
    """The log odds before any clause is added."""
    conditions: list[Conjunction]
    costs: Array
    """The description length of each condition."""
    counting: Array
    """Which conditions can match more than once. The others are tests."""
    matches: Array
    """A row for each atom, and a column for each condition."""


def sample_of(
    worlds: JoinedWorlds,
    name: str,
    targets: Sequence[str],
    size: int,
    log_odds: LogOdds,
    random: np.random.Generator,
) -> AtomSample | None:
    """At most `size` atoms of each stratum. None if they are all true, or all false."""
    true = worlds.true[name]
    pilot = _some(true, _PILOT, random), _others(worlds, name, true, _PILOT, random)[0]
    if not all(map(len, pilot)):
        return None
    truths = np.repeat([True, False], list(map(len, pilot)))
    costs = PathFinder(worlds, name, targets, np.concatenate(pilot), truths).conditions()
    linked = _without(_linked(worlds, name, costs), true)
    strata = [(_some(true, size // 4, random), len(true))]
    strata.append((_some(linked, size, random), len(linked)))
    strata.append(_others(worlds, name, np.concatenate([true, linked]), size, random))
    rows = np.concatenate([part for part, _ in strata])
    lengths = [len(part) for part, _ in strata]
    weights = np.repeat([total / max(len(part), 1) for part, total in strata], lengths)
    # A sample is no stronger evidence than its size, however many atoms it stands for.
    weights /= min(weights[0], weights[-1])
    truths, offsets = np.repeat([True, False, False], lengths), log_odds(name, rows)
    # Hard formulas decide the rest.
    free = np.isfinite(offsets)
    rows, truths = rows[free], truths[free]
    if truths.all() or not truths.any():
        return None
    counter = MatchCounter(worlds, name, rows)
    folds = _folds(worlds, name, rows, truths, random)
    plainest = sorted(costs, key=lambda path: (len(path), not path[-1].positive, costs[path]))
    conditions, matches = _distinct_columns(counter, plainest, len(rows))
    return AtomSample(
        name,
        counter,
        truths,
        weights[free],
        folds,
        offsets[free],
        conditions,
        np.array([costs[each] for each in conditions]),
        matches.max(axis=0) > 1,
        matches,
    )


def _some(rows: Array, size: int, random: np.random.Generator) -> Array:
    return rows if len(rows) <= size else random.choice(rows, size, replace=False)


def _without(rows: Array, unwanted: Array) -> Array:
    """The distinct rows that are not among the unwanted."""
    keys, first = np.unique(hashed(rows.T, len(rows)), return_index=True)
    left: Array = rows[first[~np.isin(keys, hashed(unwanted.T, len(unwanted)))]]
    return left


def _others(
    worlds: JoinedWorlds, name: str, taken: Array, size: int, random: np.random.Generator
) -> tuple[Array, int]:
    """A uniform sample of the atoms that are not taken, and their number."""
    if name in worlds.worlds[0].candidates:
        rows = worlds.numbered(name, [world.candidates[name] for world in worlds.worlds])
        return _some(rows := _without(rows, taken), size, random), len(rows)
    shapes = [world.shape(name) for world in worlds.worlds]
    total, wanted = sum(map(math.prod, shapes)), size + len(taken)
    if total <= 4 * wanted:
        tables = list(map(all_rows, shapes))
    else:
        draws = random.multinomial(2 * wanted, [math.prod(shape) / total for shape in shapes])
        tables = [
            random.integers(np.maximum(shape, 1), size=(times, len(shape)))
            for shape, times in zip(shapes, draws, strict=True)
        ]
    return _some(_without(worlds.numbered(name, tables), taken), size, random), total - len(taken)


def _linked(worlds: JoinedWorlds, name: str, conditions: Iterable[Conjunction]) -> Array:
    """The atoms whose arguments are all on some short path that has few matches."""
    arity = worlds.true[name].shape[1]
    found = [np.empty((0, arity), np.int64)]
    if arity == 1 or name in worlds.worlds[0].candidates:
        return found[0]
    limit = _LINKED_PER_ATOM * sum(len(worlds.true[each]) for each in worlds.model.predicates)
    for path in conditions:
        plain = all(x.positive and len(x.variables) == len(x.arguments) for x in path)
        if plain and len(path) <= 2 and set(range(arity)) <= set(variables_in(path)):
            with suppress(NotCountable):
                bindings, length = dict[int, Array](), 1
                for atom in path:
                    kept, new = worlds.extended(bindings, length, atom, limit)
                    bindings, length = {v: c[kept] for v, c in bindings.items()} | new, len(kept)
                found.append(np.column_stack([bindings[place] for place in range(arity)]))
    return np.concatenate(found)


def _folds(
    worlds: JoinedWorlds, name: str, rows: Array, truths: Array, random: np.random.Generator
) -> Array:
    """Whole worlds are held out if several have true atoms, and otherwise first arguments."""
    groups = worlds.world_of(name, rows)
    if len(np.unique(groups[truths])) < 2:
        exclusive = worlds.model.signatures[name].exclusive
        groups = rows[:, next((p for p in range(rows.shape[1]) if p not in exclusive), 0)]
    # Dealing the groups in order of their true atoms gives each fold its share of those.
    true = np.bincount(groups, truths)
    order = np.argsort(-true + random.random(len(true)))
    folds: Array = np.argsort(order)[groups] % FOLDS
    return folds


def _distinct_columns(
    counter: MatchCounter, conditions: Sequence[Conjunction], length: int
) -> tuple[list[Conjunction], Array]:
    """Drops the conditions that never vary, and those that an earlier one equals."""
    found: dict[bytes, Conjunction] = {}
    for condition in conditions:
        with suppress(NotCountable):
            if np.ptp(counts := counter.matches(condition).astype(np.float32)):
                found.setdefault(counts.tobytes(), condition)
    columns = np.frombuffer(b"".join(found), np.float32).reshape(len(found), length)
    return list(found.values()), columns.T.copy()
