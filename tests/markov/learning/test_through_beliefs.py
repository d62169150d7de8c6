import numpy as np
import pytest
from scipy.optimize import approx_fprime

from deductdb import markov
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding import lazy
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import World
from deductdb.markov.learning import through_beliefs
from deductdb.markov.learning.examples import conditional_network

SAME = """
Same(t, t)
Like(t, t)
Same(x, y)
Like(x, y) => Same(x, y)
Same(x, y) ^ Same(y, z) => Same(x, z)
"""


def groups(seed, size=24):
    """Constants in groups of six, and a noisy sign of which are together."""
    rng = np.random.default_rng(seed)
    same = np.arange(size)[:, None] // 6 == np.arange(size) // 6
    like = rng.random(same.shape) < np.where(same, 0.7, 0.1)
    shown, hidden = (
        markov.parse_evidence("\n".join(f"{name}({a}, {b})" for a, b in np.argwhere(table)))
        for name, table in (("Like", like), ("Same", same))
    )
    return shown, hidden


def test_the_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(through_beliefs, "_ITERATIONS", 200)
    monkeypatch.setattr(through_beliefs, "_TOLERANCE", 1e-9)
    model = SAME + "Kind(t, k!)\nSame(x, y) ^ Kind(x, k) => Kind(y, k)\nKind(x, A)\n"
    model += "Same(x, 0) v Kind(x, B)."
    data = "Same(0, 0)\nSame(0, 1)\nSame(1, 0)\nLike(0, 1)\nKind(0, A)\nKind(1, A)\nKind(2, B)"
    world = World(markov.parse_model(model), markov.parse_evidence(data), ())
    with Grounder(world, Settings()) as grounder:
        example = conditional_network(grounder, ["Same", "Kind"])
        loss = through_beliefs.MarginalLoss(example, np.ones(example.features.shape[1], bool))
    weights = np.array([-0.5, 1.0, 0.4, 0.6, -0.3, 0.0])
    expected = approx_fprime(weights, lambda w: loss(w)[0], 1e-4)
    assert loss(weights)[1] == pytest.approx(expected, abs=0.005)


def test_transitivity_is_learned_from_a_network_too_large_to_sample(monkeypatch):
    monkeypatch.setattr(lazy, "MAX_LITERALS", 20_000)
    training = [shown | hidden for shown, hidden in map(groups, (0, 1))]
    shown, hidden = groups(2)

    def held_out(text):
        lines = []
        options = {"discriminative": "Same", "progress": lines.append}
        model = markov.learn(markov.parse_model(text), training, **options)
        rows = markov.infer(model, shown, "Same", method="bp").rows("Same")
        chances = [p if (a, b) in hidden.atoms["Same"] else 1 - p for a, b, p in rows]
        return np.log(chances).mean(), lines[-1]

    (joint, last), (plain, _) = held_out(SAME), held_out(SAME.rsplit("\n", 2)[0])
    assert last.startswith("marginal likelihood") and joint > plain


def test_costly_links_are_added_to_the_best_fit_of_the_cheap_ones(monkeypatch):
    monkeypatch.setattr(lazy, "MAX_LITERALS", 20_000)
    descend, stages = through_beliefs._descend, []

    def noted(losses, prior, start, workers):
        stages.append((start, descend(losses, prior, start, workers)))
        return stages[-1][1]

    monkeypatch.setattr(through_beliefs, "_descend", noted)
    shown, hidden = groups(0)
    model = markov.parse_model(SAME + "Same(x, y) => Same(y, x)")
    markov.learn(model, shown | hidden, discriminative="Same")
    (_, cheap), (start, _) = stages
    transitivity, symmetry = start[2:]
    assert transitivity == 0 and symmetry == cheap[3] > 0


def test_a_network_too_large_to_ground_is_fitted_by_pseudo_likelihood(monkeypatch):
    monkeypatch.setattr(lazy, "MAX_LITERALS", 5000)
    shown, hidden = groups(0)
    with pytest.warns(UserWarning, match="only their pseudo-likelihood"):
        model = markov.learn(markov.parse_model(SAME), shown | hidden, discriminative="Same")
    assert model.statements[2].weight > 0
