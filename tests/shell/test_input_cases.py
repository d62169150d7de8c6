"""The cases of `cases/inputs.toml`, through the command line.

They may also have `files` to write, `args`, the words of a `warning`, and `or_says`: a word that
standard error may hold in place of the right answer.
"""

import json
from pathlib import Path

import pytest

from deductdb.shell.main import main
from tests.test_cases import INPUTS, comparable, database_of, expected_rows


@pytest.mark.parametrize("case", INPUTS.values(), ids=INPUTS)
def test_input(case, engine, tmp_path, capsys):
    for name, text in {"case.dl": case["program"], **case.get("files", {})}.items():
        Path(name).write_text(text, encoding="utf-8")
    arguments = ["run", "case.dl", "--format", "json", "--engine", engine, *case.get("args", ())]
    arguments += (f"--load={name}={file}" for name, file in case.get("load", {}).items())
    if database := database_of(case, tmp_path):
        arguments += ["--db", str(database)]
    status = main(arguments)
    out, said = capsys.readouterr()
    if "error" in case:
        assert (status, out) == (1, "")
        assert [word for word in case["error"] if word not in said] == []
    elif "or_says" not in case or case["or_says"] not in said:
        assert status == 0, said
        answer = json.loads(out)
        rows = [()] * answer if isinstance(answer, bool) else [row.values() for row in answer]
        assert comparable(rows) == expected_rows(case)
        assert [word for word in case.get("warning", ()) if word not in said] == []
