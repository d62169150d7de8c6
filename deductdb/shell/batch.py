"""`deductdb run`, `deductdb explain` and `deductdb sql`."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

from deductdb.analysis.hints import counted, did_you_mean
from deductdb.analysis.parameters import written_parameters
from deductdb.analysis.singletons import warn_of_singletons
from deductdb.errors import UsageError
from deductdb.library.database import Database, connect
from deductdb.library.result import Result
from deductdb.shell import terminal
from deductdb.shell.arguments import PLAN_FORMATS
from deductdb.shell.flags import Load, connect_options
from deductdb.shell.output import Output, format_named_by
from deductdb.shell.parameters import read_argument
from deductdb.shell.progress import Progress
from deductdb.syntax.reader import parse_program, parse_query, read_source
from deductdb.syntax.tree import Program, Query

_ORIGIN = "<program>"


def run_command(arguments: argparse.Namespace) -> None:
    progress = Progress()
    with progress.working("reading the program"):
        program = read_program(arguments.programs)
    queries = [parse_query(text) for text in arguments.query or ()] or program.queries
    writes = arguments.command == "run" and arguments.into is not None
    watches = arguments.command == "run" and arguments.watch
    if writes or watches:
        _only_query("--into" if writes else "--watch", queries)
    if not queries and arguments.command != "run":
        raise UsageError("the program has no query", hint="give one with -q")
    with connect(
        arguments.db,
        readonly=arguments.db is not None and not writes,
        create=False,
        progress=progress,
        **connect_options(arguments),
    ) as db:
        watch = _prepare_watch(db, queries[0], arguments, progress) if watches else None
        load_inputs(db, arguments, progress)
        with progress.working("checking the program"):
            db.add(program, replace=True, origin=_ORIGIN)
            db.validate()
            _check_parameters(db, (*program.queries, *queries))
        if watch:
            watch()
        elif arguments.command == "run":
            _run(db, queries, arguments, progress)
        else:
            with progress.working():
                text = _described(db, queries, arguments)
            Output(arguments.output).text(text)


def load_inputs(db: Database, arguments: argparse.Namespace, progress: Progress) -> None:
    """Makes a relation of each `--load`, and takes in each `--param`."""
    db.parameters.update((name, read_argument(value)) for name, value in arguments.param)
    for load in arguments.load:
        with progress.working(f"reading {load.path}"):
            _load(db, load, arguments)


def _load(db: Database, load: Load, arguments: argparse.Namespace) -> None:
    db.load_file(load.name, load.path, **(arguments.file_options | load.options))


def _check_parameters(db: Database, queries: Sequence[Query]) -> None:
    if db.parameters:
        written = {each.name for each in written_parameters([*queries, *db.clauses()])}
        for name in db.parameters.keys() - written:
            hint = did_you_mean(name, written) or f"write ${name} where its value belongs"
            raise UsageError(f"nothing uses the parameter {name}", hint=hint)


def read_program(paths: Sequence[str]) -> Program:
    sources = (terminal.input_source() if path == "-" else read_source(path) for path in paths)
    programs = [parse_program(source.text, source.name) for source in sources]
    for program in programs:
        warn_of_singletons(program)
    return Program(
        tuple(clause for program in programs for clause in program.clauses),
        tuple(query for program in programs for query in program.queries),
    )


def _run(
    db: Database, queries: Sequence[Query], arguments: argparse.Namespace, progress: Progress
) -> None:
    results: list[Result] = []
    with progress.working():
        db.check()
        if queries and (arguments.into is None or arguments.stats):
            results = db.ask(queries, stats=arguments.stats)
    if arguments.into is not None:
        with progress.working(f"writing {arguments.into}"):
            count = db.materialize(
                queries[0], arguments.into, replace=arguments.replace, live=arguments.live or None
            )
        terminal.note(f"wrote {counted(count, 'row')} to {arguments.into}")
    elif results:
        output_format = arguments.format or format_named_by(arguments.output) or "table"
        Output(arguments.output, arguments.formula_guard).answers(results, output_format)
    else:
        terminal.note("the program has no query; give one with -q")
    if results and results[0].stats:
        from deductdb.execution.report import show_stats

        terminal.note(show_stats(results[0].stats))


def _prepare_watch(
    db: Database, query: Query, arguments: argparse.Namespace, progress: Progress
) -> Callable[[], None]:
    """Notes the state of the files before they are read. Gives the function that watches."""
    from deductdb.shell.watching import FileWatch, Follower

    output = Output(None, arguments.formula_guard)
    follower = Follower(db, query, output, arguments.format or "table")

    def read_again() -> None:
        program = read_program(arguments.programs)
        db.add(program, replace=True, origin=_ORIGIN)
        if program.queries and not arguments.query:
            follower.query = _only_query("--watch", program.queries)

    files = [FileWatch([each.path], partial(_load, db, each, arguments)) for each in arguments.load]
    if "-" not in arguments.programs:
        files.append(FileWatch(arguments.programs, read_again))

    def watch() -> None:
        with progress.working():
            db.check()
            view = db.watch(query)
        follower.show_answer(view)
        follower.follow(files)

    return watch


def _only_query(flag: str, queries: Sequence[Query]) -> Query:
    if len(queries) != 1:
        raise UsageError(f"{flag} takes one query, not {len(queries)}", hint="give it with -q")
    return queries[0]


def _described(db: Database, queries: Sequence[Query], arguments: argparse.Namespace) -> str:
    """The text of `explain` or `sql`."""
    if arguments.command == "explain":
        plan_format = arguments.format if arguments.format in PLAN_FORMATS else "text"
        return db.explain(queries, format=plan_format, stats=arguments.stats)
    statements = (db.to_sql(query, dialect=arguments.dialect) for query in queries)
    return "\n\n".join(map(terminal.sql_statement, statements))
