"""Authentication: checks a request's host, origin and token, and signs browsers in and out."""

import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from aiohttp import web

from loopwarden.config.access import ConsoleSettings, TokenSettings
from loopwarden.console.api.schema import Session
from loopwarden.console.http import ApiError, json_response
from loopwarden.console.scope import scoped
from loopwarden.console.tokens import Keyring

CALLER = web.RequestKey("caller", TokenSettings)
"""The token behind a request to the API."""

CSRF_HEADER = "X-Loopwarden-Console"
"""Marks the console's own requests. Forms cannot send it, and we refuse CORS preflights."""

LOOPBACK = ("localhost", "127.0.0.1", "::1")
SESSION = "/api/session"


class Auth:
    def __init__(
        self, keyring: Keyring, settings: Callable[[], ConsoleSettings], bound_host: str
    ) -> None:
        self._keyring = keyring
        self._settings = settings
        self._own_hosts = (*LOOPBACK, bound_host.lower())

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(SESSION, self._show_session),
            web.post(SESSION, self._sign_in),
            web.delete(SESSION, self._sign_out),
        ]

    def authorize(self, request: web.Request) -> TokenSettings:
        is_write = request.method not in ("GET", "HEAD")
        caller = self._authenticate(request, is_write)
        if is_write and caller.read_only and request.path != SESSION:
            raise ApiError(403, "This token is read-only.")
        return caller

    def check_host(self, request: web.Request) -> None:
        """Refuse an unknown `Host`, which is how a DNS rebinding attack arrives."""
        settings, host = self._settings(), _address(request)[0]
        allowed = (*self._own_hosts, *settings.hosts, urlsplit(settings.url or "").hostname or "")
        if not (host and any(fnmatchcase(host, pattern) for pattern in allowed)):
            raise ApiError(403, "This Host is not allowed. List it under `console.hosts`.")

    def _authenticate(self, request: web.Request, is_write: bool) -> TokenSettings:
        if "Authorization" in request.headers:
            scheme, _, token = request.headers["Authorization"].partition(" ")
            if scheme.lower() == "bearer":  # Another scheme is meant for a proxy in front.
                if caller := self._keyring.by_token(token.strip(), self._settings()):
                    return caller
                raise ApiError(401, "This token is not valid.")
        session = request.cookies.get(_cookie_name(request), "")
        caller = self._keyring.by_session(session, self._settings(), time.time())
        if caller is None:
            raise ApiError(401, "Sign in, or send `Authorization: Bearer` with a token.")
        site = request.headers.get("Sec-Fetch-Site", "same-origin")
        lacks_header = is_write and CSRF_HEADER not in request.headers
        if site not in ("same-origin", "none") or lacks_header:
            raise ApiError(403, "The sign-in cookie counts only in the console's own requests.")
        return caller

    @scoped
    async def _show_session(self, request: web.Request) -> web.Response:
        token = request[CALLER]
        return json_response(Session(token.name, token.read_only, token.keys))

    @scoped
    async def _sign_in(self, request: web.Request) -> web.Response:
        if not request.headers.get("Authorization", "").lower().startswith("bearer "):
            raise ApiError(401, "A session cannot renew itself. Sign in with a token.")
        settings, response = self._settings(), await self._show_session(request)
        seconds = round(settings.session_hours * 3600)
        public = urlsplit(settings.url or "")
        behind_tls = public.scheme == "https" and public.hostname == _address(request)[0]
        response.set_cookie(
            _cookie_name(request),
            self._keyring.session(request[CALLER], int(time.time()) + seconds),
            max_age=seconds,
            httponly=True,
            samesite="Strict",
            secure=behind_tls or request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    @scoped
    async def _sign_out(self, request: web.Request) -> web.Response:
        response = json_response({})
        response.del_cookie(_cookie_name(request))
        return response


def _address(request: web.Request) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{request.headers.get('Host', '')}")
        return (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return "", None


def _cookie_name(request: web.Request) -> str:
    """Name the cookie after the port, since browsers share cookies between a host's ports."""
    return f"loopwarden_{_address(request)[1] or 'session'}"
