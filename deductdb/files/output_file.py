"""Opens a file for writing, so that a failure leaves the old one whole."""

import gzip
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from deductdb.errors import DataError
from deductdb.files.options import is_compressed

_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))


@contextmanager
def output_file(path: Path, append: bool = False) -> Iterator[IO[bytes]]:
    """Unless it appends, the file takes the place of `path` only once all of it is written."""
    try:
        with ExitStack() as stack:
            is_device = path.parent in _DEVICE_FOLDERS or path.exists() and not path.is_file()
            in_place = append or is_device
            target = path if in_place else stack.enter_context(_replacing(path.resolve()))
            file: IO[bytes] = stack.enter_context(target.open("ab" if in_place else "wb"))
            if is_compressed(path):
                packer = gzip.GzipFile(path.stem, "wb", compresslevel=6, fileobj=file, mtime=0)
                file = cast(IO[bytes], stack.enter_context(packer))
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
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
