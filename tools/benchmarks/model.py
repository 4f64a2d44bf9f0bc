"""An upstream that answers at once, and whose streams the benchmark writes itself."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.spellings import STREAMED


class Model:
    def __init__(self):
        self.url = None
        self.streams = []
        """The open replies. Each has been sent its head."""
        self.replies = {}
        """What to answer at once, by a request's `X-Reply` header."""
        self._ended = asyncio.Event()
        self._dialects = {f"/v1{dialect.path}": dialect for dialect in DIALECTS.values()}

    def end_streams(self):
        self._ended.set()
        self._ended, self.streams = asyncio.Event(), []

    async def answer(self, request):
        dialect = self._dialects[request.path]
        start = await request.content.readexactly(len(STREAMED))
        async for _ in request.content.iter_any():
            pass
        if reply := self.replies.pop(request.headers.get("X-Reply"), None):
            if reply.startswith(b"{"):
                return web.Response(body=reply, content_type="application/json")
            response = web.Response(body=reply, content_type="text/event-stream")
            response.enable_chunked_encoding()
            return response
        if start != STREAMED:
            return web.Response(body=dialect.reply, content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self.streams.append(response)
        await response.write(dialect.head)
        await self._ended.wait()
        await response.write(dialect.tail)
        return response


@asynccontextmanager
async def serving_model():
    model, application = Model(), web.Application()
    application.router.add_post("/{path:.*}", model.answer)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        model.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        yield model
    finally:
        await runner.cleanup()
