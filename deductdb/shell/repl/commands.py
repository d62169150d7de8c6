"""The REPL's dot commands: those that show, those that change, and those that set options."""

import argparse
import os
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NoReturn

from deductdb.analysis.catalog import Table
from deductdb.analysis.hints import counted
from deductdb.errors import UsageError
from deductdb.library.database import Database
from deductdb.library.rules.defining import bare_name
from deductdb.library.rules.groups import group_of
from deductdb.options import Options
from deductdb.shell import terminal
from deductdb.shell.flags import (
    DIALECTS,
    FILE_FLAGS,
    OUTPUT_FORMATS,
    SETTINGS,
    add_file_flags,
    quantity,
)
from deductdb.shell.parameters import read_argument
from deductdb.shell.repl.registry import (
    COMMANDS,
    WrongArguments,
    choice,
    command,
    find_command,
    flags,
    required,
    words,
)
from deductdb.shell.repl.session import ROWS_AT_PROMPT, ReplSession
from deductdb.shell.repl.statements import split_clauses
from deductdb.shell.watching import Watch
from deductdb.syntax.reader import parse_program, parse_query
from deductdb.syntax.show import show_clause, show_name, show_weight
from deductdb.syntax.tree import Atom, Literal
from deductdb.values.convert import to_value
from deductdb.values.expressions import Constant, Variable
from deductdb.values.kinds import Row
from deductdb.values.show import show_value

_INTRODUCTION = """\
parent(cathy, john).         a fact
elder(P) :- parent(_, P).    a rule
?- elder(Who).               a query
1.5: wise(P) :- elder(P).    a weighted rule, read by ?- probability(wise(Who), P).
"""
_INTO = re.compile(r"(?P<query>.*\S)\s+into\s+(?P<table>`[^`]+`|\w+)\.?", re.IGNORECASE)
_SWITCH = ("on", "off")
SETTING_WORDS = {
    **{name: setting.choices for name, setting in SETTINGS.items()},
    "magic": _SWITCH,
    "rows": ("all",),
}


def _list(session: ReplSession, lines: Iterable[str], otherwise: str) -> None:
    if text := "\n".join(lines):
        session.output.text(terminal.escape_controls(text))
    else:
        session.tell(otherwise)


@command("help", "[COMMAND]", "list the commands, or describe one")
def show_help(session: ReplSession, text: str) -> None:
    named = [find_command(name.removeprefix(".")) for name in words(text, 0, 1)]
    listed = named or sorted(COMMANDS.values(), key=lambda each: each.name)
    width = max(len(each.usage) for each in listed)
    lines = (f"{each.usage:{width}}  {each.summary}\n" for each in listed)
    terminal.write([_INTRODUCTION + "\n" if not named else "", *lines])


@command("tables", "", "list the tables, and the predicates that have clauses")
def list_tables(session: ReplSession, text: str) -> None:
    names = {*session.db.tables(), *session.db.predicates()}
    _list(session, map(show_name, sorted(names)), "there are no tables and no clauses")


@command("schema", "[NAME]", "show the columns of one relation, or of all")
def show_schema(session: ReplSession, text: str) -> None:
    db, arities = session.db, session.db.predicates()
    names = words(text, 0, 1) or sorted({*db.tables(), *arities})
    _list(session, (_schema(db, name, arities.get(name)) for name in names), "there are no tables")


def _schema(db: Database, name: str, arity: int | None) -> str:
    table = db.table(name)
    if table and (arity is None or table.name == name):
        return _table_schema(table)
    if arity is None:
        raise UsageError(f"there is no table or predicate {name}", hint=".tables lists them")
    clauses = db.clauses(name)
    heads = [clause.head.arguments for clause in clauses if clause.head and clause.body]
    names = [each.name if isinstance(each, Variable) else "_" for each in chain(*heads[:1])]
    named = (clause.head.columns for clause in clauses if clause.head and clause.head.columns)
    names = list(map(show_name, next(named, ()))) or names
    count = counted(len(clauses), "clause") + ", uncertain" * any(c.weight for c in clauses)
    return f"{show_name(name)}({', '.join(names or '_' * arity)})  % {count}"


