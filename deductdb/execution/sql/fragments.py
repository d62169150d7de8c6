"""Pieces of SQL, from which statements are put together.

They are plain templates, since importing SQLAlchemy's takes longer than a small query.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from deductdb.storage.stored import quote

_BREAKS = "(?: (?=UNION |GROUP BY )|(?<=UNION) (?=SELECT )|(?<=UNION ALL) )"
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|[()]|\s*\n *|{_BREAKS}""")
_CONTINUATIONS = ("(", "AND ", "WHEN ", "OR ", "THEN ", "ELSE ")
_OPENS_QUERY = re.compile(r"\((SELECT|WITH)\b[^\n]*\n")


class Fragment:
    """A template in which `{0}` and so on stand for the parts. With no parts it is plain text."""

    __slots__ = ("depth", "parts", "template")

    def __init__(self, template: str, *parts: "Fragment") -> None:
        self.template = template
        self.parts = parts
        self.depth: int = max([part.depth for part in parts], default=0)
        """How many SELECTs are nested in it."""

    def text(self) -> str:
        if not self.parts:
            return self.template
        return self.template.format(*[part.text() for part in self.parts])


Sql = Fragment


def gap(number: int) -> Sql:
    """The place of a parameter. No NUL is ever written into SQL, so it can mark one."""
    return Fragment(f"\0{number}\0")


def fill_gaps(text: str, before: str, after: str = "") -> str:
    """Writes the number of each gap between two marks."""
    return re.sub("\0([0-9]+)\0", lambda found: before + found[1] + after, text)


def joined(separator: str, parts: Sequence[Sql], around: str = "{}") -> Sql:
    places = separator.join(f"{{{index}}}" for index in range(len(parts)))
    return Fragment(around.replace("{}", places), *parts)


def labelled(values: Sequence[Sql], names: Sequence[str]) -> list[Sql]:
    pairs = zip(values, names, strict=True)
    return [Fragment("{0} AS {1}", value, Fragment(quote(name))) for value, name in pairs]


class CommonTable(NamedTuple):
    """A common table expression."""

    name: str
    query: Sql
    recursive_columns: Sequence[str] | None = None
    """The names of its columns, if it is recursive."""
    hint: str = ""
    """`MATERIALIZED` or `NOT MATERIALIZED`."""

    def definition(self) -> Sql:
        names = self.recursive_columns
        columns = f"({', '.join(map(quote, names))})" if names else ""
        heading = Fragment(f"{quote(self.name)}{columns} AS {self.hint}")
        return Fragment("{0}\n({1})", heading, self.query)


def with_tables(tables: Sequence[CommonTable], query: Sql) -> Sql:
    if not tables:
        return query
    is_recursive = any(each.recursive_columns is not None for each in tables)
    definitions = joined(",\n", [each.definition() for each in tables])
    return Fragment(f"WITH {'RECURSIVE ' * is_recursive}{{0}}\n{{1}}", definitions, query)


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
