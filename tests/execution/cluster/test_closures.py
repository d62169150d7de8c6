"""TCPO against ITC."""

import re
from collections import Counter
from random import Random

import pytest

import deductdb
from deductdb.execution.cluster.holdings import WorkerRelations
from tests.execution.cluster.conftest import CLOSURE

pytestmark = pytest.mark.usefixtures("simulated")
FORMS = pytest.mark.parametrize("closure", ["tcpo", "auto"], ids=["partitioned", "copied"])


def random_edges(nodes, count, skew=1):
    rng = Random(count)
    return [
        (nodes[int(len(nodes) * rng.random() ** skew)], rng.choice(nodes)) for _ in range(count)
    ]


GRAPHS = {
    "empty": [],
    "ring": [(n, (n + 1) % 7) for n in range(7)],
    "cyclic": random_edges(range(150), 400),
    "skewed": random_edges(range(-1000, 1000), 700, skew=4),
    "text": random_edges([f"né{n}" for n in range(100)] + ["", "1", "01"], 300),
    "nulls": random_edges([None, None, None, *range(20), "a", b"a", 2**63 - 1], 45),
    "equal numbers": random_edges([*range(30), *map(float, range(30)), -0.0, 0.5, "1"], 50),
}


def ask(edges, query="path(X, Y)", rules="", parameters=None, **options):
    with deductdb.connect(**options) as db:
        db.register("edge", edges, columns=["source", "target"])
        db.register("kind", [(n, n % 3) for n in (*range(150), 7, 7)])
        db.execute(CLOSURE + rules)
        return db.query(query, stats=True, **parameters or {})


@pytest.fixture
def fetched(monkeypatch):
    """The size of each relation that comes to the client."""
    sizes, batches = [], WorkerRelations.batches

    def counted(self, name):
        sizes.append(sum(self.sizes(name)))
        return batches(self, name)

    monkeypatch.setattr(WorkerRelations, "batches", counted)
    return sizes


@FORMS
def test_numbers_keep_their_kinds(closure):
    result = ask([(1, 2.0), (2, 3), (4, 2)], cluster=2, closure=closure)
    assert sorted(map(repr, result)) == ["(1, 2.0)", "(1, 3)", "(2, 3)", "(4, 2)", "(4, 3)"]


@pytest.mark.parametrize(
    "rule",
    [
        "r(count()) :- path(_, _).",
        "r(X) :- path(X, X).",
        "r(Y) :- path(X, Y), X + Y > 280.",
        "r(Y) :- path(5, Y).",
        "r(count(X), min(X), max(Y), count_distinct(X)) :- path(X, Y), X < Y.",
        "r(Y, count(X)) :- path(X, Y).",
        "r(X, sum(Y), avg(Y)) :- path(X, Y).",
        "r(sum(Y), count_distinct(Y)) :- path(_, Y).",
        "r(K, count()) :- path(_, Y), kind(Y, K).",
        "r(count()) :- path(X, Y), not edge(X, Y).",
        "r(count()) :- path(_, Y), Y < 0.",
        "r(count()) :- path(_, _). r(count()) :- edge(_, _).",
        "s(X, Y) :- path(X, Y), X != Y. r(count()) :- s(_, _).",
    ],
)
def test_counts_and_filters_run_on_the_workers(fetched, rule):
    query = f"r({', '.join('ABCD'[: rule[rule.rindex('r(') :].split(':-')[0].count(',') + 1])})"
    expected = Counter(ask(GRAPHS["cyclic"], query, rule, closure="itc"))
    result = ask(GRAPHS["cyclic"], query, rule, cluster=2, magic=False)
    assert Counter(result) == expected and "TCPO on 2 sites" in "".join(result.stats.notes)
    assert sum(fetched) == len(result)


