"""Calls as plain data, so that another CPU gets the very same bytes to compute on.

As a module it runs a pickled list of them, and prints a line of JSON for each, and one at the end.
"""

import ctypes
import hashlib
import json
import logging
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from llvmlite.binding import ObjectFileRef

import core_ops
from core_ops.kernels.jit import KERNELS, cache
from core_ops.kernels.vector.targets import TARGET
from core_ops.model.storage import parts

REFUSED = "refused"


def digest(results):
    """Of their shapes and bytes, with all NaNs alike."""
    found = hashlib.sha256()
    for result in results:
        array = np.array(parts(np.asarray(result)))
        if array.dtype.kind not in "iub":
            array[array != array] = np.nan
        found.update(repr(array.shape).encode() + array.tobytes())
    return found.hexdigest()


@dataclass
class Job:
    name: str
    source: dict | bytes | Path  # a graph, or a model's file
    inputs: dict | list
    arithmetic: str | None = None

    def load(self, threads=1):
        read = core_ops.compile if isinstance(self.source, dict) else core_ops.load
        return read(self.source, arithmetic=self.arithmetic, threads=threads)

    def digest(self, threads=1):
        try:
            return digest(self.load(threads).run(self.inputs).values())
        except core_ops.OpserveError:
            return REFUSED


def _imports(object_code):
    """The undefined symbols of a 64-bit ELF object."""
    file = ObjectFileRef.from_data(object_code)
    tables = {x.name(): x.data() for x in file.sections() if x.name() in (b".symtab", b".strtab")}
    symbols = np.frombuffer(tables[b".symtab"], "u4, u2, u2, u8, u8").tolist()
    names = (tables[b".strtab"][at:] for at, _, section, _, _ in symbols if at and not section)
    return {name.partition(b"\0")[0].decode() for name in names}


def libm_calls(kernel):
    """The functions of the C maths library that its machine code names, as far as it was used."""
    libm, libc, names = ctypes.CDLL("libm.so.6"), ctypes.CDLL("libc.so.6"), set()
    for dispatcher in kernel._dispatchers:
        stored = (cache.folders()[-1] / dispatcher._cache.file_name).read_bytes()
        (_, _, (object_code, _)), *_ = pickle.loads(stored[32:])
        names |= _imports(object_code)
    return {name for name in names if hasattr(libm, name) and not hasattr(libc, name)}


if __name__ == "__main__":
    logging.disable()
    for job in pickle.loads(Path(sys.argv[1]).read_bytes()):
        print(json.dumps(job.digest()), flush=True)
    used = {name: sorted(libm_calls(x)) for name, x in KERNELS.items() if x._dispatchers}
    print(json.dumps({"target": TARGET.name, "libm": used}))
