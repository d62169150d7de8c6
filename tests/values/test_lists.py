"""The functions of lists and records: machine code against their definitions in Python."""

import contextlib
import json
import pickle
import random

import pytest

import deductdb
from deductdb.execution.native.callbacks import PythonCallbacks
from deductdb.execution.native.context import ExecutionContext
from deductdb.syntax.tree import Assignment, Atom, Clause, Condition, Head, Program
from deductdb.values.compare import sort_key
from deductdb.values.convert import to_value
from deductdb.values.expressions import CONS, INDEX, LIST, PACKED, RECORD, Call, Constant, Variable
from deductdb.values.functions import FUNCTIONS, LIST_FUNCTIONS
from deductdb.values.kinds import MAX_INT, MAX_JSON_DEPTH, MIN_INT, Failure
from deductdb.values.nested import Record

LONG = tuple(range(300))

# Rows of arguments, each followed by the result.
SAMPLES = {
    LIST: [(1, 2.0, [1, 2]), (None, "a", [None, "a"]), ([], {}, [[], {}])],
    PACKED: [(1, "a", [1, "a"])],
    RECORD: [("b", 1.0, "a", None, {"a": None, "b": 1})],
    CONS: [(1, 2, [3], [1, 2, 3]), (1, 2, None, None), (0, 1, LONG[2:], LONG)],
    INDEX: [
        ([5, 6], 1, 5), ([5, 6], -1, 6), ([5, 6], 2.0, 6), ([5, 6], 0, None), ([5, 6], 3, None),
        ([5, 6], -3, None), ([5, 6], "a", None), ([5], MIN_INT, None), (LONG, 299, 298),
        ({"a": 1, "b": 2}, "b", 2), ({"a": 1}, "c", None), ({"a": 1}, 1, None), (None, 1, None),
    ],
    "in": [(1.0, [2, 1], 1), (3, [1], 0), (None, [None], 0), (1, None, 0), (299, LONG, 1)],
    "append": [([], None, [None]), ([1], [2], [1, [2]]), (None, 1, None), (LONG[:-1], 299, LONG)],
    "concat": [
        ([1], [2], [1, 2]), ([1], None, None), *((LONG[:n], LONG[n:], LONG) for n in (3, 99, 298)),
    ],
    "reverse": [([], []), (LONG, LONG[::-1]), (None, None)],
    "length": [([], 0), (LONG, 300), ({"a": 1}, 1), (None, None)],
    "split": [
        ("a,,b,", ",", ["a", "", "b", ""]), ("", ",", [""]), ("aaa", "aa", ["", "a"]),
        ("né", "", ["n", "é"]), ("", "", []), (None, ",", None),
    ],
    "join": [(["a", None, -1, 2.5], "-", "a--1-2.5"), ([], ",", ""), (["a"], None, None)],
    "parse_json": [
        (' {"b": [true, false, null], "a": 1, "a": -2.0e0} ', {"a": -2, "b": [1, 0, None]}),
        (r'"\u00e9\ud83d\ude00\n\/"', "é😀\n/"), ("[-9223372036854775808]", [MIN_INT]),
        ("9223372036854775808", 2.0**63), ("0.1", 0.1),
        ("-1e999", float("-inf")), ("null", None), (None, None),
    ],
    "to_json": [
        ({"b": [1, None], "a": 'é"\x1f\n'}, '{"a":"é\\"\\u001f\\n","b":[1,null]}'),
        (2.0, "2"), (-0.025, "-0.025"), (None, None),
    ],
    "element_count": [([1, 2], 2), (None, 0)],
    "entry_count": [([1, 2], 2), ({"a": 1}, 1), (None, 0)],
    "key_at": [([7], 0, 1), ({"b": 1, "a": 2}, 1, "b"), ([7], 1, None), (5, 0, None)],
    "value_at": [([7], 0, 7), ({"b": 1, "a": 2}, 1, 1), ([7], 1, None), ("a", 0, None)],
    "plain_at": [([7], 0, 7)],
    "place_of_key": [([7], 1, 0), ([7], -1, None), ({"b": 1, "a": 2}, "b", 1), (5, 1, None)],
    "without_first": [([1], []), ([], None), (LONG, LONG[1:]), ({"a": 1}, None)],
    "list_length": [([1], 1), ({"a": 1}, None), ("a", None)],
    "same": [(None, None, 1), (1, 1.0, 1), ([1], [2], 0)],
}  # fmt: skip