@pytest.mark.parametrize(
    "rules",
    [
        "r(X, Y) :- path(X, Y), not path(Y, X).",
        "r(X, Y) :- kind(X, _), kind(Y, 1), not path(X, Y).",
        "r(X, X) :- kind(X, 0). r(X, Z) :- r(X, Y), path(Y, Z), Z < Y.",
        "r(X, Y) :- path(X, Y) per X order by Y desc limit 2.",
        "r(Y, rank()) :- path(X, Y) order by X limit 9.",
        "r(arg_max(X, Y), median(Y)) :- path(X, Y).",
        "r(Y, arg_min(X, X mod 5)) :- path(X, Y).",
        "s(Y, X) :- path(X, Y), X < Y. r(X, Y) :- s(X, Y). r(X, Z) :- r(X, Y), s(Y, Z).",
        "r(X, sum(Y)) :- kind(X, Y). r(X, sum(T)) :- path(X, Y), Y < X, Y < 9, r(Y, T).",
    ],
)
def test_the_rest_runs_around_it(rules):
    edges = random_edges(range(40), 60)
    expected = Counter(ask(edges, "r(X, Y)", rules, closure="itc"))
    assert expected and Counter(ask(edges, "r(X, Y)", rules, cluster=2)) == expected


def test_a_failure_on_a_worker_is_the_usual_error():
    with pytest.raises(deductdb.EvaluationError, match=r"(?s)in r: .*zero.*Y = 0.*\^"):
        ask(GRAPHS["ring"], "r(X, Z)", "r(X, Z) :- path(X, Y), Z = X / Y.", cluster=2)
    with pytest.raises(deductdb.EvaluationError, match="in r: text where a number is needed"):
        ask(GRAPHS["text"], "r(X, Z)", "r(X, sum(Y)) :- path(X, Y).", cluster=2)


def test_parameters_reach_the_workers():
    result = ask([(1, 2), (2, 3)], parameters={"Y": 3}, cluster=2, closure="tcpo")
    assert {row[0] for row in result} == {1, 2}


def test_stats_show_the_exchange_and_the_shares():
    result = ask(GRAPHS["cyclic"], cluster=2, closure="tcpo")
    notes = "\n".join(result.stats.notes).replace(",", "")
    assert re.search(r"round 1: [1-9]\d* tuples and [1-9]\d* bytes sent", notes)
    shares = [int(rows) for rows in re.findall(r"site \d .*: (\d+) rows", notes)]
    assert sum(shares) == len(result) and min(shares) > len(result) / 3
    local = ask(GRAPHS["cyclic"], closure="itc")
    assert result.stats.steps[0].new_rows == local.stats.steps[0].new_rows


@pytest.mark.parametrize(("closure", "form"), [("auto", "copied"), ("tcpo", "partitioned")])
def test_explain_names_the_form_and_starts_no_worker(closure, form, monkeypatch):
    monkeypatch.delattr("deductdb.execution.cluster.connection.ClusterConnection")
    with deductdb.connect(cluster=2, closure=closure) as db:
        db.execute(f"edge(1, 2). {CLOSURE}")
        assert re.search(f"TCPO with .*{form}", str(db.explain("path(X, Y)")))


@pytest.mark.parametrize("partitions", [2, 1, 4])
def test_tcpo_equals_itc(partitions):
    for name, edges in GRAPHS.items():
        expected = Counter(ask(edges, closure="itc"))
        for closure in ("tcpo", "auto") if partitions > 1 else ("tcpo",):
            result = ask(edges, cluster=partitions, closure=closure)
            assert Counter(result) == expected, (name, closure)
            assert f"TCPO on {partitions} site" in "".join(result.stats.notes)


@FORMS
def test_lists_and_records_are_nodes_and_parameters(closure):
    nodes = [*([n, [n % 3]] for n in range(30)), *({"n": n} for n in range(30)), list(range(40))]
    edges, query = random_edges(nodes, 90), "path(X, Y), X in _Some, Z = [X, Y]"
    given = {"parameters": {"_Some": nodes[::2]}}
    found = ask(edges, query, **given, cluster=2, closure=closure, magic=False)
    assert found.stats.executor == "cluster"
    assert set(found) == set(ask(edges, query, **given)) != set()
