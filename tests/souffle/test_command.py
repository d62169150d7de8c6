"""The flags of `deductdb souffle`, user functors, and programs loaded into the library."""

import shutil
import subprocess

import pytest

import deductdb

R = ".decl r(x:number) .output r\n"

FUNCTORS = """.functor mix(n:number, u:unsigned, f:float, s:symbol):symbol
              .functor twice(u:unsigned):unsigned
              .decl r(s:symbol, u:unsigned) .output r
              r(@mix(-1, bnot 0, 2, "é"), @twice(4611686018427387904))."""
MIXED = "-1 18446744073709551615 2.0 é\t9223372036854775808\n"


def test_macros_from_flags(folder):
    folder.output(R + "#ifdef ON\nr(N). r(ON). r(M).\n#endif", "-M", "ON N=5", "-MM=7")
    assert folder.read("r.csv") == "1\n5\n7\n"


def test_no_preprocessor(folder):
    folder.output(R + "#define x 2\nr(x) :- x = 1.", "--no-preprocessor")
    assert folder.read("r.csv") == "1\n"


def test_errors_point_at_the_users_file(folder):
    folder.write("lib/a.dl", "#define ONE(x) \\\n  r(x).\n\n/* two\nlines */ ONE(1) r(y).\n")
    assert "lib/a.dl:5:19: nothing binds" in folder.error(R + '#include "lib/a.dl"')
    assert "p.dl:4:3: type error" in folder.error(R + '#define BAD r("s").\n\n  BAD')


def test_include_guards_and_names_from_macros(folder):
    folder.write("a.dl", '#ifndef A\n#define A\n#include "a.dl"\n.decl a(x:number) a(1).\n#endif')
    folder.output(R + '#define FILE "a.dl"\n#include FILE\n#include <a.dl>\nr(x) :- a(x).')
    assert folder.read("r.csv") == "1\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("".join(f"#define A{n} A{n + 1} A{n + 1}\n" for n in range(60)) + "A0", "too much"),
        ("#define D(x) x x\n" + "D(" * 60 + "1" + ")" * 60, "too much"),
        ("#define I(x) x\n" + "I(" * 500 + "1" + ")" * 500, "nested"),
        ("#define F(x) x\nF(1, 2)", "arity 1"),
        ("#define F(x) x\nF(1", "never closed"),
    ],
    ids=["chain", "doubling", "deep", "arity", "open"],
)
def test_bad_expansions(folder, text, cause):
    assert cause in folder.error(text)


def test_flags_of_build_scripts(folder):
    flags = "-c -v -j2 -m * --wno=all -z X -P magic-transform:* --inline-exclude=r -p log"
    folder.output(R + "r(1).", *flags.split())
    assert folder.read("r.csv") == "1\n"
    assert "--dl-program is not supported" in folder.error(R, "-o", "binary")


def test_check_and_explain_write_nothing(folder):
    text = R + ".decl e(x:number) .input e r(x) :- e(x)."
    assert folder.output(text, "--check") == ""
    assert "negation" in folder.error(text + ".decl u() u() :- !u().", "--check")
    folder.write("e.facts", "1\n")
    assert "e#facts" in folder.output(text, "--explain")
    assert not (folder.path / "r.csv").exists()


def test_stats(folder):
    assert "counted" in folder.warnings(R + ".decl counted(x:number) counted(0).\n"
        "counted(x + 1) :- counted(x), x < 5. r(x) :- counted(x), x > 2.", "--stats")  # fmt: skip


def test_absent_inputs_are_empty_without_warnings(folder):
    assert folder.output(".decl e(x:number) .input e .printsize e", "-w") == "e\t0\n"


def test_functors_in_python(folder):
    folder.write("f.py", "mix = lambda *a: ' '.join(map(str, a))\ndef twice(u): return 2 * u")
    folder.output(FUNCTORS, "--functors", "f.py")
    assert folder.read("r.csv") == MIXED
    folder.write("f.py", "mix = twice = lambda *a: 1")
    assert "not of the type symbol" in folder.error(FUNCTORS, "--functors", "f.py")


TERMS = """.type L = [h:float, t:L] .type T = A {l:L, u:unsigned} | B {} .type O = C {}
           .functor f():T stateful .decl r(t:T) .output r
           r(@f()). r($A([1.0, nil], 18446744073709551615))."""


def test_fields_of_a_result_are_converted(folder):
    folder.write("f.py", "f = lambda: ['A', [1, []], 2**64 - 1]")
    folder.output(TERMS, "--functors", "f.py")
    assert folder.read("r.csv") == "$A([1, nil], 18446744073709551615)\n"


