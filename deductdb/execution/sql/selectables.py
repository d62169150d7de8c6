"""Finished SQL as a source that a SQLAlchemy `select` can read."""

from typing import Any

from sqlalchemy import ClauseElement, FromClause
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal


class TextSource(FromClause):
    """A template in which `{0}` and so on stand for bound parameters. With none it is plain text.

    SQLAlchemy compiles it once, whatever the values of those parameters.
    """

    inherit_cache = True
    _traverse_internals = [  # noqa: RUF012
        ("template", InternalTraversal.dp_string),
        ("parts", InternalTraversal.dp_clauseelement_tuple),
    ]

    def __init__(self, template: str, *parts: ClauseElement) -> None:
        self.template = template
        self.parts = parts

    @property
    def _from_objects(self) -> list[FromClause]:
        return [self]


@compiles(TextSource)
def _compile_source(source: TextSource, compiler: SQLCompiler, **options: Any) -> str:
    inherited: dict[str, Any] = {"literal_binds": True} if options.get("literal_binds") else {}
    text: str = compiler.post_process_text(source.template)
    parts = [compiler.process(part, **inherited) for part in source.parts]
    return text.format(*parts) if parts else text
