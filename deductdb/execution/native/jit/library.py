"""Compiles a package of kernels once per installation, and links more code against it."""

import ast
import importlib
import marshal
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite

from deductdb.cache import key_of, read_entry, write_entry
from deductdb.collector import collector_paused
from deductdb.execution.native.jit import intrinsics
from deductdb.execution.native.jit.engine import COMPILING, Effort, MachineCode, host, object_code
from deductdb.execution.native.jit.function import Kernel
from deductdb.execution.native.jit.statements import FunctionTranslator, declaration

Inlined = dict[str, tuple[str, list[str]]]
"""For each inlined kernel, its IR and the kernels that it calls."""
_OBJECTS_PER_ENGINE = 256
"""An engine costs more than the code of a rule, but frees that only together with itself."""


class KernelLibrary:
    """The kernels of a package. Code that is linked to it sees the names of all modules."""

    def __init__(self, package: ModuleType) -> None:
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        self._modules = [importlib.import_module(each.name) for each in found if not each.ispkg]
        self._namespace: dict[str, Any] = {}
        for module in (intrinsics, *self._modules):
            for name, item in vars(module).items():
                if not name.startswith("_") and self._namespace.setdefault(name, item) != item:
                    raise SyntaxError(f"{name} has two meanings in {package.__name__}")
        self._key = self._fingerprint()
        self._is_loaded = False

    def is_compiled(self) -> bool:
        return self._is_loaded or read_entry(self._key) is not None

    def load(self) -> None:
        if self._is_loaded:
            return
        if (built := read_entry(self._key)) is None:
            built = marshal.dumps(self._build())
            write_entry(self._key, built)
        code, self._inlined = marshal.loads(built)
        self._code, self._linked = MachineCode(), MachineCode()
        self._code.load(code)
        for name, item in self._namespace.items():
            if isinstance(item, Kernel) and not item.inlined:
                self._code.export(name)
                item.bind(self._code.address(name))
        self._is_loaded = True

    def link(
        self, bodies: Sequence[str], parameters: Mapping[str, Any], effort: Effort
    ) -> tuple[MachineCode, list[int]]:
        """The addresses of functions without results, given as the source of their bodies.

        The cache keeps their code.
        """
        key = key_of(self._key, effort, repr(parameters), *bodies)
        named = {f"linked_{key}_{number}": body for number, body in enumerate(bodies)}
        if (code := read_entry(key)) is None:
            code = object_code(self._translate(named, parameters), effort)
            write_entry(key, code)
        if self._linked.objects >= _OBJECTS_PER_ENGINE:
            self._linked = MachineCode()
        self._linked.load(code)
        return self._linked, list(map(self._linked.address, named))

    def _translate(self, bodies: Mapping[str, str], parameters: Mapping[str, Any]) -> str:
        parts: list[str] = []
        pending: list[str] = []
        for name, body in bodies.items():
            translator = FunctionTranslator(self._namespace, parameters, None, _parse(body))
            parts.append(translator.translate(name))
            pending += translator.callees
        linked: set[str] = set()
        while pending:
            name = pending.pop()
            if name not in linked:
                linked.add(name)
                ir, callees = self._inlined.get(name) or (declaration(self._namespace[name]), ())
                parts.append(ir)
                pending += callees
        return "\n".join(parts)

    def _fingerprint(self) -> str:
        """Of all that the code depends on, with the constants that it imports from elsewhere."""
        constants = {name: item for name, item in self._namespace.items() if type(item) is int}
        versions = sys.implementation.cache_tag, llvmlite.__version__
        compiler = sorted(Path(__file__).parent.glob("*.py"))
        files = (*compiler, *(Path(str(module.__file__)) for module in self._modules))
        return key_of(repr((versions, host(), constants)), *(file.read_bytes() for file in files))

    def _build(self) -> tuple[bytes, Inlined]:
        parts = [intrinsics.C_DECLARATIONS]
        inlined = {}
        for module in self._modules:
            names = vars(module)
            for node in _parse(Path(str(module.__file__)).read_bytes()):
                if isinstance(node, ast.FunctionDef) and isinstance(names[node.name], Kernel):
                    kernel = names[node.name]
                    translator = FunctionTranslator(
                        names, kernel.parameters, kernel.result, node.body
                    )
                    parts.append(translator.translate(node.name, kernel.inlined))
                    if kernel.inlined:
                        inlined[node.name] = (parts[-1], list(translator.callees))
        return object_code("\n".join(parts), "most"), inlined


_cached_library = cache(KernelLibrary)


def load_library(package: ModuleType) -> KernelLibrary:
    with COMPILING:
        library = _cached_library(package)
        library.load()
        return library


def is_compiled(package: ModuleType) -> bool:
    """Whether `load_library` would find the machine code ready."""
    with COMPILING:
        return _cached_library(package).is_compiled()


def _parse(source: str | bytes) -> list[ast.stmt]:
    """In Python 3.11 parsing fails if a collection lets in another thread that also parses."""
    with collector_paused():
        return ast.parse(source).body
