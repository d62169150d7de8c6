"""The settings of inference and learning, and checks on the other arguments of both."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from deductdb.errors import UsageError
from deductdb.library.arguments import as_text, wrong_type
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model
from deductdb.options import Options

MARGINAL_METHODS = ("auto", "exact", "gibbs", "mcsat", "bp")
SEARCH_METHODS = ("auto", "exact", "walksat")
Names = str | Iterable[str]
"""A list of names, or one text with commas between them."""


@dataclass(frozen=True, slots=True)
class Settings:
    method: str = "auto"
    error: float = 0.01
    """Sampling goes on until each probability is this close, with 95% confidence."""
    max_samples: int | None = None
    """For each component. None means as many as a few minutes allow."""
    seed: int = 0
    prior: float | None = None
    """The standard deviation of the Gaussian prior on each learned weight.

    None means 2, or less if that would make a predicate true nearly everywhere.
    """
    threads: int | None = None
    max_memory: int | None = None
    progress: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        Options(threads=self.threads, max_memory=self.max_memory)
        if self.progress is not None and not callable(self.progress):
            raise wrong_type("progress", "a function", self.progress)
        _check("error", self.error, float, 1e-6, 0.5)
        if self.prior is not None:
            _check("prior", self.prior, float, 1e-6, 1e6)
        _check("seed", self.seed, int, 0, 2**64 - 1)
        if self.max_samples is not None:
            _check("max_samples", self.max_samples, int, 1, 10**15)

    @classmethod
    def of(cls, given: Mapping[str, Any], methods: Sequence[str]) -> "Settings":
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise UsageError(f"there is no setting {unknown[0]}", hint=f"use {', '.join(known)}")
        settings = cls(**given)
        if settings.method not in methods:
            raise UsageError(f"method must be one of {', '.join(methods)}, not {settings.method!r}")
        return settings

    def report(self, line: str) -> None:
        if self.progress:
            self.progress(line)


def _check(name: str, value: float, kind: type, least: float, most: float) -> None:
    if not isinstance(value, (kind, int)) or not least <= value <= most:
        number = "a whole number" if kind is int else "a number"
        raise UsageError(f"{name} must be {number} from {least:,} to {most:,}, not {value!r}")


def as_model(given: object) -> Model:
    if not isinstance(given, Model):
        raise wrong_type("the model", "what read_model or parse_model gives", given)
    return given


def as_evidence(given: object) -> Evidence:
    if given is None:
        return Evidence()
    if not isinstance(given, Evidence):
        raise wrong_type("the evidence", "what read_evidence or parse_evidence gives", given)
    return given


def as_list_text(what: str, given: Names) -> str:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return as_text(what, given)
    return ",".join(as_text(what, part) for part in given)


def as_predicates(what: str, given: Names, model: Model) -> list[str]:
    names = filter(None, map(str.strip, as_list_text(what, given).split(",")))
    return [model.predicate(name).name for name in dict.fromkeys(names)]
