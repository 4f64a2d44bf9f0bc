"""The client's side of a reply that we may have to put together from several."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from loopwarden.dialects.base import Dialect, Saying
from loopwarden.dialects.bodies import Json, as_object, dump
from loopwarden.dialects.errors import ProxyError
from loopwarden.dialects.events import Event
from loopwarden.dialects.splicing import add_usage
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.reply.relay import break_off

KEEP_ALIVE_S = 10.0
SILENCE_S = 250.0
"""How long a reply that is not streamed keeps its status open. Many clients give up at 300."""


def saying(text: str, tool: str = "", arguments: Json | None = None) -> Saying:
    return Saying(secrets.token_hex(12), int(time.time()), text, tool, arguments or {})


def error_reply(
    dialect: Dialect, error: ProxyError, headers: dict[str, str] | None = None
) -> web.Response:
    return web.Response(
        body=dump(dialect.error(error)),
        status=error.status,
        content_type="application/json",
        headers={**(headers or {}), "x-should-retry": str(error.retryable).lower()},
    )


class Outlet:
    """Once its stream is open, the status is 200, and any end has to be told in events."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self.splicer = exchange.dialect.splicer(
            exchange.dialect.synthesise(exchange.body, saying(""))
        )
        self.stream: web.StreamResponse | None = None
        self._padded: web.StreamResponse | None = None
        self._wrote = time.monotonic()

    @property
    def has_begun(self) -> bool:
        """Whether the client has had a byte."""
        return self.stream is not None or self._padded is not None

    async def open(self, headers: CIMultiDict[str] | None = None) -> web.StreamResponse:
        if self._padded is not None:
            raise ConnectionError("a stream cannot follow the start of a JSON body")
        if self.stream is None:
            headers = headers or CIMultiDict({"Content-Type": "text/event-stream"})
            headers.popall("content-length", None)
            headers.update(self._exchange.headers())
            self.stream = web.StreamResponse(headers=headers)
            await self.stream.prepare(self._exchange.request)
            self._wrote = time.monotonic()
        return self.stream

    async def write(self, data: bytes) -> web.StreamResponse:
        stream = await self.open()
        if data:
            await stream.write(data)
            self._wrote = time.monotonic()
        return stream

    async def show(self, events: Iterable[Event]) -> web.StreamResponse:
        return await self.write(b"".join(self.splicer.pass_on(one, one.data()) for one in events))

    async def keep_alive(self) -> None:
        if self.stream is None or time.monotonic() - self._wrote >= KEEP_ALIVE_S:
            await self.write(self.splicer.keep_alive())

    async def pad(self) -> None:
        """Keeps a reply that is not streamed alive, with whitespace, once it has been long."""
        patience = SILENCE_S if self._padded is None else KEEP_ALIVE_S
        if time.monotonic() - self._wrote < patience:
            return
        if self._padded is None:
            headers = {"Content-Type": "application/json", **self._exchange.headers()}
            self._padded = web.StreamResponse(headers=headers)
            await self._padded.prepare(self._exchange.request)
        await self._padded.write(b" ")
        self._wrote = time.monotonic()

    async def finish(self, response: web.StreamResponse) -> web.StreamResponse:
        """An error must not pass for a reply. The client resends, and is then given its status."""
        if self._padded is None:
            return response
        body = response.body if isinstance(response, web.Response) else None
        if response.status < 300 and isinstance(body, bytes):
            with suppress(ConnectionError):
                await self._padded.write(body)
        else:
            break_off(self._exchange.request)
        return self._padded

    async def say(self, reply: Json) -> web.StreamResponse:
        """Ends with a reply of our own, whose usage covers every attempt before it."""
        exchange = self._exchange
        if exchange.streamed:
            self.splicer.begin(exchange.spent)
            return await self.show(exchange.dialect.stream(exchange.body, reply))
        body = dump(with_usage(reply, exchange.spent))
        return web.Response(body=body, content_type="application/json", headers=exchange.headers())

    async def fail(self, error: ProxyError) -> web.StreamResponse:
        dialect = self._exchange.dialect
        if self.stream is None:
            return error_reply(dialect, error, self._exchange.headers())
        return await self.write(self.splicer.error(dialect.error(error)))


def with_usage(reply: Json, spent: Json) -> Json:
    return {**reply, "usage": add_usage(as_object(reply.get("usage")), spent)} if spent else reply
