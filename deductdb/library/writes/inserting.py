"""Creating tables, and inserting or importing rows. Each call needs an open write."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from deductdb.analysis.catalog import Column
from deductdb.analysis.hints import counted
from deductdb.errors import DataError, UsageError
from deductdb.library.coercion.coercer import with_labels
from deductdb.library.session import Session
from deductdb.library.sources import InputBatch, default_names
from deductdb.storage import live_store, tables
from deductdb.storage.coded import converted_column
from deductdb.storage.connection import Connection
from deductdb.storage.spellings import SPELLED_TYPES, spelled_like
from deductdb.storage.store import is_own_table
from deductdb.storage.stored import StoredColumn, StoredTable
from deductdb.values.kinds import Value


def refuse_reserved(name: str) -> None:
    if is_own_table(name):
        raise UsageError(f"the name {name} is reserved for saved rules and change logs")


def writable(session: Session, name: str) -> StoredTable | None:
    """The table of this name, or None if there is none yet."""
    refuse_reserved(name)
    table = session.store.find(name)
    if table is not None and (not isinstance(table, StoredTable) or table.query):
        raise UsageError(
            f"{table.name} is registered or loaded for this session, and cannot be written",
            hint="give the table another name",
        )
    return table


def create(
    session: Session,
    connection: Connection,
    name: str,
    columns: Sequence[Column],
    mark: str | None = None,
) -> StoredTable:
    with session.lock:
        arity = session.clauses.arity(name)
    if arity not in (None, len(columns)) and mark != tables.COPY_MARK:
        raise DataError(
            f"the clauses of {name} have {counted(arity or 0, 'argument')}, "
            f"but its table would have {counted(len(columns), 'column')}"
        )
    tables.create(connection, name, columns, mark)
    table = writable(session, name)
    if table is None or [each.name for each in table.columns] != [each.name for each in columns]:
        raise DataError(f"the name of {name}, or of a column of it, is too long for the database")
    return table


def insert(
    session: Session, connection: Connection, name: str, batches: Iterable[InputBatch]
) -> int:
    table, count = writable(session, name), 0
    refuse_view(table)
    refuse_live(session, connection, table)
    for batch in map(InputBatch.for_table, batches):
        table = table or create(session, connection, name, new_columns(connection, batch))
        append(connection, table, batch, count)
        count += len(batch.columns[0])
    return count


def append(
    connection: Connection,
    table: StoredTable,
    batch: InputBatch,
    rows_before: int = 0,
    key: Sequence[str] = (),
) -> None:
    columns = target_columns(table, batch)
    data = _as_stored(connection, table, columns, batch)
    tables.append(connection, table, columns, data, rows_before, key)


def _as_stored(
    connection: Connection, table: StoredTable, columns: Sequence[StoredColumn], batch: InputBatch
) -> list[Sequence[Value]]:
    data = list(with_labels(connection, table, columns, batch).columns)
    for index, (kind, column) in enumerate(zip(batch.types, columns, strict=True)):
        if kind in SPELLED_TYPES and connection.dialect == "sqlite":
            sample = tables.sample(connection, table, column)
            respell = partial(spelled_like, kind=kind, column=column, sample=sample)
            data[index] = converted_column(data[index], respell)
    return data


def new_columns(connection: Connection, batch: InputBatch) -> Sequence[Column]:
    """A SQLite column with no type takes every kind of value, and changes none."""
    if connection.dialect == "sqlite":
        return [Column(column.name) for column in batch.described()]
    return batch.described()


def import_file(
    session: Session, connection: Connection, name: str, path: Path, file_options: Mapping[str, Any]
) -> int:
    from deductdb.files.importing import read_file
    from deductdb.files.options import FileOptions

    options = FileOptions.of(**file_options)
    table = writable(session, name)
    with read_file(path, options, keep_text=_text_columns(table)) as file:
        if table is None:
            described = []
            for column, kind in zip(file.names, file.types, strict=True):
                warning = file.column_warnings.get(column)
                if warning and kind != "text":  # The stored mark would turn its numbers into text.
                    warning.warn()
                    warning = None
                described.append(Column(column, kind, warning=warning))
            create(session, connection, name, described)
        # A first row that names none of the table's columns may well be data.
        by_name = bool(table and options.header is None and not _has_default_names(table))
        names = file.names if file.named else None
        batches = (InputBatch(columns, file.types, names, by_name) for columns in file.batches())
        try:
            if table and names:
                target_columns(table, InputBatch([()] * len(names), file.types, names, by_name))
            return insert(session, connection, name, batches)
        except DataError as error:
            hint = error.hint and f"{error.hint}; to go by position, give header=True or False"
            raise DataError(f"{path}: {error.message}", hint=hint) from None


def _text_columns(table: StoredTable | None) -> list[str]:
    """By their own names, and by those that a file with no header gives them."""
    columns = table.columns if table else ()
    pairs = zip(columns, default_names(len(columns)), strict=True)
    return [name for c, default in pairs if c.type == "text" for name in (c.name, default)]


def _has_default_names(table: StoredTable) -> bool:
    return [column.name for column in table.columns] == default_names(len(table.columns))


def target_columns(table: StoredTable, batch: InputBatch) -> list[StoredColumn]:
    """The table's column for each of the batch's: by name, unless no name is the table's."""
    columns, names = tables.columns_of(table), batch.names or ()
    if names and (batch.by_name or any(find_column(columns, name) for name in names)):
        return named_columns(table, names)
    if len(batch.columns) != len(columns):
        raise DataError(
            f"{table.name} has {len(columns)} columns, but the rows have {len(batch.columns)}",
            hint=_listing(table),
        )
    return columns


