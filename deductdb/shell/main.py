"""The `deductdb` command. Nothing heavy is imported until the arguments are known to be right."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from deductdb.shell import terminal
from deductdb.shell.arguments import OWN_PARSERS, parse_arguments

INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 200_000
"""The garbage collector's threshold. Imports and rows make many objects and little garbage."""


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    terminal.prepare_streams()
    warnings.showwarning = terminal.warn
    warnings.filterwarnings("always", category=UserWarning, module="deductdb")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        status = 0
    except KeyboardInterrupt:
        terminal.note("interrupted")
        status = INTERRUPTED
    except Exception as error:
        terminal.report(error)
        status = 1
    _drop_unwritable_output()
    if argv is None:
        gc.freeze()  # The process is about to end, and need not look for garbage first.
    return status


def _dispatch(argv: list[str]) -> int:
    try:
        if argv and argv[0] in OWN_PARSERS:
            return int(import_module(f"deductdb.shell.{argv[0]}").main(argv[1:]))
        arguments = parse_arguments(argv)
    except SystemExit as stop:  # How argparse ends after --help or wrong usage.
        return int(stop.code or 0)
    if arguments.command is None and arguments.texts is None and sys.stdin.isatty():
        from deductdb.shell.repl.prompt import run_prompt

        return run_prompt(arguments)
    if arguments.command is None:
        from deductdb.shell.repl.interpreter import run_script

        return run_script(arguments)
    from deductdb.shell.batch import run_command

    run_command(arguments)
    return 0


def _drop_unwritable_output() -> None:
    """Python flushes again on exit, and would print a second failure as a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
