"""Turns the parser's nodes into statements."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from deductdb.errors import Position, ProgramError, Source
from deductdb.souffle.parser.refusals import check_word
from deductdb.souffle.parser.statements import (
    RECORD,
    Directive,
    Include,
    Name,
    Once,
    Pragma,
    Relation,
    SouffleRule,
    Statement,
    TypeDefinition,
)
from deductdb.syntax.building import MAX_NESTING, too_deep
from deductdb.syntax.tree import Atom, Condition, Disjunction, Literal, Negation, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.names import generated, wildcard

_ESCAPES = dict(zip("abfnrtv\"'\\", "\a\b\f\n\r\t\v\"'\\", strict=True)) | {"\n": ""}
_OPERATIONS = ("input", "output", "printsize")
_LONGEST_NUMBER = 300


class SouffleBuilder:
    """Builds the statements of one source."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._numbers = count(1)
        self._aggregates: dict[str, Reduction] = {}

    def statements(self, node: Any) -> Iterator[Statement]:
        parts = node.parts
        match node.type:
            case "fact" | "rule":
                yield self._rule(node)
            case "relations":
                yield from self._relations(parts)
            case "subtype" | "union":
                name, *members = map(self._name, parts[1::2])
                yield TypeDefinition(name, tuple(members), node.type == "subtype")
            case "symbol_type" | "number_type":
                base = Name(node.type.removesuffix("_type"), self._place(node))
                yield TypeDefinition(self._name(parts[1]), (base,), subtype=True)
            case "directive":
                parameters = dict(
                    self._parameter(*part.parts) for part in _only("parameter", parts)
                )
                for name in self._names(parts[1]):
                    yield Directive(parts[0][1:], name, parameters)
            case "pragma":
                yield Pragma(self._string(parts[1]), "".join(map(self._string, parts[2:])))
            case "include":
                yield Include(Name(parts[1][1:-1], self._place(parts[1])))
            case "once":
                yield Once()

    def _relations(self, parts: list[Any]) -> Iterator[Statement]:
        attributes = [attribute.parts for attribute in _only("attribute", parts)]
        columns = tuple(Name(name.value, self._place(name)) for name, _, _ in attributes)
        types = tuple(self._name(type_name) for _, _, type_name in attributes)
        qualifiers = frozenset(each.parts[0].value for each in _only("qualifier", parts))
        for name in self._names(parts[1]):
            yield Relation(name, columns, types, qualifiers)
            yield from (Directive(each, name, {}) for each in _OPERATIONS if each in qualifiers)

    def _parameter(self, key: Any, _: Any, value: Any) -> tuple[str, str]:
        return key.value, self._string(value) if value.type == "STRING" else value.value

    def _rule(self, node: Any) -> SouffleRule:
        self._aggregates = {}
        is_fact = node.type == "fact"
        heads = node.parts[:1] if is_fact else node.parts[0].parts[::2]
        body = () if is_fact else self._body(node.parts[2], 0)
        atoms = tuple([self._atom(head, 0) for head in heads])
        return SouffleRule(atoms, body, self._aggregates, self._place(node))

    def _body(self, node: Any, depth: int) -> tuple[Literal, ...]:
        position, parts = self._place(node), node.parts
        if depth > MAX_NESTING:
            raise too_deep(position)
        match node.type:
            case "atom":
                return (self._atom(node, depth),)
            case "group":
                return self._body(parts[1], depth + 1)
            case "conjunction":
                return tuple(each for part in parts[::2] for each in self._body(part, depth))
            case "body":
                return (Disjunction(tuple(self._body(p, depth) for p in parts[::2]), position),)
            case "negation":
                return (Negation(self._body(parts[1], depth + 1), position),)
            case "comparison":
                return (Condition(self._call(parts[1], parts[::2], position, depth), position),)
        return (Condition(self._call(parts[0], parts[2:-1:2], position, depth), position),)

    def _atom(self, node: Any, depth: int) -> Atom:
        arguments = tuple([self._expression(part, depth) for part in node.parts[2:-1:2]])
        return Atom(self._name(node.parts[0]).text, arguments, None, self._place(node))

    def _expression(self, node: Any, depth: int) -> Expression:
        position, parts = self._place(node), node.parts
        if depth > MAX_NESTING:
            raise too_deep(position)
        match node.type:
            case "variable":
                name = self._name(parts[0]).text
                return Variable(wildcard(next(self._numbers)) if name == "_" else name, position)
            case "string":
                return Constant(self._string(parts[0]), position)
            case "integer" | "fraction" | "address":
                return Constant(_number(node.type, position), position)
            case "parentheses":
                return self._expression(parts[1], depth + 1)
            case "binary":
                return self._call(parts[1], parts[::2], position, depth)
            case "unary":
                return _signed(self._call(parts[0], parts[1:], position, depth))
            case "record":
                fields = [self._expression(part, depth + 1) for part in parts[1:-1:2]]
                return Call(RECORD, tuple(fields), position)
            case "cast":
                target = Constant(self._name(parts[4]).text, self._place(parts[4]))
                return Call("as", (self._expression(parts[2], depth + 1), target), position)
            case "call":
                check_word(parts[0].value, position)
                return self._call(parts[0], parts[2:-1:2], position, depth)
        return self._aggregate(parts, position, depth + 1)

    def _call(self, function: Any, operands: list[Any], position: Position, depth: int) -> Call:
        arguments = tuple([self._expression(operand, depth + 1) for operand in operands])
        return Call(function.value, arguments, position)

    def _aggregate(self, parts: list[Any], position: Position, depth: int) -> Variable:
        function = parts[0].value
        value = Constant(1) if function == "count" else self._expression(parts[1], depth)
        body = self._body(parts[-1] if parts[-1].type == "atom" else parts[-2], depth)
        variable = Variable(generated(function, next(self._numbers)), position)
        self._aggregates[variable.name] = Reduction(variable, function, value, body, position)
        return variable

    def _string(self, token: Any) -> str:
        def unescaped(escape: re.Match[str]) -> str:
            if escape[1] not in _ESCAPES:
                hint = "write \\\\ for a backslash"
                raise ProgramError(f"unknown escape {escape[0]}", self._place(token), hint)
            return _ESCAPES[escape[1]]

        return re.sub(r"(?s)\\\r?(.)", unescaped, token[1:-1])

    def _names(self, node: Any) -> list[Name]:
        return list(map(self._name, node.parts[::2]))

    def _name(self, token: Any) -> Name:
        position = self._place(token)
        check_word(token.value, position)
        return Name(token.value, position)

    def _place(self, node: Any) -> Position:
        return Position(self._source, node.start_pos, node.end_pos)


def _only(kind: str, nodes: list[Any]) -> list[Any]:
    return [node for node in nodes if node.type == kind]


def _number(kind: str, position: Position) -> int | float:
    text = position.text
    if len(text) > _LONGEST_NUMBER:
        raise ProgramError(f"this number has over {_LONGEST_NUMBER} digits", position)
    if kind == "fraction":
        return float(text)
    if kind == "integer":
        return int(text, 0 if text[:2] in ("0x", "0b") else 10)
    octets = list(map(int, text.split(".")))
    if max(octets) > 255:
        raise ProgramError("each part of an IP address must be below 256", position)
    return int.from_bytes(bytes(octets))


def _signed(call: Call) -> Expression:
    """Folds a minus sign into a numeric constant, so that the least integer can be written."""
    match call:
        case Call("-", (Constant(int() | float() as number),)):
            return Constant(-number, call.position)
        case Call("-"):
            return replace(call, function="neg")
    return call
