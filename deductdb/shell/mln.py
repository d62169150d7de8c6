"""`deductdb mln` and its arguments, which keep Alchemy's short flags."""

import argparse
from collections.abc import Sequence
from typing import Any

from deductdb.shell.arguments import Parser, is_same_file
from deductdb.shell.flags import SETTINGS, quantity

COMMANDS = {
    "infer": "print the probability of each atom of the query",
    "map": "print the atoms of the query that are true in the most probable world",
    "learn": "learn the weights of a model, and with --clauses its formulas too",
}


def main(argv: Sequence[str]) -> int:
    parsers = build_parsers()
    arguments = parsers["mln"].parse_args(argv)
    if problem := _usage_error(arguments):
        parsers[arguments.command].error(problem)

    # NumPy and numba are slow to import, so they wait until the arguments are known to be right.
    from deductdb.shell.mln_commands import run_command

    run_command(arguments)
    return 0


def build_parsers() -> dict[str, argparse.ArgumentParser]:
    top = Parser("deductdb mln", description="Markov logic networks, in Alchemy's syntax.")
    commands = top.add_subparsers(dest="command", metavar="infer|map|learn", required=True)
    parsers: dict[str, argparse.ArgumentParser] = {"mln": top}
    for name, text in COMMANDS.items():
        description = f"{text[0].upper()}{text[1:]}."
        parser = commands.add_parser(name, help=text, description=description, allow_abbrev=False)
        _add_list(parser, "-i", "--model", metavar="MODEL.mln", required=True, help="the model")
        (_add_learning if name == "learn" else _add_inference)(parser, name)
        _add_common(parser)
        parsers[name] = parser
    return parsers


def _add_inference(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    _add_list(parser, "-e", "--evidence", dest="files", metavar="A.db,B.db", help="what is known")
    add(
        "-q",
        "--query",
        action="append",
        required=True,
        metavar="P,Q",
        help="predicates, or atoms such as 'Friends(x,Anna)'",
    )
    add("-r", "--results", dest="output", metavar="FILE", help="write the answer to this file")
    _add_list(parser, "--into", metavar="TABLE,...", help="a table of --db for each predicate")
    add("--replace", action="store_true", help="let --into replace a table that it did not make")
    _add_list(parser, "--open", metavar="P,Q", help="atoms that are not listed are unknown")
    _add_list(parser, "--closed", metavar="P,Q", help="atoms that are not listed are false")
    add("--known", action="store_true", help="also give the atoms that the evidence decides")
    if command == "map":
        add("--method", choices=("auto", "exact", "walksat"), help="default: auto")
        return
    add("--method", choices=("auto", "exact", "gibbs", "mcsat", "bp"), help="default: auto")
    add("--error", type=float, metavar="E", help="sample until this close (default: 0.01)")
    add("--max-samples", type=quantity(1000), metavar="N", help="or until there are this many")
    add("--digits", type=int, choices=range(1, 18), default=4, metavar="N", help="default: 4")


def _add_learning(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    parser.set_defaults(into=[], replace=False)
    _add_list(parser, "-t", "--training", dest="files", metavar="A.db,B.db", help="a world each")
    add("-o", "--output", metavar="OUT.mln", required=True, help="the model with its weights")
    _add_list(parser, "--discriminative", metavar="P,Q", help="fit these, given the others")
    _add_list(parser, "--candidates", metavar="P,Q", help="vary only their listed atoms")
    add(
        "--prior",
        type=float,
        metavar="SD",
        help="the prior's standard deviation (default: 2, or less if held-out data asks for it)",
    )
    add("--clauses", action="store_true", help="also find formulas in the data")
    add("--add-units", action="store_true", help="add a formula P(x) for each predicate")


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--db", metavar="PATH|URL", help="read the tables that are named like predicates")
    _add_list(parser, "--rules", metavar="RULES.dl", help="read such Datalog predicates too")
    add("--seed", type=int, metavar="N", help="a seed always gives the same answer (default: 0)")
    add("-j", "--threads", type=SETTINGS["threads"].read, metavar="N", help="default: every core")
    add("--max-memory", type=SETTINGS["max_memory"].read, metavar="BYTES", help="such as 4G")


def _add_list(parser: argparse.ArgumentParser, *flags: str, **details: Any) -> None:
    parser.add_argument(*flags, action="extend", type=_items, default=[], **details)


def _items(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise argparse.ArgumentTypeError(f"{text!r} has an empty name")
    return items


def _usage_error(arguments: argparse.Namespace) -> str | None:
    inputs = [arguments.db, *arguments.model, *arguments.files, *arguments.rules]
    if arguments.output and any(is_same_file(arguments.output, path) for path in inputs):
        return f"the output would overwrite {arguments.output}, which is an input"
    if arguments.command == "learn" and not (arguments.files or arguments.db or arguments.rules):
        return "give the training data with -t, --db or --rules"
    if arguments.into and not arguments.db:
        return "--into needs --db"
    if len({table.casefold() for table in arguments.into}) < len(arguments.into):
        return "--into names a table twice"
    return "--replace needs --into" if arguments.replace and not arguments.into else None
