"""Quantized operators. Their tensors are plain integers, and scales are inputs of their own."""
