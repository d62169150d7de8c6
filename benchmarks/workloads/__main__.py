"""Runs the workloads on deductdb and its peers, checks that they agree, and reports."""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks.measure import Measurement, agreed, hardware, in_fresh_process, median
from benchmarks.workloads import catalog, ours, peers
from benchmarks.workloads.catalog import OTHERS, REFERENCE, Workload
from benchmarks.workloads.report import Report, Runs, row_count

Runner = Callable[[Workload, float], Measurement]

OURS: dict[str, list[Runner]] = {
    "library": [ours.library],
    "process": [ours.process],
    "dialect": [ours.souffle_dialect],
    "process-rows": [ours.process_rows],
    "dialect-rows": [ours.souffle_dialect_rows],
    "one-thread": [partial(ours.evaluation, threads=1)],
    "two-threads": [partial(ours.evaluation, threads=2)],
    "one-thread-plain": [partial(ours.evaluation, threads=1, closure="off")],
    "two-threads-plain": [partial(ours.evaluation, threads=2, closure="off")],
}
PEERS: dict[str, list[Runner]] = {
    # Of several runners, the fastest counts.
    "souffle": [partial(peers.souffle, threads=threads) for threads in (1, 2)],
    "interpreter": [partial(peers.interpreter, threads=threads) for threads in (1, 2)],
    "interpreter-rows": [partial(peers.interpreter_rows, threads=threads) for threads in (1, 2)],
    "duckdb": [peers.duckdb],
    "sqlite": [peers.sqlite],
    "clingo": [peers.clingo],
}
CHECKSUMS = {
    "library": ours.library_checksum,
    "duckdb": peers.duckdb_checksum,
    "sqlite": peers.sqlite_checksum,
    "clingo": peers.clingo_checksum,
}
"""Contenders that are timed on a count give the checksum of their rows in one further run."""


def can_run(contender: str, workload: Workload) -> bool:
    if contender in ("duckdb", "sqlite"):
        return workload.sql is not None
    if contender.endswith("-plain"):
        return workload.result == "path"
    return contender != "clingo" or workload.name in REFERENCE


def measure(
    workload: Workload, contenders: list[str], settings: argparse.Namespace, failures: list[str]
) -> Runs:
    """Contenders take turns, so that a slow spell of the machine meets them all.

    One that fails is noted, so that a long run still ends with a report.
    """
    contenders = [name for name in contenders if can_run(name, workload)]
    pending = [(name, runner) for name in contenders for runner in (OURS | PEERS)[name]]
    taken: dict[tuple[str, Runner], list[Measurement]] = defaultdict(list)
    for _ in range(settings.repeat):
        for name, runner in list(pending):
            try:
                run = runner(workload, settings.timeout)
            except TimeoutError:
                pending.remove((name, runner))
                continue
            except RuntimeError:
                failures.append(f"Failed on {workload.name}: {name}.")
                pending.remove((name, runner))
                contenders = [other for other in contenders if other != name]
                continue
            taken[name, runner].append(run)
            print(f"{workload.name}: {name} {run.seconds:.3f} s", file=sys.stderr)
            if name in PEERS and run.seconds >= settings.once:
                pending.remove((name, runner))
    check_rows(workload, [(name, run) for (name, _), runs in taken.items() for run in runs])
    medians = [(name, median(runs)) for (name, _), runs in taken.items()]
    slowest_first = sorted(medians, key=lambda pair: -pair[1].seconds)
    fastest = dict(slowest_first)
    return {name: fastest.get(name) for name in contenders}


def check_rows(workload: Workload, runs: list[tuple[str, Measurement]]) -> None:
    """Ends the benchmark if any two counts or checksums differ."""
    answers = {f"{workload.name}, {name} {n}": run.answer for n, (name, run) in enumerate(runs)}
    for name in sorted(CHECKSUMS.keys() & dict(runs)):
        answers[f"{workload.name}, {name}"] = in_fresh_process(CHECKSUMS[name], workload).answer
    if answers:
        agreed({name: row_count(answer) for name, answer in answers.items()})
    if checksums := {name: each for name, each in answers.items() if isinstance(each, tuple)}:
        agreed(checksums)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workloads", description=__doc__)
    names = [*REFERENCE, *OTHERS]
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="workloads")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--ours", nargs="*", choices=OURS, default=list(OURS))
    parser.add_argument("--scale", type=float, default=1, help="0.05 makes a quick run")
    parser.add_argument("--repeat", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one run")
    parser.add_argument("--once", type=float, default=5, help="a peer this slow is not repeated")
    parser.add_argument("--json", type=Path, help="a file to save every figure in")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the times in")
    catalog.add_arguments(parser)
    return parser.parse_args()


def main() -> None:
    settings = parse_arguments()
    contenders = [*settings.ours, *filter(peers.installed, settings.peers)]
    notes = [f"Not installed: {peer}." for peer in settings.peers if peer not in contenders]
    idle_bytes = ours.idle_process_bytes() if settings.ours else 0
    results = {}
    failures: list[str] = []
    for name in settings.only:
        try:
            workload = catalog.prepare(name, settings.scale, settings)
        except FileNotFoundError as error:
            notes.append(f"Left out {name}: there is no {error.filename}.")
        else:
            results[name] = measure(workload, contenders, settings, failures)

    conditions = f"Seed {settings.seed}, scale {settings.scale:g}, medians of {settings.repeat}."
    notes = [f"{hardware()}.", conditions, *notes, *failures]
    report = Report(results, idle_bytes, settings.timeout, notes)
    if settings.json:
        settings.json.write_text(json.dumps(asdict(report), indent=1) + "\n")
    report.print()
    if settings.chart:
        from benchmarks.workloads.chart import draw

        draw(report, settings.chart)
    if failures:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
