import asyncio
import json
from dataclasses import dataclass

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from loopwarden.webhooks import sender
from tests.support.proxy import eventually


@dataclass
class Post:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Receiver:
    """Answers with `statuses` in turn, then with 200. On /slow it waits for `wake`."""

    def __init__(self):
        self.posts, self.statuses, self.wake, self.url = [], [], asyncio.Event(), ""

    async def handle(self, request):
        self.posts.append(Post(request.path, dict(request.headers), await request.read()))
        if request.path == "/slow":
            await self.wake.wait()
        status = self.statuses.pop(0) if self.statuses else 200
        return web.Response(status=status, headers={"Location": "/elsewhere"})

    async def has(self, count):
        async def arrived():
            return len(self.posts) >= count

        await eventually(arrived)
        return self.posts


@pytest.fixture
async def receiver(monkeypatch):
    monkeypatch.setattr(sender, "RETRY_AFTER_S", [0 for _ in sender.RETRY_AFTER_S])
    receiver, application = Receiver(), web.Application()
    application.router.add_route("*", "/{path:.*}", receiver.handle)
    async with TestServer(application, host="127.0.0.1") as server:
        receiver.url = f"http://127.0.0.1:{server.port}"
        yield receiver
        receiver.wake.set()
