"""The subset of Python in which the runtime and the rules are written."""

import ctypes
import os
import subprocess
import sys
import textwrap

import pytest

from deductdb.execution.native import runtime
from deductdb.execution.native.jit.library import load_library
from deductdb.execution.native.jit.memory import Words

PARAMETERS = {"out": Words, "a": int, "b": int}


def run(body, a, b, effort):
    code = load_library(runtime).link({"tried": textwrap.dedent(body)}, PARAMETERS, effort)
    out = Words.new()
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(code.address("tried"))(out, a, b)
    return out[0]


@pytest.mark.parametrize("effort", ["least", "loops"])
@pytest.mark.parametrize(
    ("body", "a", "b", "expected"),
    [
        ("out[0] = a // b", -7, 2, -4),
        ("out[0] = a % b", -7, 2, 1),
        ("out[0] = a + b", 2**63 - 1, 1, -(2**63)),
        ("out[0] = sum_overflows(a, b)", 2**63 - 1, 1, 1),
        ("out[0] = b and a // b", 1, 0, 0),
        ("out[0] = a if a > b else b", 3, 9, 9),
        ("out[0] = to_int(to_float(a) / to_float(b) * 10.0)", 7, 2, 35),
        ("out[0] = first_member(word_of(a), word_of(a))", 2**32 - 2, 0, 2**32 - 2),
        (
            """
            for n in range(a, b):
                if n == 3: continue
                if n == 6: break
                out[0] += n
            """,
            1,
            100,
            1 + 2 + 4 + 5,
        ),
    ],
)
def test_a_kernel_computes(body, a, b, expected, effort):
    assert run(body, a, b, effort) == expected


def test_what_a_kernel_cannot_hold_is_named():
    with pytest.raises(SyntaxError, match=r"\[a, b\]"):
        run("out[0] = [a, b]", 0, 0, "least")


def test_a_damaged_cache_is_built_again(tmp_path):
    load_library(runtime)
    cache = os.environ["DEDUCTDB_CACHE"]
    (name,) = (name for name in os.listdir(cache) if name.endswith(".zip"))
    with open(os.path.join(cache, name), "rb") as file:
        damaged = bytearray(file.read())
    damaged[1000:2000] = bytes(1000)
    (tmp_path / name).write_bytes(damaged)
    program = "e(1, 2). e(2, 3). p(X, Z) :- e(X, Y), e(Y, Z)."
    script = (
        "import deductdb; db = deductdb.connect(engine='native');"
        f"db.execute({program!r}); print(list(db.query('p(X, Z)')))"
    )
    environment = {**os.environ, "DEDUCTDB_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "[(1, 3)]\n"
    assert (tmp_path / name).read_bytes() != damaged
