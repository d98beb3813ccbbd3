"""Prints the target, and a digest of the results of seeded calls, to be compared between CPUs."""

import hashlib
import json
import re
import sys

import core_ops
from core_ops.kernels.vector.targets import TARGET
from tests.operations.test_every_row import drawn, rows


def digests(pattern):
    for parameters in rows():
        if re.fullmatch(pattern, parameters.id):
            digest, op = hashlib.sha256(), parameters.values[0]
            for case, inputs, outputs in drawn(*parameters.values, 6):
                for y in core_ops.run(op, inputs, outputs, arithmetic=case.arithmetic):
                    digest.update(y.data.tobytes())
            yield parameters.id, digest.hexdigest()


if __name__ == "__main__":
    print(json.dumps({"target": TARGET.name, "digests": dict(digests(sys.argv[1]))}))
