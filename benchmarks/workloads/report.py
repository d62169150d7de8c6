"""The tables of one run of the workloads."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.measure import Measurement, megabytes, print_table
from benchmarks.workloads.catalog import REFERENCE

Runs = dict[str, Measurement | None]
"""By contender. None stands for a run that was out of time."""
Column = Callable[[Runs], object]

RIVALS = {"souffle": "Soufflé", "duckdb": "DuckDB", "sqlite": "SQLite", "clingo": "clingo"}


@dataclass(frozen=True)
class Report:
    results: dict[str, Runs]
    idle_bytes: int
    timeout: float
    notes: list[str]

    def print(self) -> None:
        self._table(
            "Seconds from connect to the count",
            {"Rows": _rows, "deductdb": self._seconds("library")}
            | {label: self._seconds(name) for name, label in RIVALS.items()},
            {
                "Soufflé ÷ deductdb": _time_ratio(["souffle"], "library"),
                "Fastest peer ÷ deductdb": _time_ratio(list(RIVALS), "library"),
            },
        )
        self._table(
            "Seconds for the whole process, counting the rows",
            {
                "deductdb run": self._seconds("process"),
                "deductdb souffle": self._seconds("dialect"),
                "Soufflé's interpreter": self._seconds("interpreter"),
            },
            {
                "Interpreter ÷ run": _time_ratio(["interpreter"], "process"),
                "souffle ÷ run": _time_ratio(["dialect"], "process"),
            },
        )
        self._table(
            "Seconds for the whole process, writing the rows",
            {
                "deductdb run": self._seconds("process-rows"),
                "deductdb souffle": self._seconds("dialect-rows"),
                "Soufflé's interpreter": self._seconds("interpreter-rows"),
            },
            {
                "Interpreter ÷ run": _time_ratio(["interpreter-rows"], "process-rows"),
                "Interpreter ÷ souffle": _time_ratio(["interpreter-rows"], "dialect-rows"),
            },
        )
        self._table(
            "Seconds of evaluation alone",
            {"1 thread": self._seconds("one-thread"), "2 threads": self._seconds("two-threads")},
            {"1 thread ÷ 2": _time_ratio(["one-thread"], "two-threads")},
        )
        self._table(
            "Seconds of evaluation with --closure off",
            {
                "1 thread": self._seconds("one-thread-plain"),
                "2 threads": self._seconds("two-threads-plain"),
            },
            {"1 thread ÷ 2": _time_ratio(["one-thread-plain"], "two-threads-plain")},
        )
        self._table(
            f"Total peak MiB. A trivial deductdb run takes {megabytes(self.idle_bytes):.0f}",
            {"deductdb run": _memory("process"), "Writing the rows": _memory("process-rows")}
            | {label: _memory(name) for name, label in RIVALS.items()},
            {"Above trivial ÷ Soufflé": self._memory_ratio},
        )
        print(*self.notes)

    def _table(self, title: str, figures: dict[str, Column], ratios: dict[str, Column]) -> None:
        """Leaves out empty columns. The mean of a ratio needs every reference workload."""
        cells = {
            label: {name: column(runs) for name, runs in self.results.items()}
            for label, column in (figures | ratios).items()
        }
        cells = {label: by for label, by in cells.items() if set(by.values()) - {None}}
        rows = [[name, *(by[name] for by in cells.values())] for name in self.results]
        rows = [row for row in rows if set(row[1:]) - {None}]
        counted = [name for name in self.results if name in REFERENCE]
        means = [
            geometric_mean(values) if label in ratios and values and all(values) else None
            for label, by in cells.items()
            for values in [[by[name] for name in counted]]
        ]
        if any(means):
            after = max(map(list(self.results).index, counted)) + 1
            rows.insert(after, [f"Geometric mean of {len(counted)}", *(m or "" for m in means)])
        if cells:
            print_table(title, ["Workload", *cells], rows)

    def _seconds(self, contender: str) -> Column:
        def seconds(runs: Runs) -> object:
            if run := runs.get(contender):
                return run.seconds
            return f"over {self.timeout:g}" if contender in runs else None

        return seconds

    def _memory_ratio(self, runs: Runs) -> float | None:
        ours, theirs = runs.get("process"), runs.get("souffle")
        return ours and theirs and max(ours.peak_bytes - self.idle_bytes, 0) / theirs.peak_bytes


def row_count(answer: int | tuple[int, int]) -> int:
    """An answer is a count, or a count and a checksum."""
    return answer[0] if isinstance(answer, tuple) else answer


def _rows(runs: Runs) -> int | None:
    return next((row_count(run.answer) for run in runs.values() if run), None)


def _memory(contender: str) -> Column:
    return lambda runs: (run := runs.get(contender)) and megabytes(run.peak_bytes)


def _time_ratio(rivals: list[str], contender: str) -> Column:
    def ratio(runs: Runs) -> float | None:
        times = [run.seconds for name in rivals if (run := runs.get(name))]
        run = runs.get(contender)
        return min(times) / run.seconds if times and run else None

    return ratio