def named_columns(table: StoredTable, names: Sequence[str]) -> list[StoredColumn]:
    columns, found = tables.columns_of(table), []
    for name in names:
        column = find_column(columns, name)
        if column is None:
            raise DataError(f"{table.name} has no column {name}", hint=_listing(table))
        if column in found:
            raise DataError(f"the column {column.name} of {table.name} is given twice")
        found.append(column)
    return found


def find_column(columns: Sequence[StoredColumn], name: str) -> StoredColumn | None:
    exact = [column for column in columns if column.name == name]
    alike = exact or [column for column in columns if column.name.casefold() == name.casefold()]
    return alike[0] if alike else None


def _listing(table: StoredTable) -> str:
    return f"its columns are {', '.join(column.name for column in table.columns)}"


def live_tables(session: Session, connection: Connection) -> Mapping[str, StoredTable]:
    """The live tables by their present names."""
    return {live_store.name_of(table): table for table in _listed(session, connection).values()}


def live_entries(session: Session, connection: Connection) -> list[live_store.LiveEntry]:
    """The entries of the live tables, under their present names and without any that are gone."""
    listed = _listed(session, connection)
    entries = live_store.read_entries(connection) if listed else []
    return [
        e._replace(name=live_store.name_of(listed[e.index_name]))
        for e in entries
        if e.index_name in listed
    ]


def _listed(session: Session, connection: Connection) -> Mapping[str, StoredTable]:
    """By the names of their indexes. A table that has lost its index goes by its saved name."""

    def find() -> dict[str, StoredTable]:
        entries = live_store.read_entries(connection) if session.has_live_tables else []
        names = {entry: live_store.present_name(connection, entry) for entry in entries}
        return {
            entry.index_name: table
            for entry, name in names.items()
            if name or entry.name not in names.values()
            if (table := session.store.find_stored(name or entry.name))
            and live_store.is_marked(connection, table)
        }

    return session.remembered("live tables", find)


def refuse_live(session: Session, connection: Connection, table: StoredTable | None) -> None:
    if (
        table
        and session.has_live_tables
        and live_store.name_of(table) in live_tables(session, connection)
    ):
        raise UsageError(
            f"{table.name} is a live table, whose rows follow from other tables",
            hint="write those, or make it an ordinary table: materialize(..., live=False)",
        )


def refuse_view(table: StoredTable | None) -> None:
    if table and table.is_view:
        raise UsageError(f"{table.name} is a view, and has no rows of its own")
