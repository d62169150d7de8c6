import numpy as np
import pytest
from scipy.special import expit

from deductdb import markov

MODEL = "Has(word, mail)\nSpam(mail)\nHas(+w, m) => Spam(m)"


def mailbox(seed, kinds, copies):
    """Mails of some kinds, each copied many times. Only the first word says anything."""
    rng, lines = np.random.default_rng(seed), []
    for kind in range(kinds):
        words = np.flatnonzero(rng.random(8) < 0.5)
        spam = rng.random() < expit(4 * (0 in words) - 2)
        for mail in range(kind * copies, (kind + 1) * copies):
            lines += [f"Has(W{word}, {mail})" for word in words]
            lines.append(f"{'' if spam else '!'}Spam({mail})")
    return markov.parse_evidence("\n".join(lines))


def learned(databases, **options):
    return markov.learn(markov.parse_model(MODEL), databases, discriminative="Spam", **options)


def weights(model):
    return [statement.weight for statement in model.statements]


def test_copies_within_a_database_do_not_make_the_weights_too_sure():
    training, test = [mailbox(seed, 8, 40) for seed in range(4)], mailbox(9, 300, 1)
    shown = markov.Evidence("test", {"Has": test.atoms["Has"]})

    def log_likelihood(model):
        rows = markov.infer(model, shown, "Spam").rows("Spam")
        return np.log([p if test.atoms["Spam"][mail,] else 1 - p for mail, p in rows]).mean()

    fixed, chosen = (log_likelihood(learned(training, prior=each)) for each in (2, None))
    assert chosen > fixed + 0.2


@pytest.mark.parametrize("databases", [[mailbox(0, 5, 40)], [mailbox(n, 200, 1) for n in range(3)]])
def test_the_prior_stays_without_clear_evidence_against_it(databases):
    assert weights(learned(databases)) == pytest.approx(weights(learned(databases, prior=2)))


@pytest.mark.parametrize("odd", [1, 10, 30])
def test_a_small_odd_database_does_not_flatten_what_a_large_one_shows(odd):
    large = [f"Has({'Prize' if mail < 200 else 'Lunch'}, {mail})" for mail in range(400)]
    large += [f"Spam({mail})" for mail in (*range(180), *range(380, 400))]
    small = [f"Has(Lunch, {mail})\nSpam({mail})" for mail in range(odd)]
    databases = [markov.parse_evidence("\n".join(lines)) for lines in (large, small)]
    lunch, prize = weights(learned(databases))
    assert lunch < -1 and prize > 2


@pytest.mark.parametrize("classes", [(1, 0), (1, 1, 0), (1, 0, 0, 0, 0)])
def test_a_database_for_each_class_keeps_the_prior(classes):
    def mails(spam):
        words = ["Prize" if (mail % 10 > 0) == spam else "Lunch" for mail in range(100)]
        lines = (
            f"Has({w}, {mail})\n{'!' * (not spam)}Spam({mail})" for mail, w in enumerate(words)
        )
        return markov.parse_evidence("\n".join(lines))

    databases = list(map(mails, classes))
    assert weights(learned(databases)) == pytest.approx(weights(learned(databases, prior=2)))
