"""Programs with the rows of their relation `r`. Soufflé, if installed, must give the same."""

import pytest

NUMBERS = ".decl r(x:number)\n"
PAIRS = ".decl r(x:number, y:number)\n"
SYMBOLS = ".decl r(x:symbol)\n"
UNSIGNED = ".decl r(x:unsigned)\n"
FLOATS = ".decl r(x:float)\n"
LIST = ".type L = [head:number, tail:L]\n"
TREE = ".type T = Leaf {} | Node {left:T, right:T} | Named {name:symbol}\n"
EDGES = ".decl e(x:number, y:number, w:number) e(1,2,5). e(1,3,1). e(3,2,1). e(2,1,1). e(2,4,2).\n"
MOST = "18446744073709551615"

PREPROCESSOR = {
    "object": (NUMBERS + "#define N 3 // three\n#define M (N + N)\nr(M * N).", "18"),
    "function": (NUMBERS + "#define F(a, b) a - b\nr(F(\n(1 + 9), F(3, 2))).", "5"),
    "name without call": (NUMBERS + "#define f(a) a\nr(f) :- f = f(2).", "2"),
    "call from expansion": (NUMBERS + "#define F(a) a + 1\n#define G F\nr(G(2)).", "3"),
    "own name": (NUMBERS + "#define x y\n#define y x\nr(x) :- x = 1, y = 2.", "1"),
    "stringize": (SYMBOLS + '#define S(a) #a\nr(S( a  +\n"b\\n" )).', 'a + "b\\n"'),
    "stringize expanded": (
        SYMBOLS + "#define S(a) #a\n#define Q(a) S(a)\n#define N 4\nr(S(N)). r(Q(N.csv)).",
        "4.csv|N",
    ),
    "paste": (NUMBERS + "#define P(a, b) a ## b\nr(P(1, 2)). r(P(, 3)). r(P(4,)).", "12|3|4"),
    "variadic": (PAIRS + "#define R(...) r(__VA_ARGS__).\nR(1, 2) R(max(3, 4), 5)", "1\t2|4\t5"),
    "continued": (NUMBERS + "#define TWO r(1). \\\n r(2).\nTWO", "1|2"),
    "strings are left": (SYMBOLS + '#define A 1\nr("A"). /* A\n#define B */', "A"),
    "conditionals": (
        NUMBERS + "#define A 2\n#if A > 2 || defined(B)\nr(1).\n#elif A << 1 == 4 && !defined B\n"
        "# ifdef A\nr(2).\n# else\nr(3).\n# endif\n#else\nr(4).\n#error no\n#endif",
        "2",
    ),
    "characters": (
        NUMBERS + "#define a 1\n#define MODE 'a'\n"
        "#if MODE == 97 && 'b' > MODE && '\\n' == 10 && '\\x41' == '\\101'\nr(a).\n#endif",
        "1",
    ),
    "short circuit": (NUMBERS + "#if 0 && 1 / 0 || (1 ? 010 : 0) == 8\nr(1).\n#endif", "1"),
    "undef": (NUMBERS + "#define A\n#undef A\n#ifndef A\nr(__LINE__).\n#endif", "5"),
    "width": (NUMBERS + "r(RAM_DOMAIN_SIZE).", "64"),
}

