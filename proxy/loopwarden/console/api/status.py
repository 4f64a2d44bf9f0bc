"""The route that tells every page about this process."""

from collections.abc import Callable

from aiohttp import web
from msgspec.structs import replace

from loopwarden.console.api.schema import Status
from loopwarden.console.http import json_response
from loopwarden.console.scope import SCOPE, scoped


def routes(status: Callable[[], Status]) -> list[web.RouteDef]:
    @scoped
    async def show(request: web.Request) -> web.Response:
        if request[SCOPE].keys:  # The error may name any key.
            return json_response(replace(status(), config_error=""))
        return json_response(status())

    return [web.get("/api/status", show)]
