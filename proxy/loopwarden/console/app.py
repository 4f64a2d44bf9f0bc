"""Builds the web application for the operators' port."""

from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from loopwarden.config.settings import Settings
from loopwarden.console.api.holds import HoldRoutes
from loopwarden.console.api.reports import ReportRoutes
from loopwarden.console.api.runs import RunRoutes
from loopwarden.console.auth import Auth
from loopwarden.console.http import handle_errors
from loopwarden.console.tokens import Keyring
from loopwarden.ledger.ledger import Ledger

STATIC = Path(__file__).with_name("static")
LARGEST_BODY = 4 << 20

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def application(
    ledger: Ledger,
    settings: Callable[[], Settings],
    admin_token: str,
    bound_host: str,
    probes: list[web.RouteDef],
) -> web.Application:
    """Build the app. `settings` returns the current settings; `probes` need no authentication."""
    auth = Auth(Keyring(admin_token), lambda: settings().console, bound_host)
    open_paths = {route.path for route in probes}

    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        is_open = request.path in open_paths
        return await (handler(request) if is_open else auth.authorize(request, handler))

    app = web.Application(middlewares=[handle_errors, authenticate], client_max_size=LARGEST_BODY)
    app.on_response_prepare.append(_add_headers)
    app.add_routes([*probes, web.get("/", _page), web.static("/static", STATIC)])
    api = (RunRoutes(ledger, settings), HoldRoutes(ledger), ReportRoutes(ledger, settings))
    for part in (auth, *api):
        app.add_routes(part.routes())
    return app


async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    is_code = request.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if is_code else "no-store"
