"""Statistics steer the work and never the answer. The programs' bodies are shuffled as well."""

from random import Random

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deductdb
from deductdb.cost import cardinality
from deductdb.cost.statistics import Distribution, Statistics
from deductdb.execution.native import adaptive, measuring
from tests.reference.checking import assert_agrees, examples, sqlite_file
from tests.reference.generator import AROUND_CLOSURES, AROUND_FAILURES, programs


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("statistics") / "tables.db"


def mislead(patch, seed):
    """All statistics become random, and the executor reconsiders an order at every chance."""
    rng = Random(seed)

    def invented(arity):
        rows = 10 ** rng.uniform(0, 7)
        columns = tuple(Distribution.uniform(rows ** rng.random()) for _ in range(arity))
        return Statistics(rows, columns, {place for place in range(arity) if rng.random() < 0.3})

    patch.setattr(cardinality, "table_statistics", lambda table, _: invented(len(table.columns)))
    patch.setattr(cardinality, "_of_facts", lambda definition: invented(definition.arity))
    real = measuring.RelationProfiler._statistics
    patch.setattr(
        measuring.RelationProfiler,
        "_statistics",
        lambda self, scan: invented(len(real(self, scan).columns)),
    )
    for name in ("PLANNING_STEPS", "_TOLERATED_ERROR", "_CLEAR_GAIN", "_LEAST_GAIN"):
        patch.setattr(adaptive, name, 0)
    patch.setattr(adaptive, "LEAST_BUDGET", 1)
    patch.setattr(adaptive, "_DEAREST_TRIED", 1e30)
    patch.setenv("DEDUCTDB_STEPS_ALONE", "0")


def check(path, program, seed):
    with pytest.MonkeyPatch.context() as patch:
        mislead(patch, seed)
        engines = [{"engine": "native"}, {"engine": "native", "magic": False}, {"engine": "sql"}]
        assert_agrees(program, sqlite_file(program, path), engines)


@examples(40)
@given(program=programs(), seed=st.integers(0, 999))
def test_any_program(path, program, seed):
    check(path, program, seed)


@examples(15)
@given(
    program=programs(shapes=AROUND_FAILURES) | programs(shapes=AROUND_CLOSURES),
    seed=st.integers(0, 999),
)
def test_failures_and_closures(path, program, seed):
    check(path, program, seed)


def strides(graph):
    """Pairs that two edges lead between."""
    return networkx.DiGraph((a, c) for a, b in graph.edges for c in graph[b])


def by_strides(graph):
    return set(networkx.transitive_closure(strides(graph)).edges)


def stride_distances(graph):
    lengths = dict(networkx.all_pairs_shortest_path_length(strides(graph)))
    return {(a, b, n) for a in lengths if strides(graph)[a] for b, n in lengths[a].items()}


def walks_of_three(graph):
    counts = {a: sum(len(graph[c]) for b in graph[a] for c in graph[b]) for a in graph}
    return {(a, count) for a, count in counts.items() if count}


FIRST = "p(A,C) :- e(A,B), e(B,C)."
RULES = {
    "by page": (FIRST, "p(A,D)", ["p(A,B)", "e(B,C)", "e(C,D)"], "p(A,B)", by_strides),
    "non-linear": (FIRST, "p(A,C)", ["p(A,B)", "p(B,C)", "e(A,_)", "e(_,C)"], "p(A,B)", by_strides),
    "wide": (
        "w(A,C,0) :- e(A,B), e(B,C). p(A,B) :- w(A,B,_).",
        "w(A,C,N)",
        ["w(A,B,N)", "w(B,C,N)", "e(B,X)", "e(X,_)"],
        "p(A,B)",
        by_strides,
    ),
    "min": (
        "d(A,A,min(0)) :- e(A,B), e(B,_).",
        "d(A,D,min(N + 1))",
        ["d(A,B,N)", "e(B,C)", "e(C,D)", "e(B,X)", "X <= C"],
        "d(A,B,N)",
        stride_distances,
    ),
    "count": ("", "n(A,count())", ["e(A,B)", "e(B,C)", "e(C,D)"], "n(A,N)", walks_of_three),
}


@pytest.mark.parametrize("name", RULES)
def test_rules_that_are_stopped_and_reordered(name, monkeypatch):
    others, head, body, query, solve = RULES[name]
    rng = Random(name)
    edges = {(3 * int(70 * rng.random() ** 2), 3 * rng.randrange(70)) for _ in range(260)}
    expected = solve(networkx.DiGraph(edges))
    # Helper relations would leave each rule two atoms, and no choice.
    monkeypatch.setattr("deductdb.rewrite.push_projections._MOST_TRIED", 0)
    midway = 0
    for seed in range(4):
        with monkeypatch.context() as patch:
            mislead(patch, seed)
            with deductdb.connect(engine="native", threads=1 + seed % 2, closure="off") as db:
                db.register("e", sorted(edges))
                db.execute(f"{others} {head} :- {', '.join(rng.sample(body, len(body)))}.")
                result = db.query(query, stats=True)
                assert (len(result), set(result)) == (len(expected), expected)
        steps = [step for step in result.stats.steps if name == "count" or len(step.new_rows) > 1]
        midway += sum(each.after_steps > 0 for step in steps for each in step.reorderings)
    assert midway
