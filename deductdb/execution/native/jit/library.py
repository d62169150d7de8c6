"""Compiles the runtime once per installation, and links the code of rules against it."""

import ast
import hashlib
import importlib
import json
import os
import pkgutil
import threading
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite

from deductdb.cache import cache_file
from deductdb.collector import collector_paused
from deductdb.execution.native import runtime
from deductdb.execution.native.jit import intrinsics
from deductdb.execution.native.jit.engine import Code, Effort, host, object_code
from deductdb.execution.native.jit.function import Kernel
from deductdb.execution.native.jit.statements import FunctionTranslator, declaration

Inlined = Mapping[str, tuple[str, Sequence[str]]]
"""For each inlined kernel, its IR and the kernels that it calls."""

_MODULES = [
    importlib.import_module(f"{runtime.__name__}.{module.name}")
    for module in pkgutil.iter_modules(runtime.__path__)
]
_NAMESPACE = {
    name: item for module in (intrinsics, *_MODULES) for name, item in vars(module).items()
}
_KERNELS = {name: item for name, item in _NAMESPACE.items() if isinstance(item, Kernel)}
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Library:
    code: Code
    inlined: Inlined

    def link(
        self, bodies: Mapping[str, str], parameters: Mapping[str, Any], effort: Effort
    ) -> Code:
        """Compiles functions, given as the source of their bodies, that call the runtime."""
        parts: list[str] = []
        pending: list[str] = []
        for name, body in bodies.items():
            translator = FunctionTranslator(_NAMESPACE)
            parts.append(translator.translate(name, parameters, None, _parse(body)))
            pending += translator.callees
        linked: set[str] = set()
        while pending:
            name = pending.pop()
            if name not in linked:
                linked.add(name)
                ir, callees = self.inlined.get(name) or (declaration(_KERNELS[name]), ())
                parts.append(ir)
                pending += callees
        return Code(object_code("\n".join(parts), effort))


def _parse(source: str | bytes) -> list[ast.stmt]:
    """In Python 3.11 parsing fails if a collection lets in another thread that also parses."""
    with collector_paused():
        return ast.parse(source).body


def runtime_library() -> Library:
    with _LOADING:
        return _load()


@cache
def _load() -> Library:
    path = cache_file(f"runtime-{_fingerprint()}.zip")
    built = _read(path) if path else None
    if built is None:
        built = _build()
        if path:
            _write(path, *built)
    code = Code(built[0])
    for name, function in _KERNELS.items():
        if not function.inlined:
            code.export(name)
    return Library(code, built[1])


def _fingerprint() -> str:
    digest = hashlib.sha256(repr((llvmlite.__version__, host())).encode())
    for folder in (Path(__file__).parent, *map(Path, runtime.__path__)):
        for file in sorted(folder.glob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:24]


def _build() -> tuple[bytes, Inlined]:
    parts = [intrinsics.C_DECLARATIONS]
    inlined = {}
    for module in _MODULES:
        for node in _parse(Path(str(module.__file__)).read_bytes()):
            if isinstance(node, ast.FunctionDef) and node.name in _KERNELS:
                function = _KERNELS[node.name]
                translator = FunctionTranslator(vars(module))
                ir = translator.translate(
                    node.name, function.parameters, function.result, node.body, function.inlined
                )
                parts.append(ir)
                if function.inlined:
                    inlined[node.name] = (ir, list(translator.callees))
    return object_code("\n".join(parts), "most"), inlined


def _read(path: Path) -> tuple[bytes, Inlined] | None:
    # The archive's checksums keep a damaged file from being run.
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read("runtime.o"), json.loads(archive.read("inlined.json"))
    except (OSError, KeyError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile):
        return None


def _write(path: Path, code: bytes, inlined: Inlined) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr("runtime.o", code)
            archive.writestr("inlined.json", json.dumps(inlined))
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
