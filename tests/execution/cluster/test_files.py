"""With a cluster, files wait in a spool and not in the client's memory, and read the same."""

import gzip
import io
import json
import os
import sqlite3
import threading
import tracemalloc
import weakref
from collections import Counter
from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

import deductdb
from deductdb import spool
from deductdb.collector import collector_paused
from deductdb.execution.cluster import uploading
from deductdb.files import decoding
from deductdb.shell.main import main
from deductdb.souffle.io import columns, facts

pytestmark = pytest.mark.usefixtures("simulated", "short_pieces")


@pytest.fixture
def short_pieces(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 2000)
    monkeypatch.setattr(decoding, "PIECE", 2000)
    monkeypatch.setattr(facts, "_PIECE", 2000)
    monkeypatch.setattr(facts, "_ROWS_IN_BLOCK", 100)
    monkeypatch.setattr(columns, "_VALUES_IN_PIECE", 100)
    monkeypatch.setattr(uploading, "_ROWS_ENCODED_AT_ONCE", 300)


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "jsonl", "json", "parquet", "xlsx"])
def test_a_loaded_file_gives_what_it_gives_in_one_process(ending):
    rows = [
        (n, f"é{n % 70}", n / 4 if n % 9 else None, date(2024, 1, 1) + timedelta(n % 40))
        for n in range(600)
    ]
    with deductdb.connect() as one, deductdb.connect(cluster=2) as many:
        one.register("rows", rows)
        one.query("rows(A, B, C, D)").to_file(f"f.{ending}")
        for db in one, many:
            db.load_file("f", f"f.{ending}")
        os.remove(f"f.{ending}")
        for query, engine in [
            ("f(A, B, C, D)", "auto"),
            ("f(A, B, C, D)", "sql"),
            ("N = count { f(_, _, _, _) }", "auto"),
            ('f(A, _, _, D), D > "2024-02-07", f(_, B, A, _)', "auto"),
        ]:
            expected, found = (db.query(query, engine=engine) for db in (one, many))
            assert expected and (set(found), found.types) == (set(expected), expected.types)


@pytest.mark.parametrize("engine", ["native", "sql"])
def test_text_of_a_file_is_respelled_to_meet_a_timestamp(tmp_path, engine):
    days = (date(2024, 1, 1) + timedelta(n) for n in range(500))
    (tmp_path / "f.csv").write_text("at\n" + "".join(f"{day}T10:30\n" for day in days))
    with deductdb.connect(cluster=2, engine=engine) as db:
        db.load_file("f", "f.csv")
        db.register("moment", [datetime(2025, 3, 1, 10, 30), datetime(2025, 3, 1, 11)])
        assert list(db.query("f(At), moment(At)")) == [(datetime(2025, 3, 1, 10, 30),)]


def test_a_long_parquet_file_with_decimals():
    with deductdb.connect(cluster=2) as db:
        db.register("rows", [(n, f"t{n % 7}", Decimal(n % 5) / 4) for n in range(30_000)])
        db.query("rows(A, B, C)").to_file("f.parquet")
        db.load_file("f", "f.parquet")
        assert set(db.query("f(A, B, C)")) == set(db.query("rows(A, B, C)"))


def test_a_file_without_rows(tmp_path):
    (tmp_path / "f.csv").write_text("from,to\n")
    with deductdb.connect(cluster=2) as db:
        db.load_file("f", "f.csv", header=True)
        assert list(db.query("N = count { f(_, _) }, not f(1, _)")) == [(0,)]


@pytest.mark.parametrize("source", ["csv", "facts"])
def test_the_client_holds_a_small_part_of_a_file(tmp_path, source):
    text = "".join(f"{n}\t{'name ' * 40}{n}\n" for n in range(10_000))
    (tmp_path / "f.facts").write_text(text)
    (tmp_path / "p.dl").write_text(".decl f(n:number, s:symbol)\n.input f")

    def ask():
        with deductdb.connect(cluster=2) as db:
            if source == "csv":
                db.load_file("f", "f.facts", separator="\t", header=False)
            else:
                db.load("p.dl", dialect="souffle")
            held = tracemalloc.get_traced_memory()[1]
            assert list(db.query("N = count { f(_, S), length(S) > 200 }")) == [(10_000,)]
            return held

    ask()  # Imports and compiles.
    tracemalloc.start()
    try:
        assert ask() < len(text) / 2
    finally:
        tracemalloc.stop()


