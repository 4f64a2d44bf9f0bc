"""Listens to a reply that is relayed as bytes, for the few that have to be read as well."""

from collections.abc import Awaitable, Callable, Sequence

from loopwarden.dialects.bodies import Json

LARGEST_REPLY = 8 << 20
"""Of a reply that is kept while it is relayed."""

MOST_READINGS = 3
"""A stream is read when it seems to end, and a model's own text can look like an ending."""

Reader = Callable[[bytes], Awaitable[Json | None]]


class Tap:
    """Hands a whole reply to a reader before the client has its end."""

    def __init__(self, endings: Sequence[bytes], reader: Reader) -> None:
        self.decoded: Json | None = None
        """The reply, if the reader has decoded it."""
        self._endings = endings
        self._reader = reader
        self._reply = bytearray()
        self._readings = 0

    async def read(self, raw: bytes) -> None:
        self.decoded = await self._reader(raw)

    async def add(self, chunk: bytes) -> None:
        """Takes a stream's next chunk."""
        if len(self._reply) > LARGEST_REPLY:
            return
        self._reply += chunk
        seems_over = any(one in self._reply[1 - len(one) - len(chunk) :] for one in self._endings)
        if seems_over and self._readings < MOST_READINGS:
            self._readings += 1
            await self.read(bytes(self._reply))

    async def finish(self) -> None:
        """Reads a stream that has ended, if it could not be told when it was about to."""
        if self._readings in (0, MOST_READINGS):
            await self.read(bytes(self._reply))
