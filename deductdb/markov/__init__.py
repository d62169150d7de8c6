"""Markov logic networks (Richardson and Domingos, 2006), in Alchemy's syntax.

`language` parses formulas and converts them to clauses. `grounding` builds the ground Markov
network with Datalog queries. `inference` computes marginals and MAP states on it, and `learning`
fits weights.
"""

from deductdb.errors import UsageError, install_hint

try:
    import numba  # noqa: F401
    import scipy  # noqa: F401
    import threadpoolctl  # noqa: F401
except ImportError as error:
    raise UsageError(
        f"Markov logic needs its extra: {error}", hint=install_hint("markov")
    ) from None

from deductdb.markov.inference.answers import Marginals, MostProbable
from deductdb.markov.inference.conditional import probability
from deductdb.markov.inference.solve import infer, most_probable
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model
from deductdb.markov.language.reader import parse_evidence, parse_model, read_evidence, read_model
from deductdb.markov.learning.weights import learn
from deductdb.markov.tables import database_evidence

__all__ = [
    "Evidence",
    "Marginals",
    "Model",
    "MostProbable",
    "database_evidence",
    "infer",
    "learn",
    "most_probable",
    "parse_evidence",
    "parse_model",
    "probability",
    "read_evidence",
    "read_model",
]
