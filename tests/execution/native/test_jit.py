"""The subset of Python in which the runtime and the rules are written."""

import ast
import ctypes
import os
import re
import subprocess
import sys
import textwrap
from functools import partial
from itertools import product
from random import Random

import pytest

from deductdb.execution.native import runtime
from deductdb.execution.native.jit.function import kernel
from deductdb.execution.native.jit.library import load_library
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.jit.statements import FunctionTranslator
from deductdb.execution.native.runtime.bitmaps.sets import Bitmap, joining_bits

PARAMETERS = {"out": Words, "a": int, "b": int}


def run(body, a, b, effort):
    _code, (address,) = load_library(runtime).link([textwrap.dedent(body)], PARAMETERS, effort)
    out = Words.new()
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(address)(out, a, b)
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


def assert_as_python(bodies, effort="least"):
    bodies = list(map(textwrap.dedent, bodies))
    _code, addresses = load_library(runtime).link(bodies, PARAMETERS, effort)
    for address, body in zip(addresses, bodies, strict=True):
        compiled = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(address)
        python = {}
        exec("def f(out, a, b):\n" + textwrap.indent(body, " "), python)
        for a, b in product([-7, -2, 0, 1, 2, 5], repeat=2):
            expected, out = [0, 0], Words.new(2)
            python["f"](expected, a, b)
            compiled(out, a, b)
            assert [out[0], out[1]] == expected, (body, a, b)


@pytest.mark.parametrize("effort", ["least", "loops"])
@pytest.mark.parametrize(
    "body",
    [
        "out[0] = 2 or 1; out[1] = 2 and 3",
        "out[0] = a or b; out[1] = a and b",
        "out[0] = a > 0 and b or 9",
        "out[0] = (0.0 or 2.5) == 2.5; out[1] = not 0.0",
        "if b: out[0] = a // b; out[1] = a % b",
        "out[0] = a // 4; out[1] = a % 4",
        "out[0] = a // -4; out[1] = a % -4",
        "out[0] = True + True; out[1] = -(a > b)",
        "for n in range(a, b):\n if n == 1: break\nelse: out[0] = 7",
        "while a < b:\n a += 1\n if a == 1: break\nelse: out[0] = 7",
        "for m in range(3):\n for n in range(a): pass\n else: continue\n out[0] += 1",
        "for m in range(3):\n while a > m: a -= 1\n else: break\nelse: out[0] = 1",
        "n = 99\nfor n in range(a, b): pass\nout[0] = n",
        "for n in range(b): n += 2; b += 1; out[0] += n",
        "for a in range(a, a + 3): out[0] += a\nout[1] = a",
        "while True:\n x = a\n break\nout[0] = x",
        "if a: x = 1\nelif b: x = 2\nelse: return\nout[0] = x",
    ],
)
def test_a_kernel_means_what_python_does(body, effort):
    assert_as_python([body], effort)


def random_expression(random, depth):
    if not depth:
        return random.choice(["a", "b", "0", "3", "-2", "True", "False"])
    x, y, z = (random_expression(random, random.randrange(depth)) for _ in range(3))
    operator = random.choice(["+", "-", "*", "&", "|", "^", "<", "<=", "==", "!=", "and", "or"])
    others = [f"{x} // ({y} or 3)", f"{x} % ({y} or -3)", f"{x} << ({y} & 3)", f"{x} >> ({y} & 3)"]
    others += f"not {x}", f"-{x}", f"~({x} + 0)", f"{x} if {y} else {z}", f"{x} or {y} and {z}"
    return f"({random.choice([f'{x} {operator} {y}', random.choice(others)])})"


