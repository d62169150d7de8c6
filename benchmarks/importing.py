"""`import_file` beside the sqlite3 shell's `.import`, on CSV files of two sizes and two widths.

    python -m benchmarks.importing [--rows N] [--repeat N]

Each run is a fresh process and a new database. Python's imports are not timed.
"""

import argparse
import csv
import hashlib
import random
import sqlite3
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

from benchmarks import measure

COLUMNS = {
    "id": "INTEGER", "customer": "TEXT", "quantity": "INTEGER", "price": "REAL",
    "address": "TEXT", "day": "TEXT", "colour": "TEXT", "weight": "REAL", "coupon": "INTEGER",
}  # fmt: skip
NARROW = 4
"""The first columns are plain. The rest have quotes, accents, dates and empty cells."""


def write_sales(path: Path, rows: int, width: int) -> None:
    rng = random.Random(0)
    draw = rng.randrange
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(list(COLUMNS)[:width])
        for number in range(rows):
            cells = [
                number,
                f"customer {draw(100_000)}",
                draw(1, 50),
                f"{draw(100, 100_000) / 100:.2f}",
                f"{draw(1, 200)} Rue Légère, flat {draw(1, 40)}",
                f"2024-{draw(1, 13):02}-{draw(1, 29):02}",
                rng.choice(["", "", "red", "black", "silver"]),
                rng.choice(["", draw(1, 9000) / 10]),
                rng.choice(["", "", "", draw(1, 500)]),
            ]
            writer.writerow(cells[:width])


def import_sales(database: Path, sales: Path) -> None:
    deductdb = measure.import_engine()
    import_module("deductdb.files.importing")
    with measure.timed(), deductdb.connect(database) as db:
        db.import_file("sale", sales)


def with_deductdb(database: Path, sales: Path, width: int) -> measure.Measurement:
    return measure.in_fresh_process(import_sales, database, sales)


def with_the_shell(database: Path, sales: Path, width: int) -> measure.Measurement:
    """The shell is told the columns' types, which deductdb has to find out."""
    columns = ", ".join(map(" ".join, list(COLUMNS.items())[:width]))
    commands = [f"CREATE TABLE sale ({columns})", f".import --csv --skip 1 {sales.name} sale"]
    return measure.run_command(["sqlite3", database, *commands], cwd=sales.parent)


def checksum(database: Path) -> str:
    digest = hashlib.sha256()
    with closing(sqlite3.connect(database)) as connection:
        for row in connection.execute("SELECT * FROM sale ORDER BY rowid"):
            # The shell keeps an empty cell as empty text.
            digest.update(repr([cell if cell != "" else None for cell in row]).encode())
    return digest.hexdigest()


def compare(folder: Path, rows: int, width: int, repeat: int) -> list[object]:
    sales, database = folder / "sales.csv", folder / "sales.db"
    write_sales(sales, rows, width)
    runs: dict[object, list[measure.Measurement]] = {with_deductdb: [], with_the_shell: []}
    answers = {}
    for _ in range(repeat):
        for contender in (with_deductdb, with_the_shell):
            runs[contender].append(contender(database, sales, width))
            if contender.__name__ not in answers:
                answers[contender.__name__] = checksum(database)
            database.unlink()
    measure.agreed(answers)
    ours, shell = map(measure.median, runs.values())
    ratio = ours.seconds / shell.seconds
    return [
        f"{rows:,}",
        width,
        ours.seconds,
        shell.seconds,
        ratio,
        measure.megabytes(ours.peak_bytes),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = arguments.rows
        shapes = [(rows // 4, NARROW), (rows, NARROW), (rows, len(COLUMNS))]
        table = [compare(Path(folder), *shape, arguments.repeat) for shape in shapes]
    header = ["Rows", "Columns", "deductdb s", "sqlite3 .import s", "Ratio", "deductdb peak MB"]
    measure.print_table("Importing a CSV file", header, table)


if __name__ == "__main__":
    main()
