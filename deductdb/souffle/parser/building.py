"""Turns the parser's nodes into statements."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from deductdb.errors import Position, ProgramError
from deductdb.souffle.parser.refusals import RESERVED_WORDS, refusal
from deductdb.souffle.parser.statements import (
    BRANCH_PREFIX,
    FUNCTOR_PREFIX,
    NIL,
    RECORD,
    Component,
    ComponentType,
    Directive,
    Fields,
    FunctorDeclaration,
    Instantiation,
    Name,
    Override,
    Pragma,
    Relation,
    SouffleRule,
    Statement,
    TypeDefinition,
)
from deductdb.souffle.preprocessor.expansion import ExpandedText
from deductdb.syntax.building import MAX_NESTING, too_deep
from deductdb.syntax.tree import Atom, Condition, Disjunction, Literal, Negation, Reduction
from deductdb.values.expressions import Call, Constant, Expression, Variable
from deductdb.values.names import generated, wildcard

_ESCAPES = dict(zip("abfnrtv\"'\\", "\a\b\f\n\r\t\v\"'\\", strict=True)) | {"\n": ""}
_OPERATIONS = ("input", "output", "printsize")
_LONGEST_NUMBER = 300

_LEVELS = ("lor", "lxor", "land", "bor", "bxor", "band", "bshl bshr bshru", "+ -", "* / %", "^")
_PRECEDENCE = {symbol: level for level, each in enumerate(_LEVELS) for symbol in each.split()}
_PREFIXES = {"MINUS": "neg", "BNOT": "bnot", "LNOT": "lnot"}


class SouffleBuilder:
    """Builds the statements of one program."""

    def __init__(self, text: ExpandedText) -> None:
        self._text = text
        self._numbers = count(1)
        self._aggregates: dict[str, Reduction] = {}
        self.symbols: list[str] = []
        self.functions: set[str] = set()

    def statements(self, nodes: Any, depth: int = 0) -> list[Statement]:
        return [statement for node in nodes for statement in self._statements(node, depth)]

    def _statements(self, node: Any, depth: int) -> Iterator[Statement]:
        parts = node.parts
        match node.type:
            case "fact" | "rule" | "subsumption":
                yield self._rule(node)
            case "relations":
                yield from self._relations(parts)
            case "subtype" | "union":
                name, *members = map(self._name, parts[1::2])
                yield TypeDefinition(name, tuple(members), node.type == "subtype")
            case "symbol_type" | "number_type":
                base = Name(node.type.removesuffix("_type"), self._place(node))
                yield TypeDefinition(self._name(parts[1]), (base,), subtype=True)
            case "record_type":
                yield TypeDefinition(self._name(parts[1]), record=self._fields(parts[1:]))
            case "algebraic_type":
                branches = tuple(self._fields(branch.parts) for branch in parts[3::2])
                yield TypeDefinition(self._name(parts[1]), branches=branches)
            case "functor":
                typed = (each for each in parts if each.type in ("name", "attribute"))
                *types, result = (self._name(e if e.type == "name" else e.parts[2]) for e in typed)
                stateful = parts[-1].type == "STATEFUL"
                yield FunctorDeclaration(self._name(parts[1]), tuple(types), result, stateful)
            case "directive":
                parameters = dict(self._parameter(*p.parts) for p in _only("parameter", parts))
                for each in _only("name", parts):
                    yield Directive(parts[0][1:], self._name(each), parameters)
            case "pragma":
                yield Pragma(self._string(parts[1]), "".join(map(self._string, parts[2:])))
            case "component":
                if depth > MAX_NESTING:
                    raise too_deep(self._place(node))
                own, *bases = map(self._component_type, _only("component_type", parts))
                body = self.statements(parts[2 * len(bases) + 3 : -1], depth + 1)
                yield Component(own, tuple(bases), tuple(body))
            case "instance":
                yield Instantiation(self._name(parts[1]), self._component_type(parts[3]))
            case "override":
                yield Override(self._name(parts[1]))

    def _component_type(self, node: Any) -> ComponentType:
        name, *parameters = map(self._name, _only("NAME", node.parts))
        return ComponentType(name, tuple(parameters))

    def _fields(self, parts: list[Any]) -> Fields:
        attributes = [attribute.parts for attribute in _only("attribute", parts)]
        names = tuple([self._name(name) for name, _, _ in attributes])
        types = tuple([self._name(type_name) for _, _, type_name in attributes])
        return Fields(self._name(parts[0]), names, types)

    def _relations(self, parts: list[Any]) -> Iterator[Statement]:
        fields = self._fields(parts[1:])
        qualifiers = frozenset(each.parts[0].value for each in _only("qualifier", parts))
        domains = parts[-1].parts[1::2] if parts[-1].type == "choice" else ()
        keys = tuple(tuple(map(self._name, _only("NAME", each.parts))) for each in domains)
        for name in map(self._name, _only("NAME", parts)):
            yield Relation(name, fields.attributes, fields.types, qualifiers, keys)
            yield from (Directive(each, name, {}) for each in _OPERATIONS if each in qualifiers)

    def _parameter(self, key: Any, _: Any, value: Any) -> tuple[str, str]:
        return key.value, self._string(value) if value.type == "STRING" else value.value

    def _rule(self, node: Any) -> SouffleRule:
        self._aggregates = {}
        is_fact = node.type == "fact"
        atoms = [self._atom(head, 0) for head in node.parts[: 1 if is_fact else -3 : 2]]
        body = () if is_fact else self._body(node.parts[-2], 0)
        dominating = atoms.pop() if node.type == "subsumption" else None
        return SouffleRule(tuple(atoms), body, self._aggregates, self._place(node), dominating)

    def _body(self, node: Any, depth: int) -> tuple[Literal, ...]:
        if node.type == "atom":
            return (self._atom(node, depth),)
        position, parts = self._place(node), node.parts
        if depth > MAX_NESTING:
            raise too_deep(position)
        match node.type:
            case "group":
                return self._body(parts[1], depth + 1)
            case "conjunction":
                return tuple([each for part in parts[::2] for each in self._body(part, depth)])
            case "body":
                return (Disjunction(tuple(self._body(p, depth) for p in parts[::2]), position),)
            case "negation":
                return (Negation(self._body(parts[1], depth + 1), position),)
            case "comparison":
                test = self._call(parts[1].value, parts[::2], position, depth)
                return (Condition(test, position),)
        return (Condition(self._call(parts[0].value, parts[2:-1:2], position, depth), position),)

    def _atom(self, node: Any, depth: int) -> Atom:
        arguments = tuple([self._expression(part, depth) for part in node.parts[2:-1:2]])
        return Atom(_spelling(node.parts[0]), arguments, None, self._place(node))

    def _expression(self, node: Any, depth: int) -> Expression:
        position = self._text.position(node.start_pos, node.end_pos)
        if isinstance(node, str):
            return self._token(node, position)
        if depth > MAX_NESTING:
            raise too_deep(position)
        parts = node.parts
        match node.type:
            case "parentheses":
                return self._expression(parts[1], depth + 1)
            case "operation":
                return self._operation(parts[::-1], 0, depth)[0]
            case "record":
                return self._call(RECORD, parts[1:-1:2], position, depth)
            case "construction":
                name = BRANCH_PREFIX + _spelling(parts[1])
                return self._call(name, parts[3:-1:2], position, depth)
            case "user_call":
                return self._call(FUNCTOR_PREFIX + parts[1].value, parts[3:-1:2], position, depth)
            case "cast":
                self.functions.add("as")
                target = Constant(_spelling(parts[4]), self._place(parts[4]))
                return Call("as", (self._expression(parts[2], depth + 1), target), position)
            case "call":
                _check_word(parts[0].value, position)
                return self._call(parts[0].value, parts[2:-1:2], position, depth)
        return self._aggregate(parts, position, depth + 1)

    def _token(self, token: Any, position: Position) -> Expression:
        text = token.value
        match token.type:
            case "NAME":
                _check_word(text, position)
                return Variable(wildcard(next(self._numbers)) if text == "_" else text, position)
            case "STRING":
                self.symbols.append(self._string(token))
                return Constant(self.symbols[-1], position)
            case "NIL":
                return Call(NIL, (), position)
            case "INTEGER" | "FLOAT":
                return Constant(_number(text, position), position)
            case "UNSIGNED":
                return Call(
                    "unsigned", (Constant(_number(text[:-1], position), position),), position
                )
            case "ADDRESS":
                return Call("address", (Constant(_number(text, position), position),), position)
        return self._call("autoinc", [], position, 0)

    def _operation(self, pending: list[Any], least: int, depth: int) -> tuple[Expression, int]:
        """Precedence climbing over the reversed parts. Gives the offset of its end too."""
        first = pending.pop()
        if depth > MAX_NESTING:
            raise too_deep(self._place(first))
        if first.type in _PREFIXES:
            operand, end = self._operation(pending, _PRECEDENCE["^"], depth + 1)
            left = _prefixed(first.type, operand, self._text.position(first.start_pos, end))
        else:
            left, end = self._expression(first, depth + 1), first.end_pos
        while pending and (level := _PRECEDENCE[pending[-1].value]) >= least:
            symbol = pending.pop().value
            depth += 1
            right, end = self._operation(pending, level + (symbol != "^"), depth)
            left = Call(symbol, (left, right), self._text.position(first.start_pos, end))
        return left, end

    def _call(self, function: str, operands: list[Any], position: Position, depth: int) -> Call:
        self.functions.add(function)
        arguments = tuple([self._expression(operand, depth + 1) for operand in operands])
        return Call(function, arguments, position)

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

        text: str = token[1:-1]
        return re.sub(r"(?s)\\\r?(.)", unescaped, text) if "\\" in text else text

    def _name(self, node: Any) -> Name:
        return Name(_spelling(node), self._place(node))

    def _place(self, node: Any) -> Position:
        return self._text.position(node.start_pos, node.end_pos)


def _spelling(name: Any) -> str:
    """Of a token, or of the tokens of a name with periods."""
    return str(name) if isinstance(name, str) else "".join([part.value for part in name.parts])


def _only(kind: str, nodes: list[Any]) -> list[Any]:
    return [node for node in nodes if node.type == kind]


def _check_word(word: str, position: Position) -> None:
    if word in RESERVED_WORDS:
        raise refusal(RESERVED_WORDS[word], position)


def _number(text: str, position: Position) -> int | float:
    if len(text) > _LONGEST_NUMBER:
        raise ProgramError(f"this number has over {_LONGEST_NUMBER} digits", position)
    if "." not in text:
        return int(text, 0 if text[:2] in ("0x", "0b") else 10)
    if text.count(".") == 1:
        return float(text)
    octets = list(map(int, text.split(".")))
    if max(octets) > 255:
        raise ProgramError("each part of an IP address must be below 256", position)
    return int.from_bytes(bytes(octets))


def _prefixed(token_type: str, operand: Expression, position: Position) -> Expression:
    """Folds a minus sign into a numeric constant, so that the least integer can be written."""
    match token_type, operand:
        case "MINUS", Constant(int() | float() as number):
            return Constant(-number, position)
    return Call(_PREFIXES[token_type], (operand,), position)
