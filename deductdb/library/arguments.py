"""Checks on what callers pass to the library."""

import os
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import date, time
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from deductdb.analysis.hints import did_you_mean
from deductdb.errors import DataError, UsageError
from deductdb.options import Options
from deductdb.syntax.tree import Query
from deductdb.values.convert import to_value
from deductdb.values.kinds import Value

OPTION_NAMES = frozenset(field.name for field in fields(Options))

_SPELLED = (date, time, UUID, Enum)

_Settings = TypeVar("_Settings")


def wrong_type(what: str, expected: str, given: object) -> UsageError:
    return UsageError(
        f"{what} must be {expected}, not {type(given).__name__}: {reprlib.repr(given)}"
    )


def as_text(what: str, given: object) -> str:
    if not isinstance(given, str):
        raise wrong_type(what, "text", given)
    return given


def check_optional_texts(**texts: object) -> None:
    for name, given in texts.items():
        if given is not None:
            as_text(name, given)


def as_name(what: str, given: object) -> str:
    name = as_text(what, given)
    if not name or not name.isprintable():
        raise UsageError(f"{what} must be printable and not empty: {name!r}")
    return name


def as_path(given: object) -> Path:
    with suppress(UnicodeError):
        if isinstance(given, str | os.PathLike) and b"\0" not in os.fsencode(given):
            return Path(os.path.expanduser(os.fsdecode(given)))
    raise wrong_type("the path", "the name of a file", given)


def check_flags(**flags: object) -> None:
    """Refuses anything but a boolean, since text such as "no" would count as true."""
    for name, given in flags.items():
        if not isinstance(given, int):
            raise wrong_type(name, "True or False", given)


def as_queries(given: object) -> Sequence[Query]:
    queries = [given] if isinstance(given, Query) else given
    if not isinstance(queries, list | tuple) or not all(isinstance(q, Query) for q in queries):
        raise wrong_type("the queries", "parsed queries", given)
    return queries


def as_parameters(given: Mapping[str, object]) -> dict[str, Value]:
    values = {}
    for name, value in given.items():
        try:
            values[as_text("a parameter's name", name)] = to_value(value)
        except DataError as error:
            raise DataError(f"parameter {name}: {error.message}", hint=error.hint) from None
    return values


def objects_among(given: Mapping[str, object]) -> dict[str, object]:
    """The parameters that are dates, times, UUIDs or enums, and so may need coercion."""
    return {name: each for name, each in given.items() if _is_spelled(each)}


def _is_spelled(given: object) -> bool:
    """pandas' NaT is a date, but stands for null."""
    is_numpy_date = type(given).__name__ == "datetime64"
    return (isinstance(given, _SPELLED) or is_numpy_date) and to_value(given) is not None


def changed(settings: _Settings, changes: Mapping[str, Any]) -> _Settings:
    """A copy of a dataclass of options, with some of them changed."""
    original: Any = settings
    known = [field.name for field in fields(original)]
    for name, given in changes.items():
        if name not in known:
            hint = did_you_mean(name, known) or f"the options are {', '.join(known)}"
            raise UsageError(f"there is no option {name}", hint=hint)
        if isinstance(getattr(original, name), bool):
            check_flags(**{name: given})
    copy: _Settings = replace(original, **changes)
    return copy
