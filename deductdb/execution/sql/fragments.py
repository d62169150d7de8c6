"""The pieces of SQL that SQLAlchemy Core has no construct for."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import ClauseElement, ColumnElement, Dialect, FromClause, Label
from sqlalchemy.dialects import registry
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import quoted_name
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal

Sql = ColumnElement[Any]

_BREAKS = "(?: (?=UNION |GROUP BY )|(?<=UNION) (?=SELECT )|(?<=UNION ALL) )"
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|[()]|\s*\n *|{_BREAKS}""")
_CONTINUATIONS = ("(", "AND ", "WHEN ", "OR ", "THEN ", "ELSE ")
_OPENS_QUERY = re.compile(r"\((SELECT|WITH)\b[^\n]*\n")


class Fragment(ColumnElement[Any]):
    """A template in which `{0}` and so on stand for the parts. With no parts it is plain text.

    It names no table to SQLAlchemy, so it may refer to the rows of any enclosing query.
    """

    inherit_cache = False

    def __init__(self, template: str, *parts: ClauseElement) -> None:
        self.template = template
        self.parts = parts


class Product(FromClause):
    """A CROSS JOIN of sources, which fixes their join order in SQLite."""

    inherit_cache = False

    def __init__(self, sources: Sequence[Sql]) -> None:
        self.text = joined("\nCROSS JOIN ", sources)

    @property
    def _from_objects(self) -> list[FromClause]:
        return [self]


class CachedFragment(Fragment):
    """A fragment that SQLAlchemy compiles once, whatever the values of its bound parameters."""

    inherit_cache = True
    _traverse_internals = [  # noqa: RUF012
        ("template", InternalTraversal.dp_string),
        ("parts", InternalTraversal.dp_clauseelement_tuple),
    ]


class CachedSource(Product):
    inherit_cache = True
    _traverse_internals = [("text", InternalTraversal.dp_clauseelement)]  # noqa: RUF012

    def __init__(self, text: CachedFragment) -> None:
        self.text = text


@compiles(Fragment)
def _compile_fragment(fragment: Fragment, compiler: SQLCompiler, **options: Any) -> str:
    text: str = compiler.post_process_text(fragment.template)
    parts = [compiler.process(part, **_inherited(options)) for part in fragment.parts]
    return text.format(*parts) if parts else text


@compiles(Product)
def _compile_product(product: Product, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(product.text, **_inherited(options))


def _inherited(options: dict[str, Any]) -> dict[str, Any]:
    return {"literal_binds": True} if options.get("literal_binds") else {}


def joined(separator: str, parts: Sequence[Sql], around: str = "{}") -> Sql:
    places = separator.join(f"{{{index}}}" for index in range(len(parts)))
    return Fragment(around.replace("{}", places), *parts)


def labelled(values: Sequence[Sql], names: Sequence[str]) -> list[Label[Any]]:
    return [value.label(quoted_name(name, True)) for value, name in zip(values, names, strict=True)]


@cache
def alchemy_dialect(name: str, paramstyle: str) -> Dialect:
    dialect: Dialect = registry.load(name)(paramstyle=paramstyle)
    return dialect


def indented(sql: str) -> str:
    """Breaks the lines of a statement at its clauses, and indents each subquery."""
    opened: list[bool] = []

    def lay_out(match: re.Match[str]) -> str:
        token = match.group()
        if token.isspace() and sql.endswith(("MATERIALIZED", " AS"), 0, match.start()):
            return " "
        if token == "(":
            opened.append(bool(_OPENS_QUERY.match(sql, match.start())))
        elif token == ")":
            return f"\n{'    ' * sum(opened)})" if opened.pop() else token
        if token.isspace() or (token == "(" and opened[-1]):
            follows_on = sql.startswith(_CONTINUATIONS, match.end())
            return f"{token.strip()}\n{'    ' * sum(opened)}{'  ' * follows_on}"
        return token

    return _TOKEN.sub(lay_out, sql)
