"""Elementary functions, rounding and fixed point, for the kernels of any family."""
