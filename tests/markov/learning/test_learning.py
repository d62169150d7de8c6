import math
import random

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import binom, softmax

from deductdb import ConstraintError, Error, markov
from deductdb.markov.arguments import Settings
from deductdb.markov.grounding.counts import count_differences
from deductdb.markov.grounding.grounder import Grounder
from deductdb.markov.grounding.world import World
from deductdb.markov.inference import exact
from deductdb.markov.inference.workers import Workers
from deductdb.markov.learning import discriminative, stochastic
from deductdb.markov.learning.pseudolikelihood import PseudoLikelihood
from deductdb.markov.learning.weights import fit_network
from tests.markov import brute

TABLE = np.array([brute.WORLDS[atom] for atom in brute.ATOMS])
SEEDS = [seed for seed in range(24) if brute.random_case(seed).lawful().any()]
NEAR_MISSES = [
    ("=>", ("^", ("atom", "R", ("x", "y")), ("atom", "R", ("y", "x"))), ("atom", "R", ("x", "x"))),
    ("=>", ("atom", "Paint", ("x", "c")), ("!", ("atom", "Paint", ("y", "d")))),
]
"""Two of their atoms can be one variable."""


def training_case(seed, count):
    """A case without top-level conjunctions, and the numbers of some worlds that it allows."""
    case = brute.random_case(seed)
    case.soft = [pair for pair in case.soft if pair[1][0] != "^"] + [(0.5, f) for f in NEAR_MISSES]
    return case, random.Random(seed).choices(np.flatnonzero(case.lawful()).tolist(), k=count)


def database(world):
    lines = ["!" * (not brute.WORLDS[atom][world]) + brute.show_atom(*atom) for atom in brute.ATOMS]
    return markov.parse_evidence("\n".join(lines))


def conditional_loss(case, worlds, groups):
    """Minus the log likelihood of each group of atoms given all the others."""
    counts, lawful, rivals = case.counts(), case.lawful(), []
    for world in worlds:
        for group in groups:
            fixed = [atom not in group for atom in brute.ATOMS]
            alike = (TABLE[fixed] == TABLE[fixed][:, [world]]).all(axis=0) & lawful
            rivals.append(counts[:, alike] - counts[:, [world]])
    return lambda weights: sum(np.logaddexp.reduce(weights @ each) for each in rivals)


def best_weights(case, loss):
    means = np.array([weight for weight, _ in case.soft])
    return minimize(lambda weights: loss(weights) + ((weights - means) ** 2).sum() / 8, means).x


def weights_of(model):
    return [statement.weight for statement in model.statements if not statement.hard]


VARIABLES = [[atom] for atom in brute.ATOMS if atom[0] != "Paint"] + brute.BLOCKS


@pytest.mark.parametrize("seed", SEEDS)
def test_the_gradient_matches_finite_differences(seed):
    case, [world] = training_case(seed, 1)
    model = markov.parse_model(case.model_text())
    with Grounder(World(model, database(world), ()), Settings()) as grounder:
        changes = count_differences(grounder, model.predicates)
    loss = PseudoLikelihood(changes, len(model.statements))
    weights, soft = np.random.default_rng(seed).normal(size=len(model.statements)), len(case.soft)
    gradient = loss(weights)[1]
    assert gradient == pytest.approx(approx_fprime(weights, lambda w: loss(w)[0]), abs=1e-5)
    independent = approx_fprime(weights[:soft], conditional_loss(case, [world], VARIABLES))
    assert gradient[:soft] == pytest.approx(independent, abs=1e-5)


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_pseudo_likelihood_reaches_the_optimum(seed):
    case, worlds = training_case(seed, 3)
    learned = markov.learn(markov.parse_model(case.model_text()), map(database, worlds))
    expected = best_weights(case, conditional_loss(case, worlds, VARIABLES))
    assert weights_of(learned) == pytest.approx(expected, abs=1e-3)
    assert markov.parse_model(str(learned)) == learned


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("seed", SEEDS[:3])
def test_discriminative_learning_reaches_the_optimum(seed, sampled, monkeypatch):
    case, worlds = training_case(seed, 3)
    queried = ["P", "R", "Paint"]
    if sampled:
        monkeypatch.setattr(discriminative, "_EXACT_BUDGET", 1)
        monkeypatch.setattr(exact, "_PER_VARIABLE", 0)
    model = markov.parse_model(case.model_text())
    learned = markov.learn(model, map(database, worlds), discriminative=queried)
    group = [atom for atom in brute.ATOMS if atom[0] in queried]
    expected = best_weights(case, conditional_loss(case, worlds, [group]))
    assert weights_of(learned) == pytest.approx(expected, abs=0.15 if sampled else 1e-3)


