"""How much more memory this process may take before the system might kill it."""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

_MIB = 2**20
_LEAST_RESERVE = 64 * _MIB
_MOST_RESERVE = 1024 * _MIB
_CGROUPS = Path("/sys/fs/cgroup")


class MemoryGuard:
    def __init__(self, allowance: int | None = None) -> None:
        """With an allowance, the process may grow by at most that many bytes from now on."""
        import psutil  # Takes longer to import than many a query takes to run.

        self._process = psutil.Process()
        self._system_memory = psutil.virtual_memory
        self._ceiling = self.resident() + allowance if allowance else None
        self._container = _container_limit()

    def resident(self) -> int:
        size: int = self._process.memory_info().rss
        return size

    def room(self) -> int:
        """The bytes that can still be taken, which is negative once too many have been.

        A tenth of the machine's or container's memory is left free, from 64 MiB to 1 GiB. A small
        process is not the cause of a shortage, so it need leave only as much as it holds.
        """
        resident, system = self.resident(), self._system_memory()
        total = min(system.total, self._container or system.total)
        free = min(system.available, total - resident)
        reserve = min(max(total // 10, _LEAST_RESERVE), _MOST_RESERVE)
        room: int = max(free - reserve, (free - resident) // 2)
        return min(room, self._ceiling - resident) if self._ceiling else room


def has_ample_room(size: int) -> bool:
    """A test that needs no psutil. If it is true, a guard with no allowance has that much room."""
    if sys.platform != "linux":
        return False
    import resource

    free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return size + _MOST_RESERVE <= min(free, (_container_limit() or sys.maxsize) - peak)


def trim_heap() -> None:
    """Gives the system the freed memory that glibc would keep."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def _container_limit() -> int | None:
    """The tightest limit of this process's control groups, which psutil does not see."""
    files = [_CGROUPS / "memory.max", _CGROUPS / "memory/memory.limit_in_bytes"]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                group = Path(line.removeprefix("0::/"))
                files += (_CGROUPS / folder / "memory.max" for folder in (group, *group.parents))
    limits = []
    for file in files:
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits, default=None)