COMPONENTS = {
    "instances": (
        NUMBERS + ".comp C { .decl p(x:number) p(1). } .init a = C .init b = C\n"
        "a.p(2). r(x) :- a.p(x), !b.p(x).",
        "2",
    ),
    "type parameter": (SYMBOLS + '.comp C<T> { .decl p(x:T) } .init a = C<symbol> a.p("s").'
        " r(x) :- a.p(x).", "s"),
    "override": (
        NUMBERS + ".comp A { .decl p(x:number) overridable .decl q(x:number) p(1). q(5). }\n"
        ".comp B : A { .override p\n p(2). q(6). } .init b = B r(x) :- b.p(x) ; b.q(x).",
        "2|5|6",
    ),
    "component parameter": (
        NUMBERS + ".comp One { .decl p(x:number) p(1). }\n"
        ".comp Next<C> { .init inner = C .decl p(x:number) p(x + 1) :- inner.p(x). }\n"
        ".init n = Next<One> r(x) :- n.p(x) ; n.inner.p(x).",
        "1|2",
    ),
    "innermost name": (
        NUMBERS + ".decl p(x:number) p(1). .decl q(x:number) q(10).\n"
        ".comp O { .decl p(x:number) p(2). .comp I { r(x + y) :- p(x), q(y). } .init i = I }\n"
        ".init o = O",
        "12",
    ),
    "own types": (
        ".comp C { .type T = A {x:number} | B {} .decl p(x:T) p($A(1)). } .init c = C\n"
        ".decl r(x:c.T) r(x) :- c.p(x). r($c.B()).",
        "$c.A(1)|$c.B",
    ),
    "names like directives": (
        NUMBERS + ".comp C { .decl type(x:number) type(1). } .init c = C r(x) :- c.type(x).",
        "1",
    ),
}  # fmt: skip

RECORDS = {
    "built": (LIST + ".decl r(l:L) r(nil). r([1, nil]). r([x + 1, l]) :- r(l), l = [x, nil].",
        "[1, nil]|[2, [1, nil]]|nil"),
    "matched": (LIST + NUMBERS + ".decl p(l:L) p([1, [2, nil]]). p([3, nil]). p(nil).\n"
        "r(y) :- p([_, [y, _]]). r(x) :- p([x, t]), t = nil.", "2|3"),
    "negated": (LIST + NUMBERS + ".decl p(l:L) p([1, nil]).\n"
        "r(x) :- x = range(0, 3), !p([x, nil]).", "0|2"),
    "in aggregate": (LIST + NUMBERS + ".decl p(l:L) p([1, nil]). p([4, [1, nil]]). p(nil).\n"
        "r(s) :- s = sum x : p([x, _]).", "5"),
    "float field": (".type P = [x:float] .decl p(x:P) p([2.0]). " + FLOATS +
        "r(x / 4) :- p([x]).", "0.5"),
    "unsigned field": (".type P = [x:unsigned, y:float] .decl r(x:P) r([bnot 0, 0.5]).",
        f"[{MOST}, 0.5]"),
    "empty is not nil": (".type E = [] .decl r(x:E) r([]). r(nil).", "[]|nil"),
    "branches": (TREE + '.decl r(t:T) r($Node($Leaf(), $Named("a"))).\n'
        "r(x) :- r($Node(x, _)) ; r(t), t = $Node(_, x).",
        "$Leaf|$Named(a)|$Node($Leaf, $Named(a))"),
    "other branch": (TREE + '.decl p(t:T) p($Leaf()). p($Named("a")). .decl r(t:T)\n'
        "r(t) :- p(t), t != $Leaf().", "$Named(a)"),
    "enumeration": (".type E = B {} | A {} " + NUMBERS + "r(as($B(), number)).", "1"),
}  # fmt: skip

