"""Instantiates components: copies their statements, with the instance's name before each name.

A name in a component means the relation, type or branch of the innermost instance around it that
declares one so named, and otherwise the global one. So all statements are collected first, each
with its scope, and then renamed once.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from deductdb.analysis.variables import Body, map_bodies, map_expressions
from deductdb.errors import ProgramError
from deductdb.immutable import immutable
from deductdb.souffle.parser.statements import (
    BRANCH_PREFIX,
    Component,
    ComponentType,
    Directive,
    Fields,
    Instantiation,
    Name,
    Override,
    Relation,
    SouffleRule,
    Statement,
    TypeDefinition,
    check_distinct,
)
from deductdb.syntax.tree import Atom, Literal
from deductdb.values.expressions import Call, Constant, Expression

MAX_DEPTH = 100
MAX_STATEMENTS = 500_000
_COST_OF_A_COPY = 10
"""What a copy of a component counts towards `MAX_STATEMENTS`, besides its statements."""

Binding = Mapping[str, str]
"""The actual parameter for each formal one."""


@immutable
class _InstanceScope:
    prefixes: tuple[str, ...]
    """Those of the enclosing instances, the innermost first, as in `("a.b.", "a.")`."""
    binding: Binding


def instantiated(statements: Sequence[Statement]) -> Iterator[Statement]:
    """The statements, followed by those of every instance."""
    collector = _Collector(statements)
    for each in _instantiations(statements):
        collector.instantiate(each, None, _InstanceScope((), {}), 0)
    for statement in statements:
        if isinstance(statement, Override):
            raise ProgramError(".override belongs in a component", statement.relation.position)
    yield from statements
    declared = _Declarations(collector.copies)
    for scope, copied in collector.copies:
        yield from map(_Renamer(scope, declared).statement, copied)


def _instantiations(statements: Iterable[Statement]) -> list[Instantiation]:
    found = [each for each in statements if isinstance(each, Instantiation)]
    check_distinct("instance", (each.name for each in found))
    return found


class _Collector:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self._nested: dict[Component | None, dict[str, Component]] = {}
        self._enclosing: dict[Component, Component | None] = {}
        self._index(None, statements)
        self._size = 0
        self.copies: list[tuple[_InstanceScope, list[Statement]]] = []

    def _index(self, owner: Component | None, statements: Sequence[Statement]) -> None:
        components = [each for each in statements if isinstance(each, Component)]
        check_distinct("component", (each.type.name for each in components))
        self._nested[owner] = {each.type.name.text: each for each in components}
        for component in components:
            self._enclosing[component] = owner
            self._index(component, component.statements)

    def instantiate(
        self, instance: Instantiation, within: Component | None, outer: _InstanceScope, depth: int
    ) -> None:
        prefix = f"{outer.prefixes[0] if outer.prefixes else ''}{instance.name.text}."
        scope = _InstanceScope((prefix, *outer.prefixes), outer.binding)
        self._copy(instance.type, within, scope, frozenset(), depth)

    def _copy(
        self,
        used: ComponentType,
        within: Component | None,
        outer: _InstanceScope,
        overridden: Set[str],
        depth: int,
    ) -> dict[str, Relation]:
        """Copies a component and its bases, and gives the relations that they declare."""
        component, binding = self._resolve(used, within, outer.binding)
        self._size += _COST_OF_A_COPY + len(component.statements)
        if depth >= MAX_DEPTH:
            message = f"the component {used.name.text} inherits or instantiates itself without end"
            raise ProgramError(message, used.name.position, f"the limit is {MAX_DEPTH} levels")
        if self._size > MAX_STATEMENTS:
            message = f"the components expand to over {MAX_STATEMENTS:,} statements"
            raise ProgramError(message, used.name.position)
        scope = _InstanceScope(outer.prefixes, binding)
        own = [each.relation for each in component.statements if isinstance(each, Override)]
        hidden = overridden | {name.text for name in own}
        relations: dict[str, Relation] = {}
        for base in component.bases:
            relations |= self._copy(base, self._enclosing[component], scope, hidden, depth + 1)
        for name in own:
            if any(
                isinstance(r, Relation) and r.name.text == name.text for r in component.statements
            ):
                raise ProgramError(f"the relation {name.text} is not inherited", name.position)
            # Soufflé asks for no qualifier where the base is a parameter.
            is_generic = any(base.name.text in binding for base in component.bases)
            inherited = relations.get(name.text)
            if inherited and "overridable" not in inherited.qualifiers and not is_generic:
                raise ProgramError(f"the relation {name.text} is not overridable", name.position)
        for instance in _instantiations(component.statements):
            self.instantiate(instance, component, scope, depth + 1)
        self.copies.append((scope, list(_inherited(component.statements, overridden))))
        return relations | {r.name.text: r for r in component.statements if isinstance(r, Relation)}

    def _resolve(
        self, used: ComponentType, within: Component | None, binding: Binding
    ) -> tuple[Component, Binding]:
        name = binding.get(used.name.text, used.name.text)
        component = self._find(name, within, binding, set())
        if component is None:
            raise ProgramError(f"the component {name} is not declared", used.name.position)
        formal, actual = component.type.parameters, used.parameters
        if len(formal) != len(actual):
            message = f"the component {name} has {len(formal)} parameters, not {len(actual)}"
            raise ProgramError(message, used.name.position)
        pairs = zip(formal, actual, strict=True)
        return component, {own.text: binding.get(given.text, given.text) for own, given in pairs}

    def _find(
        self, name: str, within: Component | None, binding: Binding, searched: set[Component]
    ) -> Component | None:
        """Looks in a component, in its bases, and then in those around it."""
        while within is not None and name not in self._nested[within]:
            around = self._enclosing[within]
            if within not in searched and len(searched) < MAX_DEPTH:
                searched.add(within)
                for used in within.bases:
                    spelled = binding.get(used.name.text, used.name.text)
                    base = self._find(spelled, around, binding, set(searched))
                    if base and (found := self._find(name, base, binding, searched)):
                        return found
            within = around
        return self._nested[within].get(name)


def _inherited(statements: Iterable[Statement], overridden: Set[str]) -> Iterator[Statement]:
    """The statements without the rules of overridden relations."""
    for statement in statements:
        if not overridden or not isinstance(statement, SouffleRule):
            yield statement
        elif heads := tuple(
            h for h in statement.heads if h.predicate.partition(".")[0] not in overridden
        ):
            yield replace(statement, heads=heads)


class _Declarations:
    """The full names that instances declare."""

    def __init__(self, copies: Iterable[tuple[_InstanceScope, list[Statement]]]) -> None:
        self.relations: set[str] = set()
        self.types: set[str] = set()
        self.branches: set[str] = set()
        for scope, statements in copies:
            prefix, binding = scope.prefixes[0], scope.binding
            for each in statements:
                if isinstance(each, Relation):
                    self.relations.add(prefix + each.name.text)
                elif isinstance(each, TypeDefinition):
                    self.types.add(prefix + binding.get(each.name.text, each.name.text))
                    names = (branch.name.text for branch in each.branches)
                    self.branches.update(prefix + binding.get(name, name) for name in names)


class _Renamer:
    def __init__(self, scope: _InstanceScope, declared: _Declarations) -> None:
        self._scope = scope
        self._declared = declared

    def statement(self, statement: Statement) -> Statement:
        match statement:
            case SouffleRule(heads, body, aggregates, position, dominating):
                inner = zip(aggregates, self._body(tuple(aggregates.values())), strict=True)
                return SouffleRule(
                    tuple(map(self._atom, heads)),
                    self._body(body),
                    dict(inner),  # type: ignore[arg-type]
                    position,
                    dominating and self._atom(dominating),
                )
            case Relation(name, _, types):
                return replace(statement, name=self._relation(name), types=self._types(types))
            case Directive(_, relation):
                return replace(statement, relation=self._relation(relation))
            case TypeDefinition(name, members, subtype, record, branches):
                return TypeDefinition(
                    self._bound(name, self._declared.types),
                    self._types(members),
                    subtype,
                    record and self._fields(record, self._declared.types),
                    tuple(self._fields(each, self._declared.branches) for each in branches),
                )
        return statement

    def _full(self, name: str, declared: Set[str]) -> str:
        for prefix in self._scope.prefixes:
            if prefix + name in declared:
                return prefix + name
        return name

    def _relation(self, name: Name) -> Name:
        return Name(self._full(name.text, self._declared.relations), name.position)

    def _bound(self, name: Name, declared: Set[str]) -> Name:
        actual = self._scope.binding.get(name.text, name.text)
        return Name(self._full(actual, declared), name.position)

    def _types(self, names: Iterable[Name]) -> tuple[Name, ...]:
        return tuple([self._bound(name, self._declared.types) for name in names])

    def _fields(self, fields: Fields, declared: Set[str]) -> Fields:
        name = self._bound(fields.name, declared)
        return Fields(name, fields.attributes, self._types(fields.types))

    def _body(self, body: Body) -> Body:
        return tuple(map(self._literal, body))

    def _literal(self, literal: Literal) -> Literal:
        if isinstance(literal, Atom):
            return self._atom(literal)
        return map_bodies(map_expressions(literal, self._expression), self._body)

    def _atom(self, atom: Atom) -> Atom:
        name = self._full(atom.predicate, self._declared.relations)
        return Atom(name, tuple(map(self._expression, atom.arguments)), None, atom.position)

    def _expression(self, expression: Expression) -> Expression:
        if not isinstance(expression, Call):
            return expression
        function = expression.function
        arguments = tuple(map(self._expression, expression.arguments))
        match function, arguments:
            case "as", (value, Constant(str(name), at)):
                actual = self._scope.binding.get(name, name)
                arguments = value, Constant(self._full(actual, self._declared.types), at)
            case _ if function.startswith(BRANCH_PREFIX):
                function = BRANCH_PREFIX + self._full(function[1:], self._declared.branches)
        return Call(function, arguments, expression.position)
