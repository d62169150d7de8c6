"""Completion and highlighting of order words, aggregates and named head columns."""

from types import SimpleNamespace

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from deductdb.shell.repl.completion import SessionCompleter
from deductdb.shell.repl.prompt import Highlighter


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("?- spent(C, T) ord", ["order by"]),
        ("?- spent(C, T) order by T des", ["desc"]),
        ("?- spent(C, T), lim", []),
        ("?- spent(tot", ["total: "]),
        ("top(arg_m", ["arg_min", "arg_max"]),
        ("top(dense", ["dense_rank"]),
    ],
)
def test_completion(db, text, offered):
    db.execute("spent(customer: 1, total: 2).")
    completer = SessionCompleter(SimpleNamespace(db=db))
    found = completer.get_completions(Document(text), CompleteEvent(completion_requested=True))
    assert [each.text for each in found] == offered


def test_the_words_are_keywords_only_in_their_place():
    text = "?- order(limit, X), X = desc order by X desc limit 3."
    line = Highlighter().lex_document(Document(text))(0)
    keywords = [word for style, word in line if style == "ansimagenta"]
    assert keywords == ["?-", "order", "by", "desc", "limit"]