def _table_schema(table: Table) -> str:
    columns = (f"{show_name(column.name)}: {column.type}" for column in table.columns)
    return f"{show_name(table.name)}({', '.join(columns)})"


@command("rules", "[NAME]", "show the clauses of one predicate, or all")
def show_rules(session: ReplSession, text: str) -> None:
    clauses = session.db.clauses(*words(text, 0, 1))
    if text and not clauses:
        raise UsageError(f"{text} has no clauses", hint=".rules shows all that there are")
    _list(session, map(show_clause, clauses), "there are no clauses")


@command("explain", "[--stats|--dot|--graph] QUERY", "show a query's plan; --stats also runs it")
def explain(session: ReplSession, text: str) -> None:
    given, query = flags(text, "stats", "dot", "graph")
    plan_format = min(given - {"stats"}, default="text")
    with session.working():
        plan = session.db.explain(required(query), format=plan_format, stats="stats" in given)
    session.output.text(plan)


@command("sql", "[--sqlite|--postgresql] QUERY", "show a query as one SQL statement")
def show_sql(session: ReplSession, text: str) -> None:
    given, query = flags(text, *DIALECTS)
    with session.working():
        sql = session.db.to_sql(required(query), dialect=min(given, default=None))
    session.output.text(terminal.sql_statement(sql))


@command("why", "[--dot] FACT", "show the shallowest proof of a fact")
def why(session: ReplSession, text: str) -> None:
    given, fact = flags(text, "dot")
    with session.working():
        proof = session.db.why(required(fact))
    if given:
        session.output.text(proof.to_dot())
        return
    # A rule that was typed or saved has no file to look it up in.
    used = (step.position for step in proof.steps() if step.kind in ("rule", "aggregate", "input"))
    rules = sorted(set(filter(None, used)), key=lambda rule: (rule.source.name, rule.line))
    legend = (f"\n{rule.source.name}:{rule.line}  {rule.text}" for rule in rules)
    session.output.text(terminal.escape_controls(f"{proof}\n{''.join(legend)}"))


@command("whynot", "FACT", "show where each rule for a fact fails")
def why_not(session: ReplSession, text: str) -> None:
    with session.working():
        attempts = session.db.why_not(required(text))
    session.output.text(terminal.escape_controls(str(attempts)))


@command("watch", "[QUERY|off]", "show an answer, and from then on its changes", ("off",))
def watch(session: ReplSession, text: str) -> None:
    if not text:
        _list(session, (each.label for each in session.watches), "nothing is watched")
    elif text.lower() == "off":
        session.stop_watching()
    else:
        with session.working():
            view = session.db.watch(text)
        session.show([view.result()])
        session.watches.append(Watch(view, text))


class _ImportParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WrongArguments(message)


@command("read", "[--souffle] FILE", "read a program, in place of what it defined before")
def read(session: ReplSession, text: str) -> None:
    given, rest = flags(text, "souffle")
    (path,) = words(rest, 1, 1)
    with session.working(f"reading {path}"), session.changes.recording(f".read {text}"):
        results = session.db.load(path, dialect=min(given, default=None))
    session.show(results)


def _file_arguments(text: str) -> argparse.Namespace:
    parser = _ImportParser(add_help=False, allow_abbrev=False)
    parser.add_argument("file")
    parser.add_argument("name", nargs="?")
    add_file_flags(parser)
    return parser.parse_intermixed_args(words(text, 1, None))


def _named_after(file: str) -> str:
    return Path(file).name.partition(".")[0]


def _heading(db: Database, name: str) -> str:
    table = db.table(name)
    return f"{name}({', '.join(column.name for column in table.columns) if table else ''})"


@command("load", "FILE [NAME] [FILE OPTIONS]", "read a file as a session's relation", FILE_FLAGS)
def load_file(session: ReplSession, text: str) -> None:
    given = _file_arguments(text)
    name, file = given.name, given.file
    if not name and not os.path.exists(file) and (pair := re.fullmatch(r"(\w+)=(.+)", file)):
        name, file = pair[1], os.path.expanduser(pair[2])  # As --load has it.
    if not name and not given.file_options and file.lower().endswith(".dl"):
        read(session, text)
        return
    name = name or _named_after(file)
    with session.working(f"reading {file}"), session.changes.recording(f".load {text}", ()):
        session.db.load_file(name, file, **given.file_options)
    session.loaded.append((name, file))
    session.tell(f"loaded {_heading(session.db, name)}, for this session")


