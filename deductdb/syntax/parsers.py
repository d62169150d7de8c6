"""Parsers for the grammars in `deductdb.grammar`, and the parse trees that they give.

lark is imported with the first parser, since a run whose plan is in the cache needs none.
"""

import sys
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from deductdb.cache import cache_file

if TYPE_CHECKING:
    from lark import Lark


class Node(NamedTuple):
    """A grammar rule that matched. Like a token, it has a type and a span of the text."""

    type: str
    start_pos: int
    end_pos: int
    parts: list[Any]


class NodeMaker:
    """Makes nodes as the parser reduces. It keeps no state, so threads can share the parser."""

    def __init__(self) -> None:
        from lark import Tree

        self._tree = Tree

    def __default__(self, rule: str, parts: list[Any], meta: object) -> Any:
        if rule.startswith("_"):
            return self._tree(rule, parts)  # lark splices these into their parents
        return Node(rule, parts[0].start_pos, parts[-1].end_pos, parts)

    def program(self, statements: list[Any]) -> list[Any]:
        return statements


def load_parser(grammar_file: str, **options: Any) -> "Lark":
    """An LALR parser with these lark options. Its tables are kept between processes.

    Each call makes a new parser, so keep the result.
    """
    from lark import Lark

    grammar = files("deductdb.grammar").joinpath(grammar_file).read_text(encoding="utf-8")
    cache = cache_file(f"{grammar_file}.{sys.implementation.cache_tag}")
    return Lark(grammar, parser="lalr", cache=str(cache) if cache else False, **options)
