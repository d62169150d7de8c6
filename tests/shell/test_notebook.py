"""The IPython extension, on a real Jupyter kernel."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import nbformat
import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "parts" / "parts.ipynb"
SETUP = """\
%reset -f
%reload_ext deductdb
import deductdb, pandas, polars
edge = pandas.DataFrame({"a": [1, 2], "b": [2, 3]})
"""
PATHS = "path(X, Y) :- edge(X, Y). path(X, Z) :- edge(X, Y), path(Y, Z)."


class Shown(NamedTuple):
    text: str
    html: str
    notes: str
    error: str


@pytest.fixture(scope="module")
def manager(tmp_path_factory):
    """A kernel of this Python, whatever others are installed."""
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        connection_file=str(folder / "connection.json"),
    )
    variables = {"IPYTHONDIR": str(folder), "PYTHONPATH": str(ROOT)}
    manager.start_kernel(cwd=str(EXAMPLE.parent), env=os.environ | variables)
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.fixture
def cell(manager):
    """Runs a cell. Given an id, it sends that as an editor does."""
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def cell(code, cell_id=None):
        request = client.session.msg(
            "execute_request",
            {"code": code, "silent": False, "stop_on_error": False},
            metadata={"cellId": cell_id} if cell_id else {},
        )
        client.shell_channel.send(request)
        text = html = notes = error = ""
        while True:
            message = client.get_iopub_msg(timeout=120)
            content = message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if content.get("execution_state") == "idle":
                return Shown(text, html, notes, error)
            text += content.get("data", {}).get("text/plain", "")
            html += content.get("data", {}).get("text/html", "")
            notes += content.get("text", "")
            error += "\n".join(content.get("traceback", ()))

    assert cell(SETUP).error == ""
    yield cell
    client.stop_channels()


def rows(cell, query):
    shown = cell(f"found = %datalog {query}\nsorted(found)")
    return shown.error or shown.text


@pytest.mark.parametrize("draws", [False, True])
def test_the_example(manager, draws):
    if draws and not shutil.which("dot"):
        pytest.skip("Graphviz's dot is not installed")
    notebook = nbformat.read(EXAMPLE, as_version=4)
    runner = NotebookClient(
        notebook, km=manager, skip_cells_with_tag="none" if draws else "graphviz"
    )
    runner.execute()
    runner.kc.stop_channels()
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    assert [each for each in outputs if each.get("name") == "stderr"] == []
    wholes, bill, *pictures, proof, plan = (each.data for each in outputs if "data" in each)
    assert "4 rows" in wholes["text/html"] and "<td>crankset</td>" in wholes["text/html"]
    assert "frame 1 120.0 1 wheel 2 58.0" in " ".join(bill["text/plain"].split())
    assert [each["image/svg+xml"].count('class="edge"') for each in pictures] == [11] * draws
    assert "<details" in proof["text/html"] and "[stored]" in proof["text/html"]
    assert "└─" in proof["text/plain"]
    assert "<details" in plan["text/html"] and plan["text/plain"].startswith("Rules\n")


@pytest.mark.parametrize("cell_id", [None, "one"])
def test_running_again_replaces_rules_and_facts(cell, cell_id):
    cell("%%datalog\np(X) :- edge(X, _). f(1). f(2). n(sum(X)) :- f(X).", cell_id)
    for _ in range(2):
        assert not cell("%%datalog\np(X) :- edge(_, X). f(5). n(sum(X)) :- f(X).", cell_id).error
    assert rows(cell, "p(X), n(N)") == "[(2, 5), (3, 5)]"


def test_a_cell_takes_its_old_clauses_with_it(cell):
    cell("%%datalog\nold(1). kept(1). :- edge(X, X).", "one")
    assert "replaces the earlier definition of kept" in cell("%%datalog\nkept(2).", "two").notes
    assert cell("%%datalog\nnew(1).", "one") == ("", "", "", "")
    assert cell("db = %datalog\nlen(db.clauses())").text == "2"
    assert rows(cell, "kept(X), new(Y)") == "[(2, 1)]"


def test_frames_are_read_as_they_are_now(cell):
    cell(f"%%datalog\n{PATHS}")
    assert rows(cell, "path(1, Y)") == "[(2,), (3,)]"
    cell("edge.loc[1, 'b'] = 7")
    assert rows(cell, "path(1, Y)") == "[(2,), (7,)]"
    cell("edge = polars.DataFrame({'a': [1], 'b': [9]}); start = 1")
    assert rows(cell, "path($start, Y)") == "[(9,)]"
    cell("del edge")
    assert "edge" in cell("%datalog path(1, Y)").error


def test_an_assigned_answer_is_a_relation_but_never_feeds_itself(cell):
    assert cell(f"%%datalog path ends\n{PATHS} ?- path(X, Y). ?- edge(_, End).").text == ""
    assert cell("len(path), ends.columns").text == "(3, ('End',))"
    assert rows(cell, "ends(`End`: E)") == "[(2,), (3,)]"
    cell("path = path.to_pandas(); edge = edge[:1]")
    shown = cell("%datalog path(X, Y)")
    assert "1 row" in shown.text and "variable of that name is not read" in shown.notes


def test_another_database(cell):
    cell("db = deductdb.connect(); db.insert('boss', [(1, 'Ada')])")
    assert "Ada" in cell("%%datalog --db db\n?- edge(X, _), boss(X, Name).").html
    assert rows(cell, "boss(X, _)") == "[(1,)]"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\np(2).\nq(.", "]:3:2: syntax error"),
        ("\np(2). ?- egde(X, Y).", "egde"),
        ("\np(2). edge(X, Y).", "to ask, write ?- edge(X, Y)."),
        ("\np(2). ?- edge($start, Y).", "set the notebook's variable start"),
        ("\np(2). :- edge(1, _).", "constraint"),
        (" --draw\np(2). ?- range(X, 0, 999), Y = X.", "too large to read"),
        (" a b\np(2). ?- p(X).", "one name for each query"),
        (" a\np(2).", "no query"),
        (" 1a\n?- p(X).", "cannot be the name"),
        (" --db edge\np(2).", "holds a Database"),
        (" --what\np(2).", "usage: %%datalog"),
    ],
)
def test_an_error_is_a_message_and_changes_nothing(cell, code, message):
    cell("%%datalog\np(1).", "one")
    error = cell(f"%%datalog{code}", "one").error
    assert error.startswith("error: ") and message in error and ".py" not in error
    assert rows(cell, "p(X)") == "[(1,)]"


def test_warnings_and_several_answers(cell):
    shown = cell('%%datalog\np(X) :- edge(X, Y). ?- p(X). ?- X = "<b>$1$</b>".')
    assert shown.notes.startswith("warning: In[")
    assert shown.html.count("mathjax_ignore") == 2 and "&lt;b&gt;$1$&lt;/b&gt;" in shown.html
    assert "does not hold" in cell("%%datalog --why-not\n?- p(9).").html
