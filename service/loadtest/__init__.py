"""The load generator behind `opserve load`."""
