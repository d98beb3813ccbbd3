"""Slow, obvious NumPy, written from the specification. It imports nothing from core_ops."""
