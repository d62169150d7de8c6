"""Other people's Soufflé programs, as whole processes, beside Soufflé.

The cold run is the first of its program: the cache then has the runtime, but no plan or rule.
`--compiled` adds compiled Soufflé. Its folder keeps the executables, which take minutes to make.

`--programs` names a folder with these checkouts and facts. What it lacks is skipped.

    doop/               plast-lab/doop                     doop-facts/facts/
    dynamic-datalog/    frankmcsherry/dynamic-datalog      galen-facts/facts/
    flowlog-bench/      flowlog-rs/flowlog-bench           polonius-facts/facts/
    cclyzerpp/          GaloisInc/cclyzerpp
    ddisasm/            GrammaTech/ddisasm                 ddisasm-facts/facts/
    tic-tac-toe/        tests/example/tic-tac-toe of souffle-lang/souffle

ddisasm also needs its functors, as `ddisasm-facts/libfunctors.so`. deductdb takes the stateful
one, `to_string_hex`, from `ddisasm-facts/functors.py`.
"""

import argparse
import gzip
import hashlib
import resource
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import (
    Measurement,
    agreed,
    cold_cache,
    deductdb_command,
    hardware,
    median,
    megabytes,
    print_table,
    run_command,
)
from deductdb.souffle.parser.reader import parse_expanded
from deductdb.souffle.preprocessor.expansion import preprocess

CRDT_LINES = 6_000
_SOUFFLE = ("souffle", "--wno=all")


@dataclass(frozen=True)
class Case:
    program: Path
    facts: Path
    flags: Sequence[str | Path] = ()
    own_flags: Sequence[str | Path] = ()
    """For deductdb alone."""
    sizes_only: bool = False
    """It picks representatives by `ord`, so its rows may differ where their numbers do not."""
    libraries: Path | None = None
    """The folder of its functors."""


def _present(path: Path) -> Path:
    if not path.exists():
        raise FileNotFoundError(path)
    return path


def _plain(program: str, facts: str, folder: Path, scratch: Path) -> Case:
    return Case(_present(folder / program), _present(folder / facts))


def _doop(analysis: str, configuration: str, folder: Path, scratch: Path) -> Case:
    logic = _present(folder / "doop/souffle-logic")
    parts = ("facts/facts.dl", "basic/basic.dl", f"analyses/{analysis}/analysis.dl")
    program = scratch / "analysis.dl"
    program.write_text("".join(f'#include "{part}"\n' for part in parts))
    flags = ("-I", logic, "-M", f"CONFIGURATION={configuration}Configuration")
    return Case(program, _present(folder / "doop-facts/facts"), flags, sizes_only=True)


def _crdt(folder: Path, scratch: Path) -> Case:
    problem = _present(folder / "dynamic-datalog/problems/crdt")
    with zipfile.ZipFile(problem / "input.zip") as archive:
        for name in archive.namelist():
            if Path(name).name in ("insert.txt", "remove.txt"):
                with archive.open(name) as lines:
                    (scratch / Path(name).name).write_bytes(b"".join(islice(lines, CRDT_LINES)))
    return Case(problem / "query.dl", scratch)


def _cclyzer(folder: Path, scratch: Path) -> Case:
    """On empty facts, so it measures what a large program costs before any row."""
    _present(folder / "cclyzerpp/FactGenerator/include/predicates.inc")
    program = folder / "cclyzerpp/datalog/subset.project"
    for each in parse_expanded(preprocess(program)).directives:
        if each.operation == "input":
            name = each.parameters.get("filename", f"{each.relation.text}.facts")
            (scratch / name).write_bytes(gzip.compress(b""))
    return Case(program, scratch)


def _ddisasm(folder: Path, scratch: Path) -> Case:
    case = _plain("ddisasm/src/datalog/main.dl", "ddisasm-facts/facts", folder, scratch)
    library = _present(folder / "ddisasm-facts/libfunctors.so")
    own_flags = ("--functors", _present(library.with_name("functors.py")))
    flags = ("-M", "ARCH_AMD64", "-L", library.parent)
    return replace(case, flags=flags, own_flags=own_flags, libraries=library.parent)


