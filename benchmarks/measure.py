"""Time and peak memory of work in a fresh process, and the tables that report them."""

import compileall
import importlib.util
import multiprocessing
import os
import pkgutil
import platform
import resource
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

# A child's ru_maxrss starts at its parent's size, so a command is forked from a tiny process.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
if not (child := os.fork()):
    os.execvp(sys.argv[2], sys.argv[2:])
_, status, usage = os.wait4(child, 0)
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - start, usage.ru_maxrss, file=report)
sys.exit(status != 0)
"""

_LIBRARIES = ("lark", "llvmlite.binding", "networkx", "platformdirs", "sqlalchemy.dialects.sqlite")

_timed_spans: list[float] = []


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    answer: Any
    """What the function returned, or what the command printed."""


@contextmanager
def timed() -> Iterator[None]:
    """Marks the part of a function given to `in_fresh_process` whose time counts."""
    start = time.perf_counter()
    yield
    _timed_spans.append(time.perf_counter() - start)


def import_deductdb() -> ModuleType:
    """Imports the libraries that deductdb loads on demand. Its own later imports are timed."""
    for name in _LIBRARIES:
        importlib.import_module(name)
    return importlib.import_module("deductdb")


def import_engine() -> ModuleType:
    """Imports deductdb with all that a query would import on demand, to keep that out of a time."""
    for name in ("library", "execution"):
        package = importlib.import_module(f"deductdb.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if ".cluster" not in module.name:
                importlib.import_module(module.name)
    return import_deductdb()


def row_checksum(rows: Iterable[Sequence[object]]) -> tuple[int, int]:
    """The number of rows, and a sum over their texts that does not depend on their order."""
    count = total = 0
    for row in rows:
        count += 1
        total += zlib.crc32("\t".join(map(str, row)).encode())
    return count, total


def peak_bytes(pid: int | None = None) -> int:
    """The most memory that a process has held, by default this one. Another's needs Linux."""
    status = Path(f"/proc/{pid or 'self'}/status")
    if pid or status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT


@cache
def _write_bytecode() -> None:
    """As pip would have. An editable install under PYTHONDONTWRITEBYTECODE never gets any."""
    package = importlib.util.find_spec("deductdb")
    assert package and package.origin
    compileall.compile_dir(Path(package.origin).parent, quiet=1)


def in_fresh_process(
    function: Callable[..., Any], *arguments: Any, timeout: float | None = None
) -> Measurement:
    """Calls a module-level function in a new interpreter. Raises TimeoutError.

    The time is that of its `timed()` blocks or, with none, of the whole call.
    """
    _write_bytecode()
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_call, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            raise TimeoutError(f"{function.__name__} took over {timeout} s")
        measurement: Measurement = receiver.recv()
        process.join(10)
        return measurement
    except EOFError:
        raise RuntimeError(f"{function.__name__}{arguments} failed") from None
    finally:
        process.kill()
        process.join()


def _call(sender: Connection, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
    start = time.perf_counter()
    answer = function(*arguments)
    seconds = sum(_timed_spans) if _timed_spans else time.perf_counter() - start
    sender.send(Measurement(seconds, peak_bytes(), answer))


def run_command(
    command: Sequence[str | Path], cwd: Path | None = None, timeout: float | None = None
) -> Measurement:
    """Measures a whole process, which must succeed. Raises TimeoutError."""
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = subprocess.Popen(
            [sys.executable, "-SI", "-c", _LAUNCHER, report.name, *command],
            cwd=cwd,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,
        )
        try:
            output, _ = launcher.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{command[0]} took over {timeout} s") from None
        finally:
            if launcher.returncode is None:
                os.killpg(launcher.pid, signal.SIGKILL)
                launcher.communicate()
        if launcher.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed")
        seconds, peak = report.read().split()
    return Measurement(float(seconds), int(peak) * _MAXRSS_UNIT, output)


def deductdb_command(*arguments: str | Path) -> list[str | Path]:
    """A command line for the `deductdb` that is installed beside this interpreter."""
    _write_bytecode()
    return [Path(sys.executable).with_name("deductdb"), *arguments]


@contextmanager
def cold_cache() -> Iterator[None]:
    """Processes that start within it find the runtime and the parsers cached, but no rules."""
    with tempfile.TemporaryDirectory() as folder, _cache_in(folder):
        shutil.copytree(_first_use().name, folder, dirs_exist_ok=True)
        yield


@contextmanager
def _cache_in(folder: str) -> Iterator[None]:
    before = os.environ.get("DEDUCTDB_CACHE", "")
    os.environ["DEDUCTDB_CACHE"] = folder
    try:
        yield
    finally:
        os.environ["DEDUCTDB_CACHE"] = before


@cache
def _first_use() -> "tempfile.TemporaryDirectory[str]":
    """The cache that a trivial program in each dialect leaves."""
    folder = tempfile.TemporaryDirectory()
    programs = {"run": "p(1). ?- p(X).", "souffle": ".decl p(x: number) .printsize p p(1)."}
    with tempfile.TemporaryDirectory() as scratch:
        for command, text in programs.items():
            (program := Path(scratch, "first.dl")).write_text(text)
            with _cache_in(folder.name):
                run_command(deductdb_command(command, program, "--engine", "native"))
    return folder


def median(runs: Iterable[Measurement]) -> Measurement:
    """The median time and the median peak of repeated runs, with the first one's answer."""
    runs = list(runs)
    seconds = statistics.median(run.seconds for run in runs)
    return Measurement(seconds, statistics.median_low(r.peak_bytes for r in runs), runs[0].answer)


def agreed(answers: Mapping[str, Any]) -> Any:
    """The answer that every contender gave. Ends the benchmark if they differ."""
    first, *others = answers.values()
    if any(answer != first for answer in others):
        shown = ", ".join(f"{name}: {answer!r:.200}" for name, answer in answers.items())
        raise SystemExit(f"The answers differ. {shown}")
    return first


def megabytes(size: float) -> float:
    return size / 2**20


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table. Numbers get separators or three digits, and None a dash."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    print(f"### {title}\n")
    for first, *rest in lines:
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]), "|")
    print(flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "–" if value is None else str(value)


def hardware() -> str:
    """One line that says what the figures were measured on."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
