"""Gives a database a Soufflé program and its inputs, and asks for its outputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deductdb.analysis.catalog import ColumnType, Table
from deductdb.analysis.variables import signed_atoms
from deductdb.errors import ProgramError
from deductdb.souffle.io.channels import Channel, channel_of
from deductdb.souffle.io.columns import Column
from deductdb.souffle.io.facts import read_facts
from deductdb.souffle.io.outputs import check_targets, printed, write_files
from deductdb.souffle.io.sqlite import read_view
from deductdb.souffle.parser.reader import read_program
from deductdb.souffle.parser.statements import Rule, SouffleProgram
from deductdb.souffle.translation.program import translate
from deductdb.souffle.translation.schema import FLOAT, NUMBER, SYMBOL, Schema
from deductdb.storage.memory import MemoryTable
from deductdb.syntax.tree import Atom, Query
from deductdb.values.expressions import Variable

if TYPE_CHECKING:
    from deductdb.library.database import Database

_FITTING: Mapping[str, Sequence[ColumnType]] = {
    NUMBER: ("integer", "number", "boolean", "decimal"),
    FLOAT: ("float", "number", "integer", "decimal"),
    SYMBOL: ("text", "date", "time", "timestamp", "timestamptz", "uuid"),
}
"""The types of column that each kind of attribute can read. The first is its own."""


def load_program(db: "Database", path: Path) -> None:
    """An input reads the table of its name if there is one, else its file. Nothing is written."""
    program = read_program(path)
    schema = Schema(program)
    inputs = _inputs(program, schema, Path(program.pragmas.get("fact-dir", ".")))
    tables = {name: table for name in inputs if (table := db.table(name))}
    for name, table in tables.items():
        _check_fit(table, inputs.pop(name)[0])
    inputs = {name: [_beside(path, each) for each in inputs[name]] for name in inputs}
    stored = {name: table.name for name, table in tables.items()}
    _add(db, program, schema, inputs, stored, str(path.resolve()))


def run_program(
    db: "Database", program: SouffleProgram, facts: Path | None, folder: Path | None
) -> Iterator[str]:
    """Writes the output files, and gives the text for standard output: all, if `folder` is -."""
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
    """A file that is not in the current folder may lie beside the program."""
    return (
        channel if channel.path.exists() else replace(channel, path=program.parent / channel.path)
    )


def _all_rows(relation: str, arity: int) -> Query:
    return Query((Atom(relation, tuple(Variable(f"X{index}") for index in range(arity))),))


def _needed(program: SouffleProgram, roots: Iterable[str]) -> set[str]:
    """Soufflé does not open the file of an input that no output depends on."""
    reads: defaultdict[str, set[str]] = defaultdict(set)
    for rule in program.rules:
        for atom, _ in signed_atoms((*rule.body, *rule.aggregates.values())):
            for head in rule.heads:
                reads[head.predicate].add(atom.predicate)
    needed, pending = set(roots), list(roots)
    while pending:
        found = reads[pending.pop()] - needed
        needed |= found
        pending += found
    return needed


def _inputs(program: SouffleProgram, schema: Schema, folder: Path) -> dict[str, list[Channel]]:
    directives = (each for each in program.directives if each.operation == "input")
    inputs = defaultdict(list)
    for channel in dict.fromkeys(channel_of(each, schema, folder) for each in directives):
        inputs[channel.relation].append(channel)
    return inputs


def _add(
    db: "Database",
    program: SouffleProgram,
    schema: Schema,
    inputs: Mapping[str, list[Channel]],
    tables: Mapping[str, str],
    origin: str | None = None,
) -> None:
    # A table cannot be without columns, so a nullary input becomes a fact.
    nullary = [channels for name, channels in inputs.items() if not schema.kinds(name)]
    facts = [
        Rule((Atom(channel.relation, ()),), (), {}, channel.position)
        for channels in nullary
        for channel in channels
        if _read(channel, [])
    ]
    files = {name: f"{name}#facts" for name in inputs if schema.kinds(name)}
    program = replace(program, rules=program.rules + facts)
    translated = translate(program, schema, {**tables, **files})
    loaded = {table: _load(inputs[name]) for name, table in files.items()}
    db.add(translated, replace=True, origin=origin)
    for name, table in loaded.items():
        db.register(name, table)


def _read(channel: Channel, columns: Sequence[Column]) -> int:
    return (read_view if channel.medium == "sqlite" else read_facts)(channel, columns)


def _load(channels: list[Channel]) -> MemoryTable:
    kinds = channels[0].kinds
    columns = list(map(Column, kinds))
    for channel in channels:
        _read(channel, columns)
    values = [column.values() for column in columns]
    return MemoryTable(channels[0].attributes, values, [_FITTING[kind][0] for kind in kinds])


def _check_fit(table: Table, channel: Channel) -> None:
    if len(table.columns) != len(channel.kinds):
        counts = f"{len(channel.kinds)} attributes, but its table has {len(table.columns)} columns"
        raise ProgramError(f"{channel.relation} has {counts}", channel.position)
    for column, attribute, kind in zip(
        table.columns, channel.attributes, channel.kinds, strict=True
    ):
        if column.type not in ("any", *_FITTING[kind]):
            raise ProgramError(
                f"{attribute} is a {kind}, but {table.name}.{column.name} is {column.type}",
                channel.position,
            )