def test_the_client_frees_each_batch_without_the_collector(tmp_path, monkeypatch):
    (tmp_path / "f.csv").write_text("a,b\n" + "".join(f"{n},t{n}\n" for n in range(3000)))
    alive, counts, make = weakref.WeakSet(), [], uploading.ValueDictionary

    def recorded(small):
        counts.append(len(alive))
        alive.add(dictionary := make(small))
        return dictionary

    monkeypatch.setattr(uploading, "ValueDictionary", recorded)
    with deductdb.connect(cluster=2) as db, collector_paused():
        db.load_file("f", "f.csv")
        assert len(db.query("f(A, B)")) == 3000
    assert len(counts) > 4 and max(counts) <= 1


PROGRAM = """
    .type L = [head:number, tail:L]
    .decl r(s:symbol, n:number, u:unsigned, f:float, l:L)
    {}
    .decl o(s:symbol, n:number)
    o(s, ord(s)) :- r(s, _, _, _, _).
    .output r, o
"""
ROWS = [(f'é"{n % 90}', n - 40, 2**64 - 1 - n, n / 8, f"[{n}, nil]") for n in range(400)]
TEXT = "".join("\t".join(map(str, row)) + "\n" for row in ROWS).encode()
QUOTED = "".join(f'"a\r\n""{n}",{n},{n},1.5,"[1, nil]"\r\n' for n in range(400)).encode()
JSON = json.dumps([[*row[:4], [n, None]] for n, row in enumerate(ROWS)]).encode()
DEEP = b"z\t1\t1\t1\t" + b"[1, " * 3000 + b"nil" + b"]" * 3000


def written(tmp_path, inputs, *flags):
    (tmp_path / "p.dl").write_text(PROGRAM.format("\n".join(f".input r({i})" for i in inputs)))
    assert not main(["souffle", "p.dl", *flags])
    return [Counter((tmp_path / name).read_bytes().split(b"\n")) for name in ("r.csv", "o.csv")]


@pytest.mark.parametrize(
    ("inputs", "content"),
    [
        ([""], b""),
        ([""], TEXT + b"\xff\r\t+1\t0x1F\tinf\tnil\n" + DEEP),
        (["headers=true"], b"heading"),
        (["headers=true"], gzip.compress(b"\xef\xbb\xbfheading\n" + TEXT, mtime=0)),
        (["", 'columns="1:1:2:3:4"'], b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")),
        (["rfc4180=true"], QUOTED),
        (['IO=jsonfile, filename="r.facts"'], JSON),
    ],
    ids=["empty", "odd values", "only a header", "gzip", "two inputs", "quoted", "json"],
)
def test_facts_give_the_same_rows_and_ordinals(tmp_path, inputs, content):
    (tmp_path / "r.facts").write_bytes(content)
    assert written(tmp_path, inputs, "--cluster", "2") == written(tmp_path, inputs)


def test_facts_from_sqlite_standard_input_and_a_pipe(tmp_path, monkeypatch):
    (tmp_path / "r.facts").write_bytes(TEXT)
    expected = written(tmp_path, [""])
    with closing(sqlite3.connect("r.db")) as connection, connection:
        connection.execute("CREATE TABLE r (s, n, u, f, l)")
        connection.executemany(
            "INSERT INTO r VALUES (?, ?, ?, ?, ?)", (list(map(str, row)) for row in ROWS)
        )
    assert written(tmp_path, ['IO=sqlite, dbname="r.db"'], "--cluster", "2") == expected
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT)))
    assert written(tmp_path, ["IO=stdin"], "--cluster", "2") == expected
    os.mkfifo("pipe")
    packed = gzip.compress(TEXT)
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[packed], daemon=True).start()
    assert written(tmp_path, ['filename="pipe"'], "--cluster", "2") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + b"z\tone\t1\t1\tnil\n", 'r.facts:401: "one" is not a 64-bit number'),
        (gzip.compress(TEXT, mtime=0)[:-50], "cannot read r.facts: Compressed file ended"),
        (None, "cannot read r.facts: No such file"),
    ],
    ids=["late row", "cut short", "absent"],
)
def test_bad_facts_are_named(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "r.facts").write_bytes(content)
    (tmp_path / "p.dl").write_text(PROGRAM.format(".input r"))
    assert main(["souffle", "p.dl", "--cluster", "2"]) == 1
    assert message in capsys.readouterr().err
