"""The workloads, and the folder of files in which every engine finds one."""

import argparse
import csv
import gzip
import hashlib
import re
import sqlite3
import string
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from random import Random

import platformdirs

from benchmarks.workloads import facts
from benchmarks.workloads.facts import Tables

PROGRAMS = Path(__file__).with_name("programs")
SHARED = Path(__file__).resolve().parents[3] / "shared"

REFERENCE = (
    "wordnet", "debian", "dense", "samegen", "chain", "andersen", "cspa", "triangles", "liveness",
)  # fmt: skip
"""The geometric means are over these. The others show whether gains carry over."""
OTHERS = ("contexts", "paths", "sales", "hmmer")

_PUBLIC_GRAPHS = {"wordnet": "hypernym.csv.gz", "debian": "depends.csv.gz"}
_GENERATED = {
    # name: (program, relation to count, tables)
    "dense": ("closure", "path", facts.dense),
    "samegen": ("samegen", "same", facts.samegen),
    "chain": ("reach", "reach", facts.chain),
    "andersen": ("andersen", "points_to", facts.andersen),
    "cspa": ("cspa", "value_alias", facts.cspa),
    "triangles": ("triangles", "triangle", facts.triangles),
    "liveness": ("liveness", "live", facts.liveness),
    "contexts": ("contexts", "holds", facts.contexts),
    "paths": ("paths", "found", facts.paths),
    "sales": ("sales", "keen", facts.sales),
}


@dataclass(frozen=True)
class Workload:
    name: str
    folder: Path
    """Holds facts.db, a TABLE.facts for each table, and the programs.

    program.dl and souffle.dl count the result, and rows.dl and souffle-rows.dl write its rows.
    """
    rules: str
    result: str
    """The relation that is the answer."""
    sql: str | None

    @property
    def database(self) -> Path:
        return self.folder / "facts.db"

    @property
    def query(self) -> str:
        return f"{self.result}({', '.join(string.ascii_uppercase[: self.arities[self.result]])})"

    @property
    def sql_for_rows(self) -> str:
        return "SELECT * FROM".join((self.sql or "").rsplit("SELECT count(*) FROM", 1))

    @property
    def arities(self) -> dict[str, int]:
        atoms = re.findall(r"(\w+)\(([^)]*)\)", self.rules)
        return {relation: arguments.count(",") + 1 for relation, arguments in atoms}

    def tables(self) -> dict[str, dict[str, str]]:
        """The SQL type of each column of each table."""
        columns = "SELECT name, type FROM pragma_table_info(?)"
        with closing(sqlite3.connect(self.database)) as db:
            names = db.execute("SELECT name FROM sqlite_master").fetchall()
            return {name: dict(db.execute(columns, [name])) for (name,) in names}

    def rows(self, table: str) -> list[tuple]:
        with closing(sqlite3.connect(self.database)) as db:
            return db.execute(f'SELECT * FROM "{table}"').fetchall()

    def input_rows(self) -> int:
        return sum(file.read_bytes().count(b"\n") for file in self.folder.glob("*.facts"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options that `prepare` reads."""
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--data",
        type=Path,
        default=SHARED / "data",
        help=f"the folder of {' and '.join(_PUBLIC_GRAPHS.values())}",
    )
    parser.add_argument(
        "--hmmer",
        type=Path,
        default=SHARED / "souffle-cases/example/hmmer",
        help="the folder of Soufflé's example of that name",
    )
    parser.add_argument(
        "--work",
        type=lambda text: Path(text).resolve(),
        default=platformdirs.user_cache_path("deductdb-benchmarks"),
        help="where tables and Soufflé's binaries are kept between runs (%(default)s)",
    )


def prepare(name: str, scale: float, settings: argparse.Namespace) -> Workload:
    """Writes a workload's folder. Raises FileNotFoundError where its public data is absent."""
    tables: Callable[[], Tables]
    if name in _GENERATED:
        program, result, generate = _GENERATED[name]
        origin = f"{settings.seed} {float(scale)} {Path(facts.__file__).read_text('utf-8')}"
        tables = lambda: generate(Random(settings.seed), scale)  # noqa: E731
    elif name in _PUBLIC_GRAPHS:
        program, result, origin = "closure", "path", settings.data / _PUBLIC_GRAPHS[name]
        tables = lambda: _read_graph(origin)  # noqa: E731
    else:
        program, result, origin = name, "CPtrLoad", settings.hmmer
        tables = lambda: _read_facts(origin / "facts")  # noqa: E731
    rules = _program_file(f"{program}.dl") or _rules_of(settings.hmmer / "hmmer.dl")
    folder = settings.work / f"{name}-{digest(str(origin))}"
    workload = Workload(name, folder, rules, result, _program_file(f"{program}.sql"))
    if not workload.database.exists():
        _write_tables(tables(), folder)

    variables = ", ".join(f"_{name}" for name in string.ascii_uppercase[: workload.arities[result]])
    count = f"size(count()) :- {result}({variables}).\n"
    (folder / "rules.dl").write_text(rules + count)
    (folder / "program.dl").write_text(rules + count + "?- size(N).\n")
    souffle = _program_file(f"{program}.souffle.dl") or _declarations(workload) + rules
    (folder / "souffle.dl").write_text(souffle)
    (folder / "rows.dl").write_text(f"{rules}?- {workload.query}.\n")
    (folder / "souffle-rows.dl").write_text(souffle.replace(".printsize", ".output"))
    return workload


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _program_file(name: str) -> str | None:
    return (PROGRAMS / name).read_text() if (PROGRAMS / name).exists() else None


def _rules_of(souffle_program: Path) -> str:
    """A plain Soufflé program without its directives, and with capitals for its variables."""
    rules = re.sub(r"^(\.|//).*\n", "", souffle_program.read_text(), flags=re.M)
    return re.sub(r"(?<=[(,]) *[a-z]\w*(?= *[,)])", lambda name: name[0].upper(), rules)


def _read_graph(file: Path) -> Tables:
    with gzip.open(file, "rt", encoding="utf-8", newline="") as text:
        return {"edge": [tuple(row) for row in csv.reader(text)][1:]}


def _read_facts(folder: Path) -> Tables:
    return {
        file.stem: [tuple(line.split("\t")) for line in file.read_text().splitlines()]
        for file in sorted(folder.iterdir())
    }


def _write_tables(tables: Tables, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / "unfinished.db"
    unfinished.unlink(missing_ok=True)
    with closing(sqlite3.connect(unfinished)) as db, db:
        for table, rows in tables.items():
            columns = [
                f"{column} {'TEXT' if isinstance(value, str) else 'INTEGER'} NOT NULL"
                for column, value in zip(string.ascii_lowercase, rows[0], strict=False)
            ]
            db.execute(f'CREATE TABLE "{table}" ({", ".join(columns)})')
            db.executemany(f'INSERT INTO "{table}" VALUES ({",".join("?" * len(columns))})', rows)
            with open(folder / f"{table}.facts", "w", encoding="utf-8") as file:
                file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
    unfinished.rename(folder / "facts.db")


def _declarations(workload: Workload) -> str:
    """Soufflé's directives for a program whose columns all have one type."""
    tables = workload.tables()
    kind = "symbol" if any("TEXT" in types.values() for types in tables.values()) else "number"
    lines = [
        f".decl {relation}({', '.join(f'{c}: {kind}' for c in string.ascii_lowercase[:arity])})"
        for relation, arity in workload.arities.items()
    ]
    lines += [f".input {table}" for table in tables if table in workload.arities]
    return "\n".join([*lines, f".printsize {workload.result}", ""])
