"""`deductdb souffle`: runs a Soufflé program, with the flags that Soufflé takes."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from deductdb.options import MAX_THREADS
from deductdb.shell import terminal
from deductdb.shell.flags import add_evaluation_flags, connect_options, quantity
from deductdb.shell.progress import Progress


def main(argv: Sequence[str]) -> int:
    arguments = _parser().parse_args(argv)

    from deductdb.library.database import connect
    from deductdb.souffle import find_warnings, read_program, run_program

    program = read_program(arguments.program, arguments.include_dir, arguments.legacy)
    for warning in () if arguments.no_warn else find_warnings(program):
        terminal.warn(warning)
    progress = Progress()
    with connect(progress=progress, **connect_options(arguments)) as db, progress.working():
        printed = run_program(db, program, arguments.fact_dir, arguments.output_dir)
    terminal.write(printed)
    return 0


def _threads(text: str) -> int | None:
    return None if text in ("auto", "0") else quantity(1000, MAX_THREADS)(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "deductdb souffle",
        usage="%(prog)s PROGRAM.dl [-F DIR] [-D DIR] [-j N] [options]",
        description="Runs a Soufflé program, and writes its outputs.",
        conflict_handler="resolve",
    )
    add_evaluation_flags(parser)
    add = parser.add_argument
    add("program", metavar="PROGRAM.dl")
    add("-F", "--fact-dir", type=Path, metavar="DIR", help="the folder of the input files")
    add("-D", "--output-dir", type=Path, metavar="DIR", help="that of the outputs, or - to print")
    add(
        "-I",
        "--include-dir",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="another folder to look in for included files",
    )
    add("-j", "--jobs", dest="threads", type=_threads, metavar="N", help="threads, or auto")
    add("-w", "--no-warn", action="store_true", help="print no warnings")
    add("--legacy", action="store_true", help="do not check subtypes")
    add("-c", "--compile", action="store_true", help="accepted, and not needed")
    add("-m", "--magic-transform", metavar="RELATIONS", help="accepted, and not needed")
    return parser