def learn(model, *databases, **options):
    return markov.learn(markov.parse_model(model), map(markov.parse_evidence, databases), **options)


def test_a_coin():
    learned = learn(
        "t = {1, ..., 4}\nHeads(t)\nHeads(x)", "Heads(1)\nHeads(2)\nHeads(3)", prior=1e4
    )
    assert weights_of(learned) == pytest.approx([math.log(3)], abs=1e-5)


def test_a_weight_for_each_constant():
    rolls = "Roll(1, A)\nRoll(2, A)\nRoll(3, A)\nRoll(4, B)"
    learned = learn("Roll(t, face!)\nRoll(t, +f)", rolls, prior=1e3)
    assert markov.infer(learned, None, "Roll(9, A)")["Roll(9,A)"] == pytest.approx(0.75, abs=1e-4)


def test_many_weights():
    words = "\n".join(f"Has(W{n}, {n})\n{'!' * (n % 2)}Spam({n})" for n in range(600))
    learned = learn("Has(+w, p) => Spam(p)", words, discriminative="Spam")
    answer = markov.infer(learned, markov.parse_evidence("Has(W4, A)\nHas(W5, B)"), "Spam")
    assert answer["Spam(A)"] == pytest.approx(1 - answer["Spam(B)"]) and answer["Spam(A)"] > 0.7


def test_each_sign_and_added_units():
    learned = learn("P(t)\nQ(t)\n*P(x) => Q(x)\nQ(x)", "P(A)\nQ(A)\n!P(B)", add_units=True)
    shown = [str(statement).split(maxsplit=1)[1] for statement in learned.statements]
    assert shown == ["P(x) => Q(x)", "!P(x) => Q(x)", "Q(x)", "P(x1)"]


def test_progress_is_reported():
    lines = []
    learn("P(x)\nP(x)", "P(A)", progress=lines.append)
    assert lines[0].startswith("grounding") and lines[-1].startswith("pseudo-likelihood: step")


def test_conjunctions_learn_a_logistic_regression(shared):
    folder = shared / "mln/tutorial"
    model, test = markov.read_model(folder / "voting.mln"), folder / "voting-test.db"
    training = markov.read_evidence(folder / "voting-train.db")
    learned = markov.learn(model, training, discriminative="Democrat")
    democrats = training.atoms.pop("Democrat")
    rows = markov.infer(learned, training, "Democrat").rows("Democrat")
    assert np.mean([(chance > 0.5) == democrats[name,] for name, chance in rows]) > 0.95
    assert len(markov.infer(learned, markov.read_evidence(test), "Democrat")) == 42


def test_a_hidden_markov_model(shared):
    folder = shared / "mln/tutorial"
    training, test = (markov.read_evidence(folder / f"traffic-{n}.db") for n in ("train", "test"))
    model = markov.learn(
        markov.read_model(folder / "traffic.mln"), training, discriminative="State"
    )
    expected = {"State(Drive,0)", "State(Slow,1)", "State(Stop,2)"}
    assert set(markov.most_probable(model, test, "State")) == expected


@pytest.mark.parametrize(
    ("model", "data", "kind", "message"),
    [
        ("1 P(x)\nP(x) => Q(x).", "P(A)", ConstraintError, r"P\(A\) => Q\(A\)"),
        ("R(t, f!)\nR(x, +y)", "R(A, 1)\n!R(B, 1)", ConstraintError, r"R\(B,"),
        ("1 P(x)", "?P(A)", Error, r"complete data, but <evidence> has \?P\(A\)"),
        ("1 P(x)", "", Error, "no atoms to learn from"),
        ("P(x).", "P(A)", Error, "no weights to learn"),
    ],
)
def test_refusals(model, data, kind, message):
    with pytest.raises(kind, match=message):
        learn(model, data)


