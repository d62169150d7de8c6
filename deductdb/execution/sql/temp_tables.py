"""The temporary tables that hold derived relations while a plan runs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from deductdb.execution.sql.dialects.postgres_functions import SQL_TYPES
from deductdb.execution.sql.runners import Runner
from deductdb.execution.sql.terms import Kind

_LEAST_ROWS_TO_ANALYSE = 50


def table_name(*identity: object) -> str:
    """A name that is the same in each run, and safe from SQL's case rules and length limits."""
    return "deductdb_" + hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()


def column_names(arity: int) -> list[str]:
    """A relation with no columns is stored with one, which holds 1."""
    return [f"c{place}" for place in range(max(arity, 1))]


@dataclass(slots=True)
class _TempTable:
    columns: list[str]
    indexes: list[list[str]] = field(default_factory=list)
    rows: int = 0
    rows_analysed: int = -_LEAST_ROWS_TO_ANALYSE


class TempTables:
    """One run's tables. In each, `round` is the iteration that added or improved a row."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._execute = runner.connection.execute
        self._sqlite = runner.connection.dialect == "sqlite"
        self._tables: dict[str, _TempTable] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def create(self, name: str, kinds: Sequence[Kind], key: Sequence[int] | None = None) -> None:
        """Creates a table. `key` names the columns of a unique index, in which nulls are equal."""
        columns = column_names(len(kinds))
        self._tables[name] = _TempTable(columns)
        types = ["" if self._sqlite else SQL_TYPES[kind] for kind in kinds or [Kind.INTEGER]]
        declared = [f"{column} {kind}" for column, kind in zip(columns, types, strict=True)]
        self._execute(f"CREATE TEMP TABLE {name} (round integer DEFAULT 0, {', '.join(declared)})")
        if key is not None:
            self._make_unique(name, [columns[place] for place in key])

    def _make_unique(self, name: str, key: list[str]) -> None:
        create = f"CREATE UNIQUE INDEX {name}_{{}} ON {name} ({{}})"
        self._tables[name].indexes.append(key)
        if not self._sqlite:
            self._execute(create.format("key", key_sql(key)) + " NULLS NOT DISTINCT")
            return
        self._execute(create.format("key", key_sql(key)))
        if key:
            spelt_out = ", ".join(f"{column} IS NULL, ifnull({column}, 0)" for column in key)
            any_null = " OR ".join(f"{column} IS NULL" for column in key)
            self._execute(f"{create.format('nulls', spelt_out)} WHERE {any_null}")

    def index(self, name: str, key: Sequence[str]) -> None:
        table = self._tables[name]
        if any(set(index[: len(key)]) == set(key) for index in table.indexes):
            return
        covered = self._sqlite and "round" not in key
        rest = [column for column in (*table.columns, "round") if covered and column not in key]
        table.indexes.append([*key, *rest])
        columns = ", ".join(table.indexes[-1])
        self._execute(f"CREATE INDEX {name}_{len(table.indexes)} ON {name} ({columns})")

    def grew(self, name: str, rows: int) -> None:
        """Counts added rows, and runs ANALYZE, which PostgreSQL never does for temporary tables."""
        table = self._tables[name]
        table.rows += rows
        if not self._sqlite and table.rows >= 2 * table.rows_analysed + _LEAST_ROWS_TO_ANALYSE:
            table.rows_analysed = table.rows
            self._execute(f"ANALYZE {name}")

    def count(self, name: str) -> int:
        """The rows of a SQLite table from which none was deleted."""
        return int(self._execute(f"SELECT max(rowid) FROM {name}").fetchall()[0][0] or 0)

    def clear(self, name: str) -> None:
        self._execute(f"DELETE FROM {name}" if self._sqlite else f"TRUNCATE {name}")

    def drop(self, name: str) -> None:
        if self._tables.pop(name, None):
            self._runner.drop(name)

    def drop_all(self) -> None:
        for name in list(self._tables):
            self.drop(name)


def key_sql(key: Sequence[str]) -> str:
    """The columns of an index. With none, an expression that is equal for all rows."""
    return ", ".join(key) or "(round IS NULL)"
