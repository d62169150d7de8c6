import math

import numpy as np
import pytest

from deductdb import DataError, markov
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import World
from deductdb.markov.language.evidence import Evidence
from tests.markov import brute

LINKS = "t = {1, ..., 50000}\nLink(t, t)\nLink(x, y)"


@pytest.mark.parametrize("queried", [(), "Link"])
def test_only_candidates_are_learned_from(queried):
    data = markov.parse_evidence("Link(1, 2)\nLink(2, 3)\nLink(7, 4)\n!Link(1, 3)")
    learned = markov.learn(
        markov.parse_model(LINKS), data, candidates="Link", discriminative=queried, prior=1e4
    )
    assert learned.statements[0].weight == pytest.approx(math.log(3), abs=1e-4)


def test_candidates_that_are_all_true_are_refused():
    with pytest.raises(DataError, match="none of them is false"):
        markov.learn(
            markov.parse_model(LINKS), markov.parse_evidence("Link(1, 2)"), candidates="Link"
        )


@pytest.mark.parametrize("seed", [s for s in range(10) if brute.random_case(s).lawful().any()])
def test_hidden_candidates_give_the_network_of_unknown_atoms(seed):
    case, rng = brute.random_case(seed), np.random.default_rng(seed)
    world, hidden = rng.choice(np.flatnonzero(case.lawful())), ["R", "Paint"]
    data, masked = Evidence(), Evidence()
    for name, row in brute.ATOMS:
        if (truth := bool(brute.WORLDS[name, row][world])) or rng.random() < 0.6:
            data.add_atom(name, row, truth)
            masked.add_atom(name, row, None if name in hidden else truth)
    model = markov.parse_model(case.model_text())
    with Grounder(World(model, data, (), hidden), Settings()) as grounder:
        found = grounder.network(grounder.ground(grounder.rules_hiding(hidden)))
    with Grounder(World(model, masked, ()), Settings()) as grounder:
        expected = grounder.blanket(found.atoms, hidden)
    assert found.atoms.tolist() == expected.atoms.tolist()
    assert found.literals.toarray().tolist() == expected.literals.toarray().tolist()
    assert found.weights == pytest.approx(expected.weights)


def test_inference_grounds_only_the_unknown_atoms_of_a_closed_predicate(infer):
    model = "t = {1, ..., 50000}\n*Link(t, t)\n1 Link(x, y) v Link(y, x)"
    answer = infer(model, "?Link(1, 2)\n?Link(3, 4)\nLink(4, 3)", "Link")
    assert dict(answer) == pytest.approx({"Link(1,2)": 1 / (1 + math.exp(-2)), "Link(3,4)": 0.5})
