"""Objects in the cache. Only the source code that wrote one reads it."""

import io
import os
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from deductdb.cache import key_of, read_entry, write_entry
from deductdb.collector import collector_paused


def read_object(key: str) -> Any:
    """None if there is none."""
    data = read_entry(key_of(_source_version(), key))
    with collector_paused():
        return data and pickle.loads(data)


def write_object(key: str, value: object, reducers: Mapping[type, Callable[..., Any]] = {}) -> None:
    """`reducers` stand in for the `__reduce__` of some classes. Too deep a tree is not kept."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = reducers
    with suppress(RecursionError), collector_paused():
        pickler.dump(value)
        write_entry(key_of(_source_version(), key), file.getvalue())


@cache
def _source_version() -> str:
    """As Python does for its bytecode, takes a file's size and time to tell its content."""
    versions = [sys.version]
    pending = [str(Path(__file__).parent), *import_module("deductdb.grammar").__path__]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.name.endswith((".py", ".lark")):
                    status = entry.stat()
                    versions.append(f"{entry.path} {status.st_size} {status.st_mtime_ns}")
                elif entry.name != "__pycache__" and entry.is_dir():
                    pending.append(entry.path)
    return key_of("\n".join(sorted(versions)))
