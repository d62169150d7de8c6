import csv
import gzip
import io
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest

from deductdb.files.importing import load_file

RUN = "run family.dl --db family.db"
ANSWER = '[{"A": "cathy"}, {"A": "john"}]\n'
WORDNET = Path(__file__).resolve().parents[2] / "examples" / "wordnet"


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("table", "T    |    N\n-----+-----\na|b  |  1.5\n祖先 | null\n"),
        ("csv", "T,N\na|b,1.5\n祖先,\n"),
        ("tsv", "T\tN\na|b\t1.5\n祖先\t\n"),
        ("json", '[{"T": "a|b", "N": 1.5}, {"T": "祖先", "N": null}]\n'),
        ("jsonl", '{"T": "a|b", "N": 1.5}\n{"T": "祖先", "N": null}\n'),
        ("markdown", "| T | N |\n| --- | --- |\n| a\\|b | 1.5 |\n| 祖先 | *null* |\n"),
    ],
)
def test_formats(cli, name, text):
    program = 'p(祖先, null). p("a|b", 1.5). ?- p(T, N).'
    assert cli(f"run - --format {name}", stdin=program) == (0, text, "")


def test_json_is_one_line_for_each_query(cli):
    queries = ["-qancestor(sarah, A)", "-qancestor(john, A)", "-qparent(sarah, _)", "-qparent(a,b)"]
    assert cli(f"{RUN} --format json", *queries) == (0, f"{ANSWER}[]\ntrue\nfalse\n", "")


def test_a_table_shows_what_could_be_mistaken_in_quotes(cli):
    program = 'p(""). p("null"). p(" x"). p("\\u001b[2J"). p("50%s"). p(null). ?- p(X).'
    lines = cli("run -", stdin=program).out.splitlines()
    assert lines[2:] == ["null", '""', '"\\u001b[2J"', '" x"', "50%s", '"null"']


@pytest.mark.parametrize("name", ["table", "csv", "json", "jsonl", "markdown"])
def test_an_answer_of_many_batches(cli, name):
    out = cli(f"run --engine native --format {name} -q", "range(X, 0, 150000)").out
    if name == "json":
        assert len(json.loads(out)) == 150_000
    assert sorted(map(int, re.findall("[0-9]+", out))) == list(range(150_000))


@pytest.mark.parametrize(
    "options",
    [
        "--engine auto",
        "--engine native -j 2",
        "--engine native --max-memory 1G --max-work 1e6",
        "--engine sql --readonly",
        "--strategy naive",
        "--strategy seminaive",
        "--no-magic",
        *(f"--no-magic --closure {name}" for name in ("auto", "off", "itc", "tccr", "tcpo")),
    ],
)
def test_no_option_changes_the_answer_or_the_database(cli, options):
    before = files()
    assert cli(f"{RUN} --format json {options}") == (0, ANSWER, "")
    assert files() == before


def test_programs_and_files_combine(cli):
    Path("more.dl").write_text("parent(john, ann). ?- ancestor(cathy, A).")
    Path("p.tsv.gz").write_bytes(gzip.compress(b"child\tparent\ncathy\tjohn\n"))
    assert cli("run rules.dl --load parent=p.tsv.gz more.dl --format csv").out == "A\nann\njohn\n"


def test_file_options_belong_to_the_load_before_them(cli):
    Path("a.csv").write_text("1,2\n")
    Path("b.csv").write_text("k;v\nx;1,234\n")
    loads = "--load a=a.csv --no-header --load b=b.csv --decimal ,"
    assert cli(f"run {loads} --format csv -q", "a(X, _), b(v: V)") == (0, "X,V\n1,1.234\n", "")


def test_an_unclear_file_gets_a_warning(cli):
    Path("a.csv").write_text("name,pay\nann,5\ncy,n/a\n")
    status, out, err = cli("run --load a=a.csv --format csv -q a(cy,X)")
    assert (status, out) == (0, "X\nn/a\n")
    assert err.startswith("warning: a.csv:3: ") and "--null" in err


def test_a_warning_about_a_rule_is_given_once(cli):
    Path("a.csv").write_text("zip\n007\n")
    Path("a.dl").write_text("some :- a(Zip). ?- some.")
    status, out, err = cli("run a.dl --load a=a.csv")
    assert (status, out, err.count("warning: a.dl:1:11: ")) == (0, "true\n", 1)


