"""Admits requests and reads their bodies, within limits that keep memory bounded."""

import asyncio
from collections.abc import Generator
from typing import TypeVar

from aiohttp import web

from loopwarden.config.memory import Shares
from loopwarden.dialects.errors import BadRequest, BodyTooLarge, Overloaded, UploadTimedOut
from loopwarden.gateway.upstream.client import BROKEN_BODY

T = TypeVar("T")

MOST_OPEN_REQUESTS = 4_096
"""Upstream connections are not limited, since requests would queue for them unseen."""

UPLOAD_S = 300.0
"""The time that a supervised request's body has to arrive in."""


class Intake:
    """Counts the open requests and their bytes, and refuses those beyond the limits."""

    def __init__(self, shares: Shares) -> None:
        self.shares = shares
        self._open: dict[int, int] = {}  # The bytes that each open request holds.
        self._bytes = 0

    @property
    def open_requests(self) -> int:
        return len(self._open)

    def admit(self, request: web.BaseRequest) -> None:
        if len(self._open) >= MOST_OPEN_REQUESTS:
            raise Overloaded(f"{MOST_OPEN_REQUESTS} requests are open already. Try again.")
        self._open[id(request)] = 0
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def release(self, request: web.BaseRequest) -> None:
        self._bytes -= self._open.pop(id(request), 0)

    def drop_body(self, request: web.BaseRequest) -> None:
        """Stops counting the bytes of a request that stays open without them."""
        self._bytes -= self._open[id(request)]
        self._open[id(request)] = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        self._check_size(request.content_length or 0)
        if request.content.is_eof():  # It is all here, as most are, and needs no timer.
            return await self._read(request)
        try:
            async with asyncio.timeout(UPLOAD_S):
                return await self._read(request)
        except TimeoutError:
            raise UploadTimedOut(f"The body did not arrive within {UPLOAD_S:g} seconds.") from None

    async def _read(self, request: web.BaseRequest) -> bytes:
        chunks, name = [], id(request)
        try:
            while not request.content.at_eof():
                chunks.append(chunk := await request.content.readany())
                self._open[name] += len(chunk)
                self._bytes += len(chunk)
                self._check_size(self._open[name])
                if self._bytes > self.shares.open_bodies:
                    limit = self.shares.open_bodies >> 20
                    raise Overloaded(
                        f"{limit} MiB of requests are open already, which is all that the "
                        "proxy's `memory_mb` allows. Try again."
                    )
        except (web.RequestPayloadError, ConnectionError):
            raise BadRequest(BROKEN_BODY) from None
        return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > self.shares.largest_body:
            raise BodyTooLarge(
                f"The request is larger than {self.shares.largest_body >> 20} MiB, which is all "
                "that the proxy's `memory_mb` allows."
            )


async def paced(work: Generator[None, None, T]) -> T:
    """Runs long work that yields between its slices, and lets other requests go on meanwhile."""
    while True:
        try:
            next(work)
        except StopIteration as done:
            result: T = done.value
            return result
        await asyncio.sleep(0)