NOT_JSON = [
    "", "[1,]", "[,1]", "{,}", '{"a"}', '{"a":1,}', "{a:1}", "01", "1.", ".5", "1e", "-", "+1",
    "nul", "NaN", "Infinity", "[1] 2", '"a', '"\n"', r'"\x"', r'"\ud800"', r'"\udc00"', r'"\u12"',
    "[1]\0", "'a'", "[" * 100_000, "[" * (MAX_JSON_DEPTH + 1) + "]" * (MAX_JSON_DEPTH + 1),
]  # fmt: skip


def natively(name, rows):
    """The function of each row of arguments, by the row's number, without the rows that fail."""
    key, *columns = (Variable(f"A{index}") for index in range(len(rows[0]) + 1))
    facts = [
        Clause(Head("arguments", tuple(map(Constant, (number, *row)))), ())
        for number, row in enumerate(rows)
    ]
    call, result = Call(name, tuple(columns)), Variable("R")
    body = (
        Atom("arguments", (key, *columns)),
        Assignment(result, Call("attempt", (call,))),
        Condition(Call("not", (Call("fails", (call,)),))),
    )
    with deductdb.connect(engine="native") as db:
        db.add(Program((*facts, Clause(Head("q", (key, result)), body))))
        return dict(db.query("q(K, R)"))


@pytest.fixture
def no_python(monkeypatch):
    def refuse(*_):
        raise AssertionError("machine code called Python for a row")

    monkeypatch.setattr(PythonCallbacks, "_apply", refuse)


@pytest.mark.parametrize("name", [*LIST_FUNCTIONS, "concat", "length"])
def test_a_function_gives_its_samples_in_python_and_in_machine_code(name, no_python):
    samples = [tuple(map(to_value, row)) for row in SAMPLES[name]]
    expected = [repr(row[-1]) for row in samples]
    assert [repr(FUNCTIONS[name].apply(*row[:-1])) for row in samples] == expected
    found = natively(name, [row[:-1] for row in samples])
    assert [repr(found[number]) for number in range(len(samples))] == expected


def random_value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 4:
        return [random_value(rng, depth + 1) for _ in range(rng.choice([0, 1, 2, 3, 18]))]
    if kind == 5:
        return {
            rng.choice("abcdefghijké"): random_value(rng, depth + 1)
            for _ in range(rng.choice([0, 2, 20]))
        }
    numbers = [rng.random(), round(rng.uniform(-999, 999), rng.randrange(13)), 1e-5, 1e22]
    return [
        None,
        rng.choice([0, 1, -7, MAX_INT]),
        rng.choice(numbers),
        rng.choice(["", "a", 'é"\t\x01']),
    ][kind]


@pytest.mark.parametrize(
    "name", sorted({*LIST_FUNCTIONS, "concat", "<", "=", "least", "+"} - {RECORD})
)
def test_machine_code_agrees_with_python_on_values_of_every_kind(name):
    rng, function = random.Random(name), FUNCTIONS[name]
    width = function.arity[1] or 2
    rows = [[to_value(random_value(rng, 1)) for _ in range(width)] for _ in range(200)]
    expected = {}
    for number, row in enumerate(rows):
        with contextlib.suppress(Failure):
            expected[number] = function.apply(*row)
    assert natively(name, rows) == expected


def test_json_comes_back_as_it_was_written(no_python):
    rng = random.Random(1)
    values = [random_value(rng) for _ in range(200)]
    texts = [(json.dumps(each, indent=rng.choice([None, 1])),) for each in values]
    assert natively("parse_json", texts) == dict(enumerate(map(to_value, values)))


def test_text_that_is_not_json_fails():
    deepest = "[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH
    assert list(natively("parse_json", [(text,) for text in [deepest, *NOT_JSON]])) == [0]
    assert FUNCTIONS["to_json"].apply(FUNCTIONS["parse_json"].apply(deepest)) == deepest


def test_long_lists_sort_by_their_first_difference():
    rng = random.Random(2)
    lists = [
        tuple(
            int(rng.random() < 0.01) for _ in range(rng.choice([15, 16, 17, 31, 33, 256, 257, 600]))
        )
        for _ in range(400)
    ]
    pairs = list(zip(lists[::2], lists[1::2], strict=True))
    assert natively("<", pairs) == {at: int(one < other) for at, (one, other) in enumerate(pairs)}