def test_stats_go_to_standard_error(cli):
    status, out, err = cli(f"{RUN} --format json --stats")
    assert (status, out) == (0, ANSWER)
    assert "rounds" in err and "tuples derived" in err


def test_a_program_with_no_query_is_still_checked(cli):
    assert cli("run rules.dl --db family.db")[:2] == (0, "")
    assert "unknown predicate parent" in cli("run rules.dl").err


@pytest.mark.parametrize("command", ["run", "explain", "sql"])
def test_a_fault_in_a_rule_that_the_query_does_not_need(cli, command):
    status, out, err = cli(f"{command} -", stdin="a(1). b(X) :- absent(X). ?- a(X).")
    assert (status, out) == (1, "") and "unknown predicate absent" in err


def test_constraints_are_checked(cli):
    status, out, err = cli(f"{RUN} -", stdin=":- ancestor(D, john).")
    assert (status, out) == (1, "") and 'D = "sarah"' in err


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.xlsx", "a.parquet"])
def test_output_files_keep_the_values(cli, name):
    program = 'p("=1+1", 0.1). p("007", null). p("a\\n,b", 2.5). ?- p(T, N).'
    assert cli(f"run - -o {name}", stdin=program) == (0, "", "")
    assert set(load_file(name).rows()) == {("=1+1", 0.1), ("007", None), ("a\n,b", 2.5)}


def test_other_programs_read_the_output(cli):
    query = 'X = "=1+1", Y = 7'
    assert list(csv.reader(io.StringIO(cli("run --format csv -q", query).out)))[1] == ["'=1+1", "7"]
    assert cli("run --format tsv --no-formula-guard -q", query).out == "X\tY\n=1+1\t7\n"
    for flag, guard in (("", "'"), ("--no-formula-guard", "")):
        cli(f"{flag} -c", f".output a.csv\n?- {query}.")
        assert Path("a.csv").read_text() == f"X,Y\n{guard}=1+1,7\n"
    cli("run -o a.xlsx -q", query)
    assert [cell.data_type for cell in openpyxl.load_workbook("a.xlsx").active[2]] == ["s", "n"]
    cli("run -o a.parquet -q", query)
    assert pyarrow.parquet.read_table("a.parquet").to_pylist() == [{"X": "=1+1", "Y": 7}]


def test_into(cli, rows):
    for _ in range(2):
        assert cli(f"{RUN} --into elder") == (0, "", "wrote 2 rows to elder\n")
        assert rows("elder") == [("cathy",), ("john",)]
    assert cli(f"{RUN} --into parent").status == 1
    assert len(rows("parent")[0]) == 2
    assert cli(f"{RUN} --into parent --replace").status == 0
    assert rows("parent") == [("cathy",), ("john",)]


def test_explain(cli):
    before = files()
    explain = "explain family.dl --db family.db"
    plan = cli(explain).out
    assert all(word in plan for word in ("σ", "π", "⋈", "executor"))
    assert cli(f"{explain} --format csv --into elder").out == plan
    assert "tuples derived" in cli(f"{explain} --stats").out
    assert "ITC" in cli(f"{explain} --closure itc -q ancestor(X,Y)").out
    drawings = {cli(f"{explain} --format {name}").out for name in ("dot", "graph")}
    assert [drawing.split()[0] for drawing in drawings] == ["digraph"] * 2
    assert files() == before


def test_sql_gives_a_statement_that_runs(cli):
    with closing(sqlite3.connect("family.db")) as db:
        found = db.execute(cli("sql family.dl --db family.db").out)
        assert sorted(found) == [("cathy",), ("john",)]
    assert "WITH RECURSIVE" in cli("sql family.dl --db family.db --dialect postgresql").out


