"""Saving a session's clauses, such that reopening the database changes no answer."""

import os
import sqlite3
import tempfile
from collections.abc import Container, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from deductdb.analysis.check import check_clauses
from deductdb.analysis.variables import all_expressions, outer_expressions
from deductdb.errors import DatabaseError, DataError, Error, ProgramError, UsageError
from deductdb.immutable import immutable
from deductdb.library.rules.dependencies import has_aggregate, named_relations
from deductdb.library.rules.facts import Fact, row_of
from deductdb.library.rules.groups import Rules
from deductdb.library.session import Session
from deductdb.library.sources import InputBatch
from deductdb.library.writes import inserting
from deductdb.library.writes.transactions import Transactions
from deductdb.storage import rule_store, tables
from deductdb.storage.connection import Connection
from deductdb.storage.store import Store
from deductdb.storage.stored import StoredTable
from deductdb.syntax.aggregates import as_call, is_reserved
from deductdb.syntax.reader import parse_program
from deductdb.syntax.show import show_clause
from deductdb.syntax.tree import Clause, HeadAggregate, Program
from deductdb.values.expressions import Call, walk
from deductdb.values.kinds import Row
from deductdb.values.nested import is_flat


class Saved(NamedTuple):
    facts: int
    """The rows that were added to tables."""
    rules: int
    """The clauses that the database now keeps as text."""


@immutable
class _PendingSave:
    """What a save is to write."""

    rules: dict[str, Rules]
    """Every group, as it is to be kept."""
    changed: set[str]
    """The groups whose saved text is to change."""
    facts: dict[str, list[Fact]]
    own: dict[str, tuple[Rules, int]]
    """The session's rules and how many they were, to tell whether they have changed since."""


def has_unsaved(session: Session) -> bool:
    with session.locked():
        clauses = session.clauses
        copied = session.copied_version == clauses.version
        return not copied and bool(clauses.facts or clauses.unsaved_groups())


def save(
    session: Session,
    transactions: Transactions,
    overwrite: bool,
    only: Container[str] | None = None,
) -> Saved:
    """Saves all the session's clauses, or `only` those of some predicates."""
    nested = transactions.active
    with transactions.begin() as connection:
        with session.lock:
            adding = bool(session.clauses.own)
        rule_store.lock_constraints(connection, adding=adding)
        rule_store.exclude_other_writers(connection)
        with session.locked():
            pending, rows = _prepare(session, connection, overwrite, only)
        added = sum(_write_facts(session, connection, name, facts) for name, facts in rows.items())
        kept = [rule for rules in pending.rules.values() for rule in rules]
        if pending.changed:
            texts = [(rule.head.predicate if rule.head else None, _source(rule)) for rule in kept]
            rule_store.write_rules(connection, texts)
            transactions.note_saved(pending.changed)
        # Other threads need the session's clauses until the commit lets them see the saved ones.
        transactions.on_commit(lambda: session.clauses.forget(pending.own, pending.facts))
        if nested:
            _hand_over(session, transactions, pending, {name: pending.facts[name] for name in rows})
    return Saved(added, len(kept))


def _hand_over(
    session: Session,
    transactions: Transactions,
    pending: _PendingSave,
    facts: dict[str, list[Fact]],
) -> None:
    """After a save inside a transaction, treats the clauses as saved until a rollback.

    The rest of the transaction can then delete those facts, or save again without a conflict.
    """
    with session.lock:
        clauses = session.clauses
        clauses.forget({}, facts)
        transactions.on_rollback(lambda: clauses.restore(facts))
        for group in clauses.replaced.keys() & pending.rules.keys():
            clauses.replaced[group] |= {pending.rules[group].fingerprint()}


def save_copy(session: Session, path: Path) -> Saved:
    """Builds the copy in a temporary folder, and renames it once it is complete."""
    if session.store.dialect != "sqlite":
        raise UsageError("only a SQLite database can be copied to a file")
    if os.path.lexists(path):
        raise UsageError(f"{path} exists", hint="open it and save there, or choose another name")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".deductdb-") as folder:
            version, saved = _fill_copy(session, Path(folder, path.name))
            os.rename(Path(folder, path.name), path)
    except OSError as error:
        raise DatabaseError(f"cannot write {path}: {error.strerror}") from None
    session.copied_version = version
    return saved


def _fill_copy(session: Session, path: Path) -> tuple[int, Saved]:
    with session.reading() as connection:
        if connection.writes_open or (connection.lent and connection.driver.in_transaction):
            raise UsageError("a database cannot be copied during a transaction")
        with closing(sqlite3.connect(path)) as target:
            connection.driver.backup(target)
        with session.lock:
            version, clauses = session.clauses.version, session.clauses.copy()
    with closing(Session(Store(path), session.options)) as copy:
        copy.clauses, copy.functions = clauses, session.functions
        copy.store.attached = session.store.attached
        return version, save(copy, Transactions(copy), overwrite=False)


