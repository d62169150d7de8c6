"""The types and relations that a program declares."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from deductdb.analysis.hints import did_you_mean
from deductdb.errors import Position, ProgramError
from deductdb.immutable import immutable
from deductdb.souffle.parser.statements import (
    RECORD,
    Fields,
    FunctorDeclaration,
    Name,
    Relation,
    SouffleProgram,
    TypeDefinition,
    check_distinct,
)
from deductdb.syntax.tree import Atom

NUMBER, UNSIGNED, FLOAT, SYMBOL = KINDS = ("number", "unsigned", "float", "symbol")

_Declared = TypeVar("_Declared", Relation, TypeDefinition, FunctorDeclaration, Fields)
_Found = TypeVar("_Found")


@dataclass(frozen=True, slots=True, eq=False)
class Type:
    name: str
    kind: str
    """Its primitive type, or the record or algebraic data type that it is."""
    covers: frozenset[str]
    """The primitive types and subtypes that it includes. Subtyping is inclusion of these sets."""


@immutable
class Constructor:
    """A record type, or a branch of an algebraic data type."""

    kind: str
    attributes: tuple[str, ...]
    types: tuple[Type, ...]


@immutable
class FunctorSignature:
    parameters: tuple[Type, ...]
    result: Type
    declaration: FunctorDeclaration


class Schema:
    def __init__(self, program: SouffleProgram) -> None:
        self.relations = _by_name("relation", program.relations)
        self._types = _resolve(_by_name("type", program.types))
        self.columns = {name: self._column_types(each) for name, each in self.relations.items()}
        self.records = {
            each.name.text: self._constructor(each, each.record)
            for each in program.types
            if each.record
        }
        self.record_kinds = dict.fromkeys((RECORD, *self.records))
        """What a record in a rule may be. `RECORD` stands for one whose type is never known."""
        check_distinct("branch", (b.name for each in program.types for b in each.branches))
        self.branches = {
            branch.name.text: self._constructor(each, branch)
            for each in program.types
            for branch in each.branches
        }
        self.functors = {
            name: FunctorSignature(
                self._named(each.parameters), self._named([each.result])[0], each
            )
            for name, each in _by_name("functor", program.functors).items()
        }

    def branch(self, name: str, position: Position | None) -> Constructor:
        return _look_up("branch", name, self.branches, position)

    def functor(self, name: str, position: Position | None) -> FunctorSignature:
        return _look_up("functor", name, self.functors, position)

    def _named(self, names: Iterable[Name]) -> tuple[Type, ...]:
        return tuple([self.type(name.text, name.position) for name in names])

    def _constructor(self, owner: TypeDefinition, fields: Fields) -> Constructor:
        check_distinct("field", fields.attributes)
        attributes = tuple(each.text for each in fields.attributes)
        return Constructor(owner.name.text, attributes, self._named(fields.types))

    def type(self, name: str, position: Position | None) -> Type:
        return _look_up("type", name, self._types, position)

    def relation(self, name: str, position: Position | None) -> Relation:
        return _look_up("relation", name, self.relations, position)

    def types_of(self, atom: Atom) -> tuple[Type, ...]:
        types = _look_up("relation", atom.predicate, self.columns, atom.position)
        if len(types) != len(atom.arguments):
            raise ProgramError(
                f"{atom.predicate} has arity {len(types)}, not {len(atom.arguments)}",
                atom.position,
                f"it is declared at {self.relations[atom.predicate].name.position}",
            )
        return types

    def kinds(self, relation: str) -> tuple[str, ...]:
        return tuple(each.kind for each in self.columns[relation])

    def _column_types(self, relation: Relation) -> tuple[Type, ...]:
        check_distinct("attribute", relation.attributes)
        types = self._named(relation.types)
        if "eqrel" in relation.qualifiers and (len(types) != 2 or types[0].kind != types[1].kind):
            raise ProgramError("an eqrel needs two attributes of one type", relation.name.position)
        return types


def _look_up(what: str, name: str, known: Mapping[str, _Found], at: Position | None) -> _Found:
    if name not in known:
        raise ProgramError(f"the {what} {name} is not declared", at, did_you_mean(name, known))
    return known[name]


def _by_name(what: str, declared: list[_Declared]) -> dict[str, _Declared]:
    check_distinct(what, (each.name for each in declared))
    return {each.name.text: each for each in declared}


def _resolve(definitions: Mapping[str, TypeDefinition]) -> dict[str, Type]:
    order = _members_first(definitions)
    kinds = {kind: kind for kind in KINDS}
    # A union stands for its members, so a subtype of an alias is one of what the alias names.
    parts = {kind: {kind} for kind in KINDS}
    for definition in order:
        name, members = definition.name.text, [each.text for each in definition.members]
        if not members:
            kinds[name], parts[name] = name, {name}
            continue
        kinds[name], *others = {kinds[member] for member in members}
        if others:
            message = f"the members of {name} do not have one primitive type"
            raise ProgramError(message, definition.name.position)
        parts[name] = {name} if definition.subtype else set().union(*(parts[m] for m in members))

    covers = {name: {name} for name in kinds}
    for definition in reversed([each for each in order if each.subtype]):
        base, *others = parts[definition.members[0].text]
        if others:
            raise ProgramError("a union cannot have a subtype", definition.members[0].position)
        covers[base] |= covers[definition.name.text]
    return {
        name: Type(name, kind, frozenset().union(*(covers[part] for part in parts[name])))
        for name, kind in kinds.items()
    }


def _members_first(definitions: Mapping[str, TypeDefinition]) -> list[TypeDefinition]:
    known = dict.fromkeys((*KINDS, *definitions))
    for name, definition in definitions.items():
        if name in KINDS:
            raise ProgramError(f"the type {name} is built in", definition.name.position)
        for member in definition.members:
            _look_up("type", member.text, known, member.position)
    members = {name: [m.text for m in each.members] for name, each in definitions.items()}
    try:
        return [definitions[n] for n in TopologicalSorter(members).static_order() if n not in KINDS]
    except CycleError as error:
        at = definitions[name := error.args[1][0]].name.position
        raise ProgramError(f"the type {name} is defined by itself", at) from None
