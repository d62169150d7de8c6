"""Compiles branches, and keeps their machine code for any later branch of the same shape."""

from collections.abc import Sequence
from time import perf_counter

from deductdb.algebra.plan import Project
from deductdb.execution.context import Stats
from deductdb.execution.native import runtime
from deductdb.execution.native.codegen.branch import BranchEmitter
from deductdb.execution.native.codegen.sinks import Sink
from deductdb.execution.native.codegen.writer import PARAMETERS
from deductdb.execution.native.jit.engine import COMPILING, Effort, MachineCode
from deductdb.execution.native.jit.library import load_library
from deductdb.execution.native.jit.memory import Words
from deductdb.execution.native.store import RelationStore
from deductdb.execution.native.tasks import SERIAL, TaskSpec
from deductdb.immutable import immutable

_MOST_KEPT = 4096
_LONGEST_OPTIMISED = 20_000
_KERNELS: dict[tuple[str, Effort], tuple[MachineCode, int]] = {}


@immutable
class CompiledBranch:
    branch: Project
    work: TaskSpec
    addresses: Sequence[int]
    """Among these are all the arrangements and indexes that it reads."""
    kept: object
    """The objects whose memory the task points to."""


def compile_branches(
    branches: Sequence[tuple[Project, Sink]],
    store: RelationStore,
    effort: Effort,
    stats: Stats | None,
) -> list[CompiledBranch]:
    """Also builds the arrangements that the branches read."""
    began = perf_counter()
    pipelines = []
    for branch, sink in branches:
        pipelines.append(BranchEmitter(branch, store))
        sink.emit(pipelines[-1])
    store.execution.check()
    texts = [pipeline.out.text() for pipeline in pipelines]
    too_long = any(len(text) > _LONGEST_OPTIMISED for text in texts)
    kernels = _machine_code(texts, "least" if too_long else effort)
    if stats:
        stats.compile_seconds += perf_counter() - began
    store.execution.build_arrangements()
    compiled = []
    for (branch, sink), pipeline, (code, address) in zip(branches, pipelines, kernels, strict=True):
        grain = SERIAL if pipeline.out.serial else pipeline.grain
        work = TaskSpec(
            address, Words.of(pipeline.out.arguments), pipeline.extent, grain, sink.targets
        )
        addresses = [pipeline.extent.address, *pipeline.out.arguments]
        compiled.append(CompiledBranch(branch, work, addresses, (code, sink, pipeline.kept)))
    return compiled


def _machine_code(texts: Sequence[str], effort: Effort) -> list[tuple[MachineCode, int]]:
    with COMPILING:
        if len(_KERNELS) > _MOST_KEPT:
            _KERNELS.clear()
        if missing := [text for text in dict.fromkeys(texts) if (text, effort) not in _KERNELS]:
            code, addresses = load_library(runtime).link(missing, PARAMETERS, effort)
            for text, address in zip(missing, addresses, strict=True):
                _KERNELS[text, effort] = code, address
        return [_KERNELS[text, effort] for text in texts]
