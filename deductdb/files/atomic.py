"""Replaces a file only once its new content is complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives an empty temporary file, which takes the place and permissions of `path` on success."""
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}")
    temporary.touch(exist_ok=False)
    try:
        if path.exists():
            shutil.copymode(path, temporary)
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
