"""Builds the web application for the operators' port."""

from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from loopwarden.config.settings import Settings
from loopwarden.console.api.addressing import confine
from loopwarden.console.api.findings import FindingRoutes
from loopwarden.console.api.holds import HoldRoutes
from loopwarden.console.api.report import PeriodRoutes
from loopwarden.console.api.reports import ReportRoutes
from loopwarden.console.api.runs import RunRoutes
from loopwarden.console.auth import CALLER, Auth
from loopwarden.console.http import handle_errors
from loopwarden.console.probes import METRICS
from loopwarden.console.scope import SCOPE, Scope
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
    """Build the app. `settings` returns the current settings; `probes` answer under any host."""
    auth = Auth(Keyring(admin_token), lambda: settings().console, bound_host)
    probe_paths = {route.path for route in probes}

    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in probe_paths:
            is_open = request.path != METRICS or settings().console.metrics != "token"
        else:
            auth.check_host(request)
            is_open = _is_public(request)
        if not is_open:
            request[CALLER] = auth.authorize(request)
            request[SCOPE] = Scope(request[CALLER], settings())
            await confine(request, ledger)
        return await handler(request)

    app = web.Application(middlewares=[handle_errors, authenticate], client_max_size=LARGEST_BODY)
    app.on_response_prepare.append(_add_headers)
    app.add_routes([*probes, web.get("/", _page), web.static("/static", STATIC)])
    app.add_routes([*auth.routes(), *HoldRoutes(ledger).routes()])
    for part in (RunRoutes, FindingRoutes, ReportRoutes, PeriodRoutes):
        app.add_routes(part(ledger, settings).routes())
    return app


def _is_public(request: web.Request) -> bool:
    """The console's own files need no token, and nor does being told that there is no such page."""
    resource = request.match_info.route.resource
    if resource is None:
        return not request.path.startswith("/api/")
    return resource.canonical in ("/", "/static")


async def _page(request: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    is_code = request.path.startswith("/static/")
    response.headers["Cache-Control"] = "no-cache" if is_code else "no-store"
