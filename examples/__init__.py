"""Worked examples. Run one as `python -m examples.NAME [URL]`; docs/graphs.md lists them."""
