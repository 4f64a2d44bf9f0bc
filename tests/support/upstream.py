"""A model API on a real loopback socket. Only the model behind it is scripted."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from multidict import CIMultiDictProxy

from tests.support import chat, scripts

WIRES = {"/chat/completions": chat}
"""By the end of a path, the module with that dialect's `seen`, `reply` and `events`."""


@dataclass(frozen=True)
class Received:
    method: str
    target: str
    """The path and the query, as they were spelt."""
    headers: CIMultiDictProxy
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def nudges(self):
        return self.raw.count(scripts.PREFIX.encode())


class Upstream:
    """Plays `script`, unless `handler` is set: an aiohttp handler that then takes every request."""

    def __init__(self):
        self.script = scripts.answers
        self.handler = None
        self.received = []
        self.port = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def last(self):
        return self.received[-1]

    def answer_with(self, **response):
        """From now on, every request gets `web.Response(**response)`."""

        async def handler(request):
            return web.Response(**response)

        self.handler = handler

    async def handle(self, request):
        raw = await request.read()
        self.received.append(Received(request.method, request.raw_path, request.headers, raw))
        return await (self.handler or self.play)(request)

    async def play(self, request):
        wire = next((wire for end, wire in WIRES.items() if request.path.endswith(end)), None)
        if wire is None:
            return web.json_response({"path": request.path})
        body = await request.json()
        move = self.script(wire.seen(body))
        if not body.get("stream"):
            return web.json_response(wire.reply(body, move))
        response = await begin_stream(request)
        for event in wire.events(body, move):
            await response.write(event)
        return response


async def begin_stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


@asynccontextmanager
async def serving(ssl_context=None):
    upstream = Upstream()
    application = web.Application(client_max_size=1 << 30)
    application.router.add_route("*", "/{path:.*}", upstream.handle)
    runner = web.AppRunner(
        application,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0.1,
        max_field_size=1 << 16,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context, backlog=512).start()
        upstream.port = runner.addresses[0][1]
        yield upstream
    finally:
        await runner.cleanup()
