"""Random bodies full of alternatives, against the reference evaluator."""

from random import Random

import pytest

from deductdb.analysis import disjunction, matches
from deductdb.analysis import flattening as nesting
from tests.reference.bodies import Body
from tests.reference.checking import assert_agrees, sqlite_file
from tests.reference.generator import grow
from tests.reference.palettes import NUMBER
from tests.reference.programs import Atom, Rule, Total


def alternatives(world, name):
    rng, body = world.rng, Body(world).add_atom()
    for _ in range(rng.randint(1, 3)):
        body.add_disjunction().grow(rng.randrange(2))
    sort = body.some_sort()
    terms = body.terms((sort,))
    world.sorts[name] = (sort,)
    if rng.randrange(2):
        terms += (Total("count", ()),)
        world.sorts[name] += (NUMBER,)
    return [Rule(Atom(name, terms), tuple(body.literals))]


@pytest.mark.parametrize("multiplied_out", [True, False])
@pytest.mark.parametrize("seed", range(15))
def test_alternatives(tmp_path, monkeypatch, seed, multiplied_out):
    """Long bodies go through helper predicates; here short ones are made to as well."""
    if not multiplied_out:
        for module in (disjunction, matches, nesting):
            monkeypatch.setattr(module, "FEW_BRANCHES", -1000)
    program = grow(Random(seed), shapes=(alternatives,))
    assert_agrees(program, sqlite_file(program, tmp_path / "tables.db"), [{"engine": "sql"}])
