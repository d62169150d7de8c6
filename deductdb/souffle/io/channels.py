"""Where an input or output directive reads or writes, and in what format."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import field
from pathlib import Path

from deductdb.analysis.strata import reachable
from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.souffle.parser.refusals import refusal
from deductdb.souffle.parser.statements import Directive
from deductdb.souffle.translation.schema import KINDS, Schema

STDOUT = Path("-")

_PARAMETERS = (
    "IO",
    "filename",
    "dbname",
    "delimiter",
    "headers",
    "rfc4180",
    "columns",
    "compress",
    "format",
    "n",
)
_INTERNAL_PARAMETERS = ("name", "attributeNames", "operation", "types", "params", "auxArity")
"""Soufflé sets these itself. A program may override them there, but not here."""
_MEDIA = {
    "input": ("file", "stdin", "sqlite", "json", "jsonfile"),
    "output": ("file", "stdout", "sqlite", "json", "jsonfile", "stdoutprintsize"),
    "printsize": ("stdoutprintsize",),
}


@immutable
class Channel:
    """An input or output directive, with its defaults filled in."""

    relation: str
    attributes: tuple[str, ...]
    kinds: tuple[str, ...]
    medium: str
    """The `IO` parameter."""
    path: Path
    delimiter: str
    headers: bool
    rfc4180: bool
    compress: bool
    columns: tuple[int, ...]
    """The column of an input file that each attribute reads."""
    objects: bool
    """In JSON, rows and records are written as objects."""
    schema: Schema = field(compare=False)
    position: Position = field(compare=False)

    @property
    def is_stream(self) -> bool:
        return self.medium in ("stdin", "stdout", "json", "stdoutprintsize")


def channel_of(directive: Directive, schema: Schema, folder: Path) -> Channel:
    name, at, given = directive.relation.text, directive.relation.position, directive.parameters
    attributes = schema.relation(name, at).columns
    for key in sorted(given.keys() & _INTERNAL_PARAMETERS):
        hint = f"the parameters are {', '.join(_PARAMETERS)}"
        raise ProgramError(f"the parameter {key} is not supported", at, hint)
    medium = _medium(directive)
    headers, rfc4180, compress = (
        _flag(directive, key) for key in ("headers", "rfc4180", "compress")
    )
    if folder == STDOUT and directive.operation == "output":
        medium, headers = "stdout", True
    delimiter = given.get("delimiter", "," if rfc4180 else "\t").replace("\\t", "\t")
    if not delimiter or "\n" in delimiter or rfc4180 and (delimiter[1:] or delimiter in '"\r'):
        raise ProgramError(f"{delimiter!r} cannot be the delimiter here", at)
    suffix = ".facts" if directive.operation == "input" else ".csv" + ".gz" * compress
    suffix = {"sqlite": ".sqlite", "jsonfile": ".json"}.get(medium, suffix)
    filename = given.get("filename", name + suffix)
    path = folder / (given.get("dbname", filename) if medium == "sqlite" else filename)
    columns = _columns(given.get("columns"), len(attributes), at)
    kinds = schema.kinds(name)
    if medium.startswith("json") and _holds_branches(kinds, schema):
        raise refusal("algebraic data types in JSON", at)
    if given.get("format", "list") not in ("list", "object"):
        raise ProgramError(f"format must be list or object, not {given['format']}", at)
    objects = given.get("format") == "object"
    layout = delimiter, headers, rfc4180, compress, columns, objects
    return Channel(name, attributes, kinds, medium, path, *layout, schema, at)


def _holds_branches(kinds: Iterable[str], schema: Schema) -> bool:
    fields = {name: [each.kind for each in record.types] for name, record in schema.records.items()}
    return not reachable(fields, kinds) <= {*KINDS, *fields}


def ignored_parameters(directives: Iterable[Directive]) -> Iterator[tuple[str, Position]]:
    """The parameters that Soufflé ignores too, and that may be misspelt."""
    for directive in directives:
        for key in sorted(directive.parameters.keys() - {*_PARAMETERS, *_INTERNAL_PARAMETERS}):
            yield key, directive.relation.position


def _medium(directive: Directive) -> str:
    media, at = _MEDIA[directive.operation], directive.relation.position
    medium = directive.parameters.get("IO", media[0])
    if medium not in media:
        hint = f"use one of {', '.join(media)}"
        raise ProgramError(f".{directive.operation} cannot have IO={medium}", at, hint)
    return medium


def _flag(directive: Directive, key: str) -> bool:
    value = directive.parameters.get(key, "false")
    if value not in ("true", "false"):
        raise ProgramError(f"{key} must be true or false, not {value}", directive.relation.position)
    return value == "true"


def _columns(listed: str | None, arity: int, at: Position) -> tuple[int, ...]:
    if listed is None:
        return tuple(range(arity))
    if not re.fullmatch(r"[0-9]{1,9}(:[0-9]{1,9})*", listed) or listed.count(":") + 1 < arity:
        raise ProgramError(f'columns must be {arity} numbers with colons between, as in "2:0"', at)
    return tuple(map(int, listed.split(":")[:arity]))
