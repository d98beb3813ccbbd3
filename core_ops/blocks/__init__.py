"""What families of operations share: parameter groups, shape helpers and prepare adapters."""
