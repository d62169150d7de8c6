"""What is not run, and what is wrong, is named with its line."""

import pytest

START = ".decl a(x:number)\n.output a\n"

UNSUPPORTED = [
    ("a(recursive_iteration_cnt()).", "counters"),
    ("a(c) :- c = count : { a(x), x < autoinc() }.", "autoinc"),
    (".decl b(x:number<>)", "lattices"),
    (".lattice T<> { Bottom -> 0 }", "lattices"),
    ("a(x) :- x = @@total y : 0, a(y).", "user-defined aggregates"),
    (".decl b = debug_delta(a)", "debug_delta"),
    (".type T = A {} .decl b(x:T) .output b(IO=json)", "algebraic data types in JSON"),
    ('.output a(name="x")', "parameter name"),
]

WRONG = [
    ("a(x) :- b(x).", "the relation b is not declared"),
    ("a(1, 2).", "arity"),
    ("a([1, 2]).", "this is a record"),
    ("a(nil).", "this is a record"),
    ("a(1u).", "this is an unsigned"),
    (".type P = [x:number] .decl p(x:P) p([1, 2]).", "P has arity 1"),
    ('.type P = [x:number] .decl p(x:P) p(["x"]).', "type error"),
    (
        ".type A <: number .type B <: number .type P = [x:A] .decl b(x:B) .decl p(x:P)"
        " p([x]) :- b(x).",
        "cannot be both",
    ),
    ("a($Leaf()).", "the branch Leaf is not declared"),
    (".type T = A {} | A {}", "declared twice"),
    ("a(@f(1)).", "the functor f is not declared"),
    (".functor f(x:number):number a(@f(1)).", "no library"),
    ("a(0). a(autoinc()) :- a(x).", "recursive rule"),
    (".decl b(x:number) choice-domain y", "no attribute y"),
    (".limitsize a(n=many)", "whole number"),
    (".decl b(x:number) a(x) <= b(y) :- x < y.", "one relation"),
    (".init c = C", "the component C is not declared"),
    (".comp C<T> { } .init c = C", "parameters"),
    (".comp C { .init c = C } .init c = C", "without end"),
    (".comp C : C { } .init c = C", "without end"),
    (".comp A { .decl p() } .comp B : A { .override p } .init b = B", "not overridable"),
    (
        " ".join(f".comp C{n} {{ .init a = C{n + 1} .init b = C{n + 1} }}" for n in range(40))
        + " .comp C40 { } .init c = C0",
        "expand to over",
    ),
    ("#ifdef N", "no #endif"),
    ("#else", "belongs to no #if"),
    ("#if 1 +", "syntax error"),
    ("#if 1 / 0", "division by zero"),
    ("#error stop here", "stop here"),
    ("#defin N", "no directive"),
    ("#define F(a) #b", "parameter"),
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
    assert "#" in line or "#" not in message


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
