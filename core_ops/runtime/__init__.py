"""Runs calls and graphs. It knows no operation by name."""
