"""Reads programs and queries in deductdb's own dialect."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deductdb.collector import collector_paused
from deductdb.errors import Position, ProgramError, Source
from deductdb.syntax.building import MAX_NESTING, TreeBuilder, too_deep
from deductdb.syntax.facts import FactReader
from deductdb.syntax.parsers import NodeMaker, load_parser
from deductdb.syntax.syntax_errors import ParserState, syntax_error
from deductdb.syntax.tree import Clause, Program, Query

if TYPE_CHECKING:
    from lark import Lark


def read_source(path: str | os.PathLike[str], errors: str = "strict") -> Source:
    name = os.fspath(path)
    try:
        return Source(name, Path(path).read_text(encoding="utf-8-sig", errors=errors))
    except UnicodeDecodeError as error:
        if error.object.startswith(b"SQLite format 3\0"):
            hint = f"to read its tables, use --db {name}, or connect in Python"
            raise ProgramError(f"{name}:1: this is a database, not a program", hint=hint) from None
        line = error.object.count(b"\n", 0, error.start) + 1
        hint = "a program is a text file saved as UTF-8"
        raise ProgramError(f"{name}:{line}: this file is not UTF-8 text", hint=hint) from None
    except OSError as error:
        raise ProgramError(f"cannot read {name}: {error.strerror}") from None
    except ValueError as error:
        raise ProgramError(f"cannot read {name!r}: {error}") from None


@collector_paused()
def parse_program(text: str, name: str = "<program>", *, saved: bool = False) -> Program:
    """`saved` text may come from an earlier version, so its pitfalls are warnings, not errors."""
    source = Source(name, text)
    builder, facts = TreeBuilder(source, saved), FactReader(source)
    clauses: list[Clause] = []
    queries = []
    for statement in _parse(source, "program"):
        if statement.type == "FACTS":
            clauses += facts.read(statement.start_pos, statement.end_pos)
        elif statement.type == "query":
            queries.append(builder.query(statement))
        else:
            clauses.append(builder.clause(statement))
    return Program(tuple(clauses), tuple(queries))


def parse_query(text: str, name: str = "<query>") -> Query:
    """One query. The `?-` and the period are optional."""
    source = Source(name, text)
    return TreeBuilder(source).query(_parse(source, "lone_query"))


@cache
def _parser() -> "Lark":
    return load_parser("datalog.lark", start=["program", "lone_query"], transformer=NodeMaker())


def _parse(source: Source, start: str) -> Any:
    from lark import UnexpectedInput

    _check_unicode(source)
    parser = _parser().parse_interactive(source.text, start)
    brackets: list[int] = []
    previous_end = 0
    statement_start = None
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            previous_end = token.end_pos
            if statement_start is None:
                statement_start = token.start_pos
            if token.type in ("PERIOD", "FACTS"):
                statement_start = None
            elif token.type in ("CLOSE", "CLOSE_LIST", "CLOSE_BRACE"):
                brackets.pop()
            elif token.type in ("OPEN", "OPEN_LIST", "OPEN_BRACE"):
                brackets.append(token.start_pos)
                if len(brackets) > MAX_NESTING + 1:  # Those of an atom are not a level.
                    raise too_deep(Position(source, token.start_pos, token.end_pos))
        return parser.feed_eof()
    except UnexpectedInput as error:
        at_end = getattr(getattr(error, "token", None), "type", None) == "$END"
        place = len(source.text) if at_end else error.pos_in_stream or 0
        first = place if statement_start is None else statement_start
        state = ParserState(first, previous_end, parser.choices(), brackets)
        raise syntax_error(source, place, state) from None


def _check_unicode(source: Source) -> None:
    try:
        source.text.encode()
    except UnicodeEncodeError as error:
        position = Position(source, error.start, error.end)
        raise ProgramError("this is not valid Unicode text", position) from None