@command("import", "FILE [TABLE] [FILE OPTIONS]", "add a file's rows to a table", FILE_FLAGS)
def import_file(session: ReplSession, text: str) -> None:
    given = _file_arguments(text)
    table = given.name or _named_after(given.file)
    with session.working(f"importing {given.file}"):
        count = session.db.import_file(table, given.file, **given.file_options)
    session.changes.wrote(".import")
    session.tell(f"imported {counted(count, 'row')} into {_heading(session.db, table)}")


@command("materialize", "[--replace] [--live] NAME|QUERY [into TABLE]", "store an answer's rows")
def materialize(session: ReplSession, text: str) -> None:
    session.refuse_after_error(".materialize")
    given, rest = flags(text, "replace", "live")
    into = _INTO.fullmatch(required(rest))
    query = into["query"] if into else rest
    table = bare_name(into["table"] if into else query)
    if table is None:
        raise WrongArguments("name the table to write to")
    with session.working(f"writing {table}"):
        count = session.db.materialize(
            query, table, replace="replace" in given, live="live" in given or None
        )
    session.changes.wrote(".materialize")
    session.tell(f"wrote {counted(count, 'row')} to {_heading(session.db, table)}")


@command("insert", "FACT...", "add rows to tables")
def insert(session: ReplSession, text: str) -> None:
    facts = [fact for part in split_clauses(required(text)) for fact in parse_query(part).body]
    rows: dict[tuple[str, tuple[str, ...] | None], list[Row]] = {}
    for atom, row in map(_row, facts):
        rows.setdefault((atom.predicate, atom.columns), []).append(row)
    with session.working(), session.db.transaction():
        count = sum(
            session.db.insert(table, new, columns) for (table, columns), new in rows.items()
        )
    session.changes.wrote(".insert")
    session.tell(f"inserted {counted(count, 'row')}")


def _row(fact: Literal) -> tuple[Atom, Row]:
    if isinstance(fact, Atom):
        row = tuple(each.value for each in fact.arguments if isinstance(each, Constant))
        if len(row) == len(fact.arguments):
            return fact, row
    raise UsageError("only a fact of constants can be inserted", fact.position)


@command("delete", "QUERY", "delete the rows that the query's first atom matches")
def delete(session: ReplSession, text: str) -> None:
    session.refuse_after_error(".delete")
    with session.working():
        count = session.db.delete(required(text))
    session.changes.wrote(".delete")
    session.tell(f"deleted {counted(count, 'row')}")


@command("retract", "NAME|CLAUSE", "remove a clause, or all those of a predicate")
def retract(session: ReplSession, text: str) -> None:
    is_whole = required(text).endswith(".") or not any(mark in text for mark in ("(", ":-"))
    whole = text if is_whole else f"{text}."
    name = bare_name(whole)
    groups = [name] if name else map(group_of, parse_program(whole, "<text>", saved=True).clauses)
    with session.changes.recording(f".retract {text}", groups):
        count = session.db.retract(whole)
    session.tell(f"retracted {counted(count, 'clause')}")


@command("edit", "NAME", "change a predicate's clauses in your editor")
def edit_clauses(session: ReplSession, text: str) -> None:
    from deductdb.shell.repl.editor import edit

    edit(session, words(text, 1, 1)[0])


@command("learn", "", "learn the weights that are written ? from the data")
def learn(session: ReplSession, text: str) -> None:
    words(text, 0, 0)
    with session.working("learning"), session.changes.recording(".learn"):
        weights = session.db.learn()
    _list(session, (f"{show_weight(weight)}: {rule}" for rule, weight in weights.items()), "")


@command("undo", "", "take back the last change to the clauses, or the last .load")
def undo(session: ReplSession, text: str) -> None:
    session.tell(f"took back {session.changes.undo()}")


