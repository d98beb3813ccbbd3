"""The `opserve` command, in a process that lacks what Python on Windows lacks.

It shows that our code asks for none of it. It cannot show that Windows itself runs that code.
"""

import ctypes
import mmap
import os
import signal
import sys
import time

from llvmlite import binding

MISSING = {
    os: "fork register_at_fork getuid pread pwrite memfd_create sched_getaffinity O_NOFOLLOW",
    mmap: "PROT_READ MAP_SHARED MADV_DONTNEED",
    signal: "SIGKILL SIGHUP SIGSTOP",
    time: "CLOCK_MONOTONIC clock_gettime",
}


class OnWindows:
    """`sys`, as opserve's own modules see it."""

    platform = "win32"

    def __getattr__(self, name):
        return getattr(sys, name)


def import_as_on_windows(name, globals=None, *rest, original=__import__, **options):
    if (globals or {}).get("__name__", "").startswith(("core_ops", "service")):
        if name in ("fcntl", "resource", "uvloop", "pwd"):
            raise ModuleNotFoundError(name)
        if name == "sys":
            return OnWindows()
        if name in [module.__name__ for module in MISSING]:
            return without(sys.modules[name])
    return original(name, globals, *rest, **options)


def without(module):
    lesser = type(module)(module.__name__)
    missing = MISSING[module].split()
    vars(lesser).update({key: x for key, x in vars(module).items() if key not in missing})
    return lesser


if __name__ == "__main__":
    ticks = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: time.monotonic_ns() // 10**6)
    binding.add_symbol("GetTickCount64", ctypes.cast(ticks, ctypes.c_void_p).value)
    __builtins__.__import__ = import_as_on_windows
    from service.cli import main

    main()
