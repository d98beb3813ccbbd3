"""What the operating system offers this process: CPUs, and a tunable allocator."""

import ctypes
import errno
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from service.settings import MIB

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that affinity allows, held to the tightest cgroup quota, rounded up."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # An ancestor's quota binds too, and a container sees its own group as the mount's root.
        leaf = Path(group.lstrip("/"))
        for folder in (leaf, *leaf.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((mount / folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def keep_freed_memory() -> None:
    """By default glibc unmaps each freed megabyte, and every request pays to fault it back in."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 64 * MIB)
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # or each of gRPC's threads would keep that much


def release_freed_memory() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def volunteer_for_oom_kill() -> None:
    """When memory runs out, the kernel should take a worker and not the front process."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def is_out_of_memory(error: Exception) -> bool:
    """A mapping, or a write to shared memory, reports it as an OSError."""
    codes = errno.ENOMEM, errno.ENOSPC
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in codes)