@command("save", "[--overwrite] [FILE]", "store the clauses in the database, or in a copy of it")
def save(session: ReplSession, text: str) -> None:
    session.refuse_after_error(".save")
    given, rest = flags(text, "overwrite")
    path = words(rest, 0, 1)
    if not path and session.in_memory:
        raise WrongArguments("this database is only in memory, so name a file to save it in")
    with session.working("saving"):
        saved = session.db.save(*path, overwrite=bool(given))
    session.changes.wrote(".save")
    session.tell(f"saved {counted(saved.facts, 'fact')} and {counted(saved.rules, 'rule')}")
    if session.in_memory:  # Later writes would otherwise miss the file, and be lost.
        session.open(path[0], readonly=False)
        session.changes.wrote(".save")
        session.tell(f"the database is now {path[0]}")


@command("open", "[--readonly] [PATH|URL]", "change to another database, or a new one in memory")
def open_database(session: ReplSession, text: str) -> None:
    with session.ending_script_on_error():
        given, rest = flags(text, "readonly")
        target = min(words(rest, 0, 1), default=None)
        if session.may_leave():
            session.open(target, readonly=bool(given))


@command("begin", "", "start a transaction")
def begin(session: ReplSession, text: str) -> None:
    with session.ending_script_on_error():
        session.begin()


@command("commit", "", "check the constraints, and keep the transaction's writes")
def commit(session: ReplSession, text: str) -> None:
    session.commit()


@command("rollback", "", "undo the transaction's writes")
def rollback(session: ReplSession, text: str) -> None:
    session.rollback()


@command("mode", "[FORMAT]", f"show answers as {', '.join(OUTPUT_FORMATS)}", OUTPUT_FORMATS)
def set_mode(session: ReplSession, text: str) -> None:
    if text:
        session.mode = choice(text, OUTPUT_FORMATS)
    else:
        terminal.write([f"{session.mode}\n"])


@command("output", "[FILE]", "send answers to a file, or back to the screen")
def set_output(session: ReplSession, text: str) -> None:
    path = min(words(text, 0, 1), default=None)
    session.send_output_to(None if path == "stdout" else path)


@command("param", "[NAME [VALUE]]", "list the parameters, set $NAME, or with no value forget it")
def set_parameter(session: ReplSession, text: str) -> None:
    given, parameters = (
        re.fullmatch(r"\$?([^\W\d]\w*)(\s*=\s*|\s+|$)(.*)", text),
        session.db.parameters,
    )
    if not text:
        lines = (f"${name} = {show_value(to_value(value))}" for name, value in parameters.items())
        _list(session, lines, "there are no parameters")
    elif not given:
        raise WrongArguments("a parameter's name is a word")
    elif given[3]:
        parameters[given[1]] = read_argument(given[3])
    else:
        parameters.pop(given[1], None)


@command("timer", "on|off", "report how long each query takes", _SWITCH)
def set_timer(session: ReplSession, text: str) -> None:
    session.timer = choice(words(text, 1, 1)[0], _SWITCH) == "on"


@command("set", "[NAME [VALUE|default]]", "show or change a setting", SETTING_WORDS)
def set_option(session: ReplSession, text: str) -> None:
    given = words(text.replace("=", " "), 0, 2)
    names = [choice(given[0].replace("-", "_"), SETTING_WORDS)] if given else list(SETTING_WORDS)
    if len(given) < 2:
        terminal.write(f"{name:11}{_shown(session, name)}\n" for name in names)
        return
    try:
        _change(session, names[0], given[1].lower())
    except argparse.ArgumentTypeError as error:
        raise WrongArguments(str(error)) from None


def _shown(session: ReplSession, name: str) -> object:
    if name == "rows":
        return session.max_rows or "all"
    value = getattr(session.db.options, name)
    return _SWITCH[not value] if isinstance(value, bool) else value or "default"


def _change(session: ReplSession, name: str, word: str) -> None:
    if name == "rows":
        special = {"all": None, "default": ROWS_AT_PROMPT if session.confirm else None}
        session.max_rows = special[word] if word in special else quantity(1000)(word)
    elif word == "default":
        session.db.configure(**{name: getattr(Options(), name)})
    elif name == "magic":
        session.db.configure(magic=choice(word, _SWITCH) == "on")
    else:
        session.db.configure(**{name: SETTINGS[name].read(word)})


@command("quit", "", "leave; so do .exit and Ctrl-D")
def leave(session: ReplSession, text: str) -> None:
    session.finished = session.may_leave()
