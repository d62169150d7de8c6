"""The statements of a Soufflé program, as they were written.

Bodies are made of the common tree's literals, but their calls have Soufflé's names: `as(x, T)`
has the type's name as a constant, and `true` and `false` are calls with no arguments.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from deductdb.errors import Position
from deductdb.syntax.tree import Atom, Literal, Reduction

RECORD = "[]"
"""The function of a call that stands for a record."""


@dataclass(frozen=True, slots=True)
class Name:
    text: str
    position: Position


@dataclass(frozen=True, slots=True)
class TypeDefinition:
    """A subtype of its one member, or else a union. An alias is a union of one."""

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
class Rule:
    heads: tuple[Atom, ...]
    body: tuple[Literal, ...]
    aggregates: Mapping[str, Reduction]
    """An aggregate is an expression. A variable stands in its place, and finds it here."""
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


Statement = TypeDefinition | Relation | Directive | Rule | Pragma | Include | Once


@dataclass(frozen=True, slots=True)
class SouffleProgram:
    """A file and all that it includes."""

    types: list[TypeDefinition] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    pragmas: dict[str, str] = field(default_factory=dict)
