"""Compiles a package of kernels once per installation, and links more code against it."""

import ast
import hashlib
import importlib
import json
import pkgutil
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite

from deductdb.cache import cache_file
from deductdb.collector import collector_paused
from deductdb.execution.native.jit import intrinsics
from deductdb.execution.native.jit.engine import COMPILING, Effort, MachineCode, host, object_code
from deductdb.execution.native.jit.function import Kernel
from deductdb.execution.native.jit.statements import FunctionTranslator, declaration

Inlined = Mapping[str, tuple[str, Sequence[str]]]
"""For each inlined kernel, its IR and the kernels that it calls."""


class KernelLibrary:
    """The loaded kernels of a package. Code that is linked to it sees the names of all modules."""

    def __init__(self, package: ModuleType) -> None:
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        self._modules = [importlib.import_module(each.name) for each in found if not each.ispkg]
        self._namespace: dict[str, Any] = {}
        for module in (intrinsics, *self._modules):
            for name, item in vars(module).items():
                if not name.startswith("_") and self._namespace.setdefault(name, item) != item:
                    raise SyntaxError(f"{name} has two meanings in {package.__name__}")
        path = cache_file(f"runtime-{self._fingerprint()}.zip")
        built = _read(path) if path else None
        if built is None:
            built = self._build()
            if path:
                _write(path, *built)
        self._code, self._inlined = MachineCode(built[0]), built[1]
        for name, item in self._namespace.items():
            if isinstance(item, Kernel) and not item.inlined:
                self._code.export(name)
                item.bind(self._code.address(name))

    def link(
        self, bodies: Mapping[str, str], parameters: Mapping[str, Any], effort: Effort
    ) -> MachineCode:
        """Compiles functions without results, given as the source of their bodies."""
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
        return MachineCode(object_code("\n".join(parts), effort))

    def _fingerprint(self) -> str:
        """Of all that the code depends on, with the constants that it imports from elsewhere."""
        constants = {name: item for name, item in self._namespace.items() if type(item) is int}
        digest = hashlib.sha256(repr((llvmlite.__version__, host(), constants)).encode())
        compiler = sorted(Path(__file__).parent.glob("*.py"))
        for file in (*compiler, *(Path(str(module.__file__)) for module in self._modules)):
            digest.update(file.read_bytes())
        return digest.hexdigest()[:24]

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
        return _cached_library(package)


def _parse(source: str | bytes) -> list[ast.stmt]:
    """In Python 3.11 parsing fails if a collection lets in another thread that also parses."""
    with collector_paused():
        return ast.parse(source).body


def _read(path: Path) -> tuple[bytes, Inlined] | None:
    # The archive's checksums keep a damaged or half-written file from being run.
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read("runtime.o"), json.loads(archive.read("inlined.json"))
    except (OSError, KeyError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile):
        return None


def _write(path: Path, code: bytes, inlined: Inlined) -> None:
    with suppress(OSError), zipfile.ZipFile(path, "w") as archive:
        archive.writestr("runtime.o", code)
        archive.writestr("inlined.json", json.dumps(inlined))
