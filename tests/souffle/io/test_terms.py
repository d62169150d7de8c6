"""Records, algebraic data types, unsigned numbers, NaN and raw bytes in files, and JSON."""

import json

import pytest

TYPES = """.type L = [head:number, tail:L]
           .type P = [s:symbol, u:unsigned, f:float]
           .type T = Leaf {} | Node {name:symbol, list:L, next:T}
        """


def copying(kind, reading="", writing=""):
    return f"{TYPES} .decl r(x:{kind}, n:number) .input r({reading}) .output r({writing})"


@pytest.mark.parametrize(
    ("kind", "cell", "written"),
    [
        ("L", "[ 1 ,[-2, nil ]]", "[1, [-2, nil]]"),
        ("P", '["a, \\"b]", 0xff, 2]', '[a, "b], 255, 2]'),
        ("T", "$Node(a b, [1, nil], $Leaf)", "$Node(a b, [1, nil], $Leaf)"),
        ("unsigned", "18446744073709551615", "18446744073709551615"),
        ("float", "nan", "nan"),
        ("L", "[1, " * 3000 + "nil" + "]" * 3000, "[1, " * 3000 + "nil" + "]" * 3000),
    ],
    ids=["spaces", "quotes", "branches", "unsigned", "nan", "deep"],
)
def test_cells(folder, kind, cell, written):
    folder.write("r.facts", f"{cell}\t1\n")
    folder.output(copying(kind))
    assert folder.read("r.csv") == f"{written}\t1\n"


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("L", "[1]"), ("L", "[1, nil"), ("L", "nil x"), ("T", "$Twig"), ("T", ""), ("unsigned", "-1")],
)
def test_bad_cells(folder, kind, cell):
    folder.write("r.facts", f"{cell}\t1\n")
    assert "r.facts:1:" in folder.error(copying(kind))


def test_bytes_that_are_not_utf8_are_kept(folder):
    folder.write("e.facts", b"a\n\xffz\n")
    folder.output(
        b"// caf\xe9\n.decl e(s:symbol) .input e .decl r(s:symbol, n:number) .output r\n"
        b'r(cat(s, "\xe9"), strlen(s)) :- e(s), contains("z", s), match(".z", s).'
    )
    assert (folder.path / "r.csv").read_bytes() == b"\xffz\xe9\t2\n"


@pytest.mark.parametrize("through", ["rfc4180=true", "IO=sqlite", "IO=jsonfile"])
def test_records_come_back_as_they_went(folder, through):
    stored = f'{through}, filename="kept"'
    folder.output(
        f'{TYPES} .decl r(x:P, n:number) r(["a,\\"]", bnot 0, 0.5], 1). .output r({stored})'
    )
    folder.output(copying("P", stored))
    assert folder.read("r.csv") == '[a,"], 18446744073709551615, 0.5]\t1\n'


def test_json(folder):
    folder.write("r.json", '[[[1, null], 2], {"n": 3, "x": {"head": 4, "tail": null}}]')
    assert (
        folder.output(copying("L", "IO=jsonfile", "IO=json"))
        == "[[[1, null], 2],\n[[4, null], 3]]\n"
    )
    objects = folder.output(copying("L", "IO=jsonfile", "IO=json, format=object"))
    assert json.loads(objects)[0] == {"x": {"head": 1, "tail": None}, "n": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[[null, 1],\n", "r.json:2"), ("{}", "array"), ('[[null, 1], [null, "2"]]', "row 2")],
)
def test_bad_json(folder, text, cause):
    folder.write("r.json", text)
    assert cause in folder.error(copying("L", "IO=jsonfile"))
