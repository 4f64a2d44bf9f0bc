"""The yardstick: the least that a proxy on aiohttp and uvloop can do. It prints its port."""

import asyncio
import sys

import uvloop
from aiohttp import ClientSession, TCPConnector, web

PASSED_ON = ("Authorization", "Content-Type", "X-Reply")


async def serve(upstream):
    session = ClientSession(connector=TCPConnector(limit=0), auto_decompress=False)

    async def forward(request):
        headers = {name: request.headers[name] for name in PASSED_ON}
        url = upstream + request.path.removeprefix("/v1")
        async with session.post(url, data=await request.read(), headers=headers) as answer:
            kind = answer.content_type
            if kind != "text/event-stream":
                body = await answer.read()
                return web.Response(body=body, status=answer.status, content_type=kind)
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": kind})
            await response.prepare(request)
            while chunk := await answer.content.readany():
                await response.write(chunk)
            return response

    application = web.Application(client_max_size=1 << 30)
    application.router.add_post("/{path:.*}", forward)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
