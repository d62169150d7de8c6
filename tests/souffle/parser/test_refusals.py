"""What is not run, and what is wrong, is named with its line."""

import pytest

START = ".decl a(x:number)\n.output a\n"

UNSUPPORTED = [
    (".type P = [x:number, y:number]", "records"),
    ("a([1, 2]).", "records"),
    ("a(x) :- x = [1].", "records"),
    ("a(1) :- r = [1, r].", "records"),
    ("a(nil).", "records"),
    (".type T = Leaf {} | Node {x:number}", "algebraic data types"),
    ("a($Leaf()).", "algebraic data types"),
    (".comp C { }", "components"),
    (".init c = C", "components"),
    ("a(x) :- c.b(x).", "components"),
    ("a(x) <= a(y) :- x < y.", "subsumption"),
    (".decl b(x:number) choice-domain x", "choice"),
    (".decl b(x:unsigned)", "unsigned"),
    ("a(1u).", "unsigned"),
    (".functor f(x:number):number", "foreign functors"),
    ("a(@f(1)).", "foreign functors"),
    ("#define N 3", "macros"),
    ("#ifdef N", "macros"),
    ('a(ord("x")).', "ord"),
    ('a(1) :- ord("x") < 2.', "ord"),
    ("a(autoinc()).", "autoinc"),
    ("a($).", "counters"),
    ("a(recursive_iteration_cnt()).", "counters"),
    (".limitsize a(n=1)", "limitsize"),
    (".decl b(x:number<>)", "lattices"),
    (".decl b = debug_delta(a)", "debug_delta"),
    (".output a(IO=jsonfile)", "JSON"),
    ('.output a(name="x")', "parameter name"),
]

WRONG = [
    ("a(x) :- b(x).", "the relation b is not declared"),
    ("a(1, 2).", "arity"),
    ('a("x").', "type error"),
    ("a(m) :- m = mean x : a(x).", "type error"),
    ("a(1.5).", "type error"),
    ("a(x) :- a(y).", "nothing binds the variable x"),
    ("a(x) :- a(x + 1).", "nothing binds the variable x"),
    ("a(x) :- c = count : a(x), c > 0.", "only min and max have witnesses"),
    ("a(1) :- !a(2).", "negation"),
    ("a(c) :- c = count : a(_).", "recursi"),
    (".decl a(y:number)", "declared twice"),
    (".type T = U", "the type U is not declared"),
    (".type T <: number .decl t(x:T) t(x) :- a(x).", "not a subtype"),
    ("a(9223372036854775808).", "64 bits"),
    ("a(1 / 0).", "division by zero"),
    ('a(to_number("x")).', "not a number"),
    ("a(1) :- a(2)", "syntax error"),
    ('a("open).', "not closed"),
    ("/* open", "never closed"),
    ('.include "absent.dl"', "cannot find absent.dl"),
    ('.include "p.dl"', "includes itself"),
    ("a(" + "(" * 5000 + "1" + ")" * 5000 + ").", "nest"),
    ("a(1" + "+1" * 5000 + ").", "nest"),
    ("a(1) :- " + ", ".join(["(a(1) ; a(2))"] * 40) + ".", "alternatives"),
]


@pytest.mark.parametrize(("line", "construct"), UNSUPPORTED)
def test_unsupported(folder, line, construct):
    message = folder.error(START + line).splitlines()[0]
    assert "p.dl:3:" in message
    assert construct in message
    assert "not supported" in message
    assert not (folder.path / "a.csv").exists()


@pytest.mark.parametrize(("line", "cause"), WRONG, ids=lambda text: text[:30])
def test_wrong(folder, line, cause):
    message = folder.error(START + line)
    assert "p.dl:3:" in message
    assert cause in message
    assert "#" not in message


def test_what_souffle_ignores_gets_a_warning(folder):
    warnings = folder.warnings(
        '.decl a(x:number)\n.output a(hedaers=true)\na(1) :- match("(", "").'
    )
    assert "p.dl:2:9: there is no parameter hedaers" in warnings
    assert "p.dl:3:15: this pattern is malformed" in warnings
    assert folder.read("a.csv") == ""


def test_comments_and_strings_hide_constructs(folder):
    text = '.decl s(x:symbol) .output s\n// .comp [ $ @f\ns("#define [nil] // 1u"). /* .init */'
    folder.output(text)
    assert folder.read("s.csv") == "#define [nil] // 1u\n"
