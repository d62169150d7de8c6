"""`IO=sqlite`. A relation is a view, over a table `_NAME` that holds symbols as numbers."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from deductdb.errors import DataError
from deductdb.souffle.functions import symbol_of, text_of, unsigned
from deductdb.souffle.io.channels import Channel
from deductdb.souffle.io.columns import ColumnBuilder
from deductdb.souffle.io.facts import add_block
from deductdb.souffle.io.terms import TermWriter
from deductdb.souffle.translation.schema import FLOAT, KINDS, NUMBER, SYMBOL, UNSIGNED
from deductdb.values.kinds import Row, Value

_SQL_TYPES = {NUMBER: "INTEGER", UNSIGNED: "INTEGER", FLOAT: "REAL", SYMBOL: "INTEGER"}


def read_view(channel: Channel, columns: Sequence[ColumnBuilder]) -> int:
    """Adds the rows of a view or a table to these columns, and says how many there were."""
    try:
        address = f"{channel.path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as connection:
            cursor = connection.execute(f'SELECT * FROM "{channel.relation}"')
            if len(cursor.description) < len(columns):
                raise sqlite3.DataError(f"it has fewer than {len(columns)} columns")
            total = 0
            while rows := cursor.fetchmany(20_000):
                numbers = range(total + 1, total + len(rows) + 1)
                cells = [_texts(rows, index, channel.kinds[index]) for index in range(len(columns))]
                add_block(channel, columns, (numbers, cells))
                total += len(rows)
            return total
    except sqlite3.Error as error:
        message = f"cannot read {channel.relation} from {channel.path}: {error}"
        raise DataError(message, channel.position) from None


def _texts(rows: list[Row], index: int, kind: str) -> list[str]:
    """Soufflé reads each value as text, whatever kind the database holds, and null as empty."""
    values = [row[index] for row in rows]
    if kind == UNSIGNED:
        values = [unsigned(value) if isinstance(value, int) else value for value in values]
    return ["" if value is None else text_of(value) for value in values]


@contextmanager
def changing(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. If it fails, a database that it created is removed."""
    is_new, done = not path.exists(), False
    try:
        with closing(sqlite3.connect(path.absolute(), isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.execute("COMMIT")
            done = True
    except sqlite3.Error as error:
        raise DataError(f"cannot write {path}: {error}") from None
    finally:
        if is_new and not done:
            path.unlink(missing_ok=True)


def write_view(
    connection: sqlite3.Connection, channel: Channel, batches: Iterable[Sequence[Row]]
) -> None:
    """Names come from the grammar, which allows no quotes in them."""
    name, kinds = channel.relation, channel.kinds or (NUMBER,)
    definitions = ", ".join(
        f'"{index}" {_SQL_TYPES.get(kind, "TEXT")}' for index, kind in enumerate(kinds)
    )
    shown = ", ".join(
        f'(SELECT symbol FROM __SymbolTable WHERE id = "{index}") AS "{attribute}"'
        if kind == SYMBOL
        else f'"{index}" AS "{attribute}"'
        for index, (attribute, kind) in enumerate(zip(channel.attributes, kinds, strict=False))
    )
    for statement in (
        "CREATE TABLE IF NOT EXISTS __SymbolTable (id INTEGER PRIMARY KEY, symbol TEXT UNIQUE)",
        f'DROP VIEW IF EXISTS "{name}"',
        f'DROP TABLE IF EXISTS "_{name}"',
        f'CREATE TABLE "_{name}" ({definitions})',
        f'CREATE VIEW "{name}" AS SELECT {shown or "*"} FROM "_{name}"',
    ):
        connection.execute(statement)
    lookup = "(SELECT id FROM __SymbolTable WHERE symbol = ?)"
    values = ", ".join(lookup if kind == SYMBOL else "?" for kind in channel.kinds) or "0"
    symbolic = [index for index, kind in enumerate(kinds) if kind == SYMBOL]
    writer = TermWriter(channel.schema, quoted=True)

    def stored(value: Value, kind: str) -> Value:
        return value if kind in KINDS else symbol_of(writer.write(value, kind))

    for batch in batches:
        if not set(KINDS).issuperset(kinds):
            batch = [tuple(map(stored, row, kinds)) for row in batch]
        symbols = {(row[index],) for index in symbolic for row in batch}
        connection.executemany("INSERT OR IGNORE INTO __SymbolTable (symbol) VALUES (?)", symbols)
        connection.executemany(f'INSERT INTO "_{name}" VALUES ({values})', batch)
