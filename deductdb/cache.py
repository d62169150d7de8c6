"""Where start-up work that is the same for every program is kept between processes.

The cache holds machine code and pickles, so whoever can write to it can run code as this user.
"""

import os
import stat
import sys
from pathlib import Path

import platformdirs


def cache_file(name: str) -> Path | None:
    """A file that only this user can have written, empty if new. None if there can be none."""
    folder = Path(os.environ.get("DEDUCTDB_CACHE") or platformdirs.user_cache_dir("deductdb"))
    try:
        for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
            missing.mkdir(mode=0o700, exist_ok=True)
        path = folder.resolve() / name
        if not is_private(path.parent):
            return None
        if path.is_symlink() or (path.exists() and _others_can_write(path.stat())):
            path.unlink()
        if not path.exists():
            path.touch(mode=0o600)
    except OSError:
        return None
    return path


def is_private(folder: Path) -> bool:
    """Whether no other user can add to a folder, or put another in its place."""
    folder = folder.resolve()
    above = (parent.stat() for parent in folder.parents)
    return not _others_can_write(folder.stat()) and not any(
        _others_can_write(status, sticky_protects=True) for status in above
    )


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
