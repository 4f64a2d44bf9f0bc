"""The route that tells every page about this process."""

from collections.abc import Callable

from aiohttp import web

from loopwarden.console.api.schema import Status
from loopwarden.console.http import json_response


def routes(status: Callable[[], Status]) -> list[web.RouteDef]:
    async def show(request: web.Request) -> web.Response:
        return json_response(status())

    return [web.get("/api/status", show)]