def test_random_expressions_mean_what_they_do_in_python():
    random = Random(1)
    expressions = [random_expression(random, 4) for _ in range(300)]
    assert_as_python([f"out[0] = {each}\nif {each}: out[1] = 1" for each in expressions])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x = [a, b]", "`[a, b]`: it is not implemented"),
        ("x = 0 < a < b", "not implemented"),
        ("x = a is b", "not implemented"),
        ("x = (y := a)", "not implemented"),
        ("x = y = a", "not implemented"),
        ("x: int = a", "not implemented"),
        ("assert a", "not implemented"),
        ("x = out[0:1]", "not implemented"),
        ("x = lesser(*out, 1)", "not implemented"),
        ("x, y = a", "a field or an item"),
        ("x = None", "not a number"),
        ("x = 1 << 64", "from 0 to 63"),
        ("x = a >> -1", "from 0 to 63"),
        ("x = a % 0", "divides by zero"),
        ("x = 18446744073709551616", "not a number"),
        ("x = lesser", "not a number"),
        ("x = a / b", "no such operator"),
        ("x = a ** b", "no such operator"),
        ("x = 1.0 // 2.0", "no such operator"),
        ("x = out - 1", "no such operator"),
        ("x = a + 1.0", "float where int"),
        ("x = 1.0 < a", "int where float"),
        ("x = 1 + out", "Words where int"),
        ("x = out == out", "Words where int"),
        ("x = a or out", "Words where int"),
        ("x = a if b else 1.0", "float where int"),
        ("a = out", "Words where int"),
        ("x = a < b; x += 1", "int where bool"),
        ("out[0] = 1.0", "float where int"),
        ("x = a[0]", "no items"),
        ("x = Cell(a)[0]", "no items"),
        ("x = a.address", "no such field"),
        ("x = Cell(a).size", "no such field"),
        ("out.address = a", "cannot be assigned"),
        ("for n in lesser(a, b): pass", "goes over range"),
        ("for n in out: pass", "goes over range"),
        ("for n in range(a, b, 2): pass", "goes over range"),
        ("for n in range(a, stop=b): pass", "goes over range"),
        ("range = 1\nfor n in range(a): pass", "goes over range"),
        ("for n in range(1.0): pass", "float where int"),
        ("for n in range(a): pass\nx = n", "no value yet"),
        ("if a: x = 1\nout[0] = x", "no value yet"),
        ("x = FUEL\nFUEL = 1", "no value yet"),
        ("if a: goto('end')\nx = 1\nlabel('end')\nout[0] = x", "no value yet"),
        ("goto('nowhere')", "no such label"),
        ("label('top'); label('top')", "has been used"),
        ("if a:\n x = 1; label('in'); out[0] = x; return\ngoto('in')", "no value yet"),
        ("break", "outside a loop"),
        ("return a", "does not match"),
        ("x = int(1.0)", "not defined"),
        ("lesser = 1; x = lesser(a, b)", "name of a function"),
        ("x = lesser(a, b, 1)", "takes 2 arguments"),
        ("x = word_of()", "takes 1 arguments"),
        ("x = word_of(a, member=b)", "by position"),
        ("x = word_of(1.0)", "float where int"),
        ("x = span_of(out)", "Words where Bitmap"),
        ("x = to_int(a)", "int where float"),
        ("x = Ids(out)", "Words where int"),
        ("x = Ids(a, b)", "takes 1 arguments"),
        ("x = prefetch(a)", "has no value"),
        ("x = on_stack(Ids, a)", "must be a constant"),
        ("x = size_of(Cell, 1)", "not a call"),
        ("x = call_address(a, 1.0)", "only integers and pointers"),
    ],
)
def test_what_a_kernel_cannot_hold_is_rejected(body, reason):
    with pytest.raises(SyntaxError, match=re.escape(reason)):
        run(body, 0, 0, "least")


@pytest.mark.parametrize("body", ["if a: return 1", "return", "return 1.0"])
def test_a_kernel_must_give_its_result(body):
    with pytest.raises(SyntaxError):
        FunctionTranslator({}, {"a": int}, int, ast.parse(body).body).translate("f")


@pytest.mark.parametrize("signature", ["a", "a: int = 1", "*a: int", "*, a: int", "a: str"])
def test_a_kernel_has_plain_parameters(signature):
    with pytest.raises(SyntaxError, match="the kernel f"):
        exec(f"@kernel\ndef f({signature}) -> int: return 0", {"kernel": kernel})


def test_python_calls_a_kernel_with_exactly_its_arguments():
    load_library(runtime)
    assert joining_bits(Bitmap(0), 1) == 0
    for call in partial(joining_bits, Bitmap(0), 1, 2), partial(joining_bits, Bitmap(0), 1, word=2):
        with pytest.raises(TypeError, match="takes 2 arguments"):
            call()


def test_machine_code_is_compiled_once_and_again_if_damaged(tmp_path):
    program = "e(1, 2). e(2, 3). p(X, Z) :- e(X, Y), e(Y, Z)."
    script = (
        "import deductdb; db = deductdb.connect(engine='native');"
        "from deductdb.execution.native.jit import library;"
        "compile, calls = library.object_code, [];"
        "library.object_code = lambda *given: calls.append(1) or compile(*given);"
        f"db.execute({program!r}); print(list(db.query('p(X, Z)')), len(calls))"
    )

    def compilations():
        environment = {**os.environ, "DEDUCTDB_CACHE": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
        rows, calls = printed.rsplit(b" ", 1)
        assert rows == b"[(1, 3)]"
        return int(calls)

    first = compilations()
    assert first > 1
    assert compilations() == 0
    for entry in tmp_path.glob("*.entry"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert compilations() == first


def test_passing_a_pointer_runs_no_python_that_ctrl_c_could_stop():
    words, events = Words.new(), []
    sys.setprofile(lambda _, event, __: events.append(event))
    try:
        ctypes.c_int64.from_param(words)
    finally:
        sys.setprofile(None)
    assert events
    assert "call" not in events
