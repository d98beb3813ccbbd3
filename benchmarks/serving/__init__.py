"""opserve beside other servers, under wrk: python -m benchmarks.serving."""
