"""Parses a preprocessed Soufflé program, and instantiates its components."""

import re
from functools import cache

from lark import Lark, UnexpectedInput

from deductdb.collector import collector_paused
from deductdb.errors import ProgramError
from deductdb.souffle.parser.building import SouffleBuilder
from deductdb.souffle.parser.components import instantiated
from deductdb.souffle.parser.refusals import refusal, refused_at
from deductdb.souffle.parser.statements import (
    Directive,
    FunctorDeclaration,
    Pragma,
    Relation,
    SouffleProgram,
    SouffleRule,
    TypeDefinition,
)
from deductdb.souffle.preprocessor.expansion import ExpandedText
from deductdb.syntax.parsers import NodeMaker, load_parser


@collector_paused()
def parse_expanded(expanded: ExpandedText) -> SouffleProgram:
    try:
        nodes = _parser().parse(expanded.text())
    except UnexpectedInput as error:
        raise _syntax_error(expanded, error) from None
    builder = SouffleBuilder(expanded)
    statements = builder.statements(nodes)
    program = SouffleProgram(
        symbols=builder.symbols, functions=builder.functions, warnings=expanded.warnings
    )
    for statement in instantiated(statements):
        match statement:
            case SouffleRule():
                program.rules.append(statement)
            case TypeDefinition():
                program.types.append(statement)
            case Relation():
                program.relations.append(statement)
            case FunctorDeclaration():
                program.functors.append(statement)
            case Directive():
                program.directives.append(statement)
            case Pragma(key, value):
                program.pragmas[key] = value
    return program


@cache
def _parser() -> Lark:
    return load_parser(
        "souffle.lark", start="program", keep_all_tokens=True, transformer=NodeMaker()
    )


def _syntax_error(expanded: ExpandedText, error: UnexpectedInput) -> ProgramError:
    text = expanded.text()
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        end = len(text.rstrip())
        hint = "each clause ends with a period"
        return ProgramError(
            "syntax error: unexpected end of text", expanded.position(end - 1, end), hint
        )
    start = error.pos_in_stream or 0
    if text.startswith("/*", start - 1):
        start -= 1
    if refused := refused_at(text, start):
        return refusal(refused[0], expanded.position(start, refused[1]))
    word = next(re.compile(r"(?s)\.?\w{1,40}|:-|/\*|.").finditer(text, start))
    unclosed = {'"': "this string is not closed on its line", "/*": "this comment is never closed"}
    message = unclosed.get(word[0], f"unexpected {word[0]!r}")
    return ProgramError(f"syntax error: {message}", expanded.position(*word.span()))
