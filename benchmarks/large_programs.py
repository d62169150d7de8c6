"""Programs of 100,000 inline facts and of 500 rules, against ones a tenth of the size."""

import argparse
from random import Random

from benchmarks.measure import (
    Measurement,
    agreed,
    cold_cache,
    hardware,
    import_engine,
    in_fresh_process,
    median,
    print_table,
    timed,
)

NODES = 2_000


def _facts(edges: list[tuple[int, int]]) -> list[str]:
    return [f"edge(n{source}, n{target})." for source, target in edges]


def many_facts(size: int) -> tuple[list[str], int]:
    """The clauses of a program, and the size of its `result`, which Python works out."""
    rng = Random(1)
    edges = [(rng.randrange(node), node) for node in range(1, size + 1)]
    below = {1}
    for parent, node in edges:
        if parent in below:
            below.add(node)
    return [*_facts(edges), "result(n1).", "result(Y) :- result(X), edge(X, Y)."], len(below)


def _graph() -> list[tuple[int, int]]:
    rng = Random(1)
    return [(node, rng.randrange(NODES)) for node in range(NODES) for _ in range(2)]


def many_strata(size: int) -> tuple[list[str], int]:
    """Each predicate takes a step from the one before, and negates the one before that."""
    edges = _graph()
    clauses = [*_facts(edges), "p0(n0).", "p1(n1)."]
    older, old = {0}, {1}
    for n in range(2, size // 2 + 2):
        clauses.append(f"p{n}(Y) :- p{n - 1}(X), edge(X, Y), not p{n - 2}(Y).")
        clauses.append(f"p{n}(X) :- edge(X, n{n}).")
        stepped = {y for x, y in edges if x in old} - older
        older, old = old, stepped | {x for x, y in edges if y == n}
    return [*clauses, f"result(X) :- p{size // 2 + 1}(X)."], len(old)


def one_recursion(size: int) -> tuple[list[str], int]:
    """A ring of predicates, each a step from the one before."""
    edges = _graph()
    rules = [f"p{(n + 1) % size}(Y) :- p{n}(X), edge(X, Y)." for n in range(size)]
    found, frontier = set(), {0}
    while not frontier <= found:
        found |= frontier
        for _ in range(size):
            frontier = {y for x, y in edges if x in frontier}
    return [*_facts(edges), "p0(n0).", *rules, "result(X) :- p0(X)."], len(found)


PROGRAMS = {
    "facts": (many_facts, 100_000),
    "rules in a chain of strata": (many_strata, 500),
    "rules in one recursion": (one_recursion, 500),
}


def answer(text: str, engine: str) -> int:
    deductdb = import_engine()
    with timed():
        db = deductdb.connect(engine=engine)
        db.execute(text)
        return len(db.query("result(X)"))


def first_run(text: str, engine: str) -> Measurement:
    with cold_cache():
        return in_fresh_process(answer, text, engine)


def seconds(program: tuple[list[str], int], engine: str, repeat: int) -> float:
    clauses, expected = program
    run = median(first_run("\n".join(clauses), engine) for _ in range(repeat))
    agreed({"Python": expected, engine: run.answer})
    return run.seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.large_programs", description=__doc__
    )
    parser.add_argument("--engines", nargs="+", default=["auto", "native", "sql"])
    parser.add_argument("--scale", type=float, default=1, help="0.1 makes a quick run")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of")
    settings = parser.parse_args()

    rows = []
    for label, (write, size) in PROGRAMS.items():
        size = int(size * settings.scale)
        programs = write(size // 10), write(size)
        for engine in settings.engines:
            tenth, whole = (seconds(program, engine, settings.repeat) for program in programs)
            rows.append([f"{size:,} {label}", engine, tenth, whole, whole / tenth])
    header = ["Program", "Engine", "A tenth (s)", "Whole (s)", "Ratio"]
    print_table("Large programs, from connect to the answer, with no rule cached", header, rows)
    print(f"{hardware()}.")


if __name__ == "__main__":
    main()
