"""Turns LLVM IR into machine code in this process."""

import threading
from functools import cache
from typing import Literal

import llvmlite.binding as llvm

from deductdb.execution.native.jit.function import SYMBOL_PREFIX
from deductdb.forking import hold_during_fork

Effort = Literal["least", "loops", "most"]
"""How much to optimise: rules on small inputs, rules on large ones, and the runtime."""
_CODE_GENERATION_LEVEL = {"least": 0, "loops": 1, "most": 2}

COMPILING = threading.RLock()
"""Held while code is compiled or loaded, and while the caches of it are used."""
hold_during_fork(COMPILING)
# llvmlite takes a lock of its own for every call, also when any thread frees some code.
hold_during_fork(llvm.ffi.lib._lock._lock)


@cache
def host() -> tuple[str, str, str]:
    """The target triple, the processor and its features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def _machine(effort: Effort) -> llvm.TargetMachine:
    triple, processor, features = host()
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=processor, features=features, opt=_CODE_GENERATION_LEVEL[effort], jit=True
    )


def object_code(ir: str, effort: Effort) -> bytes:
    machine = _machine(effort)
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        passes = builder.getModulePassManager() if effort == "most" else _few_passes(effort)
        passes.run(module, builder)
        code: bytes = machine.emit_object(module)
    return code


def _few_passes(effort: Effort) -> llvm.ModulePassManager:
    """Rules are loops round calls to the runtime, and need little more than registers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    if effort == "loops":
        passes.add_simplify_cfg_pass()
    return passes


class MachineCode:
    """Loaded object code. Its addresses are valid while this object lives."""

    def __init__(self) -> None:
        # The engine takes ownership of a machine, and so needs one of its own. That one only
        # loads code, so it is spared the parsing of the processor's features.
        machine = llvm.Target.from_triple(host()[0]).create_target_machine(opt=0, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self.objects = 0

    def load(self, code: bytes) -> None:
        """Code that was loaded before may be running."""
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.objects += 1

    def address(self, name: str) -> int:
        address: int = self._engine.get_function_address(SYMBOL_PREFIX + name)
        return address

    def export(self, name: str) -> None:
        """Lets code that is loaded later call this function."""
        llvm.add_symbol(SYMBOL_PREFIX + name, self.address(name))
