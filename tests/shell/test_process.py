"""What only a real process shows: pipes, locales, memory and imports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "deductdb"]


def pairs(count):
    return ["run", "--engine", "native", "--format", "csv", "-q"] + [
        f"range(X, 0, {count}), range(Y, 0, 1000)"
    ]


def test_a_closed_pipe_ends_quietly(environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *pairs(500)], env=environment, **pipes) as process:
        assert process.stdout.readline() == b"X,Y\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error(environment):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, *pairs(1)], env=environment, stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert done.stderr == b"error: cannot write to standard output: No space left on device\n"


def test_pipes_carry_utf8_in_any_locale(environment):
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    script = "\ufeffp(祖先).\r\n?- p(X).\r\n".encode() + b"p(\xff).\n"
    done = subprocess.run(COMMAND, env=environment | plain, input=script, capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (1, "X\n----\n祖先\n")
    assert b"<stdin>:3:3" in done.stderr


def after_running(arguments, expression, environment):
    code = (
        "import sys; from deductdb.shell.main import main; assert not main(sys.argv[1:]);"
        f"print({expression}, file=sys.stderr)"
    )
    with open("out", "w") as out:
        command = [sys.executable, "-c", code, *arguments]
        done = subprocess.run(command, env=environment, stdout=out, stderr=subprocess.PIPE)
    assert done.returncode == 0, done.stderr
    return done.stderr.decode()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_rows_are_printed_without_being_built_first(environment):
    peak = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
    small, large = (int(after_running(pairs(n), peak, environment)) for n in (200, 1200))
    assert Path("out").read_text().count("\n") == 1_200_001
    assert (large - small) * 1024 < 30 * 1_000_000  # A tuple of two takes 56 bytes.


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", "lark sqlalchemy llvmlite"),
        ("run family.dl --db family.db", "sqlalchemy llvmlite deductdb.files.importing"),
        ("run family.dl --load parent=parent.csv", "sqlalchemy llvmlite"),
        ("run family.dl --load parent=parent.csv --engine native", "sqlalchemy"),
    ],
)
def test_only_what_is_needed_is_imported(environment, arguments, unwanted):
    modules = after_running(arguments.split(), "*sys.modules", environment).split()
    heavy = "prompt_toolkit numpy openpyxl pyarrow distributed"
    assert {*modules} & {*unwanted.split(), *heavy.split()} == set()


def test_a_second_run_of_a_souffle_program_imports_no_parser(environment):
    Path("even.dl").write_text(
        ".decl even(x: number) .decl odd(x: number) .output odd\n"
        "even(0). odd(x + 1) :- even(x), x < 4. even(x + 1) :- odd(x)."
    )
    heavy = {"lark", "sqlalchemy", "networkx"}
    for expected in {"lark"}, set():
        modules = after_running(["souffle", "even.dl"], "*sys.modules", environment).split()
        assert heavy.intersection(modules) == expected
        assert Path("odd.csv").read_text() == "1\n3\n"
