"""Programs and the rows that they give. Where Soufflé is installed, it is held to them too."""

import pytest

FACTS = """
.decl n(x:number)           n(1). n(2). n(3).
.decl e(x:number, y:number) e(1,2). e(1,3). e(2,3). e(3,3). e(1,2).
.decl none(x:number)
.decl age(p:symbol, a:number) age("ann",30). age("bob",41). age("cy",41). age("di",7).
"""

EXPRESSIONS = [
    ("number", "7 / 2", "3"), ("number", "-7 / 2", "-3"), ("number", "-7 % 3", "-1"),
    ("number", "7 % -3", "1"), ("number", "2 ^ 3 ^ 2", "512"), ("number", "-2 ^ 2", "-4"),
    ("number", "2 ^ -1", "0"), ("number", "1 - 2 - 3 * 2", "-7"),
    ("number", "9223372036854775807 + 1", "-9223372036854775808"),
    ("number", "-9223372036854775808 - 1", "9223372036854775807"),
    ("number", "4294967296 * 4294967297", "4294967296"),
    ("number", "0xFF + 0b101 + 010", "270"), ("number", "1.2.3.4", "16909060"),
    ("number", "12 band 10 bor 1 bxor 3", "10"), ("number", "bnot 5", "-6"),
    ("number", "1 bshl 65", "2"), ("number", "-8 bshr 1", "-4"), ("number", "-1 bshru 60", "15"),
    ("number", "1 bshl 2 + 1", "8"), ("number", "2 land 4", "1"), ("number", "0 lor 0", "0"),
    ("number", "3 lxor 5", "0"), ("number", "lnot 7", "0"),
    ("number", "min(3, 1, 2) + max(4, 9)", "10"), ("number", 'strlen("größe")', "7"),
    ("number", 'to_number("-12") + to_number(2.9)', "-10"), ("number", "as(3, number)", "3"),
    ("float", "7 / 2", "3.5"), ("float", "0.1 + 0.2", "0.30000000000000004"),
    ("float", "2 ^ 0.5 * 0", "0"), ("float", 'to_float("1e3") + to_float(1)', "1001"),
    ("float", "1.0 / 0.0", "inf"),
    ("symbol", 'cat("a", "b", "c")', "abc"), ("symbol", 'substr("hello", 1, 3)', "ell"),
    ("symbol", 'substr("hello", 3, 99)', "lo"), ("symbol", "to_string(1.5)", "1.500000"),
    ("symbol", "to_string(-4)", "-4"), ("symbol", 'max("b", "ab")', "b"),
    ("symbol", r'"q\"\\"', 'q"\\'),
    ("number", "range(0, 3)", "0|1|2"), ("number", "range(3, 0)", "1|2|3"),
    ("number", "range(0, 7, 3)", "0|3|6"), ("number", "range(0, 3, -1)", ""),
    ("number", "range(2, 5, 0)", "2"), ("float", "range(0, 1, 0.5)", "0|0.5"),
    ("number", "range(0, 2) * 10 + range(0, 3)", "0|1|2|10|11|12"),
]  # fmt: skip

