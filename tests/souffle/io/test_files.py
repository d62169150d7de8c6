"""Inputs, outputs and includes."""

import gzip
import sqlite3
from contextlib import closing

import pytest

import deductdb

THIN, THICK = "-" * 15, "=" * 15


def copying(reading="", writing=""):
    return f".decl r(s:symbol, n:number)\n.input r({reading})\n.output r({writing})\n"


@pytest.mark.parametrize(
    ("parameters", "content"),
    [
        ("", "a b\t1\n007\t-2\n"),
        ("", "a b\t1\r\n007\t-2\r\na b\t1"),
        ("", "\ufeffa b\t+1\textra\n007\t-2\n"),
        ("", gzip.compress(b"a b\t1\n007\t-2\n", mtime=0)),
        ('delimiter=";"', "a b;1\n007;-2\n"),
        ('delimiter=", "', "a b, 1\n007, -2\n"),
        ("headers=true", "s\tn\na b\t1\n007\t-2\n"),
        ('columns="2:0"', "1\tx\ta b\n-2\ty\t007\n"),
        ("rfc4180=true, headers=true", '"s","n"\r\n"a b",1\r\n007,"-2"\r\n'),
    ],
)
def test_forms_of_input(folder, parameters, content):
    folder.write("in/r.facts", content)
    folder.output(copying(parameters), "-F", "in")
    assert folder.read("r.csv") == "007\t-2\na b\t1\n"


@pytest.mark.parametrize(
    ("parameters", "content", "cause"),
    [
        ("", "a\t1\nb\n", "needs 2 values"),
        ("", "a\t1\n\nb\t2\n", "empty"),
        ("", "a\t1\nb\t1.5\n", '"1.5" is not'),
        ("", "a\t1\nb\t1_0\n", '"1_0" is not'),
        ("", "a\t1\nb\t1,2\n", '"1,2" is not'),
        ("", "a\t1\nb\t-\n", '"-" is not'),
        ("", "a\t1\nb\t--1\n", '"--1" is not'),
        ("", "a\t1\t2\nb\n", "needs 2 values"),
        ("", "a\t1\nb\t\n", '"" is not'),
        ("", "a\t1\nb\t9223372036854775808\n", "64-bit"),
        ("headers=true", "s\tn\nb\tx\n", '"x" is not'),
        ("rfc4180=true", 'a,1\n"b,2\n', "quotes"),
    ],
)
def test_malformed_facts(folder, parameters, content, cause):
    folder.write("r.facts", content)
    message = folder.error(copying(parameters))
    assert "r.facts:2:" in message
    assert cause in message


@pytest.mark.parametrize("engine", ["sql", "native"])
@pytest.mark.parametrize(
    ("kind", "cells", "written"),
    [
        ("number", "0 -5 10 999999999999999999", "-5 0 10 999999999999999999"),
        ("number", "-0 1", "0 1"),
        ("number", "007 -01", "-1 7"),
        ("number", "-9223372036854775808 +3", "-9223372036854775808 3"),
        ("float", "1 -.5 2.", "-0.5 1 2"),
        ("float", "1e2 inf", "100 inf"),
        ("symbol", "\x01 1 null é😀", "\x01 1 null é😀"),
        ("symbol", '" "," a', '" "," a'),
        ("symbol", "\\ \\u0041", "\\ \\u0041"),
    ],
)
def test_spellings_of_values(folder, engine, kind, cells, written):
    folder.write("r.facts", cells.replace(" ", "\n"))
    folder.output(f".decl r(x:{kind}) .input r .output r", "--engine", engine)
    assert folder.read("r.csv").split() == written.split()


def test_the_line_of_a_fault_far_into_a_file(folder):
    folder.write("r.facts", "abcdefgh\t1\n" * 60_000 + "b\tx\n")
    assert "r.facts:60001:" in folder.error(copying())


def test_a_missing_file(folder):
    assert "p.dl:2:8: cannot read r.facts" in folder.error(copying())


def test_inputs_are_sets_that_rules_add_to(folder):
    folder.write("e.facts", "1\n1\n2\n")
    folder.write("more.txt", "2\n3\n")
    text = """.decl e(x:number) .input e .input e(filename="more.txt") e(4). e(3).
              .decl t(c:number, s:number) .output t  t(count : e(_), sum x : e(x)). .printsize e"""
    assert folder.output(text) == "e\t4\n"
    assert folder.read("t.csv") == "4\t10\n"


@pytest.mark.parametrize(("content", "written"), [("()\n", "()\n"), ("", "")])
def test_nullary_input(folder, content, written):
    folder.write("z.facts", content)
    folder.output(".decl z() .input z .output z")
    assert folder.read("z.csv") == written


