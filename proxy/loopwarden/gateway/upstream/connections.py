"""Keeps connections to upstreams alive, and copes with a server that closes one under us."""

import time
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

# aiohttp does not retry a POST on a connection that the server has just closed, so ours must idle
# for less than a server's does. Uvicorn, and so vLLM, allows 5 seconds.
KEEPALIVE_S = 4.0

# llama.cpp promises to keep a connection alive, and closes it as a stream ends. A request that
# follows at once, as after a veto, is lost unread. A later hang-up may have cost the model work.
CROSSED_WITHIN_S = 0.5
_HANG_UPS = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError)

_REUSED = ContextVar("reused", default=False)


class Connector(aiohttp.TCPConnector):
    """Tells the task that asks for a connection whether it has been used before."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEPALIVE_S)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        _REUSED.set(connection.protocol in self._used)
        self._used.add(connection.protocol)
        return connection


async def send_over(
    session: aiohttp.ClientSession, method: str, url: URL, options: dict[str, Any]
) -> aiohttp.ClientResponse:
    """Send a request, and send it again if it crossed with the closing of its connection."""
    began = time.monotonic()
    try:
        return await session.request(method, url, **options)
    except aiohttp.ClientConnectorError:
        raise
    except _HANG_UPS:
        has_crossed = _REUSED.get() and time.monotonic() - began <= CROSSED_WITHIN_S
        if not (has_crossed and isinstance(options["data"], bytes)):
            raise
    return await session.request(method, url, **options)
