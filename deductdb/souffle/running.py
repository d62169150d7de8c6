"""Loads a Soufflé program and its inputs into a database, and evaluates its outputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from deductdb.analysis.catalog import ColumnType, Table
from deductdb.analysis.strata import reachable
from deductdb.cache import key_of
from deductdb.errors import ProgramError
from deductdb.execution.answer import Answer
from deductdb.immutable import immutable
from deductdb.souffle.functions import symbol_of
from deductdb.souffle.io.channels import Channel, channel_of
from deductdb.souffle.io.columns import ColumnBuilder, SpooledColumnBuilder
from deductdb.souffle.io.facts import read_facts, read_json, stream_facts
from deductdb.souffle.io.outputs import check_targets, printed, write_files
from deductdb.souffle.io.sqlite import read_view
from deductdb.souffle.outline import ProgramText
from deductdb.souffle.parser.statements import SouffleProgram, SouffleRule
from deductdb.souffle.preprocessor.expansion import preprocess
from deductdb.souffle.translation.functors import (
    FROM_ORDINAL,
    ORDINAL,
    adapter_name,
)
from deductdb.souffle.translation.schema import FLOAT, NUMBER, SYMBOL, UNSIGNED, Schema
from deductdb.souffle.user_functors import Implementations, adapter
from deductdb.storage.coded import ColumnSpooler
from deductdb.storage.memory import MemoryTable
from deductdb.syntax.tree import Atom, Program, Query
from deductdb.values.evaluate import WithFastPath
from deductdb.values.expressions import Variable
from deductdb.values.names import generated

if TYPE_CHECKING:
    from deductdb.execution.native.symbols import SymbolTable
    from deductdb.souffle.ordinals import Ordinals
    from deductdb.spool import Spool

_COLUMN_TYPES: Mapping[str, Sequence[ColumnType]] = {
    NUMBER: ("integer", "number", "boolean", "decimal"),
    UNSIGNED: ("integer", "number", "boolean", "decimal"),
    FLOAT: ("float", "number", "integer", "decimal"),
    SYMBOL: ("text", "date", "time", "timestamp", "timestamptz", "uuid"),
}
"""The SQL column types that each primitive type accepts. The first is its exact equivalent."""
_READERS = {"sqlite": read_view, "json": read_json, "jsonfile": read_json}


class Host(Protocol):
    """The methods of a database that loading a program needs."""

    def table(self, name: str) -> Table | None: ...

    def add(self, program: Program, replace: bool, origin: str | None) -> None: ...

    def register(self, name: str, source: MemoryTable, /) -> object: ...

    def function(self, function: Any, /, *, name: str | None) -> object: ...


@immutable
class PendingRules:
    """Rules that are translated and added to the database only when `add` is called."""

    key: str
    """The same in every process that has the same rules."""
    add: Callable[[], None]


def load_program(
    db: Host, path: Path, macros: str, functors: Callable[[], Implementations], spooled: bool
) -> None:
    """Adds the rules for later queries, and writes no outputs.

    An input reads the table of its name if there is one, and otherwise its file.
    `spooled` keeps the rows of files out of memory.
    """
    from deductdb.souffle.parser.reader import parse_expanded
    from deductdb.souffle.translation.program import translate

    program = parse_expanded(preprocess(path, definitions=[macros]))
    schema = Schema(program)
    inputs = _inputs(program, schema, Path(program.pragmas.get("fact-dir", ".")))
    tables = {name: table for name in inputs if (table := db.table(name))}
    for name, table in tables.items():
        _check_table(table, inputs.pop(name)[0])
    inputs = {name: [_beside(path, each) for each in inputs[name]] for name in inputs}
    stored = {name: table.name for name, table in tables.items()}
    files = _table_names(inputs, schema)
    program = replace(program, rules=program.rules + _nullary_facts(inputs, schema))
    translated = translate(program, schema, stored | files, for_proofs=True)
    symbols = cache(_new_symbol_table)
    loaded = _load_all({name: inputs[name] for name in files}, symbols, spooled)
    db.add(translated, replace=True, origin=str(path.resolve()))
    _register(db, program, schema, functors, loaded, symbols)


class Run:
    """One run of a program from files to files. `facts` and `folder` are `-F` and `-D`."""

    def __init__(self, text: ProgramText, facts: Path | None, folder: Path | None) -> None:
        self._text, program = text, text.outline.program
        self.schema = schema = Schema(program)
        folder = folder or Path(program.pragmas.get("output-dir", "."))
        directives = (d for d in program.directives if d.operation in ("output", "printsize"))
        channels = [channel_of(each, schema, folder) for each in directives]
        # Of two outputs of a relation to one file, the last stays.
        by_target = {(c.relation, c.medium, c if c.is_stream else c.path): c for c in channels}
        self._outputs = list(by_target.values())
        self._names = list(dict.fromkeys(channel.relation for channel in self._outputs))
        self._inputs = _inputs(program, schema, facts or Path(program.pragmas.get("fact-dir", ".")))
        self.queries = [_all_rows(name, len(schema.kinds(name))) for name in self._names]
        """One for each relation that is an output."""

    def check_targets(self) -> None:
        check_targets(self._outputs)

    def skip_absent_inputs(self) -> None:
        """Under `-w`, Soufflé takes a facts file that does not exist for an empty one."""
        kept = {
            name: [each for each in channels if each.medium != "file" or each.path.exists()]
            for name, channels in self._inputs.items()
        }
        self._inputs = {name: channels for name, channels in kept.items() if channels}

    def load(
        self, db: Host, functors: Implementations, with_inputs: bool = True, spooled: bool = False
    ) -> PendingRules:
        """Registers the inputs. As in Soufflé, one that no output depends on is not opened."""
        text, schema = self._text, self.schema
        needed = reachable(text.outline.reads, self._names) if with_inputs else set()
        inputs = {name: channels for name, channels in self._inputs.items() if name in needed}
        files, facts = _table_names(inputs, schema), _nullary_facts(inputs, schema)

        @cache
        def translated() -> Program:
            from deductdb.souffle.translation.program import translate

            program = replace(text.parsed, rules=text.parsed.rules + facts)
            return translate(program, schema, files, for_proofs=False)

        if not text.is_kept:
            translated()  # A mistake in a rule is reported before any file is read.
            text.keep()
        symbols = cache(_new_symbol_table)
        loaded = _load_all({name: inputs[name] for name in files}, symbols, spooled)
        _register(db, text.outline.program, schema, lambda: functors, loaded, symbols)
        key = key_of(text.key, *(fact.heads[0].predicate for fact in facts))
        return PendingRules(key, lambda: db.add(translated(), replace=True, origin=None))

    def write(self, answers: Sequence[Answer]) -> Iterator[str]:
        """Writes the answers to `queries` in files, and returns the text for standard output."""
        by_name = dict(zip(self._names, answers, strict=True))
        answered = [(channel, by_name[channel.relation]) for channel in self._outputs]
        write_files(answered)
        return printed(answered)


def _beside(program: Path, channel: Channel) -> Channel:
    """Looks for an input beside the program if it is not in the current folder."""
    return (
        channel if channel.path.exists() else replace(channel, path=program.parent / channel.path)
    )


def _all_rows(relation: str, arity: int) -> Query:
    return Query((Atom(relation, tuple(Variable(f"X{index}") for index in range(arity))),))


def _inputs(program: SouffleProgram, schema: Schema, folder: Path) -> dict[str, list[Channel]]:
    directives = (each for each in program.directives if each.operation == "input")
    inputs = defaultdict(list)
    for channel in dict.fromkeys(channel_of(each, schema, folder) for each in directives):
        inputs[channel.relation].append(channel)
    return inputs


def _table_names(inputs: Iterable[str], schema: Schema) -> dict[str, str]:
    return {name: generated(name, "facts") for name in inputs if schema.kinds(name)}


def _nullary_facts(inputs: Mapping[str, list[Channel]], schema: Schema) -> list[SouffleRule]:
    """A table cannot be without columns, so a nullary input becomes a fact."""
    nullary = [channels for name, channels in inputs.items() if not schema.kinds(name)]
    return [
        SouffleRule((Atom(channel.relation, ()),), (), {}, channel.position)
        for channels in nullary
        for channel in channels
        if _read(channel, [], _new_symbol_table)
    ]


def _register(
    db: Host,
    program: SouffleProgram,
    schema: Schema,
    functors: Callable[[], Implementations],
    loaded: Mapping[str, MemoryTable],
    symbols: "Callable[[], SymbolTable]",
) -> None:
    """Gives the database the inputs and the functions that the rules use."""
    for name, table in _table_names(loaded, schema).items():
        db.register(table, loaded[name])
    for name, signature in schema.functors.items():
        db.function(adapter(signature, schema, functors), name=adapter_name(name))
    if not program.functions.isdisjoint(("ord", "as")):
        ordinals = cache(lambda: _ordinals(program, schema, loaded, symbols()))
        number = WithFastPath(
            lambda value, kind=SYMBOL: ordinals().number(value, kind),
            lambda: ordinals().symbols.fast_path(),
        )
        db.function(number, name=ORDINAL)
        db.function(lambda number, kind: ordinals().value(number, kind), name=FROM_ORDINAL)


def _new_symbol_table() -> "SymbolTable":
    """A program with only short files and no `ord` needs none, nor any machine code."""
    from deductdb.execution.native.symbols import SymbolTable

    return SymbolTable()


def _ordinals(
    program: SouffleProgram, schema: Schema, loaded: Mapping[str, MemoryTable], table: "SymbolTable"
) -> "Ordinals":
    from deductdb.execution.native.symbols import NumberedSymbols
    from deductdb.souffle.ordinals import Ordinals

    inputs = (
        [c for c, kind in zip(each.columns, schema.kinds(name), strict=True) if kind == SYMBOL]
        for name, each in loaded.items()
    )
    own = [list(map(symbol_of, program.symbols))]
    return Ordinals(schema, NumberedSymbols(table, [own, *inputs]))


def _read(
    channel: Channel, columns: Sequence[ColumnBuilder], symbols: "Callable[[], SymbolTable]"
) -> int:
    reader = _READERS.get(channel.medium)
    return reader(channel, columns) if reader else read_facts(channel, columns, symbols)


def _load_all(
    inputs: Mapping[str, list[Channel]], symbols: "Callable[[], SymbolTable]", spooled: bool
) -> dict[str, MemoryTable]:
    if not spooled:
        return {name: _load(channels, symbols) for name, channels in inputs.items()}
    from deductdb.spool import Spool

    spool = Spool()
    return {name: _spool(channels, spool) for name, channels in inputs.items()}


def _load(channels: list[Channel], symbols: "Callable[[], SymbolTable]") -> MemoryTable:
    columns = [ColumnBuilder(kind, channels[0].schema) for kind in channels[0].kinds]
    for channel in channels:
        _read(channel, columns, symbols)
    return _table(channels[0], columns)


def _spool(channels: list[Channel], spool: "Spool") -> MemoryTable:
    kinds, schema = channels[0].kinds, channels[0].schema
    columns = [SpooledColumnBuilder(kind, schema, ColumnSpooler(spool)) for kind in kinds]
    for channel in channels:
        _READERS.get(channel.medium, stream_facts)(channel, columns)
    return _table(channels[0], columns)


def _table(channel: Channel, columns: Sequence[ColumnBuilder]) -> MemoryTable:
    types: list[ColumnType] = [
        _COLUMN_TYPES[kind][0] if column.is_plain else "any"
        for column, kind in zip(columns, channel.kinds, strict=True)
    ]
    return MemoryTable(channel.attributes, [column.values() for column in columns], types)


def _check_table(table: Table, channel: Channel) -> None:
    if len(table.columns) != len(channel.kinds):
        counts = f"{len(channel.kinds)} attributes, but its table has {len(table.columns)} columns"
        raise ProgramError(f"{channel.relation} has {counts}", channel.position)
    for column, attribute, kind in zip(
        table.columns, channel.attributes, channel.kinds, strict=True
    ):
        if column.type not in ("any", *_COLUMN_TYPES.get(kind, ())):
            raise ProgramError(
                f"{attribute} is a {kind}, but {table.name}.{column.name} is {column.type}",
                channel.position,
            )
