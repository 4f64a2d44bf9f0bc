"""Reads what has been spent, and plays a response that is made in the background."""

import json

from aiohttp import web

from tests.support import responses

PRICES = "prices: {scripted: {input: 2, output: 10}}\n"


async def spend_of(proxy, run):
    return (await proxy.api(f"runs/{run}")).body["spend"]


async def spent_today(proxy):
    """By the first listed key."""
    return (await proxy.api("spend")).body["keys"][0]["spend"]


class InBackground:
    """An upstream's handler for one response, which has no usage until `is_done` is set."""

    def __init__(self):
        self.is_done = False

    async def __call__(self, request):
        reply = {"id": "resp_Job1", "object": "response", "status": "queued", "output": []}
        if not self.is_done:
            return web.json_response(reply | {"usage": None})
        usage = {"input_tokens": 250_000, "output_tokens": 100}
        reply |= {"status": "completed", "usage": usage}
        if "stream" not in request.query:
            return web.json_response(reply)
        event = json.dumps({"type": "response.completed", "response": reply})
        return web.Response(text=f"data: {event}\n\n", content_type="text/event-stream")

    async def start(self, proxy, **fields):
        body = {"model": "scripted", "input": "Research this.", "background": True, **fields}
        return await proxy.request("POST", responses.PATH, json=body)

    async def fetch(self, proxy, stream=False, **options):
        query = "?stream=true" if stream else ""
        return await proxy.request("GET", f"{responses.PATH}/resp_Job1{query}", **options)
