"""Checks on what callers pass to inference and learning."""

from collections.abc import Iterable

from deductdb.library.arguments import as_text, wrong_type
from deductdb.markov.language.evidence import Evidence
from deductdb.markov.language.model import Model

Names = str | Iterable[str]
"""A list, or one text with commas."""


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
