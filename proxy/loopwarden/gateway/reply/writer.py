"""The client's side of a reply that we may have to put together from several."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import TypeVar

from aiohttp import web
from multidict import CIMultiDict

from loopwarden.dialects.base import Dialect, Saying
from loopwarden.dialects.bodies import Json, dump
from loopwarden.dialects.errors import ProxyError, UpstreamUnreachable
from loopwarden.dialects.events import Event
from loopwarden.dialects.splicing import add_usage
from loopwarden.gateway.reply.relay import break_off
from loopwarden.gateway.request import Request
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.verdict import Verdict
from loopwarden.watchers.base import Action

T = TypeVar("T")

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


class OurHeaders:
    """Tells the client its run, and the latest verdict on its request."""

    def __init__(self, request: Request, verdict: Verdict) -> None:
        self._run = "" if request.caller.policy.mode is Mode.OFF else request.opened.run.id
        self.action = verdict.action
        self._finding = verdict.finding

    def note(self, verdict: Verdict) -> Verdict:
        if verdict.action is not Action.FORWARD:
            self.action = verdict.action
        self._finding = verdict.finding or self._finding
        return verdict

    def as_dict(self) -> dict[str, str]:
        if not self._run:
            return {}
        headers = {"x-loopwarden-run": self._run, "x-loopwarden-action": self.action.value}
        if finding := self._finding:
            headers["x-loopwarden-watcher"] = finding.watcher
            if finding.shadow:
                headers["x-loopwarden-shadow"] = finding.action.value
        return headers


class Writer:
    """Writes to the client. Once a stream is open, the status is 200, and any end is an event."""

    def __init__(self, request: Request, ours: OurHeaders) -> None:
        self._request = request
        self.ours = ours
        self.hidden_usage: Json = {}
        """The usage of the replies that the client has not been given."""
        self.earlier_text = ""
        """What the client has been shown of those replies."""
        self.splicer = request.dialect.splicer(request.dialect.synthesise(request.body, saying("")))
        self.stream: web.StreamResponse | None = None
        self._padded: web.StreamResponse | None = None
        self._wrote = time.monotonic()

    @property
    def has_begun(self) -> bool:
        """Whether the client has had a byte."""
        return self.stream is not None or self._padded is not None

    @property
    def silence_left_s(self) -> float:
        """How long it is until `keep_alive` or `pad` has something to write."""
        patience = KEEP_ALIVE_S if self.has_begun else SILENCE_S
        return self._wrote + patience - time.monotonic()

    def add_hidden_usage(self, reply: Json) -> None:
        self.hidden_usage = add_usage(self.hidden_usage, self._request.dialect.usage_in(reply))

    async def open(self, headers: CIMultiDict[str] | None = None) -> web.StreamResponse:
        if self._padded is not None:
            raise ConnectionError("a stream cannot follow the start of a JSON body")
        if self.stream is None:
            headers = headers or CIMultiDict({"Content-Type": "text/event-stream"})
            headers.popall("content-length", None)
            headers.update(self.ours.as_dict())
            self.stream = web.StreamResponse(headers=headers)
            await self.stream.prepare(self._request.http)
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
        if self.stream is None or self.silence_left_s <= 0:
            await self.write(self.splicer.keep_alive())

    async def pad(self) -> None:
        """Keeps a reply that is not streamed alive, with whitespace, once it has been long."""
        if self.silence_left_s > 0:
            return
        if self._padded is None:
            headers = {"Content-Type": "application/json", **self.ours.as_dict()}
            self._padded = web.StreamResponse(headers=headers)
            await self._padded.prepare(self._request.http)
        await self._padded.write(b" ")
        self._wrote = time.monotonic()

    async def keeping_alive(self, asking: Awaitable[T]) -> T:
        """Waits for a reply that is held back whole. The client must not give up meanwhile."""
        task = asyncio.ensure_future(asking)
        try:
            await asyncio.wait([task], timeout=min(KEEP_ALIVE_S, self.silence_left_s))
            while not task.done():
                await (self.keep_alive() if self._request.streamed else self.pad())
                await asyncio.wait([task], timeout=KEEP_ALIVE_S)
            return task.result()
        finally:
            task.cancel()

    async def finish(self, response: web.StreamResponse) -> web.StreamResponse:
        """An error must not pass for a reply. The client resends, and is then given its status."""
        if self._padded is None:
            return response
        body = response.body if isinstance(response, web.Response) else None
        if response.status < 300 and isinstance(body, bytes):
            with suppress(ConnectionError):
                await self._padded.write(body)
        else:
            break_off(self._request.http)
        return self._padded

    async def say(self, reply: Json) -> web.StreamResponse:
        """Ends with a reply of our own, whose usage covers every attempt before it."""
        request = self._request
        if request.streamed:
            self.splicer.begin(self.hidden_usage)
            return await self.show(request.dialect.stream(request.body, reply))
        body = dump(request.dialect.with_usage(reply, self.hidden_usage))
        return web.Response(body=body, content_type="application/json", headers=self.ours.as_dict())

    async def fail_or_break_off(self, error: Exception) -> web.StreamResponse:
        """A stream that broke upstream breaks here too, so that it never looks complete."""
        is_broken_stream = self.stream is not None and isinstance(error, UpstreamUnreachable)
        if isinstance(error, ProxyError) and not is_broken_stream:
            return await self.fail(error)
        break_off(self._request.http)
        return web.Response() if self.stream is None else self.stream

    async def fail(self, error: ProxyError) -> web.StreamResponse:
        dialect = self._request.dialect
        if self.stream is None:
            return error_reply(dialect, error, self.ours.as_dict())
        return await self.write(self.splicer.error(dialect.error(error), error))
