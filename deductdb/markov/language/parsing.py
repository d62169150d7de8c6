"""Text in Alchemy's syntax to formulas, with no regard to what is declared."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from deductdb.errors import Position, ProgramError, Source
from deductdb.markov.language.formulas import (
    Apply,
    AtomicFormula,
    Comparison,
    Connective,
    Const,
    Formula,
    Not,
    Quantified,
    Term,
    Var,
    is_variable_name,
)
from deductdb.syntax.building import MAX_NESTING
from deductdb.syntax.parsers import load_parser
from deductdb.values.compare import canonical
from deductdb.values.kinds import MAX_INT, Value

_CONNECTIVES = {"equivalence": "<=>", "implies": "=>", "disjunction": "v", "conjunction": "^"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)")
_UNEXPECTED = re.compile(r"\w{1,40}|[^\n]")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_OPEN_ARGUMENTS = re.compile(r"\w\([^()]*$")
_ARGUMENT_HINT = (
    "separate arguments with commas, and put a constant that has spaces or punctuation in double "
    'quotes, as in "New York"'
)
_HINTS = {
    "model": "write a declaration, or a formula with ! ^ v => <=>, on each line",
    "evidence": "write P(A), !P(A), ?P(A) or B = f(A) on each line",
    "queries": "name predicates or atoms, as in Smokes,Cancer(Anna)",
    "single": "write a formula with ! ^ v => <=>",
}


@cache
def _parser() -> Lark:
    return load_parser("alchemy.lark", start=list(_HINTS))


def parse(source: Source, start: str) -> list[Any]:
    """The parts of the grammar's rule `start`."""
    try:
        return _parser().parse(source.text, start).children
    except UnexpectedInput as error:
        at_end = getattr(getattr(error, "token", None), "type", None) == "$END"
        place = len(source.text.rstrip()) if at_end else error.pos_in_stream or 0
        word = _UNEXPECTED.match(source.text, place)
        found = repr(word[0]) if word and not at_end else "end of line"
        position = Position(source, place, word.end() if word else place + 1)
        hint = _ARGUMENT_HINT if word and _in_argument(source.text, place) else _HINTS[start]
        raise ProgramError(f"syntax error: unexpected {found}", position, hint) from None


def _in_argument(text: str, place: int) -> bool:
    """Whether the character is part of an argument, in a list that its line opens and closes."""
    before, after = text[:place].rpartition("\n")[2], text[place:].partition("\n")[0]
    opened = _OPEN_ARGUMENTS.search(_STRING.sub("", before))
    return bool(opened) and ")" in after and after[0] not in ",)"


def bare_constant(text: str) -> Value:
    """A number, unless it has leading zeros or is too long to be one."""
    if text[0] > "9" or len(text) > 30 or not _NUMBER.fullmatch(text):
        return text
    if "." in text:
        return canonical(float(text))
    return int(text) if abs(int(text)) <= MAX_INT else text


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


def _tokens(node: Tree[Token]) -> Iterator[Token]:
    pending: list[Any] = [node]
    while pending:
        if isinstance(part := pending.pop(), Tree):
            pending.extend(reversed(part.children))
        elif part is not None:
            yield part


class FormulaBuilder:
    """Makes formulas and terms of the parse trees of one source."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def position(self, node: Tree[Token]) -> Position:
        tokens = list(_tokens(node))
        start, end = tokens[0].start_pos or 0, tokens[-1].end_pos or 0
        text = self.source.text
        # The tree keeps no punctuation, so take in the marks and brackets that belong to it.
        while text[start - 1 : start] in ("!", "*", "("):
            start -= 1
        while text[end : end + 1] in ("!", ")"):
            end += 1
        return Position(self.source, start, end)

    def name_position(self, name: Token) -> Position:
        return Position(self.source, name.start_pos or 0, name.end_pos or 0)

    def formula(self, node: Any, depth: int = 0) -> Formula:
        self._check_depth(node, depth)
        parts, depth = node.children, depth + 1
        match node.data:
            case kind if kind in _CONNECTIVES:
                return Connective(_CONNECTIVES[kind], tuple(self.formula(p, depth) for p in parts))
            case "negation":
                return Not(self.formula(parts[0], depth))
            case "quantified":
                names = tuple(self._variable_name(name) for name in parts[1:-1])
                return Quantified(parts[0].type == "EXIST", names, self.formula(parts[-1], depth))
            case "compare":
                sides = (self.term(parts[0], depth), self.term(parts[2], depth))
                return Comparison(str(parts[1]), sides)
            case "call" | "name":
                arguments = tuple(self.term(part, depth) for part in parts[1:])
                return AtomicFormula(
                    str(parts[0]), arguments, position=self.name_position(parts[0])
                )
            case "either_sign" if isinstance(atom := self.formula(parts[0], depth), AtomicFormula):
                return replace(atom, either_sign=True)
        raise ProgramError("expected an atom or a comparison", self.position(node))

    def term(self, node: Any, depth: int = 0) -> Term:
        self._check_depth(node, depth)
        parts, depth = node.children, depth + 1
        match node.data:
            case "name" if is_variable_name(parts[0]):
                return Var(str(parts[0]), position=self.name_position(parts[0]))
            case "name" | "constant":
                return Const(self.constant(node))
            case "per_constant":
                return Var(self._variable_name(parts[1]), True, self.name_position(parts[1]))
            case "call":
                arguments = tuple(self.term(part, depth) for part in parts[1:])
                return Apply(str(parts[0]), arguments, self.name_position(parts[0]))
            case "arithmetic":
                sides = (self.term(parts[0], depth), self.term(parts[2], depth))
                return Apply(str(parts[1]), sides, self.name_position(parts[1]))
            case "exclusive":
                message = "! follows an argument only where a predicate is declared"
                raise ProgramError(message, self.name_position(parts[0]))
        raise ProgramError("expected a variable, a constant or a function", self.position(node))

    def constant(self, node: Any) -> Value:
        text = "".join(node.children)
        if text[0] == '"':
            return _ESCAPE.sub(_unescaped, text[1:-1])
        if is_variable_name(text):
            hint = f'a constant starts with a capital or a digit, or is quoted: "{text}"'
            position = self.name_position(node.children[0])
            raise ProgramError(f"expected a constant, not the variable {text}", position, hint)
        return bare_constant(text)

    def _variable_name(self, name: Token) -> str:
        if not is_variable_name(name):
            hint = "a variable starts with a small letter"
            raise ProgramError(f"{name} is not a variable", self.name_position(name), hint)
        return str(name)

    def _check_depth(self, node: Any, depth: int) -> None:
        if depth > MAX_NESTING:
            message = f"operators are nested more than {MAX_NESTING} deep"
            raise ProgramError(message, self.position(node))