NUMERIC = {
    "wraps": (UNSIGNED + "r(0 - 1).", MOST),
    "divides": (UNSIGNED + f"r({MOST} / 2). r({MOST} % 10). r({MOST} bshr 63).",
        "1|5|9223372036854775807"),
    "compares": (UNSIGNED + f".decl p(x:unsigned) p(1). p({MOST}). r(x) :- p(x), x > 5.", MOST),
    "extremes": (UNSIGNED + f".decl p(x:unsigned) p(1). p(7). p({MOST}).\n"
        f"r(m) :- m = max x : p(x). r(m) :- m = min x : p(x). r(min(3, {MOST})).", f"1|{MOST}|3"),
    "range": (UNSIGNED + "r(x) :- x = range(9223372036854775807, 9223372036854775809).",
        "9223372036854775807|9223372036854775808"),
    "converts": (SYMBOLS + 'r(to_string(to_unsigned(-1))). r(to_string(to_unsigned("0x10"))).',
        f"16|{MOST}"),
    "as unsigned": (UNSIGNED + ".decl p(x:number) p(-1). r(as(x, unsigned)) :- p(x).", MOST),
    "as bits": (NUMBERS + ".decl p(x:float) p(1). r(as(x, number)) :- p(x).",
        "4607182418800017408"),
    "precedence": (NUMBERS + "r(-2 ^ 2). r(2 ^ 3 ^ 2). r(1 + 2 * 3 bshl 1 bor 1). r(9 - 3 - 1).",
        "-4|15|5|512"),
    "address": (NUMBERS + "r(192.168.1.1).", "-1062731519"),
    "overflow": (FLOATS + ".decl p(x:float) p(10.0 ^ 200.0). r(x * x) :- p(x).", "inf"),
    "nan": (FLOATS + ".decl p(x:float) p(0). r(x / x + 1) :- p(x).", "-nan"),
    "sum overflows": (FLOATS + ".decl p(x:float) p(10.0 ^ 308.0). p(1.5 * 10.0 ^ 308.0).\n"
        "r(s) :- s = sum x : p(x).", "inf"),
    "sum of nan": (FLOATS + '.decl p(x:float) p(1). p(to_float("nan")). r(sum x : p(x)).', "nan"),
    "nan differs": (NUMBERS + '.decl p(x:float) p(to_float("nan")).\n'
        "r(1) :- p(x), x != x + 1.", "1"),
    "nan has no order": (NUMBERS + ".decl p(x:float) p(0).\n"
        "r(1) :- p(x), x / x > 1 ; p(x), x / x <= 1. r(2) :- p(x), x < 1.", "2"),
    "ord": (SYMBOLS + '.decl p(x:symbol) p("z"). p("a"). p("m").\n'
        'r(x) :- p(x), ord(x) = min ord(y) : p(y).', "z"),
    "ord of new symbols": (NUMBERS + '.decl p(x:symbol) p("a"). p("b").\n'
        '.decl o(x:number) o(ord(cat(x, y))) :- p(x), p(y). o(ord("ab")). r(count : o(_)).', "4"),
    "as symbol": (SYMBOLS + '.decl p(x:number) p(ord("a")). r(as(x, symbol)) :- p(x).', "a"),
    "autoinc": (PAIRS + EDGES + "r(x, autoinc()) :- e(x, _, _).", "1\t0|1\t1|2\t2|2\t3|3\t4"),
    "one counter": (NUMBERS + EDGES +
        "r(autoinc()) :- e(1, y, _), y > 0. r(autoinc()) :- e(x, _, _), x > 2.",
        "0|1|2"),
    "cut character": (NUMBERS + 'r(strlen(cat(substr("é", 0, 1), "x"))).', "2"),
    "rejoined character": (SYMBOLS + 'r(cat(substr("é", 0, 1), substr("é", 1, 1))). r("é").', "é"),
}  # fmt: skip