def test_the_order_of_kinds():
    ordered = to_value(
        [None, 5, "a", b"", [], [None], [1], [1, 0], ["a"], [[]], {}, {"a": 1}, {"b": 0}]
    )
    assert sorted(set(ordered), key=sort_key) == list(ordered)
    pairs = list(zip(ordered[1:], ordered[2:], strict=False))
    assert set(natively("<", pairs).values()) == {1}


def test_a_list_is_one_value_however_it_was_built(no_python):
    with deductdb.connect(engine="native") as db:
        db.execute("""
            up(0, []).    up(N + 1, append(L, N)) :- up(N, L), N < 5000.
            down(5000, []).    down(N - 1, [N - 1 | L]) :- down(N, L), N > 0.
            rest(L) :- up(5000, L).    rest(T) :- rest([_ | T]).
            both(count()) :- rest(L), down(_, L), L = reverse(reverse(L)).
        """)
        assert list(db.query("both(N)")) == [(5001,)]
        assert list(db.query("up(5000, L), down(0, L)")) == [(tuple(range(5000)),)]


def test_threads_build_the_same_lists(monkeypatch):
    monkeypatch.setenv("DEDUCTDB_STEPS_ALONE", "0")
    with deductdb.connect(engine="native", threads=4) as db:
        db.insert("n", [(each,) for each in range(300)])
        db.execute("""
            pair([X, Y], [Y, [X]]) :- n(X), n(Y).
            single(append([Y], X)) :- n(X), n(Y).
            back(count()) :- pair([X, Y], [Y, [X]]), single([X, Y]).
        """)
        assert list(db.query("back(N)")) == [(90_000,)]


def test_a_deeply_nested_value_overflows_no_stack():
    with deductdb.connect(engine="native") as db:
        db.execute("d(0, []). d(N + 1, [{in: L}]) :- d(N, L), N < 5000.")
        [(deep, less)] = db.query("d(5000, A), d(4999, B), B < A")
        [(again,)] = db.query("d(5000, A)")
        assert deep == again == pickle.loads(pickle.dumps(deep)) != less
        assert len({deep, again, less}) == 2
        assert repr(deep) == "({'in': " * 5000 + "()" + "},)" * 5000
        assert list(db.query("d(N, L), N > 0", L=deep)) == [(5000, deep)]


def test_python_values_go_in_and_come_out():
    with deductdb.connect() as db:
        [(value,)] = db.query("_V = _P, V = _V", _P={"b": [1, (2.0, True)], "a": {3, 1}})
        assert isinstance(value, Record)
        assert value == {"a": (1, 3), "b": (1, (2, 1))}
        with pytest.raises(TypeError):
            value["a"] = 1
        cycle = []
        cycle.append(cycle)
        with pytest.raises(deductdb.Error, match="holds itself"):
            db.query("X = P", P=cycle)
        with pytest.raises(deductdb.Error, match="named by text"):
            db.query("X = P", P={1: 2})


@pytest.mark.parametrize("grown", ["[0 | T]", "[T, T]", "{next: T}"])
def test_a_value_that_grows_for_ever_meets_the_limit_on_work(grown):
    with deductdb.connect(max_work=10**6) as db:
        db.execute(f"l([]). l({grown}) :- l(T).")
        with pytest.raises(deductdb.LimitError, match="limit"):
            db.query("l(X)")


@pytest.mark.parametrize(
    "body",
    [
        "r([X, Y]), r([Y, _])",
        "r([X, Y]), n(Y)",
        "n(X), not r([_, X])",
        "n(X), 1 = count { r([_, X]) }",
    ],
)
def test_a_join_through_a_pattern_does_not_try_every_pair(body, monkeypatch):
    steps = []
    stop = ExecutionContext.stop_helpers
    monkeypatch.setattr(
        ExecutionContext, "stop_helpers", lambda self: (steps.append(self.steps()), stop(self))
    )
    with deductdb.connect(threads=1) as db:
        db.register("n", [(each,) for each in range(3000)])
        db.execute(f"r([X, X + 1]) :- n(X). k(count()) :- {body}.")
        assert list(db.query("k(N)")) == [(1 if "not" in body else 2999,)]
    assert 3000 < max(steps) < 3000 * 200


def test_a_proof_of_an_element_of_a_written_list():
    with deductdb.connect() as db:
        assert "2 in [1, 2]" in str(db.why("X in [1, 2], X > 1"))
