"""Does the order in which a rule's body is written matter?

Runs each workload with the bodies of its rules in several random orders, compares the rows, and
reports the slowest order over the fastest. It fails if that is above 2.
"""

import argparse
import re
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from random import Random
from string import ascii_uppercase

from benchmarks.measure import (
    agreed,
    deductdb_command,
    hardware,
    import_engine,
    in_fresh_process,
    print_table,
    run_command,
    timed,
)
from benchmarks.workloads import catalog

GOAL = 2
_BODY = re.compile(r"(?<=:-).*?(?=\.\s*$)", re.M | re.S)
_OUTER_COMMA = re.compile(r",(?![^()]*\))")


def shuffled(program: str, rng: Random) -> str:
    """For rules that end their lines, and whose bodies have no nested parentheses."""

    def shuffle(body: re.Match[str]) -> str:
        literals = [literal.strip() for literal in _OUTER_COMMA.split(body[0])]
        return " " + ", ".join(rng.sample(literals, len(literals)))

    return _BODY.sub(shuffle, program)


def _digest(result) -> tuple[int, int]:
    """The number of rows, and a sum over them that does not depend on their order."""
    return len(result), sum(zlib.crc32(repr(tuple(row)).encode()) for row in result)


def _run_workload(database: Path, program: Path, goal: str, check: bool) -> tuple:
    deductdb = import_engine()
    with timed():
        db = deductdb.connect(database, readonly=True)
        db.load(program)
        [(size,)] = db.query("size(N)")
    if not check:
        return (size,)
    result = db.query(goal, stats=True)
    return size, _digest(result), result.stats.work


def compare(name: str, text: str, run, settings: argparse.Namespace) -> list:
    """`run(program, check)` measures one order. The least of each order's times counts."""
    rng = Random(settings.seed)
    orders = [shuffled(text, rng) for _ in range(settings.orders)]
    times: dict[str, list[float]] = {order: [] for order in orders}
    answers, steps = {}, []
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program.dl")
        # The orders take turns, so that a slow spell of the machine meets them all.
        for turn in range(settings.repeat):
            for number, order in enumerate(times):
                program.write_text(order)
                measured = run(program, not turn)
                times[order].append(measured.seconds)
                if not turn:
                    *answers[f"{name}, order {number}"], work = measured.answer
                    steps.append(work)
    size, _ = agreed(answers)
    best = [min(seconds) for seconds in times.values()]
    ratios = max(best) / min(best), max(steps) / min(steps) if all(steps) else None
    return [name, size, len(times), min(best), max(best), *ratios]


def compare_workload(name: str, settings: argparse.Namespace) -> list:
    workload = catalog.prepare(name, settings.scale, settings)
    goal = f"{workload.result}({', '.join(ascii_uppercase[: workload.arities[workload.result]])})"

    def run(program: Path, check: bool):
        return in_fresh_process(_run_workload, workload.database, program, goal, check)

    return compare(name, (workload.folder / "rules.dl").read_text(), run, settings)


def compare_galen(settings: argparse.Namespace) -> list:
    """A Soufflé program, and so timed as a whole process."""
    facts = (settings.galen_facts or settings.galen).resolve()

    def run(program: Path, check: bool):
        command = deductdb_command("souffle", program, "-F", facts, "-D", program.parent)
        measured = run_command(command)
        files = [(program.parent / f"{name}.csv").read_text().splitlines() for name in "pq"]
        digests = [_digest([(line,) for line in lines]) for lines in files] if check else None
        return replace(measured, answer=(sum(map(len, files)), digests, None))

    return compare("galen", (settings.galen / "query.dl").read_text(), run, settings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.orders", description=__doc__)
    names = [*catalog.REFERENCE, "galen"]
    parser.add_argument("--only", nargs="+", choices=[*names, "contexts", "sales"], default=names)
    parser.add_argument("--orders", type=int, default=10, help="those that are alike run as one")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each order")
    parser.add_argument("--scale", type=float, default=1, help="0.05 makes a quick run")
    parser.add_argument("--galen", type=Path, help="problems/galen of dynamic-datalog")
    parser.add_argument("--galen-facts", type=Path, help="its input files, if they are elsewhere")
    catalog.add_arguments(parser)
    settings = parser.parse_args()

    rows, notes = [], [f"{hardware()}."]
    for name in settings.only:
        try:
            if name != "galen":
                rows.append(compare_workload(name, settings))
            elif settings.galen:
                rows.append(compare_galen(settings))
            else:
                notes.append("Left out galen: give its folder with --galen.")
        except FileNotFoundError as error:
            notes.append(f"Left out {name}: there is no {error.filename}.")
    header = ["Workload", "Rows", "Orders", "Fastest, s", "Slowest, s", "Ratio", "Ratio of steps"]
    print_table("Random orders of the bodies", header, rows)
    print(*notes, sep="\n")
    if missed := [row[0] for row in rows if row[-2] > GOAL]:
        raise SystemExit(f"Above {GOAL}: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