SHORTEST = PAIRS + EDGES + "r(1, 0). r(y, d + w) :- r(x, d), e(x, y, w).\n"
DISTANCES = "1\t0|2\t2|3\t1|4\t4"
RETENTION = {
    "least": (SHORTEST + "r(x, a) <= r(x, b) :- b < a.", DISTANCES),
    "least, in general": (SHORTEST + "r(x, a) <= r(y, b) :- x = y, b <= a.", DISTANCES),
    "not monotone": (PAIRS + "r(1, 9). r(1, d - 1) :- r(1, d), d > 5.\n"
        "r(x, a) <= r(x, b) :- a > b.", "1\t5"),
    "greatest": (PAIRS + "r(1, 1). r(1, 3). r(2, 2). r(x, a) <= r(x, b) :- a < b.", "1\t3|2\t2"),
    "of nothing": (NUMBERS + "r(a) <= r(b) :- a < b.", ""),
    "frontier": (PAIRS + "r(1, 5). r(2, 6). r(3, 2). r(3, 3). r(5, 1).\n"
        "r(a, b) <= r(c, d) :- c <= a, d <= b.", "1\t5|3\t2|5\t1"),
    "ties stay": (PAIRS + "r(1, 1). r(2, 1). r(3, 2). r(_, a) <= r(_, b) :- b < a.", "1\t1|2\t1"),
    "read later": (SHORTEST.replace("r(", "d(") + "d(x, a) <= d(y, b) :- x = y, b < a.\n" +
        NUMBERS + "r(x) :- e(x, _, _), !d(x, 0).", "2|3"),
    "mutual": (NUMBERS + ".decl s(x:number) r(0). s(x + 1) :- r(x), x < 4. r(x) :- s(x).\n"
        "r(a) <= r(b) :- a < b.", "4"),
    "choice": (EDGES + ".decl r(x:number, y:number) choice-domain y\n"
        "r(0, 1). r(x, y) :- r(_, x), e(x, y, _).", "0\t1|1\t2|1\t3|2\t4"),
    "two domains": (".decl r(x:number, y:number) choice-domain x, y .decl n(x:number)\n"
        "n(1). n(2). n(3). r(x, y) :- n(x), n(y).", "1\t1|2\t2|3\t3"),
    "joint domain": (EDGES + ".decl r(x:number, y:number, z:number) choice-domain (x, y)\n"
        "r(x, 0, y) :- e(x, y, _).", "1\t0\t2|2\t0\t1|3\t0\t2"),
    "choice of facts": (".decl r(x:number, y:number) choice-domain x r(1, 2). r(1, 3).", "1\t2"),
    "limit of facts": (NUMBERS + ".limitsize r(n=3) r(0). r(1).", "0|1"),
    "earlier rules choose first": (EDGES + ".decl r(x:number, y:number) choice-domain x\n"
        "r(3, 9). r(x, 7) :- e(x, 4, _). r(x, 5) :- e(x, _, _). r(y, 0) :- e(_, y, _).",
        "1\t5|2\t7|3\t9|4\t0"),
    "limit": (NUMBERS + ".limitsize r(n=3) r(0). r(x + 1) :- r(x).", "0|1|2"),
    "limit ends a round": (NUMBERS + ".limitsize r(n=4) r(1). r(2 * x), r(2 * x + 1) :- r(x).",
        "1|2|3|4|5|6|7"),
}  # fmt: skip

CASES = PREPROCESSOR | COMPONENTS | RECORDS | NUMERIC | RETENTION


OURS_ALONE = ("in aggregate", "one counter", "sum of nan")
"""Soufflé crashes on the first, merges matches in the second, and loses the row of the third."""


def rows(folder, run, name, *flags):
    run(CASES[name][0] + "\n.output r\n", *flags)
    return "|".join(sorted(folder.read("r.csv").splitlines()))


@pytest.mark.parametrize("name", CASES)
def test_rows(folder, name):
    assert rows(folder, folder.output, name, "--engine", "native") == CASES[name][1]


@pytest.mark.parametrize("name", NUMERIC | RETENTION | RECORDS)
def test_rows_with_the_default_engine(folder, name):
    assert rows(folder, folder.output, name) == CASES[name][1]


@pytest.mark.parametrize("name", [name for name in CASES if name not in OURS_ALONE])
def test_souffle_agrees(folder, name):
    assert rows(folder, folder.peer_output, name) == CASES[name][1]


@pytest.mark.parametrize(("name", "iterates"), [("least", False), ("least, in general", True)])
def test_subsumption_is_an_aggregate_where_it_can_be(folder, name, iterates):
    plan = folder.output(CASES[name][0] + "\n.output r", "--explain")
    assert ("iteration of" in plan, "γ group, min" in plan) == (iterates, not iterates)


def test_a_failure_in_an_early_round_is_an_error(folder):
    text = NUMBERS + ".output r .limitsize r(n=9) r(0). r(x + 1) :- r(x). r(6 / (x - 1)) :- r(x)."
    assert "division by zero" in folder.error(text)
