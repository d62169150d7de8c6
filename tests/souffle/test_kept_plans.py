"""A program that has run before is not parsed or planned again, and nothing stale is used."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from deductdb.library import session
from deductdb.souffle.parser import reader

PATHS = """
.decl edge(x: symbol, y: symbol) .input edge
.decl path(x: symbol, y: symbol) .printsize path
path(x, y) :- edge(x, y).
path(x, z) :- path(x, y), edge(y, z).
"""


@pytest.fixture
def work(monkeypatch):
    """The names of the costly functions that are called."""
    called = []

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: called.append(name) or function(*a, **k))

    count(reader, "parse_expanded")
    count(session, "plan_program")
    return called


def chain(length):
    return "".join(f"secret{number}\tsecret{number + 1}\n" for number in range(length))


@pytest.mark.parametrize("engine", ["native", "sql"])
def test_a_plan_serves_other_facts_of_about_the_same_size(folder, work, engine):
    for length, planned in (3, True), (5, False), (0, False), (100, True), (4, False):
        folder.write("edge.facts", chain(length))
        work.clear()
        printed = folder.output(f"{PATHS} // {folder.path}", "--engine", engine)
        assert printed == f"path\t{length * (length + 1) // 2}\n"
        assert work == (["parse_expanded", "plan_program"] if planned else [])
    contents = []
    for entry in Path(os.environ["DEDUCTDB_CACHE"]).glob("*.entry"):
        with suppress(FileNotFoundError):  # Tests in other processes rename and evict entries.
            contents.append(entry.read_bytes())
    assert contents
    assert not any(b"secret1" in content for content in contents)


def test_a_changed_include_macro_or_nullary_input_counts(folder):
    program = """
    #include "more.dl"
    .decl on() .input on
    .decl n(x: number) .printsize n
    n(1). n(MORE). n(LAST) :- on().
    """
    for more, last, on, size in (1, 1, "", 1), (2, 1, "", 2), (2, 3, "", 2), (2, 3, "()\n", 3):
        folder.write("more.dl", f"#define MORE {more}")
        folder.write("on.facts", on)
        assert folder.output(program, "-M", f"LAST={last}") == f"n\t{size}\n"


def test_warnings_and_errors_are_the_same_the_second_time(folder):
    program = """
    .decl n(x: number) .input n(colour="red")
    .decl m(x: number) .printsize m
    m(10 / x) :- n(x).
    """
    folder.write("n.facts", "0\n")
    for line, text in (4, program), (5, "\n" + program):
        first = folder.error(text)
        assert "no parameter colour" in first
        assert f"p.dl:{line}:" in first
        assert folder.error(text) == first


def test_a_mistake_in_a_rule_always_comes_before_a_missing_file(folder):
    for _ in range(2):
        assert "absent" in folder.error(PATHS + "path(x, x) :- absent(x).")
