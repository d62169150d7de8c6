"""What a scan reads in SQL: a table, a common table expression, or rows written out."""

from collections.abc import Callable, Sequence

from deductdb.analysis.catalog import Table
from deductdb.execution.sql.dialects.base import SqlDialect
from deductdb.execution.sql.fragments import Fragment, Sql
from deductdb.execution.sql.terms import Kind, Term
from deductdb.immutable import immutable
from deductdb.storage.stored import from_clause, quote
from deductdb.values.kinds import Row


@immutable
class ScanSource:
    sql: str
    column: Callable[[int, str], Term]
    """Gives the term of a column, from its position and the source's alias."""
    restriction: Callable[[str], Sql] | None = None
    """Which of its rows belong to the relation."""
    table: Table | None = None
    """The table of the database, if it is one."""


def stored_source(table: Table, dialect: SqlDialect) -> ScanSource:
    return ScanSource(
        from_clause(table), lambda at, alias: dialect.column(table.columns[at], alias), table=table
    )


def derived_source(
    sql: str,
    names: Sequence[str],
    kinds: Sequence[Kind],
    restriction: Callable[[str], Sql] | None = None,
    *,
    searchable: bool = True,
) -> ScanSource:
    """A derived relation, whose columns have neither affinity nor collation."""

    def column(at: int, alias: str) -> Term:
        name = Fragment(f"{alias}.{quote(names[at])}")
        return Term(name, kinds[at], bare=name if searchable else None)

    return ScanSource(sql, column, restriction)


def kinds_of_rows(rows: Sequence[Row], arity: int, dialect: SqlDialect) -> list[Kind]:
    return [dialect.kind_of({type(row[at]) for row in rows}) for at in range(arity)]


def literal_source(rows: Sequence[Row], arity: int, dialect: SqlDialect) -> ScanSource:
    kinds = kinds_of_rows(rows, arity, dialect)
    written = (", ".join(map(dialect.literal, row or (1,))) for row in rows)
    sql = "(VALUES " + ",\n       ".join(f"({row})" for row in written) + ")"

    def column(at: int, alias: str) -> Term:
        # The type that PostgreSQL gives to a list of literals needs the same care as theirs.
        untyped = dialect.cast(Term(Fragment(f"{alias}.column{at + 1}"), Kind.NULL), kinds[at])
        return Term(untyped.sql, kinds[at])

    return ScanSource(sql, column)
