"""`deductdb souffle`: runs a Soufflé program, with the flags that Soufflé takes."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from deductdb.errors import UsageError
from deductdb.options import MAX_THREADS
from deductdb.shell import terminal
from deductdb.shell.arguments import PLAN_FORMATS
from deductdb.shell.flags import add_evaluation_flags, connect_options, quantity
from deductdb.shell.progress import Progress

_IGNORED_SWITCHES = (
    "-c --compile", "-C --compile-many", "-v --verbose",
    "--emit-statistics", "--profile-frequency",
)  # fmt: skip
_IGNORED_OPTIONS = (
    "-m --magic-transform", "--magic-transform-exclude", "--inline-exclude",
    "-z --disable-transformers", "-a --auto-schedule", "-W --warn", "--wno", "--preprocessor",
    "-N --generate-namespace",
)  # fmt: skip
_NOT_WRITTEN = ("-p --profile", "-r --debug-report")
_REFUSED = (
    "-o --dl-program", "-g --generate", "-G --generate-many", "-s --swig", "-t --provenance",
    "--show",
)  # fmt: skip


def main(argv: Sequence[str]) -> int:
    arguments = _parser().parse_args(argv)
    is_quiet = arguments.no_warn or arguments.wno == "all"
    if arguments.show == "parse-errors":
        arguments.check, arguments.show = True, None
    _check_flags(arguments)

    from deductdb.library.database import Database
    from deductdb.library.kept_plans import ask_with_kept_plan
    from deductdb.library.opening import open_session
    from deductdb.souffle import ProgramText, Run, load_implementations, preprocess

    macros = None if arguments.no_preprocessor else arguments.macro
    pragmas = dict(each.partition(":")[::2] for each in arguments.pragma)
    if arguments.legacy:
        pragmas["legacy"] = ""
    text = ProgramText(preprocess(Path(arguments.program), arguments.include_dir, macros), pragmas)
    program = text.outline.program
    for warning in () if is_quiet else text.outline.warnings:
        terminal.warn(warning)
    run = Run(text, arguments.fact_dir, arguments.output_dir)
    if arguments.no_warn:
        run.skip_absent_inputs()
    libraries = [*arguments.libraries, *program.pragmas.get("libraries", "").split()]
    folders = [*arguments.library_dir, *map(Path, program.pragmas.get("library-dir", "").split())]
    functors = load_implementations(run.schema, arguments.functors, libraries, folders)
    progress, stats = Progress(), None
    options = connect_options(arguments)
    if "cluster" not in options:
        # The facts are in memory, and importing SQLAlchemy takes longer than compiling a few rules.
        options.setdefault("engine", "native")
    session = open_session(progress=progress, **options)
    spooled = session.executor.has_cluster
    with Database(session) as db, progress.working():
        if arguments.check:
            run.load(db, functors, with_inputs=False).add()
            db.validate()
            return 0
        if arguments.explain:
            run.load(db, functors, spooled=spooled).add()
            plan = run.queries and db.explain(
                run.queries, format=arguments.format, stats=arguments.stats
            )
            printed = iter([f"{plan or 'the program has no output'}\n"])
        else:
            run.check_targets()
            rules = run.load(db, functors, spooled=spooled)
            if run.queries and not arguments.stats:
                results = ask_with_kept_plan(session, run.queries, rules.key, rules.add)
            else:
                rules.add()
                results = db.ask(run.queries, stats=arguments.stats) if run.queries else []
            printed = run.write([result.answer for result in results])
            stats = results[0].stats if results else None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # A symbol need not be UTF-8.
    terminal.write(printed)
    if stats:
        from deductdb.execution.report import show_stats

        terminal.note(show_stats(stats))
    return 0


def _check_flags(arguments: argparse.Namespace) -> None:
    given = {f"--{key.replace('_', '-')}" for key, value in vars(arguments).items() if value}
    for flag in sorted(given.intersection(" ".join(_REFUSED).split())):
        hint = "deductdb runs the program itself; see --explain, and why in the library"
        raise UsageError(f"Soufflé's flag {flag} is not supported", hint=hint)
    for flag in sorted(given.intersection(" ".join(_NOT_WRITTEN).split())):
        if not arguments.no_warn:
            terminal.warn(f"{flag} writes no file here; see --stats and --explain")


def _threads(text: str) -> int | None:
    return None if text in ("auto", "0") else quantity(1000, MAX_THREADS)(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "deductdb souffle",
        usage="%(prog)s PROGRAM.dl [-F DIR] [-D DIR] [-M MACROS] [-j N] [options]",
        description="Runs a Soufflé program, and writes its outputs.",
        epilog="Soufflé's flags that cannot change an answer, such as -c and -m, are accepted.",
        conflict_handler="resolve",
    )
    add_evaluation_flags(parser)
    add = parser.add_argument

    def repeatable(flags: str, metavar: str, help: str, type: type = str) -> None:
        add(*flags.split(), action="append", default=[], type=type, metavar=metavar, help=help)

    add("program", metavar="PROGRAM.dl")
    add("-F", "--fact-dir", type=Path, metavar="DIR", help="the folder of the input files")
    add("-D", "--output-dir", type=Path, metavar="DIR", help="that of the outputs, or - to print")
    repeatable("-I --include-dir", "DIR", "another folder to look in for included files", Path)
    repeatable("-M --macro", "MACROS", 'macros to define, as in "DEBUG DEPTH=2"')
    repeatable("-P --pragma", "KEY[:VALUE]", "a pragma")
    repeatable("-l --libraries", "NAME", "a shared library of functors, libNAME.so")
    repeatable("-L --library-dir", "DIR", "a folder of such libraries", Path)
    repeatable("--functors", "FILE", "a Python file whose functions are functors", Path)
    add("-j", "--jobs", dest="threads", type=_threads, metavar="N", help="threads, or auto")
    add("-w", "--no-warn", action="store_true", help="print no warnings, and skip absent inputs")
    add("--no-preprocessor", action="store_true", help="ignore the lines that begin with #")
    add("--legacy", action="store_true", help="do not check subtypes")
    add("--check", "--parse-errors", action="store_true", help="only check the program")
    add("--stats", action="store_true", help="report the rows and the time of each step")
    add("--explain", action="store_true", help="show the plan, and write no output")
    add("--format", choices=PLAN_FORMATS, default="text", help="the format of the plan")
    for flags in _IGNORED_SWITCHES:
        add(*flags.split(), action="store_true", help=argparse.SUPPRESS)
    for flags in (*_IGNORED_OPTIONS, *_NOT_WRITTEN, *_REFUSED):
        add(*flags.split(), help=argparse.SUPPRESS)
    return parser
