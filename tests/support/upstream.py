"""A model API on a real loopback socket. Only the model behind it is scripted."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from multidict import CIMultiDictProxy

from loopwarden.trajectory.messages import SYNTHETIC
from tests.support import chat, messages, responses, scripts
from tests.support.rules import Refused, new_id

WIRES = {"/chat/completions": chat, "/responses": responses, "/messages": messages}
"""By the end of a path, the module with that dialect's `history`, `answer` and `stream`."""

COUNTERS = {"/responses/input_tokens": responses, "/messages/count_tokens": messages}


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
        self.seen = []
        """What the model saw each time, with the history that the provider keeps."""
        self.refusals = []
        """Why each 400 was given."""
        self.stored = {}
        self.profiles = {}
        """By model, a provider's own rules and habits. See `profiles/`."""
        self.split = None
        """Cuts a stream's bytes into the pieces that are sent. Without it, each is an event."""
        self.input_tokens = None
        """Counts a Messages request's tokens from its body. Without it, the usage is fixed."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def last(self):
        return self.received[-1]

    @property
    def saw_an_id_of_ours(self):
        return any(f"_{SYNTHETIC}".encode() in one.raw for one in self.received)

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
        try:
            return await self._play(request)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            error = {"type": "invalid_request_error", "message": str(refusal)}
            return web.json_response({"type": "error", "error": error}, status=refusal.status)

    async def _play(self, request):
        if request.method == "POST" and request.path.endswith("/conversations"):
            name = new_id("conv")
            self.stored[name] = []
            made = {"id": name, "object": "conversation", "created_at": 1, "metadata": {}}
            return web.json_response(made)
        if wire := _wire(COUNTERS, request):
            return web.json_response(
                {"input_tokens": len(wire.history(await request.json(), self.stored))}
            )
        wire = _wire(WIRES, request)
        if wire is None:
            return web.json_response({"path": request.path})
        body = await request.json()
        profile = self.profiles.get(body.get("model")) if self.profiles else None
        answer = partial(profile.answer, wire) if profile else wire.answer
        reply = answer(body, self._move, self.stored)
        if self.input_tokens and wire is messages:
            reply["usage"] = reply["usage"] | {"input_tokens": self.input_tokens(body)}
        if not body.get("stream"):
            return web.json_response(reply)
        response = await begin_stream(request)
        events = profile.stream(wire, body, reply) if profile else wire.stream(body, reply)
        for chunk in self.split(b"".join(events)) if self.split else events:
            await response.write(chunk)
            if self.split:  # Or the proxy would read the pieces as one.
                for _ in range(3):
                    await asyncio.sleep(0)
        return response

    def _move(self, seen):
        self.seen.append(seen)
        return self.script(seen)


def _wire(table, request):
    return next((wire for end, wire in table.items() if request.path.endswith(end)), None)


def every(size):
    """For `Upstream.split`: pieces of `size` bytes, whatever lines and characters they cut."""
    return lambda data: [data[at : at + size] for at in range(0, len(data), size)]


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


def fails(upstream, *statuses, headers=None):
    """Answers the next requests with these statuses. 200 plays the script, and None hangs up."""
    waiting = list(statuses)

    async def handler(request):
        if not waiting or (status := waiting.pop(0)) == 200:
            return await upstream.play(request)
        if status is None:
            request.transport.close()
        return web.json_response({"error": {}}, status=status or 500, headers=headers)

    upstream.handler = handler