CASES: Mapping[str, Callable[[Path, Path], Case]] = {
    "doop-micro": partial(
        _plain, "doop/souffle-logic/analyses/micro/self-contained.dl", "doop-facts/facts"
    ),
    "doop-insensitive": partial(_doop, "context-insensitive", "ContextInsensitive"),
    "doop-2-object": partial(_doop, "2-object-sensitive+heap", "TwoObjectSensitivePlusHeap"),
    "crdt": _crdt,
    "galen": partial(_plain, "dynamic-datalog/problems/galen/query.dl", "galen-facts/facts"),
    "polonius": partial(
        _plain, "flowlog-bench/programs/oracle/souffle/polonius_str.dl", "polonius-facts/facts"
    ),
    "tic-tac-toe": partial(_plain, "tic-tac-toe/tic-tac-toe.dl", "tic-tac-toe"),
    "cclyzer": _cclyzer,
    "ddisasm": _ddisasm,
}


def _summary(data: bytes, sizes_only: bool) -> tuple[int, str]:
    """The number of lines, and a checksum that does not depend on their order."""
    lines = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).splitlines()
    return len(lines), "" if sizes_only else hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()


def _run(command: Sequence[str | Path], case: Case, threads: int) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        outputs = Path(name)
        run = run_command([*command, "-F", case.facts, "-D", outputs, f"-j{threads}"], cwd=outputs)
        written = {p.name: _summary(p.read_bytes(), case.sizes_only) for p in outputs.iterdir()}
        return replace(run, answer={**written, "": _summary(run.answer.encode(), False)})


def compile_with_souffle(case: Case, executable: Path, threads: int) -> float:
    """Makes the executable unless it is there, and gives the CPU seconds that making it took."""
    record = executable.with_name(f"{executable.name}.seconds")
    if not record.exists():
        executable.parent.mkdir(parents=True, exist_ok=True)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run_command([*_SOUFFLE, case.program, *case.flags, f"-j{threads}", "-o", executable])
        record.write_text(str(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before))
    return float(record.read_text())


def _compare(
    name: str, case: Case, threads: int, repeats: int, executables: Path | None
) -> list[object]:
    interpreter = [*_SOUFFLE, case.program, *case.flags]
    own = deductdb_command("souffle", case.program, *case.flags, *case.own_flags)
    runs = {"souffle": median(_run(interpreter, case, threads) for _ in range(repeats))}
    with cold_cache():
        runs["deductdb, cold"] = _run(own, case, threads)
        runs["deductdb"] = median(_run(own, case, threads) for _ in range(repeats))
    theirs, cold, ours = runs.values()
    compiled: list[float] = []
    if executables:
        executable = executables / f"{name}-j{threads}"
        compilation = compile_with_souffle(case, executable, threads)
        libraries = [f"LD_LIBRARY_PATH={case.libraries}"] if case.libraries else []
        command = ["env", *libraries, executable]
        runs["compiled"] = median(_run(command, case, threads) for _ in range(repeats))
        compiled = [runs["compiled"].seconds, compilation]
    rows = 0
    for file in sorted({file for run in runs.values() for file in run.answer}):
        place = f"{name}, {file or 'standard output'}"
        rows += agreed({f"{who} on {place}": run.answer.get(file) for who, run in runs.items()})[0]
    peaks = megabytes(theirs.peak_bytes), megabytes(ours.peak_bytes)
    compared = "sizes" if case.sizes_only else "rows"
    times = theirs.seconds, ours.seconds, theirs.seconds / ours.seconds, cold.seconds
    return [name, rows, compared, *times, *peaks, *compiled]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CASES)}")
    parser.add_argument("--programs", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--compiled", type=lambda name: Path(name).resolve(), metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"there is no program {min(unknown)}")
    if not shutil.which("souffle"):
        parser.error("souffle is not on the PATH")
    rows = []
    for name in arguments.names or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                case = CASES[name](arguments.programs.resolve(), Path(scratch))
            except FileNotFoundError as missing:
                print(f"Skipped {name}: {missing} is absent.\n")
                continue
            rows.append(
                _compare(name, case, arguments.threads, arguments.repeats, arguments.compiled)
            )
    header = ["Program", "Rows", "Compared", "Soufflé, s", "deductdb, s", "Ratio", "Cold, s"]
    header += ["Soufflé, MB", "deductdb, MB"]
    header += ["Compiled Soufflé, s", "Its compilation, s"] if arguments.compiled else []
    print_table("Whole processes", header, rows)
    if rows:
        print(f"Geometric mean of the ratios: {geometric_mean(row[5] for row in rows):.2f}")
    print(f"{hardware()}; threads: {arguments.threads}")


if __name__ == "__main__":
    main()
