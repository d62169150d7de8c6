"""Patterns of plain characters, `.` and `.*` are matched in machine code, and others by `re`."""

import random

import pytest

import deductdb
from deductdb.execution.native.callbacks import PythonCallbacks
from deductdb.souffle.ecmascript import compile_pattern

SIMPLE = ["a", "b", "é", ".", ".*", ".*", r"\.", r"\*"]
OTHERS = ["a*", ".*?", "[ab]", r"\d", "(", "|", ".**"]


def matches(tmp_path, patterns, texts):
    rules = [".decl t(x: symbol)", ".input t", ".decl hit(n: number, wanted: number, x: symbol)"]
    for number, pattern in enumerate(patterns):
        quoted = pattern.replace("\\", "\\\\")
        rules.append(f'hit({number}, 1, x) :- t(x), match("{quoted}", x).')
        rules.append(f'hit({number}, 0, x) :- t(x), !match("{quoted}", x).')
    (tmp_path / "p.dl").write_text("\n".join(rules), encoding="utf-8")
    with deductdb.connect(engine="native") as db:
        db.insert("t", [(text,) for text in texts])
        db.load(tmp_path / "p.dl", dialect="souffle")
        return set(db.query("hit(N, W, X)"))


@pytest.mark.parametrize("tokens", [SIMPLE, SIMPLE + OTHERS])
def test_both_ways_agree(tmp_path, tokens):
    rng = random.Random(0)
    patterns = ["".join(rng.choices(tokens, k=rng.randrange(6))) for _ in range(60)]
    texts = {"".join(rng.choices("aaabbé.*\n", k=rng.randrange(7))) for _ in range(400)}
    expected = {
        (number, int(bool(compiled.fullmatch(text.encode()))), text)
        for number, compiled in enumerate(map(compile_pattern, patterns))
        for text in texts
        if compiled
    }
    assert matches(tmp_path, patterns, texts) == expected


def test_a_simple_pattern_does_not_call_python(tmp_path, monkeypatch):
    monkeypatch.setattr(PythonCallbacks, "_apply", lambda *_: pytest.fail("Python was called"))
    found = matches(tmp_path, [".*<init>.*"], ["a.<init>()", "a.init()"])
    assert found == {(0, 1, "a.<init>()"), (0, 0, "a.init()")}
