"""Work that is kept between processes: parsers, machine code and the plans of large programs.

The cache holds machine code and pickles, so whoever can write to it can run code as this user.
"""

import hashlib
import os
import stat
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 256 * 2**20
"""Past this size, the entries that have gone unused for longest are deleted."""
_TRIMS_PER_FILLING = 16
_BLOCK = 4096
"""The least room that a file takes."""
_SECONDS_BETWEEN_TOUCHES = 3600
_SUFFIX = ".entry"


def key_of(*parts: str | bytes) -> str:
    """The key of the entry that is made from these parts, and from nothing else."""
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()[:40]


def read_entry(key: str) -> bytes | None:
    """None if it is absent or damaged, or if another user can have written it."""
    if not (folder := _folder()):
        return None
    path = folder / (key + _SUFFIX)
    try:
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    if _others_can_write(status) or checksum != _checksum(key, data):
        return None
    if time.time() - status.st_mtime > _SECONDS_BETWEEN_TOUCHES:
        with suppress(OSError):
            os.utime(path)
    return data


def write_entry(key: str, data: bytes) -> None:
    """Readers see all of an entry or none of it. A failure only means that it is made again."""
    if not (folder := _folder()) or len(data) > MAX_BYTES // 4:
        return
    draft = folder / f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}"
    with suppress(OSError):
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_checksum(key, data) + data)
            draft.replace(folder / (key + _SUFFIX))
        finally:
            draft.unlink(missing_ok=True)
    # Keys are as good as random, so processes take turns at trimming without a shared count.
    if int(key, 16) % (MAX_BYTES // _TRIMS_PER_FILLING) < len(data) + _BLOCK:
        _trim(folder)


def _checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(4)


def _trim(folder: Path) -> None:
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime, status.st_size + _BLOCK, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(OSError):
                path.unlink()


def cache_file(name: str) -> Path | None:
    """A file that only this user can have written, empty if new. None if there can be none."""
    if not (folder := _folder()):
        return None
    path = folder / name
    try:
        if path.is_symlink() or (path.exists() and _others_can_write(path.stat())):
            path.unlink()
        if not path.exists():
            path.touch(mode=0o600)
    except OSError:
        return None
    return path


def _folder() -> Path | None:
    if not (name := os.environ.get("DEDUCTDB_CACHE")):
        import platformdirs

        name = platformdirs.user_cache_dir("deductdb")
    folder = Path(name)
    try:
        if not folder.exists():
            for each in (*reversed(folder.parents), folder):
                if not each.exists():
                    each.mkdir(mode=0o700, exist_ok=True)
        real_path = os.path.realpath(name)
        return Path(real_path) if _is_private(real_path) else None
    except OSError:
        return None


def is_private(folder: Path) -> bool:
    """Whether no other user can add to a folder, or put another in its place."""
    return _is_private(os.path.realpath(folder))


def _is_private(real_path: str) -> bool:
    """On strings, since a large program asks for each of a thousand entries."""
    if _others_can_write(os.stat(real_path)):
        return False
    while (parent := os.path.dirname(real_path)) != real_path:
        if _others_can_write(os.stat(parent), sticky_protects=True):
            return False
        real_path = parent
    return True


def _others_can_write(status: os.stat_result, sticky_protects: bool = False) -> bool:
    """Root does not count. In a sticky folder such as /tmp, none can move what is not theirs."""
    if sys.platform == "win32":
        return False  # Modes say nothing there, and a user's profile is private by default.
    if status.st_uid not in (0, os.geteuid()):
        return True
    if sticky_protects and status.st_mode & stat.S_ISVTX:
        return False
    if status.st_mode & stat.S_IWOTH:
        return True
    return bool(status.st_mode & stat.S_IWGRP) and not _is_personal_group(status.st_gid)


def _is_personal_group(number: int) -> bool:
    """Many systems give each user a group of their own, and make new folders writable by it."""
    import grp
    import pwd

    try:
        group, user = grp.getgrgid(number), pwd.getpwuid(os.geteuid())
    except KeyError:
        return False
    # Containers run other users in root's group.
    personal = number != 0 and number == user.pw_gid and group.gr_name == user.pw_name
    return personal and set(group.gr_mem) <= {user.pw_name}
