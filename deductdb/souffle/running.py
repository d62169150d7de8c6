"""Loads a Soufflé program and its inputs into a database, and evaluates its outputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from deductdb.analysis.catalog import ColumnType, Table
from deductdb.analysis.strata import reachable
from deductdb.analysis.variables import signed_atoms
from deductdb.errors import ProgramError
from deductdb.execution.answer import Answer
from deductdb.souffle.io.channels import Channel, channel_of, ignored_parameters
from deductdb.souffle.io.columns import ColumnBuilder
from deductdb.souffle.io.facts import read_facts
from deductdb.souffle.io.outputs import check_targets, printed, write_files
from deductdb.souffle.io.sqlite import read_view
from deductdb.souffle.parser.reader import read_program
from deductdb.souffle.parser.statements import SouffleProgram, SouffleRule
from deductdb.souffle.translation.functors import malformed_patterns
from deductdb.souffle.translation.program import translate
from deductdb.souffle.translation.schema import FLOAT, NUMBER, SYMBOL, Schema
from deductdb.storage.memory import MemoryTable
from deductdb.syntax.tree import Atom, Program, Query
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

_COLUMN_TYPES: Mapping[str, Sequence[ColumnType]] = {
    NUMBER: ("integer", "number", "boolean", "decimal"),
    FLOAT: ("float", "number", "integer", "decimal"),
    SYMBOL: ("text", "date", "time", "timestamp", "timestamptz", "uuid"),
}
"""The SQL column types that each primitive type accepts. The first is its exact equivalent."""


class _Answered(Protocol):
    @property
    def answer(self) -> Answer: ...


class Host(Protocol):
    """The methods of a database that running a program needs."""

    def table(self, name: str) -> Table | None: ...

    def add(self, program: Program, replace: bool, origin: str | None) -> None: ...

    def register(self, name: str, source: MemoryTable, /) -> object: ...

    def ask(self, queries: Sequence[Query]) -> Sequence[_Answered]: ...


def find_warnings(program: SouffleProgram) -> Iterator[str]:
    for place in malformed_patterns(program):
        yield f"{place}: this pattern is malformed, so its test never holds"
    for key, place in ignored_parameters(program.directives):
        yield f"{place}: there is no parameter {key}, so it has no effect"


def load_program(db: Host, path: Path) -> None:
    """Adds the rules for later queries, and writes no outputs.

    An input reads the table of its name if there is one, and otherwise its file.
    """
    program = read_program(path)
    schema = Schema(program)
    inputs = _inputs(program, schema, Path(program.pragmas.get("fact-dir", ".")))
    tables = {name: table for name in inputs if (table := db.table(name))}
    for name, table in tables.items():
        _check_table(table, inputs.pop(name)[0])
    inputs = {name: [_beside(path, each) for each in inputs[name]] for name in inputs}
    stored = {name: table.name for name, table in tables.items()}
    _add(db, program, schema, inputs, stored, str(path.resolve()))


def run_program(
    db: Host, program: SouffleProgram, facts: Path | None, folder: Path | None
) -> Iterator[str]:
    """Writes the output files, and returns the text for standard output.

    `facts` and `folder` are the values of `-F` and `-D`. With `-D-`, every output is printed.
    """
    schema = Schema(program)
    folder = folder or Path(program.pragmas.get("output-dir", "."))
    directives = (each for each in program.directives if each.operation != "input")
    outputs = list(dict.fromkeys(channel_of(each, schema, folder) for each in directives))
    check_targets(outputs)
    names = list(dict.fromkeys(channel.relation for channel in outputs))
    needed = _needed(program, names)
    inputs = _inputs(program, schema, facts or Path(program.pragmas.get("fact-dir", ".")))
    _add(db, program, schema, {name: inputs[name] for name in inputs if name in needed}, {})
    results = db.ask([_all_rows(name, len(schema.kinds(name))) for name in names]) if names else []
    answers = {name: result.answer for name, result in zip(names, results, strict=True)}
    answered = [(channel, answers[channel.relation]) for channel in outputs]
    write_files(answered)
    return printed(answered)


def _beside(program: Path, channel: Channel) -> Channel:
    """Looks for an input beside the program if it is not in the current folder."""
    return (
        channel if channel.path.exists() else replace(channel, path=program.parent / channel.path)
    )


def _all_rows(relation: str, arity: int) -> Query:
    return Query((Atom(relation, tuple(Variable(f"X{index}") for index in range(arity))),))


def _needed(program: SouffleProgram, roots: Iterable[str]) -> set[str]:
    """The relations that the roots depend on. Soufflé does not open the file of any other input."""
    reads: defaultdict[str, set[str]] = defaultdict(set)
    for rule in program.rules:
        for atom, _ in signed_atoms((*rule.body, *rule.aggregates.values())):
            for head in rule.heads:
                reads[head.predicate].add(atom.predicate)
    return reachable(reads, roots)


def _inputs(program: SouffleProgram, schema: Schema, folder: Path) -> dict[str, list[Channel]]:
    directives = (each for each in program.directives if each.operation == "input")
    inputs = defaultdict(list)
    for channel in dict.fromkeys(channel_of(each, schema, folder) for each in directives):
        inputs[channel.relation].append(channel)
    return inputs


def _add(
    db: Host,
    program: SouffleProgram,
    schema: Schema,
    inputs: Mapping[str, list[Channel]],
    tables: Mapping[str, str],
    origin: str | None = None,
) -> None:
    # A table cannot be without columns, so a nullary input becomes a fact.
    nullary = [channels for name, channels in inputs.items() if not schema.kinds(name)]
    facts = [
        SouffleRule((Atom(channel.relation, ()),), (), {}, channel.position)
        for channels in nullary
        for channel in channels
        if _read(channel, [])
    ]
    files = {name: generated(name, "facts") for name in inputs if schema.kinds(name)}
    program = replace(program, rules=program.rules + facts)
    translated = translate(program, schema, {**tables, **files})
    loaded = {table: _load(inputs[name]) for name, table in files.items()}
    db.add(translated, replace=True, origin=origin)
    for name, table in loaded.items():
        db.register(name, table)


def _read(channel: Channel, columns: Sequence[ColumnBuilder]) -> int:
    return (read_view if channel.medium == "sqlite" else read_facts)(channel, columns)


def _load(channels: list[Channel]) -> MemoryTable:
    kinds = channels[0].kinds
    columns = list(map(ColumnBuilder, kinds))
    for channel in channels:
        _read(channel, columns)
    values = [column.values() for column in columns]
    return MemoryTable(channels[0].attributes, values, [_COLUMN_TYPES[kind][0] for kind in kinds])


def _check_table(table: Table, channel: Channel) -> None:
    if len(table.columns) != len(channel.kinds):
        counts = f"{len(channel.kinds)} attributes, but its table has {len(table.columns)} columns"
        raise ProgramError(f"{channel.relation} has {counts}", channel.position)
    for column, attribute, kind in zip(
        table.columns, channel.attributes, channel.kinds, strict=True
    ):
        if column.type not in ("any", *_COLUMN_TYPES[kind]):
            raise ProgramError(
                f"{attribute} is a {kind}, but {table.name}.{column.name} is {column.type}",
                channel.position,
            )