@pytest.mark.parametrize("command", ["run", "explain", "sql"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("family.dl --db absent.db", "absent.db does not exist"),
        ("family.dl --db absent.db --into t", "absent.db does not exist"),
        ("family.dl --db cut.db", "cut.db: .*(malformed|cut short)"),
        ("family.dl --db parent.csv", "parent.csv: .*not a database"),
        ("family.dl --db .", "folder"),
        ("family.dl --db other://ann:secret@/x", "other"),
        ("absent.dl", "absent.dl: No such file"),
        ("family.db", "family.db:1: this is a database"),
        ("parent.csv", "parent.csv:1:6: syntax error"),
        ("deep.dl", "deep.dl:1:.*nested"),
        ("family.dl --load parent=ragged.csv", "ragged.csv:3: the row has 3 cells"),
        ("family.dl --load parent=absent.csv", "absent.csv: No such file"),
        ("family.dl --db family.db -q ancestr(X,Y)", "did you mean ancestor"),
        ("family.dl --db family.db -q ancestor(X", "<query>:1:9: syntax error"),
        ("family.dl --db family.db -o absent/out.txt", "cannot write absent/out.txt"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(cli, command, arguments, message):
    Path("cut.db").write_bytes(Path("family.db").read_bytes()[:5000])
    Path("deep.dl").write_text(f"p({'(' * 10_000}1{')' * 10_000}).")
    Path("ragged.csv").write_text("a,b\n1,2\n1,2,3\n")
    before = files()
    status, out, err = cli(f"{command} {arguments}")
    assert (status, out, err.count("error: ") - err.count("syntax error: ")) == (1, "", 1)
    assert re.search(message, err) and "secret" not in err and "bug" not in err
    assert files() == before


def test_a_failed_run_prints_no_answer_and_keeps_the_old_output(cli):
    Path("out.csv").write_text("old")
    for output in ("", "-o out.csv"):
        assert cli(f"run {output} -q X=1 -q", "range(Y, 0, 2), X = 1 / Y")[:2] == (1, "")
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "give a program"),
        ("rnu family.dl", "did you mean run"),
        ("help", "did you mean --help"),
        ("family.dl", "deductdb run family.dl"),
        ("a.db --db b.db", "one database"),
        (f"{RUN} --engine fast", "invalid choice"),
        (f"{RUN} --form csv", "unrecognized"),
        (f"{RUN} -j 0", "from 1 to"),
        (f"{RUN} --max-memory lots", "from 1 to"),
        (f"{RUN} --load parent.csv", "NAME=FILE"),
        (f"{RUN} --load a=x --load a=y", "twice"),
        (f"{RUN} --no-header", "need a --load"),
        (f"{RUN} --load a=parent.csv --decimal x", "decimal must be"),
        (f"{RUN} --format xlsx", "needs --output"),
        (f"{RUN} -o family.db", "would overwrite"),
        ("run family.dl --db sqlite:///family.db -o ./family.db", "would overwrite"),
        (f"{RUN} --into t --readonly", "cannot go with"),
        ("run family.dl --into t", "needs --db"),
        ("explain family.dl --format dot --stats", "cannot go with"),
        ("run family.dl --bd=postgresql://ann:secret@/x", r"ann:\*\*\*@"),
    ],
)
def test_wrong_usage(cli, arguments, message):
    before = files()
    status, out, err = cli(arguments)
    assert (status, out) == (2, "") and re.search(message, err)
    assert files() == before


def test_help_and_version(cli):
    assert re.fullmatch(r"deductdb \d\S+\n", cli("--version").out)
    for command in ("", "run", "explain", "sql"):
        status, out, _ = cli(f"{command} --help")
        assert status == 0 and "--load" in out


def test_the_demo(cli):
    load = f"hypernym={WORDNET / 'hypernym.csv.gz'}"
    status, out, err = cli("run --format json", str(WORDNET / "wordnet.dl"), "--load", load)
    members = {row["Both"]: row["Members"] for row in json.loads(out)}
    assert (status, err, len(members), members["entity.n.01"]) == (0, "", 9, 82_114)
    assert min(members, key=members.get) == "vertebrate.n.01"


def test_a_constant_that_its_column_cannot_hold_is_an_error(cli):
    status, out, err = cli(RUN, "-q", "not ancestor(5, _)")
    assert status and not out
    assert "parent.child, which holds text" in err


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("5", "5"),
        ('"5"', '"5"'),
        ("007", '"007"'),
        ("2024-01-31", '"2024-01-31"'),
        ("[1]x", '"[1]x"'),
    ],
)
def test_a_parameter_is_a_literal_or_else_text(cli, given, shown):
    Path("a.dl").write_text("?- X = $V.")
    assert cli("run a.dl --format json --param", f"V={given}").out == f'[{{"X": {shown}}}]\n'


def test_parameters_at_the_prompt_and_their_mistakes(cli):
    script = ".param L [1, 2]\n.param\n?- X in $L, X > 1.\n.param L\n?- X in $L.\n"
    status, out, err = cli("--format csv", stdin=script)
    assert (status, out) == (1, "$L = [1, 2]\nX\n2\n") and "--param L=" in err
    assert "nothing uses the parameter V" in cli("run family.dl --db family.db --param V=1").err
