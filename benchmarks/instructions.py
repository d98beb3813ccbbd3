"""Instructions for each product in the inner loops of the 8-bit kernels, on a 64-bit Arm CPU.

An emulator gives no timings, but it compiles the same code:

python -m benchmarks.instructions
"""

import re

import numba
import numpy as np

from benchmarks.timing import print_table
from core_ops.kernels.jit.declaration import OPTIONS
from core_ops.kernels.linear import dense, depthwise_bytes
from core_ops.kernels.vector.targets import TARGET

PRODUCTS = {"sdot": 16, "smlal": 4, "smlal2": 4}  # that one instruction makes


def innermost_loops(assembly):
    """The mnemonics of each block that jumps back to its own start."""
    for label, body in re.findall(r"^(\.?LBB\w+):\n((?:\t.*\n)+)", assembly, re.MULTILINE):
        lines = [line.split() for line in body.splitlines() if line[1].isalpha()]
        for end, words in enumerate(lines):
            if words[-1] == label:
                yield [words[0] for words in lines[: end + 1]]


def main_loop(kernel, signature):
    """The instructions and the products of the loop that makes the most products in a round."""
    dispatcher = numba.njit(signature, **OPTIONS)(kernel.function)
    loops = innermost_loops(dispatcher.inspect_asm(signature))
    counts = [(len(loop), sum(PRODUCTS.get(word, 0) for word in loop)) for loop in loops]
    return max(counts, key=lambda count: count[::-1])


def main():
    rows = []
    for name, kernel in ("convolution, matrix", dense), ("depthwise", depthwise_bytes):
        for signature in kernel.quantized.signatures.by_key.values():
            instructions, products = main_loop(kernel.quantized, signature)
            weights = np.dtype(signature[2].dtype.name)
            rows.append([name, weights, instructions, products, f"{instructions / products:.3f}"])
    print(f"Target {TARGET.name}\n")
    print_table(["Kernel", "Weights", "Instructions", "Products", "For each product"], rows)


if __name__ == "__main__":
    main()