def test_the_default_keeps_a_rare_predicate_rare():
    model = "p = {1, ..., 24}\nAdvises(p, p)\nAdvises(a, s)\n"
    model += "!(a = b) ^ Advises(a, s) => !Advises(b, s)"
    atoms = [f"Advises({(s * k + k) % 24 + 1}, {s})" for s in range(1, 9) for k in (1, 2, 3)]

    def density(**options):
        learned = learn(model, "\n".join(atoms), **options)
        return np.mean(list(markov.infer(learned, None, "Advises", max_samples=500).values()))

    assert density(prior=2) > 0.9
    assert density() == pytest.approx(len(atoms) / 24**2, rel=0.25)


@pytest.mark.parametrize("queried", [(), "Advises"])
@pytest.mark.parametrize("others", [[], ["\n".join(f"Tag({n})" for n in range(2000))]])
def test_weights_hold_in_a_larger_world_whatever_else_is_learned(queried, others):
    model = "Advises(teacher, student)\nTag(item)\nAdvises(a, s)\nTag(i)\n"
    model += "Advises(a, s) ^ Advises(b, s) => a = b"
    atoms = [f"!Advises({n}, {n})" for n in range(21, 41)]
    atoms += [f"Advises({(3 * s + k) % 20}, {s})" for s in range(7) for k in range(3)]
    learned = learn(model, "\n".join(atoms), *others, discriminative=queried)
    # One student's atoms depend only on how many are true, so the sum over worlds is short.
    unit, _, pair = weights_of(learned)
    counts = np.arange(161)
    chances = softmax(np.log(binom(160, counts)) + unit * counts - pair * counts * (counts - 1))
    assert chances @ counts / 160 == pytest.approx(21 / (40 * 27), rel=0.3)


def test_a_ground_network_with_a_held_weight():
    model = markov.parse_model("t = {1, ..., 4}\nP(t)\n0.7 P(x)\nP(x)")
    with Grounder(World(model, markov.Evidence(), ()), Settings()) as grounder:
        network = grounder.network(grounder.ground(grounder.rules_hiding(["P"])))
    values, held = np.array([True, True, True, False]), np.array([True, False])
    weights = fit_network(network, values, held, Workers(Settings(prior=1e3)))
    assert weights.tolist() == [0.7, pytest.approx(math.log(3) - 0.7, abs=1e-4)]


ROLES = """
Student(person)
Professor(person)
Teaches(person)
Advises(person, person)
Student(x)
Professor(x)
Advises(x, y)
Teaches(x) => Professor(x)
Student(x) v Professor(x)
!Student(x) v !Professor(x)
!Professor(x) v !Student(y)
Student(y) => Advises(x, y)
Advises(x, y) => Professor(x)
Advises(x, y) => Student(y)
"""


def department(size):
    staff = size // 4
    atoms = [f"Professor({p})\n{'!' * (p % 3 == 0)}Teaches({p})" for p in range(staff)]
    atoms += [f"Student({s})\n{'!' * (s % 2)}Advises({s % staff}, {s})" for s in range(staff, size)]
    return "\n".join(atoms)


def test_hidden_roles_do_not_tip_discriminative_learning():
    hidden = ["Student", "Professor", "Advises"]
    learned = learn(ROLES, department(32), discriminative=hidden)
    data = markov.parse_evidence(department(32))
    shown = markov.Evidence(atoms={"Teaches": data.atoms["Teaches"]})
    shown.constants["person"] = list(range(32))
    answer = markov.infer(learned, shown, hidden, max_samples=1000)
    for name in hidden:
        expected = sum(row[-1] for row in answer.rows(name))
        assert expected == pytest.approx(sum(data.atoms[name].values()), rel=0.25)


def test_learning_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(stochastic, "_MAX_STEPS", 2)
    with pytest.warns(UserWarning, match="did not converge"):
        learn(ROLES, department(32), discriminative="Student,Professor,Advises")


@pytest.mark.parametrize("queried", [(), "Adv"])
@pytest.mark.parametrize("clauses", [False, True])
def test_an_unrelated_database_makes_no_predicate_run_away(shared, queried, clauses):
    folder = shared / "learning/runaway"
    training = [markov.read_evidence(folder / name) for name in ("train.db", "other.db")]
    model = markov.read_model(folder / "m.mln")
    learned = markov.learn(model, training, discriminative=queried, clauses=clauses)
    test = markov.read_evidence(folder / "test.db")
    student = next(name for (name,), true in test.atoms["Prof"].items() if not true)
    answer = markov.infer(learned, test, f"Adv({student},p)", max_samples=500)
    assert len(answer) == 60 and 0.15 < sum(answer.values()) < 1.5
