"""Sending a response's head and body together."""

import asyncio


class Outlet:
    """Stands in for a connection's transport as uvicorn writes a response.

    Written apart, head and body are two packets, and each wakes the client.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held: list[bytes] | None = None
        self.close, self.is_closing = transport.close, transport.is_closing

    def hold_head(self) -> None:
        """Keep the next write back until the one after it, which must come."""
        self._held = []

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._transport.write(data)
            return
        self._held.append(data)
        if len(self._held) == 2:
            both, self._held = self._held, None
            self._transport.writelines(both)