def test_rfc4180_round_trip(folder):
    text = 's,n\n"a ""b"", c\r\nd",1\n'
    folder.write("r.facts", text)
    folder.output(copying(*["rfc4180=true, headers=true"] * 2))
    assert folder.read("r.csv") == text


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_a_long_output(folder, engine):
    text = ".decl r(n:number, s:symbol) .output r r(x, to_string(x % 3)) :- x = range(0, 110001)."
    folder.output(text, "--engine", engine)
    assert sorted(folder.read("r.csv").splitlines()) == sorted(
        f"{n}\t{n % 3}" for n in range(110_001)
    )


def test_names_and_folders_of_outputs(folder):
    folder.write("r.facts", "a\t1\n")
    (folder.path / "out").mkdir()
    more = '.output r(filename="r.txt", delimiter="%", headers=true) .output r(compress=true)'
    folder.output(copying() + more, "-D", "out")
    assert folder.read("out/r.csv") == "a\t1\n"
    assert folder.read("out/r.txt") == "s%n\na%1\n"
    assert gzip.decompress((folder.path / "out/r.csv.gz").read_bytes()) == b"a\t1\n"


@pytest.mark.parametrize("runner", ["output", "peer_output"])
@pytest.mark.parametrize(
    ("parameters", "flags", "heading"), [("IO=stdout", [], ""), ("", ["-D-"], "s\tn\n")]
)
def test_standard_output(folder, runner, parameters, flags, heading):
    folder.write("r.facts", "a\t1\n")
    printed = getattr(folder, runner)(copying("", parameters), *flags)
    assert printed == f"{THIN}\nr\n{heading}{THICK}\na\t1\n{THICK}\n"
    assert not (folder.path / "r.csv").exists()


def test_sqlite_round_trip_keeps_other_tables(folder):
    with closing(sqlite3.connect("d.db")) as connection:
        connection.execute("CREATE TABLE other AS SELECT 1")
    folder.write("r.facts", "it's\t1\n007\t2\n")
    for _ in range(2):
        folder.output(copying("", 'IO=sqlite, dbname="d.db"'))
    with closing(sqlite3.connect("d.db")) as connection:
        assert set(connection.execute("SELECT s, n FROM r")) == {("it's", 1), ("007", 2)}
        assert list(connection.execute("SELECT * FROM other")) == [(1,)]
    folder.output(copying('IO=sqlite, dbname="d.db"'))
    assert folder.read("r.csv") == "007\t2\nit's\t1\n"


@pytest.mark.parametrize(
    "fault",
    ["b(1 / x) :- a(x).", '.output b(IO=sqlite, dbname="p.dl")', '.output b(filename="folder")'],
)
def test_a_failed_run_changes_no_file(folder, fault):
    folder.write("a.csv", "old\n")
    (folder.path / "folder").mkdir()
    folder.error(f".decl a, b(x:number) .output a, b .output a(IO=sqlite) a(0). {fault}")
    assert sorted(each.name for each in folder.path.iterdir()) == ["a.csv", "folder", "p.dl"]
    assert folder.read("a.csv") == "old\n"


def test_outputs_may_not_replace_each_other(folder):
    assert "replace" in folder.error('.decl a, b(x:number) .output a, b(filename="x")')


def test_includes(folder):
    folder.write("lib/one.dl", '.once\n.decl a(x:number)\n#include "two.dl"\n')
    folder.write("lib/two.dl", "a(1).")
    folder.write("far/three.dl", "a(2).")
    text = '.include "lib/one.dl"\n#include "lib/one.dl"\n.include "three.dl"\n.printsize a'
    assert folder.output(text, "-I", "far") == "a\t2\n"
    folder.write("lib/two.dl", "\nb(1).")
    assert "two.dl:2:" in folder.error(text, "-I", "far")


PATHS = """.decl edge(a:symbol, b:symbol) .input edge
.decl path(a:symbol, b:symbol) .output path
path(x, y) :- edge(x, y).
path(x, z) :- path(x, y), edge(y, z).
"""


def test_the_library_reads_a_table_in_place_of_a_file(folder):
    folder.write("p.dl", PATHS)
    with deductdb.connect() as db:
        db.insert("edge", [("a", "b"), ("a", "b"), ("b", "c")])
        db.load("p.dl", dialect="souffle")
        assert set(db.query("path(a, X)")) == {("b",), ("c",)}
        db.insert("edge", [("c", "d")])
        assert db.why("path(a, d)").position.line == 4
    assert not (folder.path / "path.csv").exists()


def test_the_library_reads_files_beside_the_program(folder):
    folder.write("lib/p.dl", PATHS)
    with deductdb.connect() as db:
        for target in "bc":
            folder.write("lib/edge.facts", f"a\t{target}\n")
            db.load("lib/p.dl", dialect="souffle")
            assert set(db.query("path(a, X)")) == {(target,)}


def test_a_table_must_fit_its_declaration(folder):
    folder.write("p.dl", PATHS)
    with deductdb.connect() as db:
        db.register("edge", [(1, 2)])
        with pytest.raises(deductdb.ProgramError, match="a is a symbol"):
            db.load("p.dl", dialect="souffle")
