"""What a kernel does with its `Share` of a launch's units."""

from core_ops.kernels.jit import Share, inline


@inline
def outer(share: Share, size: int) -> range:
    """For units that come in rows of that size: the rows that the share reaches into."""
    return range(share.first // size, (share.end + size - 1) // size)


@inline
def inner(share: Share, row: int, size: int) -> Share:
    """The share's part of one of those rows, counted from the row's start."""
    return Share(max(share.first - row * size, 0), min(share.end - row * size, size))
