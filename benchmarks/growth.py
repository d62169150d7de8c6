"""How the time of a job grows with four times the input. Linear growth is 4, and a square 16.

python -m benchmarks.growth [WORD ...]
"""

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

import deductdb
from benchmarks.measure import hardware, print_table

FACTOR = 4
MOST_GROWTH = 6
NEGLIGIBLE_SECONDS = 0.25

PATHS = "path(X, Y) :- e(X, Y). path(X, Z) :- path(X, Y), path(Y, Z)."
SAME = "same(X, Y) :- e(X, Y). same(Y, X) :- same(X, Y). same(X, Z) :- same(X, Y), same(Y, Z)."


def scattered(size: int) -> list[tuple[int, int]]:
    rng = Random(1)
    return [(0, 1), (1, 2), *((rng.randrange(size), rng.randrange(size)) for _ in range(3 * size))]


TABLES: Mapping[str, Callable[[int], Sequence[object]]] = {
    "e": lambda size: [(i, i + 1) for i in range(size)],
    "n": lambda size: list(range(size)),
    "mail": lambda size: [f"Name{i}@example.org" for i in range(size)],
    "login": lambda size: [f"NAME{i}@example.org" for i in range(size)],
    "event": lambda size: [(f"k{i % 3}", i) for i in range(size)],
    "span": lambda size: [(f"k{i % 3}", i, i + 3) for i in range(size)],
    "road": lambda size: [(i, i + step, 2 * step - 1) for i in range(size) for step in (1, 2, 3)],
    "link": scattered,
}


def count_rows(db: deductdb.Database, text: str, size: int) -> int:
    return len(db.query(text))


def proof_depth(db: deductdb.Database, text: str, size: int) -> int:
    return db.why(text).depth


def add_and_retract(db: deductdb.Database, text: str, size: int) -> int:
    for number in range(size):
        db.execute(text.format(number))
    return sum(db.retract(text.format(number)) for number in range(size))


@dataclass(frozen=True)
class Job:
    size: int
    text: str
    expected: Callable[[int], int]
    rules: str = ""
    work: Callable[[deductdb.Database, str, int], int] = field(default=count_rows)

    def seconds(self, size: int) -> float:
        with deductdb.connect(threads=1) as db:
            for name, rows in TABLES.items():
                if f" {name}(" in f" {self.rules} {self.text}".replace("not (", "not "):
                    db.insert(name, rows(size))
            db.execute(self.rules)
            start = time.process_time()
            answer = self.work(db, self.text, size)
            spent = time.process_time() - start
        if answer != self.expected(size):
            raise SystemExit(f"{self.text} gave {answer}, not {self.expected(size)}")
        return spent


JOBS = {
    "computed keys": Job(5000, "mail(A), login(B), lower(A) = lower(B)", lambda n: n),
    "computed keys, negated": Job(
        5000, "mail(A), not (login(B), lower(A) = lower(B))", lambda n: 0
    ),
    "computed keys, recursive": Job(
        5000, "r(X)", lambda n: n, "r(0). r(B) :- r(A), n(B), 2 * A + 2 = 2 * B."
    ),
    "computed arguments": Job(5000, "n(A), n(B), e(A + 1, B + 1)", lambda n: n - 1),
    "either key": Job(5000, "e(A, B), e(C, D), (A = C ; B = D)", lambda n: n),
    "either key, counted": Job(
        5000, "t(A, 1)", lambda n: n, "t(A, count()) :- e(A, B), e(C, D), (A = C ; B = D)."
    ),
    "window": Job(8000, "event(K, S), event(K, T), S < T, T < S + 4", lambda n: n - 3),
    "window by difference": Job(8000, "event(K, S), event(K, T), abs(T - S) < 2", lambda n: n),
    "interval": Job(8000, "event(K, T), span(K, A, B), A <= T, T < B", lambda n: n),
    "first of each key": Job(8000, "event(K, S), not (event(K, T), T < S)", lambda n: 3),
    "equivalence, membership": Job(5000, "e(X, Y), same(Y, X)", lambda n: n, SAME),
    "equivalence, joined": Job(5000, "q(Y)", lambda n: n + 1, SAME + "q(Y) :- n(X), same(X, Y)."),
    "equivalence, recursive": Job(
        5000, "q(Y)", lambda n: n + 1, SAME + "q(0). q(Y) :- q(X), same(X, Y)."
    ),
    "equivalence, growing": Job(
        5000, "same(0, Y)", lambda n: n + 2, SAME + "same(X, -1) :- same(X, 7)."
    ),
    "range as a seed": Job(5000, "range(X, 0, 3), path(X, Y)", lambda n: 3 * n - 3, PATHS),
    "longest paths": Job(
        5000, "d(X, D)", lambda n: n + 3, "d(0, 0). d(Y, max(D + W)) :- d(X, D), road(X, Y, W)."
    ),
    "shortest paths": Job(
        5000, "d(X, D)", lambda n: n + 3, "d(0, 0). d(Y, min(D + W)) :- d(X, D), road(X, Y, W)."
    ),
    "short proof": Job(500, "path(0, 1)", lambda n: 1, PATHS.replace("e(", "link("), proof_depth),
    "short proof, no closure": Job(
        500,
        "p(0, 1)",
        lambda n: 1,
        "p(X, Y) :- link(X, Y). p(X, Z) :- p(X, Y), p(Y, Z), X != Z.",
        proof_depth,
    ),
    "facts one by one": Job(1000, "p({}).", lambda n: n, work=add_and_retract),
    "rules one by one": Job(250, "p(X) :- q(X, {}).", lambda n: n, work=add_and_retract),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs with these in their names")
    words = parser.parse_args().words
    with deductdb.connect(engine="native") as db:
        db.query("range(X, 0, 1)")  # Loads the compiler, which only the larger size might need.
    rows, slow = [], []
    for name, job in JOBS.items():
        if all(word in name for word in words):
            job.seconds(job.size)  # Pays for imports and compiling.
            small, large = job.seconds(job.size), job.seconds(FACTOR * job.size)
            rows.append((name, job.size, small, large, large / small))
            if large > max(MOST_GROWTH * small, NEGLIGIBLE_SECONDS):
                slow.append(name)
    header = "Job", "N", "CPU seconds at N", f"At {FACTOR}N", "Growth"
    print_table(f"Growth on one thread ({hardware()})", header, rows)
    if slow:
        raise SystemExit(f"these grow too fast: {'; '.join(slow)}")


if __name__ == "__main__":
    main()
