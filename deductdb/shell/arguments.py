"""The arguments of `deductdb`, `deductdb run`, `deductdb explain` and `deductdb sql`."""

import argparse
import os
import re
from typing import Any, NoReturn

from deductdb.errors import UsageError
from deductdb.shell import flags
from deductdb.shell.terminal import without_passwords, write

COMMANDS = {
    "run": "answer the queries of a program",
    "explain": "show the relational algebra plan of a query",
    "sql": "show a query as one SQL statement",
}
OWN_PARSERS = {
    "souffle": "run a Souffle program",
    "mln": "infer and learn with a Markov logic network",
}
"""Commands that parse their own arguments, each in the module of its name."""

PLAN_FORMATS = ("text", "dot", "graph")
_FILE_FORMATS = ("xlsx", "parquet", "svg", "dot")

_SQLITE_URL = re.compile(
    r"(?=sqlite[+\w]*://|file:)(sqlite[+\w]*:///?)?(file:(//[^/]*)?)?"
    r"(?P<path>[^?]*)\??(?P<query>.*)"
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {without_passwords(message)}\nhint: see {self.prog} --help\n")


class _Version(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        from importlib.metadata import version

        write([f"deductdb {version('deductdb')}\n"])
        parser.exit()


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    command = argv[0] if argv and argv[0] in COMMANDS else None
    parser = build_parser(command)
    if argv and not command and (meant := _misspelt_command(argv[0])):
        parser.error(f"there is no command or database {argv[0]}; did you mean {meant}?")
    if not command and {"-q", "--query"} & set(argv):
        parser.error("-q needs a command, as in: deductdb run --db DB -q QUERY")
    arguments = parser.parse_intermixed_args(argv[1:] if command else argv)
    if problem := _usage_error(arguments):
        parser.error(problem)
    if not command and arguments.db is None:
        arguments.db = arguments.database
    return arguments


def _misspelt_command(word: str) -> str | None:
    """The command probably meant. Otherwise the REPL would create a database of that name."""
    if not word.isalpha() or os.path.exists(word):
        return None
    from difflib import get_close_matches

    known = [*COMMANDS, *OWN_PARSERS, "--help", "--version"]
    return min(get_close_matches(word, known, 1, cutoff=0.65), default=None)


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """The parser of a command or, for None, of the REPL."""
    parser = _repl_parser() if command is None else _program_parser(command)
    parser.set_defaults(command=command)
    parser.add_argument(
        "--load",
        action="append",
        type=_load,
        metavar="NAME=FILE",
        help="make a relation of a CSV, TSV, JSON lines, xlsx or Parquet file",
    )
    parser.add_argument(
        "--param",
        action="append",
        default=[],
        type=_parameter,
        metavar="NAME=VALUE",
        help="the value of $NAME: a literal such as 5 or [1, 2], or else text",
    )
    parser.add_argument("--readonly", action="store_true", help="refuse to write to the database")
    parser.add_argument(
        "--no-formula-guard",
        dest="formula_guard",
        action="store_false",
        help="in CSV and TSV, put no apostrophe before text such as =1+1",
    )
    flags.add_evaluation_flags(parser)
    flags.add_file_flags(parser)
    return parser


def _parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.removeprefix("$").isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.removeprefix("$"), value


def _repl_parser() -> argparse.ArgumentParser:
    listed = "".join(f"\n  {name:9}{text}" for name, text in (COMMANDS | OWN_PARSERS).items())
    parser = Parser(
        prog="deductdb",
        usage="deductdb [DB] [-c TEXT] [options]\n       deductdb COMMAND ...",
        description="Datalog over SQL tables and files. With no command, starts the REPL.\n\n"
        f"commands, each with its own --help:{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("database", nargs="?", metavar="DB", help="a SQLite file or a database URL")
    parser.add_argument("--db", metavar="PATH|URL", help="another way to give DB")
    parser.add_argument(
        "-c",
        dest="texts",
        action="append",
        metavar="TEXT",
        help="run these clauses, queries or commands, and leave",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    parser.add_argument("--format", choices=flags.OUTPUT_FORMATS, help="how answers are shown")
    return parser


def _program_parser(command: str) -> argparse.ArgumentParser:
    parser = Parser(
        prog=f"deductdb {command}",
        usage="%(prog)s PROGRAM.dl... [options]",
        description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "programs", nargs="*", metavar="PROGRAM.dl", help="read as one program; - is standard input"
    )
    add("--db", metavar="PATH|URL", help="the database whose tables the program reads")
    add("-q", "--query", action="append", help="ask this in place of the program's queries")
    add("-o", "--output", metavar="FILE", help="write to this file, once all has gone well")
    stats_help = "run, and report rounds, tuples and times"
    add("--stats", action="store_true", help=argparse.SUPPRESS if command == "sql" else stats_help)
    formats: tuple[str, ...] = (*flags.OUTPUT_FORMATS, *_FILE_FORMATS)
    if command == "run":
        add("--format", choices=formats, help="default: as the name of --output ends, or table")
        add("--into", metavar="TABLE", help="write the answer to this table of --db")
        add("--replace", action="store_true", help="let --into replace a table it did not make")
        add("--live", action="store_true", help="have every later write update the --into table")
        add("--watch", action="store_true", help="then print + and - rows as the inputs change")
        return parser
    # So that any command line of run can be explained by changing one word.
    add("--into", help=argparse.SUPPRESS)
    for flag in ("--replace", "--live", "--watch"):
        add(flag, action="store_true", help=argparse.SUPPRESS)
    if command == "sql":
        add("--format", choices=formats, help=argparse.SUPPRESS)
        add("--dialect", choices=flags.DIALECTS, help="default: that of --db, or sqlite")
    else:
        add(
            "--format",
            choices=list(dict.fromkeys((*PLAN_FORMATS, *formats))),
            metavar="|".join(PLAN_FORMATS),
            help="a tree, or for Graphviz the plan (dot) or the predicate graph (graph)",
        )
    return parser


def _load(text: str) -> flags.Load:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=FILE, as in parent=parent.csv")
    return flags.Load(name, os.path.expanduser(path))


def _usage_error(arguments: argparse.Namespace) -> str | None:
    """The message for arguments that do not go together, if any."""
    names = [load.name for load in arguments.load]
    if twice := {name for name in names if names.count(name) > 1}:
        return f"--load names {min(twice)} twice"
    if arguments.file_options and not names:
        return "file options need a --load"
    if names and (problem := _file_usage_error(arguments)):
        return problem
    if arguments.command is None:
        return _repl_usage_error(arguments)
    if not arguments.programs and not arguments.query:
        return "give a program, or a query with -q"
    inputs = [arguments.db, *arguments.programs, *(load.path for load in arguments.load)]
    if arguments.output and any(is_same_file(arguments.output, path) for path in inputs):
        return f"--output would overwrite {arguments.output}, which is an input"
    if arguments.command != "run" and arguments.stats and arguments.format in PLAN_FORMATS[1:]:
        return f"--stats cannot go with --format {arguments.format}"
    return _run_usage_error(arguments) if arguments.command == "run" else None


def _file_usage_error(arguments: argparse.Namespace) -> str | None:
    from deductdb.files.options import FileOptions

    try:
        for load in arguments.load:
            FileOptions.of(**(arguments.file_options | load.options))
    except UsageError as error:
        return error.message
    return None


def _repl_usage_error(arguments: argparse.Namespace) -> str | None:
    if arguments.database and arguments.database.endswith(".dl"):
        return f"to run a program, use: deductdb run {arguments.database}"
    return "give only one database" if arguments.database and arguments.db else None


def _run_usage_error(arguments: argparse.Namespace) -> str | None:
    if arguments.format in _FILE_FORMATS and not arguments.output:
        return f"--format {arguments.format} needs --output FILE"
    if arguments.watch and (arguments.into is not None or arguments.output or arguments.stats):
        other = "--output" if arguments.output else "--stats" if arguments.stats else "--into"
        return f"--watch cannot go with {other}"
    if arguments.into is None:
        flag = "--replace" if arguments.replace else "--live" if arguments.live else None
        return flag and f"{flag} needs --into"
    if arguments.output or arguments.readonly:
        return f"--into cannot go with {'--output' if arguments.output else '--readonly'}"
    return None if arguments.db else "--into needs --db"


def is_same_file(path: str, other: str | None) -> bool:
    """Whether both name one existing file. `other` may also be the URL of a SQLite file."""
    others = (other, sqlite_path(other)) if other and os.path.isfile(path) else ()
    return any(os.path.exists(each) and os.path.samefile(path, each) for each in others)


def sqlite_path(target: str) -> str:
    """The file of a `sqlite://` URL or a `file:` URI, or "" for a database in memory.

    Any other target is returned as it is.
    """
    if url := _SQLITE_URL.fullmatch(target):
        from urllib.parse import unquote

        in_memory = {"mode=memory", "vfs=memdb"}.intersection(url["query"].split("&"))
        target = "" if in_memory else unquote(url["path"])
    return "" if target == ":memory:" else target
