import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import deductdb
from deductdb import markov
from deductdb.shell.main import main
from deductdb.shell.mln import build_parsers
from tests.markov.conftest import SMOKING


@pytest.fixture
def mln(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with a model, evidence and a database."""
    monkeypatch.chdir(tmp_path)
    Path("m.mln").write_text(SMOKING)
    Path("friends.db").write_text("Friends(Ivan, John)\nFriends(John, Ivan)\n")
    Path("smokes.db").write_text("Smokes(Ivan)\n")
    with closing(sqlite3.connect("people.sqlite")) as connection:
        connection.executescript(
            "create table smokes(name); insert into smokes values ('Ivan'), ('Ivan'), (null);"
            "create table knows(a, b, since); insert into knows values ('Ivan', 'John', 1999);"
        )
    Path("r.dl").write_text("friends(A, B) :- knows(A, B, _) ; knows(B, A, _).")

    def run(line):
        status = main(["mln", *line.split()])
        return status, *capsys.readouterr()

    return run


INFER = "infer -i m.mln -e friends.db,smokes.db"
FROM_TABLES = "infer -i m.mln --db people.sqlite --rules r.dl"


def test_infer(mln):
    status, out, err = mln(f"{INFER} -q Smokes,Cancer")
    assert status == 0
    assert out == "Smokes(John) 0.7623\nCancer(Ivan) 0.7552\nCancer(John) 0.6946\n"
    assert "open predicates: Smokes, Cancer\n" in err
    assert mln(f"{INFER} -q Smokes,Cancer -r out.txt")[1] == ""
    assert Path("out.txt").read_text() == out


def test_map(mln):
    out = mln("map -i m.mln -e friends.db -e smokes.db -q Smokes -q Cancer")[1]
    assert out == "Smokes(John)\nCancer(Ivan)\nCancer(John)\n"


def test_sampling_states_its_error_and_repeats(mln):
    first, second = (mln(f"{INFER} -q Smokes --method mcsat --seed 5 --digits 9") for _ in range(2))
    assert first == second and "1 MC-SAT, error at most 0.00" in first[2]


def test_learn_writes_what_infer_reads(mln):
    status, out, err = mln("learn -i m.mln -t friends.db,smokes.db -o out.mln")
    assert (status, out) == (0, "") and "pseudo-likelihood: step" in err
    assert mln("infer -i out.mln -e smokes.db -q Cancer")[1].startswith("Cancer(Ivan) 0.")


def test_clauses_are_learned_from_declarations(mln):
    Path("bare.mln").write_text("Smokes(person)\nCancer(person)\n")
    people = (f"{sign}Smokes({n})\n{sign}Cancer({n})\n" for n, sign in enumerate(["", "!"] * 20))
    Path("many.db").write_text("".join(people))
    status, _, err = mln(
        "learn -i bare.mln -t many.db -o out.mln --clauses --discriminative Cancer"
    )
    assert status == 0 and "wrote 2 weights" in err
    assert mln("infer -i out.mln -e smokes.db -q Cancer")[1].startswith("Cancer(Ivan) 0.9")


def test_tables_in_and_out(mln):
    assert mln(f"{FROM_TABLES} -q Smokes")[1] == "Smokes(John) 0.7623\n"
    for _ in range(2):
        assert mln(f"{FROM_TABLES} -q Cancer,Smokes --into risk,habit --known")[:2] == (0, "")
    with deductdb.connect("people.sqlite") as db:
        assert list(db.query("habit(person: P, probability: _X), _X > 0.9")) == [("Ivan",)]
        assert len(db.query("risk(P, X)")) == 2


def test_a_table_of_the_user_is_not_replaced(mln):
    status, _, err = mln(f"{FROM_TABLES} -q Cancer,Smokes --into risk,knows")
    assert status == 1 and "--replace" in err
    with deductdb.connect("people.sqlite") as db:
        assert sorted(db.tables()) == ["knows", "smokes"]


def test_the_library_with_a_database():
    model = markov.parse_model("P(t)\nS(t, t)\nt f(t)\n1 P(f(x)) => S(x, x)")
    with deductdb.connect() as db:
        db.execute("p(a). unknown_p(b). not_s(a, b). f(a, a). f(b, b).")
        evidence = markov.database_evidence(db, model)
        assert evidence.atoms == {"P": {("a",): True, ("b",): None}, "S": {("a", "b"): False}}
        assert markov.infer(model, evidence, "S").materialize(db, "S", "out") == 3
        assert db.tables() == ["out"]
        assert [column.name for column in db.table("out").columns] == ["t1", "t2", "probability"]
        db.execute("s(a).")
        with pytest.raises(deductdb.DataError, match="s has 1 column"):
            markov.database_evidence(db, model)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "required"),
        ("infer -i m.mln", 2, "-q"),
        ("learn -i m.mln -o out.mln", 2, "training data"),
        ("learn -i m.mln -t smokes.db -o m.mln", 2, "would overwrite"),
        (f"{INFER} -q Smokes --into t", 2, "--into needs --db"),
        (f"{INFER} -q Smokes --method walksat", 2, "invalid choice"),
        (f"{INFER} -q Smokes -r no/such/file", 1, "cannot write"),
        ("infer -i absent.mln -q Smokes", 1, "cannot read absent.mln"),
        ("infer -i m.mln -e people.sqlite -q Smokes", 1, "--db"),
        ("infer -i m.mln --db absent.sqlite -q Smokes", 1, "absent.sqlite"),
        (f"{FROM_TABLES} -q Smokes,Cancer --into t", 1, "one table for each"),
        (f"{FROM_TABLES} -q Cancer --into cancer", 1, "is read as evidence"),
    ],
)
def test_refusals(mln, line, status, message):
    found, out, err = mln(line)
    assert (found, out) == (status, "") and message in err


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['numba'] = None; from deductdb.shell.main import main;"
        "sys.exit(main('mln infer -i m.mln -q P'.split()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert 'pip install "numba>=' in done.stderr


def test_every_flag_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "markov.md").read_text(encoding="utf-8")
    actions = (action for parser in build_parsers().values() for action in parser._actions)
    flags = {flag for action in actions for flag in action.option_strings} - {"-h", "--help"}
    assert sorted(flag for flag in flags if f"`{flag}" not in page) == []
