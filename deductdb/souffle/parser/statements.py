"""The abstract syntax tree of a Soufflé program.

Bodies use the literals of `syntax.tree`, but calls keep Soufflé's names: `as(x, T)` has the type's
name as a constant, `@f(x)` calls `@f`, `$B(x)` calls `$B`, and `nil`, `true` and `false` are calls
with no arguments.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.syntax.tree import Atom, Literal, Reduction

RECORD = "[]"
"""The function name of the call that represents a record."""
NIL, BRANCH_PREFIX, FUNCTOR_PREFIX = "nil", "$", "@"


@immutable
class Name:
    text: str
    position: Position


def check_distinct(what: str, names: Iterable[Name]) -> None:
    first: dict[str, Name] = {}
    for name in names:
        if (earlier := first.setdefault(name.text, name)) is not name:
            hint = f"it is first declared at {earlier.position}"
            raise ProgramError(f"the {what} {name.text} is declared twice", name.position, hint)


@immutable
class Fields:
    """The fields of a record type, or of one branch of an algebraic data type."""

    name: Name
    attributes: tuple[Name, ...]
    types: tuple[Name, ...]


@immutable
class TypeDefinition:
    """A subtype of its only member, a union of its members, a record or an algebraic data type.

    An alias is a union of one.
    """

    name: Name
    members: tuple[Name, ...] = ()
    subtype: bool = False
    record: Fields | None = None
    branches: tuple[Fields, ...] = ()


@immutable
class Relation:
    name: Name
    attributes: tuple[Name, ...]
    types: tuple[Name, ...]
    qualifiers: frozenset[str]
    choice_domains: tuple[tuple[Name, ...], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(attribute.text for attribute in self.attributes)


@immutable
class FunctorDeclaration:
    name: Name
    parameters: tuple[Name, ...]
    result: Name
    stateful: bool


@immutable
class Directive:
    operation: str
    """`input`, `output`, `printsize` or `limitsize`."""
    relation: Name
    parameters: Mapping[str, str]


@immutable
class SouffleRule:
    heads: tuple[Atom, ...]
    body: tuple[Literal, ...]
    aggregates: Mapping[str, Reduction]
    """Each aggregate expression is replaced by a fresh variable, whose name is its key here."""
    position: Position
    dominating: Atom | None = None
    """In a subsumptive rule, the atom after `<=`. The one head is the atom before it."""


@immutable
class Pragma:
    key: str
    value: str


@immutable
class ComponentType:
    """`Graph<T>`, with formal parameters where it is declared and actual ones where it is used."""

    name: Name
    parameters: tuple[Name, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Component:
    type: ComponentType
    bases: tuple[ComponentType, ...]
    statements: tuple["Statement", ...]


@immutable
class Instantiation:
    name: Name
    type: ComponentType


@immutable
class Override:
    relation: Name


Statement = (
    TypeDefinition
    | Relation
    | FunctorDeclaration
    | Directive
    | SouffleRule
    | Pragma
    | Component
    | Instantiation
    | Override
)


@immutable
class SouffleProgram:
    """A file and all that it includes, with its components instantiated."""

    types: list[TypeDefinition] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    functors: list[FunctorDeclaration] = field(default_factory=list)
    directives: list[Directive] = field(default_factory=list)
    rules: list[SouffleRule] = field(default_factory=list)
    pragmas: dict[str, str] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)
    """The symbols in its rules, in order of appearance."""
    functions: set[str] = field(default_factory=set)
    """The names of all that its rules call."""
    warnings: list[str] = field(default_factory=list)
