"""Lists conditions on the arguments of a target atom: single atoms, and paths of atoms.

As in relational pathfinding (Richards and Mooney, 1992), a whole path is one step of the search,
since no part of `Wrote(t,x) ^ Wrote(t,y)` says much by itself.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, count, product

import numpy as np

from deductdb.markov.arrays import Array
from deductdb.markov.language.formulas import Const
from deductdb.markov.learning.structure.conjunctions import (
    Argument,
    Conjunct,
    Conjunction,
    equality,
    types_of,
    variables_in,
)
from deductdb.markov.learning.structure.joins import JoinedWorlds, MatchCounter, NotCountable

_KEPT = {1: 256, 2: 48, 3: 16, 4: 16}
"""By length: how many paths to keep that link two arguments, and how many others."""
_FRONTIER = 96
"""Only this many paths of each length are extended: those with the fewest matches."""
_FEW_VALUES = 12
_MAX_CONSTANTS = 1000
_LEAST_USES = 3


class PathFinder:
    """Finds the conditions for one predicate, which a small pilot sample of its atoms ranks."""

    def __init__(
        self, worlds: JoinedWorlds, target: str, targets: Sequence[str], rows: Array, truths: Array
    ) -> None:
        self._targets = targets
        self._worlds, self._model, self._truths = worlds, worlds.model, truths
        self._head = self._model.signatures[target].types
        self._counter = MatchCounter(worlds, target, rows)
        self._predicates = [name for name in self._model.predicates if self._informs(name)]
        self._constants = {kind: self._usable_constants(kind) for kind in worlds.offsets}

    def conditions(self) -> dict[Conjunction, float]:
        """Each with its description length in nats: that of its shape, and which of that shape."""
        atoms = [step for place in range(len(self._head)) for step in self._steps((), place)]
        singles: list[Conjunction] = [(each,) for each in dict.fromkeys(atoms)]
        found = [*self._equalities(), *self._best(singles, 1)]
        denials = [(self._denial(path[0]),) for path in found if self._deniable(path[0])]
        found += denials
        shapes = Counter(map(self._shape, [*self._equalities(), *singles, *denials]))
        frontier = list(filter(self._is_open, singles))
        closed: list[Conjunction] = []
        for length in range(2, max(_KEPT) + 1):
            longer = [path for start in frontier for path in self._extensions(start)]
            longer += [p for start in closed for p in self._extensions(start) if _ends_in_test(p)]
            ended = [path for path in dict.fromkeys(longer) if self._is_complete(path)]
            if length == 2:
                ended += [(*p[:-1], p[-1].negated()) for p in ended if _ends_in_test(p)]
            shapes.update(map(self._shape, ended))
            found += (best := self._best(ended, length))
            closed = [p for p in best if length == 2 and self._links(p) and p[-1].positive]
            frontier = sorted(filter(self._is_open, longer), key=self._fan_out)[:_FRONTIER]
        return {path: math.log(len(shapes) * shapes[self._shape(path)]) for path in found}

    def _shape(self, path: Conjunction) -> tuple[int, bool, bool, bool]:
        named = any(isinstance(argument, Const) for atom in path for argument in atom.arguments)
        return len(path), self._links(path), path[-1].positive, named

    def _informs(self, name: str) -> bool:
        """An empty predicate says nothing, and one of equal pairs no more than `=`."""
        rows, types = self._worlds.true[name], self._model.signatures[name].types
        equal = len(types) == 2 and types[0] == types[1] and (rows[:, 0] == rows[:, 1]).all()
        return bool(rows.size) and not equal

    def _usable_constants(self, kind: str) -> list[Const]:
        """The values that a rule may name: those of attributes, and not the names of individuals.

        A type is taken to hold individuals if it has properties, is related to itself, or has
        many constants and is an argument of the target.
        """
        signatures = [self._model.signatures[name] for name in self._predicates]
        if any(each.types == (kind,) or each.types.count(kind) > 1 for each in signatures):
            return []
        uses, homes = Counter[Const](), Counter[Const]()
        inhabited = [world for world in self._worlds.worlds if world.domains[kind]]
        for world in inhabited:
            totals = np.zeros(len(world.domains[kind]), np.int64)
            for each in (each for each in signatures if kind in each.types):
                codes = world.true[each.name][:, each.types.index(kind)]
                totals += np.bincount(codes, minlength=len(totals))
            uses.update(dict(zip(map(Const, world.domains[kind]), totals.tolist(), strict=True)))
            homes.update(map(Const, world.domains[kind]))
        if kind in self._head and len(uses) > _FEW_VALUES and not self._is_exclusive(kind):
            return []
        common = (value for value, times in uses.most_common() if times >= _LEAST_USES)
        return [each for each in common if homes[each] >= min(2, len(inhabited))][:_MAX_CONSTANTS]

    def _is_exclusive(self, kind: str) -> bool:
        signatures = self._model.signatures.values()
        return any(each.types[place] == kind for each in signatures for place in each.exclusive)

    def _equalities(self) -> Iterator[Conjunction]:
        for place, kind in enumerate(self._head):
            yield from ((equality(kind, place, value),) for value in self._constants[kind])
            for other in range(place):
                if self._head[other] == kind:
                    yield (equality(kind, other, place),)

    def _deniable(self, atom: Conjunct) -> bool:
        if atom.is_equality:
            return len(atom.variables) == 2
        # That one of many constants is absent says little, and fits by chance.
        for argument, kind in zip(atom.arguments, types_of(atom, self._model), strict=True):
            if isinstance(argument, Const) and len(self._constants[kind]) > _FEW_VALUES:
                return False
        # Pseudo-likelihood would overrate "some target atom is true", from each sole true one.
        varies = atom.predicate in self._targets or self._model.signatures[atom.predicate].exclusive
        return not varies or all(variable < len(self._head) for variable in atom.variables)

    def _denial(self, atom: Conjunct) -> Conjunct:
        """The condition that the atom has no match."""
        own = [variable for variable in atom.variables if variable >= len(self._head)]
        return atom.renamed(dict.fromkeys(own)).negated()

    def _extensions(self, path: Conjunction) -> Iterator[Conjunction]:
        """An open path goes on from a variable that its last atom brought."""
        earlier = variables_in(path[:-1]) if self._is_open(path) else []
        for link in path[-1].variables:
            if link >= len(self._head) and link not in earlier:
                yield from ((*path, step) for step in self._steps(path, link) if step not in path)

    def _steps(self, path: Conjunction, link: int) -> Iterator[Conjunct]:
        """The atoms that hold the link, and otherwise new variables and one or two known terms."""
        types = dict(enumerate(self._head))
        for each in path:
            pairs = zip(each.arguments, types_of(each, self._model), strict=True)
            types.update({term: kind for term, kind in pairs if isinstance(term, int)})
        for name in self._predicates:
            kinds = self._model.signatures[name].types
            for place in (place for place, kind in enumerate(kinds) if kind == types[link]):
                options = {
                    other: self._known_terms(path, types, kind, link, len(kinds))
                    for other, kind in enumerate(kinds)
                    if other != place
                }
                for given in _choices(options, 2 if len(path) < 2 and len(kinds) <= 4 else 1):
                    fresh, given[place] = count(len(types)), link
                    terms = (given[i] if i in given else next(fresh) for i in range(len(kinds)))
                    yield Conjunct(name, tuple(terms))

    def _known_terms(
        self, path: Conjunction, types: dict[int, str], kind: str, link: int, arity: int
    ) -> list[Argument]:
        terms: list[Argument] = [v for v in types if types[v] == kind and v != link]
        if len(path) > 1:
            terms = [v for v in terms if isinstance(v, int) and v < len(self._head)]
        constants = self._constants[kind]
        few = len(constants) <= _FEW_VALUES
        named = (few or arity == 2) if not path else (few and arity == 2 and len(path) < 3)
        return [*terms, *constants] if named else terms

    def _is_open(self, path: Conjunction) -> bool:
        """Whether the last atom leads from one variable to new ones, and tests nothing else."""
        earlier = variables_in(path[:-1]) or range(len(self._head))
        new = [v for v in path[-1].variables if v >= len(self._head) and v not in earlier]
        # A path between two arguments is found from the first of them.
        onward = len(path) == 1 or len(self._head) == 1 or path[0].variables.count(0) > 0
        return onward and 0 < len(new) == len(path[-1].arguments) - 1

    def _links(self, path: Conjunction) -> bool:
        return sum(variable < len(self._head) for variable in variables_in(path)) > 1

    def _is_complete(self, path: Conjunction) -> bool:
        if self._links(path):
            return True
        if len(path) == 2:
            shared = set(path[1].variables) & set(path[0].variables)
            return _ends_in_test(path) or len(shared) > 1
        return len(path) == 3 and len(self._head) == 1 and _ends_in_test(path)

    def _fan_out(self, path: Conjunction) -> float:
        bound, total = set(range(len(self._head))), 1.0
        for atom in path:
            total *= self._worlds.fan_out(atom, bound)
            bound.update(atom.variables)
        return total

    def _best(self, paths: Sequence[Conjunction], length: int) -> list[Conjunction]:
        """The paths whose counts differ most between true and false atoms, by Welch's statistic."""
        if length == 1 and len(paths) <= _KEPT[1]:
            return list(paths)
        scores = {}
        for path in paths:
            with suppress(NotCountable):
                if (counts := np.log1p(self._counter.matches(path))).any():
                    true, false = counts[self._truths], counts[~self._truths]
                    noise = (true.var() + 0.01) / len(true) + (false.var() + 0.01) / len(false)
                    scores[path] = abs(true.mean() - false.mean()) / np.sqrt(noise)
        ranked = sorted(scores, key=lambda path: -scores[path])
        groups = ([p for p in ranked if self._links(p) == links] for links in (True, False))
        return [path for group in groups for path in group[: _KEPT[length]]]


def _ends_in_test(path: Conjunction) -> bool:
    """Whether the last atom brings no variable that the others lack."""
    return set(path[-1].variables) <= set(variables_in(path[:-1]))


def _choices(options: dict[int, list[Argument]], most: int) -> Iterator[dict[int, Argument]]:
    """Each way to fill up to `most` places with distinct terms, of which one may be a constant."""
    for size in range(most + 1):
        for places in combinations(options, size):
            for terms in product(*(options[place] for place in places)):
                if len(set(terms)) == size and sum(isinstance(t, Const) for t in terms) < 2:
                    yield dict(zip(places, terms, strict=True))
