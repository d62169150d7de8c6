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
        spam = rng.random() < expit(1.5 * (0 in words))
        for mail in range(kind * copies, (kind + 1) * copies):
            lines += [f"Has(W{word}, {mail})" for word in words]
            lines.append(f"{'' if spam else '!'}Spam({mail})")
    return markov.parse_evidence("\n".join(lines))


def learned(databases, **options):
    return markov.learn(markov.parse_model(MODEL), databases, discriminative="Spam", **options)


def weights(model):
    return [statement.weight for statement in model.statements]


def test_copies_within_a_database_do_not_make_the_weights_too_sure():
    training, test = [mailbox(seed, 5, 40) for seed in range(4)], mailbox(9, 300, 1)
    shown = markov.Evidence("test", {"Has": test.atoms["Has"]})

    def log_likelihood(model):
        rows = markov.infer(model, shown, "Spam").rows("Spam")
        return np.log([p if test.atoms["Spam"][mail,] else 1 - p for mail, p in rows]).mean()

    assert log_likelihood(learned(training, prior=2)) < -1
    assert log_likelihood(learned(training)) > -0.7


@pytest.mark.parametrize("databases", [[mailbox(0, 5, 40)], [mailbox(n, 200, 1) for n in range(3)]])
def test_the_prior_stays_without_clear_evidence_against_it(databases):
    assert weights(learned(databases)) == pytest.approx(weights(learned(databases, prior=2)))
