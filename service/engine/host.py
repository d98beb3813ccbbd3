"""What the operating system offers this process: CPUs, memory, and a tunable allocator."""

import ctypes
import errno
import itertools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from service.settings import MIB

_LIBC = None if sys.platform == "win32" else ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that affinity allows, held to the tightest cgroup quota, rounded up."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = _cgroup_limits(root, "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([count or 1, *(math.ceil(quota / period) for quota, period in limits)])


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's bytes, held to the tightest cgroup limit."""
    limits = _cgroup_limits(root, "memory", ["memory.limit_in_bytes"])
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def _cgroup_limits(root: Path, controller: str, version_1_files: list[str]) -> Iterator[list[int]]:
    """The numbers of each limit that a controller sets on this process."""
    top = root / "sys/fs/cgroup"
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
        # Version 1 may mount several controllers together, under all their names in any order.
        mounts = [mount for mount in top.iterdir() if controller in mount.name.split(",")]
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        places, files = (mounts, version_1_files) if controllers else ([top], [f"{controller}.max"])
        # An ancestor's limit binds too, and a container sees its own group as the mount's root.
        leaf = Path(group.lstrip("/"))
        for mount, folder in itertools.product(places, (leaf, *leaf.parents)):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((mount / folder / name).read_text() for name in files)
                numbers = list(map(int, text.split()))
                if numbers and numbers[0] > 0:
                    yield numbers


def cpu_seconds(pid: int) -> float:
    """What a process has used, or 0 if it has gone."""
    try:
        return float(sum(psutil.Process(pid).cpu_times()[:2]))
    except psutil.Error:
        return 0.0


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def keep_freed_memory() -> None:
    """By default glibc unmaps each freed megabyte, and every request pays to fault it back in."""
    if _LIBC and hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 * MIB)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 64 * MIB)
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # or each of gRPC's threads would keep that much


def release_freed_memory() -> None:
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def raise_oom_score() -> None:
    """When memory runs out, the kernel should take a worker and not the front process."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def is_out_of_memory(error: Exception) -> bool:
    """A mapping, or a write to shared memory, reports it as an OSError."""
    codes = errno.ENOMEM, errno.ENOSPC
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in codes)
