"""`deductdb mln infer`, `map` and `learn`."""

import argparse
import operator
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from deductdb import markov
from deductdb.analysis.hints import counted
from deductdb.errors import DataError, UsageError
from deductdb.files.output_file import output_file
from deductdb.library.database import Database, connect
from deductdb.markov.language.reader import parse_queries
from deductdb.markov.tables import check_table_name
from deductdb.shell import terminal
from deductdb.shell.batch import read_program
from deductdb.shell.progress import Progress

_SETTINGS = ("method", "error", "max_samples", "prior", "seed", "threads", "max_memory")
_METHODS = {
    "exact": "exact",
    "gibbs": "Gibbs",
    "mcsat": "MC-SAT",
    "bp": "belief propagation",
    "walksat": "MaxWalkSAT",
}
_SECONDS_BETWEEN_LINES = 5


class _LoggedProgress(Progress):
    """Without a terminal, logs a line when a stage starts and then one every few seconds."""

    _stage, _due = "", 0.0

    def __call__(self, doing: str) -> None:
        super().__call__(doing)
        stage, now = doing.partition(":")[0], time.monotonic()
        if not sys.stderr.isatty() and (stage != self._stage or now > self._due):
            self._stage, self._due = stage, now + _SECONDS_BETWEEN_LINES
            terminal.note(doing)


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.output and not Path(arguments.output).parent.is_dir():
        raise DataError(f"cannot write {arguments.output}: its folder does not exist")
    progress = _LoggedProgress() if arguments.command == "learn" else Progress()
    given = {name: getattr(arguments, name, None) for name in _SETTINGS} | {"progress": progress}
    settings = {name: value for name, value in given.items() if value is not None}
    with _database(arguments) as db:
        with progress.working("reading"):
            model = markov.read_model(*arguments.model)
            parts = [markov.read_evidence(path) for path in arguments.files]
            parts += [_database_evidence(db, model)] if db else []
        if arguments.command == "learn":
            _learn(model, parts, arguments, settings)
        else:
            evidence = reduce(operator.or_, parts) if parts else None
            _infer(model, evidence, db, arguments, settings)


@contextmanager
def _database(arguments: argparse.Namespace) -> Iterator[Database | None]:
    if not arguments.db and not arguments.rules:
        yield None
        return
    readonly = arguments.db is not None and not arguments.into
    limits = {"threads": arguments.threads, "max_memory": arguments.max_memory}
    with connect(arguments.db, readonly=readonly, create=False, **limits) as db:
        db.add(read_program(arguments.rules), replace=True)
        db.check()
        yield db


@contextmanager
def _noted_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        terminal.note(f"warning: {warning.message}")


def _database_evidence(db: Database, model: markov.Model) -> markov.Evidence:
    with _noted_warnings():
        evidence = markov.database_evidence(db, model)
    if not evidence.atoms and not evidence.functions and not evidence.constants:
        terminal.note("warning: no table or rule is named like a predicate of the model")
    return evidence


def _learn(
    model: markov.Model,
    databases: list[markov.Evidence],
    arguments: argparse.Namespace,
    settings: dict[str, Any],
) -> None:
    names = ("discriminative", "candidates", "add_units", "clauses")
    options = {name: getattr(arguments, name) for name in names}
    with _noted_warnings(), settings["progress"].working():
        learned = markov.learn(model, databases, **options, **settings)
    learned.save(arguments.output)
    count = sum(not statement.hard for statement in learned.statements)
    terminal.note(f"wrote {counted(count, 'weight')} to {arguments.output}")


def _infer(
    model: markov.Model,
    evidence: markov.Evidence | None,
    db: Database | None,
    arguments: argparse.Namespace,
    settings: dict[str, Any],
) -> None:
    if arguments.into:
        _check_tables(model, arguments)
    solve = markov.infer if arguments.command == "infer" else markov.most_probable
    options = {name: getattr(arguments, name) for name in ("open", "closed", "known")}
    with settings["progress"].working():
        answer = solve(model, evidence, arguments.query, **options, **settings)
    _describe(answer)
    if arguments.output:
        with output_file(Path(arguments.output)) as file:
            file.writelines(map(str.encode, _lines(answer, arguments)))
    if db and arguments.into:
        with db.transaction():
            pairs = zip(answer.predicates, arguments.into, strict=True)
            counts = {t: answer.materialize(db, name, t, arguments.replace) for name, t in pairs}
        for table, count in counts.items():
            terminal.note(f"wrote {counted(count, 'row')} to {table}")
    elif not arguments.output:
        terminal.write(_lines(answer, arguments))


def _check_tables(model: markov.Model, arguments: argparse.Namespace) -> None:
    names = dict.fromkeys(atom.name for atom in parse_queries(",".join(arguments.query), model))
    if len(names) != len(arguments.into):
        raise UsageError(f"--into needs one table for each of {', '.join(names)}")
    for table in arguments.into:
        check_table_name(table, model)


def _describe(answer: markov.Marginals | markov.MostProbable) -> None:
    terminal.note(f"open predicates: {', '.join(answer.open) or 'none'}")
    parts = [f"{count:,} {_METHODS[method]}" for method, count in answer.methods.items()]
    bounded = answer.methods.keys() - {"exact"} and "bp" not in answer.methods
    if isinstance(answer, markov.Marginals) and bounded:
        parts.append(f"error at most {answer.error:.4f} with 95% confidence")
    if parts:
        terminal.note(f"components: {', '.join(parts)}")
    for note in answer.notes:
        terminal.note(f"warning: {note}")


def _lines(
    answer: markov.Marginals | markov.MostProbable, arguments: argparse.Namespace
) -> Iterable[str]:
    if isinstance(answer, markov.MostProbable):
        return (f"{atom}\n" for atom in answer)
    pairs = zip(answer, answer.probabilities.tolist(), strict=True)
    return (f"{atom} {probability:.{arguments.digits}f}\n" for atom, probability in pairs)
