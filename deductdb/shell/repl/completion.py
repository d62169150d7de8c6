"""Completion of commands, their arguments, predicates and columns."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from deductdb.errors import Error
from deductdb.shell.repl.commands import SETTING_WORDS
from deductdb.shell.repl.registry import COMMANDS, Command
from deductdb.shell.repl.session import ReplSession
from deductdb.shell.repl.statements import TOKEN, ends_value
from deductdb.syntax.readings import READINGS
from deductdb.syntax.show import show_name
from deductdb.values.aggregates import NAMED_AGGREGATES, RANKS
from deductdb.values.functions import NAMED_FUNCTIONS, NAMED_TESTS

_BEFORE_A_VALUE = frozenset("=<>(,[:")
_TAKES_PATH = re.compile("FILE|PATH")
_AFTER_COMMAND = re.compile(r"\s*\.(\w+)\s+(.*)")

Candidates = Iterable[tuple[str, str]]
"""Each is a text to insert, and a note to show beside it."""


class SessionCompleter(Completer):
    def __init__(self, session: ReplSession) -> None:
        self._session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor
        if not event.completion_requested and not re.search(r"\w$", line):
            return
        with suppress(Error):
            if re.fullmatch(r"\s*\.\w*", line):
                commands = ((f".{name}", each.summary) for name, each in COMMANDS.items())
                yield from _matching(commands, line.lstrip())
            elif (given := _AFTER_COMMAND.fullmatch(line)) and given[1] in COMMANDS:
                yield from self._arguments(COMMANDS[given[1]], given[2], event)
            else:
                yield from self._in_clause(document.text_before_cursor)

    def _arguments(self, command: Command, text: str, event: CompleteEvent) -> Iterable[Completion]:
        *before, word = re.split(r"\s+", text)
        if word.startswith("-"):
            options = [*re.findall(r"--\w+", command.arguments), *command.words]
            return _matching(_bare(options), word)
        if command.name == "help":
            return _matching(_bare(COMMANDS), word)
        if command.name == "set" and before:
            return _matching(_bare([*SETTING_WORDS.get(before[0], ()), "default"]), word)
        if _TAKES_PATH.search(command.arguments) and all(w.startswith("-") for w in before):
            return PathCompleter(expanduser=True).get_completions(Document(word), event)
        if command.words and command.name not in ("import", "load"):
            return _matching(_bare(command.words), word)
        return self._in_clause(text) if command.arguments else ()

    def _in_clause(self, text: str) -> Iterable[Completion]:
        tokens = list(TOKEN.finditer(text))
        word = ""
        if tokens and tokens[-1].end() == len(text):
            if tokens[-1].lastgroup == "parameter":
                names = self._session.db.parameters
                return _matching([(f"${name}", "parameter") for name in names], tokens[-1][0])
            if tokens[-1].lastgroup == "name" or tokens[-1][0].startswith("`"):
                word = tokens.pop()[0]
            elif tokens[-1].lastgroup not in ("symbol", "arrow"):
                return ()
        texts = [token[0] for token in tokens if token.lastgroup != "comment"]
        predicate = _enclosing(texts)
        if predicate is None:
            starts = [*self._relations(), *self._readings(word), *_functions(word)]
            return _matching([*_order_words(texts, word), *starts], word)
        if predicate in READINGS and texts[-1] == "(":
            return _matching(self._uncertain(), word)
        names_column = predicate and texts[-1] in "(,"
        columns = self._columns(predicate.strip("`")) if names_column else ()
        return _matching([*columns, *_functions(word)], word)

    def _columns(self, predicate: str) -> Candidates:
        db = self._session.db
        heads = (clause.head for clause in db.clauses(predicate) if clause.head)
        if named := next((head.columns for head in heads if head.columns), None):
            return [(f"{show_name(name)}: ", "column") for name in named]
        table = db.table(predicate)
        return [(f"{show_name(c.name)}: ", c.type) for c in table.columns] if table else []

    def _uncertain(self) -> Candidates:
        heads = (each.head for each in self._session.db.clauses() if each.weight)
        return sorted({(show_name(head.predicate), "uncertain") for head in heads if head})

    def _readings(self, word: str) -> Candidates:
        names = [name for name in READINGS if word and name.startswith(word)]
        return [(name, "built-in") for name in names] if names and self._uncertain() else []

    def _relations(self) -> Candidates:
        db = self._session.db
        kinds = dict.fromkeys(db.tables(), "table") | dict.fromkeys(db.predicates(), "predicate")
        return sorted((show_name(name), kind) for name, kind in kinds.items())


def _enclosing(tokens: list[str]) -> str | None:
    """The name before the innermost bracket that is still open, if there is one.

    It is empty inside a list or a record.
    """
    opened = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token == "(":
            opened.append(before if re.match(r"`|(?!not$)\w", before) else None)
        elif token in ("[", "{"):
            opened.append("" if token == "[" or before in _BEFORE_A_VALUE else None)
        elif token in (")", "]", "}") and opened:
            opened.pop()
    return opened[-1] if opened else None


def _functions(word: str) -> Candidates:
    names = (*NAMED_FUNCTIONS, *NAMED_TESTS, "today", "now", "entry")
    kinds = dict.fromkeys(names, "function") | dict.fromkeys(
        (*NAMED_AGGREGATES, *RANKS), "aggregate"
    )
    return [(name, kind) for name, kind in kinds.items() if word and name.startswith(word)]


def _order_words(tokens: list[str], word: str) -> Candidates:
    """Where a literal or a key has ended."""
    if not word or not tokens or not ends_value(tokens[-1]):
        return []
    words = ["by"] if tokens[-1] == "order" else ["per", "order by", "limit", "offset"]
    return [(each, "keyword") for each in words + ["asc", "desc"] * ("by" in tokens)]


def _bare(texts: Iterable[str]) -> Candidates:
    return [(text, "") for text in texts]


def _matching(candidates: Candidates, word: str) -> Iterator[Completion]:
    start = word.lstrip("`").casefold()
    for text, note in candidates:
        if text.lstrip("`").casefold().startswith(start):
            yield Completion(text, -len(word), display_meta=note)