RULES = {
    "several heads": ("x:number", ".decl s(x:number) s(x), r(x + 1) :- n(x).", "2|3|4"),
    "disjunction": ("x:number", "r(x) :- n(x), (x = 1 ; e(x, x)) ; x = 9.", "1|3|9"),
    "negated group": ("x:number", "r(x) :- n(x), !(x = 1 ; e(x, x)).", "2"),
    "nullary": ("", ".decl a() .decl b() a() :- n(2). r() :- a(), !b().", "()"),
    "true and false": ("x:number", "r(1) :- true. r(2) :- false. r(3) :- !false.", "1|3"),
    "expression in an atom": ("x:number", "r(x) :- n(x), e(x, x + 1), !n(x * 3).", "2"),
    "guarded division": ("x:number", "r(6 / (x - 1)) :- n(x), x != 1.", "3|6"),
    "counting": ("x:number", "r(0). r(x + 2) :- r(x), x < 4.", "0|2|4"),
    "eqrel": (
        "x:number, y:number",
        ".decl q(x:number, y:number) eqrel q(1,2). q(4,5). q(y,7) :- q(y,1), y > 1."
        " r(x,y) :- q(x,y), x >= 5.",
        "5 4|5 5|7 1|7 2|7 7",
    ),
    "count": ("x:number, c:number", "r(x, count : e(x, _)) :- n(x).", "1 2|2 1|3 1"),
    "totals of nothing": ("c:number, s:number", "r(count : none(_), sum x : none(x)).", "0 0"),
    "min of nothing": ("x:number", "r(m) :- m = min x : none(x). r(m) :- m = max x : none(x).", ""),
    "mean of nothing": ("x:float", "r(m) :- m = mean to_float(x) : none(x).", ""),
    "mean": ("x:float", "r(m) :- m = mean to_float(a) : age(_, a).", "29.75"),
    "sum of equal values": ("x:number", "r(s) :- s = sum a : age(_, a).", "119"),
    "wildcards in a join": ("x:number", "r(c) :- c = count : { n(x), e(x, _) }.", "3"),
    "variables in a join": ("x:number", "r(c) :- c = count : { n(x), e(x, y) }.", "4"),
    "outer variable in a test": (
        "x:number, c:number",
        "r(x, c) :- n(x), c = count : { n(y), y < x }.",
        "1 0|2 1|3 2",
    ),
    "witnesses": ("p:symbol, a:number", "r(p, m) :- m = max a : age(p, a).", "bob 41|cy 41"),
    "nested": ("x:number", "r(m) :- m = max c : { n(x), c = count : e(_, x) }.", "3"),
    "two aggregates, one name": ("x:number", "r((max x : n(x)) - (min x : n(x))).", "2"),
    "aggregate as a test": ("x:number", "r(x) :- n(x), count : e(x, _) > 1.", "1"),
    "aggregate in a recursion": (
        "x:number",
        "r(1). r(y) :- r(x), y = min z : { e(x, z), z > x }.",
        "1|2|3",
    ),
    "match": ("p:symbol", 'r(p) :- age(p, _), match("[[:alpha:]]{2}|a", p).', "cy|di"),
    "no match": ("p:symbol", 'r(p) :- age(p, _), !match(".*[iy]", p).', "ann|bob"),
    "contains": ("p:symbol", 'r(p) :- age(p, _), contains("n", p), !contains("x", p).', "ann"),
    "order of symbols": ("p:symbol", 'r(p) :- age(p, _), p < "c".', "ann|bob"),
    "types": (
        "x:Any",
        ".type A <: number .type B <: number .type Any = A | B .type C = A"
        " .decl c(x:C) c(as(x, C)) :- n(x). r(x) :- c(x).",
        "1|2|3",
    ),
    "open inline relation": (
        "x:number",
        ".decl odd(x:number) inline odd(x) :- x % 2 = 1. r(x) :- n(x), !odd(x).",
        "2",
    ),
    "open inline relations that use each other": (
        "x:number",
        ".decl twice(x:number, y:number) inline twice(x, y) :- y = x * 2."
        " .decl big(x:number) inline big(x) :- twice(x, y), y > 2. r(x) :- n(x), big(x).",
        "2|3",
    ),
    "hints": (
        "x:number",
        '.pragma "magic-transform" "*" .decl t(x:number) brie magic t(1).'
        " t(y) :- t(x), e(x, y). .plan 0:(2,1) r(x) :- t(x).",
        "1|2|3",
    ),
    "compared records": ("x:number", "r(v) :- e(x, y), p = [x, y], q = p, q = [v, 3].", "1|2|3"),
    "records that differ": ("x:number", "r(x + y) :- e(x, y), [x, [y]] != [1, [3]].", "3|5|6"),
}

CASES = {text: (f"x:{kind}", f"r({text}).", rows) for kind, text, rows in EXPRESSIONS} | RULES
each_case = pytest.mark.parametrize(("columns", "rules", "rows"), CASES.values(), ids=CASES)


def program(columns, rules):
    return f"{FACTS}.decl r({columns})\n.output r\n{rules}\n"


def assert_written(folder, rows):
    written = folder.read("r.csv").replace("\t", " ").splitlines()
    assert sorted(written) == sorted(filter(None, rows.split("|")))


@each_case
@pytest.mark.parametrize("engine", ["sql", "native"])
def test_rows(folder, engine, columns, rules, rows):
    folder.output(program(columns, rules), "--engine", engine)
    assert_written(folder, rows)


@each_case
def test_souffle_gives_the_same_rows(folder, columns, rules, rows):
    folder.peer_output(program(columns, rules))
    assert_written(folder, rows)


@pytest.mark.parametrize("engine", ["sql", "native"])
def test_integers_wrap_in_rows_too(folder, engine):
    rules = (
        ".decl big(x:number) big(9223372036854775807). big(5). big(-9223372036854775808)."
        " r(x + 1) :- big(x). r(-x * 2) :- big(x). r(s) :- s = sum x : { big(x), x > 0 }."
    )
    folder.output(program("x:number", rules), "--engine", engine)
    assert_written(
        folder, "-9223372036854775808|6|-9223372036854775807|2|-10|0|-9223372036854775804"
    )