def _prepare(
    session: Session, connection: Connection, overwrite: bool, only: Container[str] | None
) -> tuple[_PendingSave, dict[str, list[Clause]]]:
    """What the save is to write, and the facts that go to tables. Raises if it cannot be done."""
    clauses = session.clauses if only is None else session.clauses.with_own(only)
    if clauses.declarations:
        name = next(iter(clauses.declarations))
        raise UsageError(f"{name} comes from a Soufflé program, which cannot be saved")
    unsaved = clauses.unsaved_groups()
    for group in unsaved:
        inserting.refuse_reserved(group)
        if not overwrite:
            _refuse_conflict(session, group)
        for rule in clauses.rules(group):
            refuse_session_only(session, rule)
    rules = {group: Rules(clauses.rules(group)) for group in clauses.groups()}
    rows = {name: [fact.clause for fact in facts] for name, facts in clauses.facts.items()}
    as_text = [name for name in rows if not _belong_in_table(session, connection, rows[name])]
    for name in as_text:
        rules[name].extend(rows.pop(name))
    _refuse_case_clash(rows)
    firsts = [facts[0] for facts in rows.values()]
    check_clauses(Program((*firsts, *(rule for group in rules.values() for rule in group))))
    facts = {name: list(each) for name, each in clauses.facts.items()}
    own = {group: (each, each.changes) for group, each in clauses.own.items()}
    return _PendingSave(rules, {*unsaved, *as_text}, facts, own), rows


def _refuse_conflict(session: Session, group: str) -> None:
    known, theirs = session.clauses.replaced.get(group), session.clauses.saved.get(group, Rules())
    if known is not None and theirs.fingerprint() not in known:
        raise DatabaseError(
            f"conflict: another session has saved the rules of {group} since this one read them",
            next((rule.position for rule in theirs), None),
            "nothing was saved; save with overwrite=True to replace theirs",
        )


def refuse_session_only(session: Session, rule: Clause) -> None:
    arguments = rule.head.arguments if rule.head else ()
    # A Python function hides a newer aggregate of its name.
    totals = (each for each in arguments if isinstance(each, HeadAggregate))
    hidden = (as_call(each) for each in totals if not is_reserved(each.function))
    for expression in [*hidden, *outer_expressions(rule), *all_expressions(rule.body)]:
        for part in walk(expression):
            if isinstance(part, Call) and part.function.removeprefix("user:") in session.functions:
                message = "a rule that calls a Python function cannot be saved"
                raise UsageError(message, part.position or rule.position, "retract it first")
    if not session.store.attached:
        return
    for name in sorted(named_relations(rule)):
        table = session.store.find(name)
        if table is None or (isinstance(table, StoredTable) and not table.query):
            continue
        if table.name == name or not session.clauses.of(name):
            raise UsageError(
                f"this rule cannot be saved, as {table.name} exists only in this session",
                rule.position,
                "put its rows in a table with insert or import_file, or retract the rule",
            )


def _belong_in_table(session: Session, connection: Connection, facts: Sequence[Clause]) -> bool:
    """Whether a predicate's facts can be rows of a table. If not, they go to the rule store."""
    fact = facts[0]
    assert fact.head is not None
    name = fact.head.predicate
    if not fact.head.arguments or any(map(has_aggregate, session.clauses.rules(name))):
        return False
    if not all(is_flat(row_of(each)) for each in facts):
        return False  # A table would give their lists back as text.
    table = inserting.writable(session, name)
    if table is None:
        # PostgreSQL needs a type for each column, and a guess could later forbid a join.
        columns = _batch(map(row_of, facts)).columns if connection.dialect == "postgresql" else ()
        return all(set(column) != {None} for column in columns)
    if table.name != name:
        raise DataError(
            f"the facts of {name} cannot be saved beside the table {table.name}",
            fact.position,
            f"spell them {table.name} to add to that table, or choose another name",
        )
    return not table.is_view and not tables.mark_of(connection, table)


def _refuse_case_clash(rows: dict[str, list[Clause]]) -> None:
    seen: dict[str, str] = {}
    for name, facts in rows.items():
        other = seen.setdefault(name.casefold(), name)
        if other != name:
            raise DataError(
                f"the facts of both {other} and {name} cannot be saved",
                facts[0].position,
                "the names of tables must differ by more than letter case",
            )


def _write_facts(
    session: Session, connection: Connection, name: str, facts: Sequence[Clause]
) -> int:
    """Adds the absent rows, then checks that defaults, triggers and the like changed nothing."""
    rows = list(map(row_of, facts))
    table = inserting.writable(session, name)
    if table is None:
        table = inserting.create(
            session, connection, name, inserting.new_columns(connection, _batch(rows))
        )
    elif len(table.columns) != len(rows[0]):
        message = f"the table {name} has {len(table.columns)} columns, not {len(rows[0])}"
        raise ProgramError(message, facts[0].position)
    new = tables.absent(connection, table, rows)
    if not new:
        return 0
    expected = tables.count(connection, table) + len(new)
    try:
        tables.append(connection, table, tables.columns_of(table), _batch(new).columns)
    except DataError as error:
        raise DataError(f"a fact cannot be saved: {error.message.partition(': ')[2]}") from None
    changed = tables.absent(connection, table, rows)
    if changed or tables.count(connection, table) != expected:
        fact = facts[rows.index(changed[0] if changed else new[0])]
        raise DataError(f"the table {name} would not keep its facts as they are", fact.position)
    return len(new)


def _batch(rows: Iterable[Row]) -> InputBatch:
    columns = list(zip(*rows, strict=True))
    return InputBatch(columns, ["any"] * len(columns))


def _source(rule: Clause) -> str:
    """The text as it was written, if that reads back as the same clause."""
    standard = show_clause(rule)
    for text in (rule.position.text if rule.position else standard, standard):
        try:
            if list(map(show_clause, parse_program(text).clauses)) == [standard]:
                return text
        except Error:
            continue
    raise UsageError(f"this clause cannot be written as text: {standard}", rule.position)