@pytest.mark.parametrize(
    "result",
    ["()", "('C',)", "('D',)", "('B', 1)", "('A', (1,), 1)", "('A', ('x', ()), 1)", "('A', 0, 1)"],
)
def test_fields_of_a_result_are_checked(folder, result):
    folder.write("f.py", f"f = lambda: {result}")
    error = folder.error(TERMS, "--functors", "f.py")
    assert "p.dl:3" in error
    assert "not of the type T" in error


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_functors_in_a_library(folder):
    folder.write(
        "lib/f.c",
        r"""#include <stdio.h>
        unsigned long twice(unsigned long u) { return 2 * u; }
        const char *mix(long n, unsigned long u, double f, const char *s) {
            static char text[99];
            sprintf(text, "%ld %lu %.1f %s", n, u, f, s);
            return text;
        }""",
    )
    subprocess.run(["cc", "-shared", "-fPIC", "lib/f.c", "-o", "lib/libown.so"], check=True)
    folder.output(FUNCTORS, "-L", "lib", "-lown")
    assert folder.read("r.csv") == MIXED
    stateful = FUNCTORS.replace("):unsigned", "):unsigned stateful")
    assert "stateful functors" in folder.error(stateful, "-L", "lib", "-lown")
    assert "cannot load the library absent" in folder.error(FUNCTORS, "-labsent")


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.parametrize("count", [0, 1, 6, 7])
def test_a_functor_of_integers_gets_each_argument(folder, count):
    names = [f"a{place}" for place in range(count)]
    parameters = ", ".join(f"long {name}" for name in names)
    digits = "".join(f" + {name} * {10**place}" for place, name in enumerate(names))
    folder.write("f.c", f"long f({parameters}) {{ return -(1L << 40){digits}; }}")
    subprocess.run(["cc", "-shared", "-fPIC", "f.c", "-o", "libfunctors.so"], check=True)
    declared = ", ".join(f"{name}:number" for name in names)
    given = ", ".join(f"x + {place}" for place in range(count))
    folder.output(
        f""".functor f({declared}):number .decl r(n:number) .output r
            r(@f({given})) :- x = range(1, 3)."""
    )
    sums = {sum((x + place) * 10**place for place in range(count)) - 2**40 for x in (1, 2)}
    assert set(map(int, folder.read("r.csv").split())) == sums


@pytest.fixture
def loaded(folder):
    def load(text, **options):
        folder.write("p.dl", ".decl e(x:number, y:number) e(1, 2). e(3, 2). e(3, 4).\n" + text)
        db.load("p.dl", dialect="souffle", **options)
        return db

    with deductdb.connect() as db:
        yield load


def test_functors_and_macros_in_the_library(loaded):
    text = """.type P = [a:number, b:number] .functor swap(p:P):P stateful
              .comp C { .decl r(p:P) r(@swap([x, y])) :- e(x, y), x = FIRST. } .init c = C"""
    db = loaded(text, macros="FIRST=1")
    db.function(lambda pair: pair[::-1], name="swap")
    assert list(db.query("`c.r`(P)")) == [((2, 1),)]


def test_why_shows_inline_rules(loaded):
    db = loaded(".decl f(x:number) inline f(x) :- e(x, 4).\n.decl h(x:number) h(x) :- f(x).")
    assert [step.text for step in db.why("h(3)").steps()] == ["h(3)", "f(3)", "e(3, 4)"]


def test_why_of_an_eqrel_is_a_chain_of_given_pairs(loaded):
    db = loaded(".decl same(x:number, y:number) eqrel\nsame(x, y) :- e(x, y).")
    proof = db.why("same(4, 1)")
    assert (proof.kind, proof.position.line) == ("eqrel", 2)
    steps = [(each.text, each.position.line) for each in proof.premises]
    assert steps == [("same(3, 4)", 3), ("same(3, 2)", 3), ("same(1, 2)", 3)]
    assert db.why("same(1, 2)").kind == "rule"
    assert "e(1, 7)  [fails]" in str(db.why_not("same(1, 7)"))


def test_why_of_a_row_that_follows_from_subsumed_rows(loaded):
    db = loaded(".decl z(x:number) z(1). z(x + 1) :- z(x), x < 3. z(a) <= z(b) :- a < b.")
    with pytest.raises(deductdb.errors.EvaluationError, match="subsumed"):
        db.why("z(3)")


def test_why_of_retained_rows(loaded):
    db = loaded(
        ".decl z(x:number) z(x) :- e(x, _). z(a) <= z(b) :- a < b.\n"
        ".decl c(x:number, y:number) choice-domain x c(x, y) :- e(x, y)."
    )
    assert [step.text for step in db.why("z(3)").steps()] == ["z(3)", "e(3, 2)"]
    assert "not subsumed" in str(db.why_not("z(1)"))
    assert "e(8, " in str(db.why_not("z(8)"))
    assert "chosen" in str(db.why_not("c(3, 4)"))
