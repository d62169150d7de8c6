"""Tuples derived and time for each way to run a recursion, with answers compared."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from random import Random
from typing import Any

import networkx

from benchmarks.measure import agreed, hardware, import_engine, print_table

Rows = Sequence[tuple[int, ...]]

CLOSURE = "path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
SHORTEST = """
far(X, Y, min(D)) :- road(X, Y, D).
far(X, Z, min(A + B)) :- road(X, Y, A), far(Y, Z, B).
"""
DISTANCES = "far(0, 0). far(Y, min(D + W)) :- far(X, D), road(X, Y, W)."
ROUTES = """
route(0, 0, [0]).
route(Y, min(D + W), arg_min(append(P, Y), D + W)) :- route(X, D, P), road(X, Y, W).
"""
CRITICAL_PATH = "done(0, 0). done(Y, max(D + W)) :- done(X, D), task(X, Y, W)."
COMPONENTS = """
link(X, Y) :- edge(X, Y) ; edge(Y, X).
label(X, min(X)) :- link(X, _).
label(Y, min(L)) :- label(X, L), link(X, Y).
"""
ROLL_UP = """
cost(P, sum(C)) :- price(P, C).
cost(P, sum(Q * Each)) :- uses(P, S, Q), cost(S, Each).
"""
ALGORITHMS = {
    "naive": {"strategy": "naive"},
    "semi-naive": {"strategy": "seminaive"},
    "ITC": {"closure": "itc"},
    "TCCR": {"closure": "tccr"},
    "default": {},
}


@dataclass(frozen=True)
class Problem:
    name: str
    rules: str
    query: str
    tables: Mapping[str, Rows]
    peer: Callable[..., Iterable[tuple[int, ...]]]
    """Solves it with networkx, given the tables."""
    compared: Callable[[Iterable[Any]], Iterable[tuple[int, ...]]] = iter
    """Turns rows into what all right answers have in common. It is not timed."""


@dataclass(frozen=True)
class Run:
    seconds: float
    answer: tuple[int, int]
    """The number of rows, and a checksum of them."""
    derived: int | None = None


def pairs(rng: Random, nodes: int, count: int) -> Rows:
    return sorted({(rng.randrange(nodes), rng.randrange(nodes)) for _ in range(count)})


def closure(edge: Rows) -> Iterator[tuple[int, ...]]:
    graph = networkx.DiGraph(edge)
    for node in graph:
        below = networkx.descendants(graph, node)
        yield from ((node, other) for other in below)
        if any(other == node or other in below for other in graph.predecessors(node)):
            yield node, node


def distances(road: Rows, source: int | None = None) -> Iterator[tuple[int, ...]]:
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from(road)
    for start in graph if source is None else [source]:
        lengths = networkx.single_source_dijkstra_path_length(graph, start)
        found = ((end, length) for end, length in lengths.items() if end != start)
        yield from ((start, *row) for row in found) if source is None else found


def routes(road: Rows) -> Iterator[tuple[Any, ...]]:
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from(road)
    lengths, paths = networkx.single_source_dijkstra(graph, 0)
    return ((end, length, paths[end]) for end, length in lengths.items())


def retraced(road: Rows, rows: Iterable[Any]) -> Iterator[tuple[int, ...]]:
    """Equally short routes may differ, so each is given by its ends and the sum of its roads."""
    weights = {(start, end): weight for start, end, weight in road}
    for end, length, path in rows:
        yield end, length, path[0], path[-1], sum(weights[step] for step in pairwise(path))


def finishing_times(task: Rows) -> Iterable[tuple[int, ...]]:
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from(task)
    done = {0: 0}
    for node in networkx.topological_sort(graph):
        for _, later, days in graph.out_edges(node, data="weight"):
            done[later] = max(done.get(later, 0), done[node] + days)
    return done.items()


def components(edge: Rows) -> Iterator[tuple[int, ...]]:
    for component in networkx.connected_components(networkx.Graph(edge)):
        least = min(component)
        yield from ((node, least) for node in component)


def costs(uses: Rows, price: Sequence[tuple[int, int]]) -> Iterable[tuple[int, ...]]:
    graph = networkx.DiGraph()
    graph.add_weighted_edges_from((piece, whole, count) for whole, piece, count in uses)
    cost = dict(price)
    for part in networkx.topological_sort(graph):
        for _, whole, count in graph.out_edges(part, data="weight"):
            cost[whole] = cost.get(whole, 0) + count * cost[part]
    return cost.items()


def closure_problems(rng: Random, scale: float) -> Iterator[Problem]:
    chain, tree, side, nodes = (int(size * scale) for size in (500, 50_000, 30, 1000))
    cells = range(side * side)
    graphs = {
        "chain": [(n, n + 1) for n in range(chain)],
        "tree": [(n, rng.randrange(n)) for n in range(1, tree)],
        "grid": [(n, n + 1) for n in cells if (n + 1) % side]
        + [(n - side, n) for n in cells[side:]],
        "cyclic": pairs(rng, nodes, 3 * nodes),
    }
    for name, edges in graphs.items():
        yield Problem(name, CLOSURE, "path(X, Y)", {"edge": edges}, closure)


def aggregate_problems(rng: Random, scale: float) -> Iterator[Problem]:
    def roads(nodes: int) -> dict[str, Rows]:
        ends = {*pairs(rng, nodes, 4 * nodes), (0, 1), (0, 2), (0, 3)}
        return {"road": [(a, b, rng.randint(1, 100)) for a, b in sorted(ends)]}

    few, many, width = (int(size * scale) for size in (600, 100_000, 5000))
    yield Problem("shortest paths, all", SHORTEST, "far(X, Y, D), X != Y", roads(few), distances)
    one = partial(distances, source=0)
    yield Problem("shortest paths, one source", SHORTEST, "far(0, Y, D), Y != 0", roads(many), one)
    graph = {"edge": pairs(rng, 2 * many, 2 * many)}
    yield Problem("components", COMPONENTS, "label(X, L)", graph, components)
    parts = range(20 * width)
    layers = ((part, (part // width + 1) * width) for part in parts)
    uses = [
        (p, below + n, rng.randint(1, 2))
        for p, below in layers
        for n in rng.sample(range(width), 3)
    ]
    price = [(len(parts) + n, rng.randint(1, 9)) for n in range(width)]
    yield Problem("roll-up", ROLL_UP, "cost(P, C)", {"uses": uses, "price": price}, costs)
    network = roads(many)
    yield Problem("distances alone", DISTANCES, "far(Y, D), Y != 0", network, one)
    checked = partial(retraced, network["road"])
    yield Problem("routes with their paths", ROUTES, "route(Y, D, P)", network, routes, checked)
    tasks = [(n, n + step, rng.randint(1, 9)) for n in range(many) for step in (1, 2, 3)]
    yield Problem("critical path", CRITICAL_PATH, "done(X, D)", {"task": tasks}, finishing_times)


def digest(rows: Iterable[tuple[int, ...]]) -> tuple[int, int]:
    hashes = list(map(hash, rows))
    return len(hashes), sum(hashes)


def ours(problem: Problem, settings: argparse.Namespace, **options: Any) -> Run:
    """Planning, loading and compiling count. Tuples are counted in a run of their own."""

    def query(stats: bool) -> tuple[float, Any]:
        with import_engine().connect(engine=settings.engine, **options) as db:
            for name, rows in problem.tables.items():
                db.register(name, rows)
            db.execute(problem.rules)
            start = time.perf_counter()
            result = db.query(problem.query, stats=stats)
            return time.perf_counter() - start, result

    _, result = query(stats=True)
    seconds = statistics.median(query(stats=False)[0] for _ in range(settings.repeat))
    derived = sum(step.derived for step in result.stats.steps)
    return Run(seconds, digest(problem.compared(result)), derived)


def peer(problem: Problem) -> Run:
    start = time.perf_counter()
    rows = list(problem.peer(**problem.tables))
    return Run(time.perf_counter() - start, digest(problem.compared(rows)))


def compare(problem: Problem, runs: Mapping[str, Run]) -> list[list[object]]:
    runs = {**runs, "networkx": peer(problem)}
    rows, _ = agreed({f"{problem.name}, {name}": run.answer for name, run in runs.items()})
    theirs = runs["networkx"].seconds
    return [
        [problem.name, name, rows, run.derived, run.seconds, theirs / run.seconds]
        for name, run in runs.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recursion", description=__doc__)
    parser.add_argument("--engine", choices=["auto", "native", "sql"], default="native")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each graph")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--seed", type=int, default=1)
    settings = parser.parse_args()

    rng = Random(settings.seed)
    header = ["Problem", "Algorithm", "Rows", "Tuples derived", "Seconds", "Speed to networkx"]
    rows = []
    for problem in closure_problems(rng, settings.scale):
        runs = {name: ours(problem, settings, **options) for name, options in ALGORITHMS.items()}
        rows += compare(problem, runs)
    print_table("Transitive closure", header, rows)
    rows = []
    for problem in aggregate_problems(rng, settings.scale):
        rows += compare(problem, {"default": ours(problem, settings)})
    print_table("Aggregates in recursion", header, rows)
    print(f"{hardware()}. Engine: {settings.engine}. All answers agree.")


if __name__ == "__main__":
    main()
