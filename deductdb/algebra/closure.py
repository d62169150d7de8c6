"""The closure operators as fixpoints, for an executor that has no form of its own for them."""

from functools import lru_cache

from deductdb.algebra.plan import (
    TCCR,
    Closure,
    Define,
    Fixpoint,
    Join,
    Part,
    Project,
    Scan,
    Union,
)
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

_ENDS = (Variable("X"), Variable("Y"))


def expand_closure(step: Define) -> tuple[Define | Fixpoint, ...]:
    """Steps that give what a closure operator gives. The last of them fills its relation."""
    assert isinstance(step.source, Closure)
    return _expansion(step.relation, step.source)


@lru_cache(maxsize=256)
def _expansion(name: str, closure: Closure) -> tuple[Define | Fixpoint, ...]:
    """Kept, so that an executor meets the same steps again and can reuse what it compiled."""
    if isinstance(closure, TCCR):
        return _alternation(name, closure.first.relation, closure.second.relation)
    edges = closure.edges.relation
    seed = _union(name, _copy(edges))
    return (Fixpoint((seed,), (_union(name, _compose(name, edges, "delta")),)),)


def _alternation(name: str, first: str, second: str) -> tuple[Define | Fixpoint, ...]:
    """Paths of two or more alternating steps, kept apart by the relation of their last step."""
    to_second, to_first = generated(name, "d1"), generated(name, "d2")
    seeds = _union(to_second, _compose(first, second)), _union(to_first, _compose(second, first))
    rounds = (
        _union(to_second, _compose(to_first, second, "delta")),
        _union(to_first, _compose(to_second, first, "delta")),
    )
    return Fixpoint(seeds, rounds), _union(name, *map(_copy, (first, second, to_second, to_first)))


def _union(name: str, *branches: Project) -> Define:
    return Define(name, 2, Union(branches))


def _copy(relation: str) -> Project:
    return Project(Scan(relation, ("X", "Y")), _ENDS)


def _compose(left: str, right: str, part: Part = "all") -> Project:
    join = Join(Scan(left, ("X", "M"), part), Scan(right, ("M#c1", "Y")), (("M", "M#c1"),))
    return Project(join, _ENDS)
