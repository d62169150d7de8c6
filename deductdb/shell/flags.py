"""The flags that both the command line and the REPL's commands take."""

import argparse
import csv
import re
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, get_args

from deductdb.immutable import immutable
from deductdb.options import MAX_THREADS, ClosureMethod, Engine, Strategy

OUTPUT_FORMATS = ("table", "csv", "tsv", "json", "jsonl", "markdown")
DIALECTS = ("sqlite", "postgresql")

_QUANTITY = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?(?:e[0-9]{1,2})?) ?(?:([kmgt])i?)?b?", re.I)


def quantity(base: int, most: int = 2**60) -> Callable[[str], int]:
    """Reads a positive number such as 250, 1e9 or 4G, where K is `base`."""

    def read(text: str) -> int:
        match = _QUANTITY.fullmatch(text.replace("_", ""))
        number = match and float(match[1]) * base ** " kmgt".index((match[2] or " ").lower())
        if not number or not 1 <= number <= most or (number % 1 and match and not match[2]):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {most:,}")
        return int(number)

    return read


def _names(text: str) -> list[str]:
    """Names between commas. One that holds a comma is quoted, as in CSV."""
    names = next(csv.reader([text])) if '"' in text and text.isprintable() else text.split(",")
    return [name.strip() for name in names]


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


@immutable
class Setting:
    """A field of `Options`."""

    help: str
    choices: tuple[str, ...] = ()
    read: Callable[[str], object] = str
    metavar: str | None = None
    short: tuple[str, ...] = ()


SETTINGS: Mapping[str, Setting] = {
    "engine": Setting("where the plan runs (default: auto)", get_args(Engine)),
    "strategy": Setting("force a way to compute fixpoints", get_args(Strategy)),
    "closure": Setting("force an operator for transitive closures", get_args(ClosureMethod)),
    "threads": Setting(
        "threads of the native engine (default: every core)",
        read=quantity(1000, MAX_THREADS),
        metavar="N",
        short=("-j",),
    ),
    "max_work": Setting(
        "steps allowed to a recursion that invents values, such as 2G",
        read=quantity(1000),
        metavar="STEPS",
    ),
    "max_memory": Setting(
        "memory allowed to the native engine, such as 4G (default: most of what is free)",
        read=quantity(1024),
        metavar="BYTES",
    ),
}

FILE_FLAGS: Mapping[str, Mapping[str, Any]] = {
    "--file-format": {"metavar": "FORMAT", "help": "csv, tsv, jsonl, xlsx or parquet"},
    "--encoding": {"metavar": "NAME", "help": "such as cp1252 or utf-16 (default: UTF-8)"},
    "--separator": {"metavar": "CHAR", "type": _separator, "help": "a character, tab or space"},
    "--quotes": {"const": True, "help": "a quoted cell may span lines that look like rows"},
    "--no-quotes": {"dest": "quotes", "const": False, "help": "a quote is an ordinary character"},
    "--comments": {"const": True, "help": "every line that starts with # or %% is a comment"},
    "--no-comments": {"dest": "comments", "const": False, "help": "no line is a comment"},
    "--sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "--skip": {"metavar": "N", "type": int, "help": "lines above the header"},
    "--footer": {"metavar": "N", "type": int, "help": "rows below the data"},
    "--header": {"const": True, "help": "the first row names the columns, whatever it looks like"},
    "--no-header": {"dest": "header", "const": False, "help": "the first row is data"},
    "--columns": {"metavar": "A,B", "type": _names, "help": "names for a file with no header"},
    "--decimal": {"metavar": "MARK", "help": "the decimal mark, '.' or ','"},
    "--dates": {"metavar": "ORDER", "help": "dmy or mdy, for dates such as 01/02/2024"},
    "--text": {"metavar": "A,B", "type": _names, "help": "columns to keep as they are written"},
    "--numbers": {"metavar": "A,B", "type": _names, "help": "columns where 3.10 is just 3.1"},
    "--null": {"metavar": "A,B", "type": _names, "help": "words that stand for an empty cell"},
}


@immutable
class Load:
    name: str
    path: str
    options: dict[str, Any] = field(default_factory=dict)


class _FileOption(argparse.Action):
    """Applies to the latest `--load` or, before the first, to all."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        options = namespace.load[-1].options if namespace.load else namespace.file_options
        if self.dest in ("text", "numbers", "null"):  # Each hint names only what it is about.
            values = options.get(self.dest, []) + values
        options[self.dest] = self.const if self.nargs == 0 else values


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(load=[], file_options={})
    group = parser.add_argument_group(
        "file options", "Each applies to the --load before it or, before the first, to all."
    )
    for flag, details in FILE_FLAGS.items():
        group.add_argument(
            flag, action=_FileOption, nargs=0 if "const" in details else None, **details
        )


def add_evaluation_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("evaluation", "None of these changes an answer.")
    for name, setting in SETTINGS.items():
        group.add_argument(
            *setting.short,
            "--" + name.replace("_", "-"),
            choices=setting.choices or None,
            type=setting.read,
            metavar=setting.metavar,
            help=setting.help,
        )
    group.add_argument(
        "--no-magic",
        dest="magic",
        action="store_false",
        help="do not push a query's constants into the rules",
    )
    group.add_argument(
        "--cluster",
        metavar="ADDRESS|N",
        type=lambda text: int(text) if re.fullmatch("-?[0-9]+", text) else text,
        help="run queries on a Dask cluster, or on N local workers",
    )


def connect_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in (*SETTINGS, "magic", "cluster")}
    return {name: value for name, value in given.items() if value is not None}
