"""What needs real worker processes: the transport, and answers that stay on the workers."""

from collections import Counter

import pytest

import deductdb
from deductdb.execution.cluster import backend
from tests.execution.cluster.conftest import CLOSURE, eventually
from tests.execution.cluster.test_closures import GRAPHS, ask, random_edges


@pytest.fixture
def client(cluster):
    cluster.resize(2)
    return cluster.client


@pytest.mark.parametrize("graph", ["cyclic", "text", "equal numbers"])
def test_rows_and_values_travel_between_workers(client, graph):
    rules = """
        walk(X, [X, Y]) :- edge(X, Y).
        same(X, Y) :- edge(P, X), edge(P, Y).
        same(X, Y) :- edge(A, X), same(A, B), same(B, C), edge(C, Y).
        r(W, count()) :- same(X, Y), walk(Y, W), not path(Y, X).
        r(Y, count()) :- path(_, Y).
    """
    result = ask(GRAPHS[graph], "r(W, N)", rules, cluster=client, closure="tcpo")
    assert Counter(result) == Counter(ask(GRAPHS[graph], "r(W, N)", rules))
    assert len(result) and result.stats.bytes_sent


def test_a_failure_on_a_worker_has_its_place(client):
    with pytest.raises(deductdb.EvaluationError, match=r"(?s)in r: text where a number.*sum.*\^"):
        ask(GRAPHS["text"], "r(X, Z)", "r(X, sum(Y)) :- path(X, Y).", cluster=client)


def test_a_large_answer_stays_on_the_workers_until_it_is_dropped(cluster, client):
    edges = random_edges(range(330), 3000)
    result = ask(edges, cluster=client, closure="tcpo")
    assert len(result) > backend.FEW_ROWS
    assert next(iter(result)) and cluster.partitions_held() == 2
    assert Counter(result) == Counter(ask(edges, closure="itc"))
    del result
    eventually(lambda: cluster.partitions_held() == 0)


@pytest.mark.parametrize("closure", ["tcpo", "auto"], ids=["partitioned", "copied"])
def test_the_debian_graph(client, shared, closure):
    with deductdb.connect(cluster=client, closure=closure) as db:
        db.load_file("edge", shared / "data/depends.csv.gz")
        db.execute(CLOSURE + "size(count()) :- path(_, _).")
        assert list(db.query("size(N)")) == [(3_453_579,)]
