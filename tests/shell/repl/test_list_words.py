"""Completion and highlighting in lists, records and `in`."""

from types import SimpleNamespace

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from deductdb.shell.repl.completion import SessionCompleter
from deductdb.shell.repl.prompt import Highlighter


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("?- trip(stops: [a, re", ["replace", "reverse"]),
        ("?- trip(stops: [a, b], re", ["reason: ", "replace", "reverse"]),
        ("?- X = {a: parse_", ["parse_json"]),
        ("?- N = count { tri", ["trip", "trim"]),
        ("?- entr", ["entry"]),
    ],
)
def test_completion(db, text, offered):
    db.execute("trip(stops: [a, b], reason: work).")
    completer = SessionCompleter(SimpleNamespace(db=db))
    found = completer.get_completions(Document(text), CompleteEvent(completion_requested=True))
    assert [each.text for each in found] == offered


@pytest.mark.parametrize(
    ("text", "count"), [("X in L, [1] not in M", 2), ("p(in, X), not in(X), X = in", 0)]
)
def test_in_is_a_keyword_only_after_a_value(text, count):
    line = Highlighter().lex_document(Document(text))(0)
    assert line.count(("ansimagenta", "in")) == count
