"""The abstract syntax tree of a Soufflé program.

Bodies use the literals of `syntax.tree`, but calls keep Soufflé's names: `as(x, T)` has the type's
name as a constant, and `true` and `false` are calls with no arguments.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from deductdb.errors import Position
from deductdb.syntax.tree import Atom, Literal, Reduction

RECORD = "[]"
"""The function name of the call that represents a record."""


@dataclass(frozen=True, slots=True)
class Name:
    text: str
    position: Position


@dataclass(frozen=True, slots=True)
class TypeDefinition:
    """A subtype of its only member, or a union of its members. An alias is a union of one."""

    name: Name
    members: tuple[Name, ...]
    subtype: bool


@dataclass(frozen=True, slots=True)
class Relation:
    name: Name
    attributes: tuple[Name, ...]
    types: tuple[Name, ...]
    qualifiers: frozenset[str]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(attribute.text for attribute in self.attributes)


@dataclass(frozen=True, slots=True)
class Directive:
    operation: str
    """`input`, `output` or `printsize`."""
    relation: Name
    parameters: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class SouffleRule:
    heads: tuple[Atom, ...]
    body: tuple[Literal, ...]
    aggregates: Mapping[str, Reduction]
    """Each aggregate expression is replaced by a fresh variable, whose name is its key here."""
    position: Position


@dataclass(frozen=True, slots=True)
class Pragma:
    key: str
    value: str


@dataclass(frozen=True, slots=True)
class Include:
    file: Name


@dataclass(frozen=True, slots=True)
class Once:
    """The file is not to be included again."""


Statement = TypeDefinition | Relation | Directive | SouffleRule | Pragma | Include | Once


@dataclass(frozen=True, slots=True)
class SouffleProgram:
    """A file and all that it includes."""

    types: list[TypeDefinition] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    rules: list[SouffleRule] = field(default_factory=list)
    pragmas: dict[str, str] = field(default_factory=dict)
