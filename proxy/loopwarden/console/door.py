"""Who gets in: the checks of host, origin and token, and signing in and out."""

import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from loopwarden.config.access import ConsoleSettings, TokenSettings
from loopwarden.console.tokens import Keyring
from loopwarden.console.wire import Refusal, reply

PERSON = web.RequestKey("person", TokenSettings)
"""The token behind a request to the API."""

FROM_CONSOLE = "X-Loopwarden-Console"
"""No form can send a header, and another origin's script would need a preflight that we refuse."""

LOOPBACK = ("localhost", "127.0.0.1", "::1")
SESSION = "/api/session"


class Door:
    def __init__(
        self, keyring: Keyring, settings: Callable[[], ConsoleSettings], bound_host: str
    ) -> None:
        self._keyring = keyring
        self._settings = settings
        self._own_hosts = (*LOOPBACK, bound_host.lower())

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(SESSION, self._who),
            web.post(SESSION, self._sign_in),
            web.delete(SESSION, self._sign_out),
        ]

    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_host(request)
        if request.path.startswith("/api/"):
            changes = request.method not in ("GET", "HEAD")
            person = request[PERSON] = self._identify(request, changes)
            if changes and person.read_only and request.path != SESSION:
                raise Refusal(403, "This token is read-only.")
        return await handler(request)

    def _check_host(self, request: web.Request) -> None:
        """A page of another site, whose name has been pointed at this address, sends that name."""
        settings, host = self._settings(), _address(request)[0]
        allowed = (*self._own_hosts, *settings.hosts, urlsplit(settings.url or "").hostname or "")
        if not (host and any(fnmatchcase(host, pattern) for pattern in allowed)):
            raise Refusal(403, "This Host is not allowed. List it under `console.hosts`.")

    def _identify(self, request: web.Request, changes: bool) -> TokenSettings:
        if "Authorization" in request.headers:
            scheme, _, token = request.headers["Authorization"].partition(" ")
            if scheme.lower() == "bearer":  # Another scheme is meant for a proxy in front.
                if person := self._keyring.by_token(token.strip(), self._settings()):
                    return person
                raise Refusal(401, "This token is not valid.")
        session = request.cookies.get(_cookie(request), "")
        person = self._keyring.by_session(session, self._settings(), time.time())
        if person is None:
            raise Refusal(401, "Sign in, or send `Authorization: Bearer` with a token.")
        site = request.headers.get("Sec-Fetch-Site", "same-origin")
        if site not in ("same-origin", "none") or (changes and FROM_CONSOLE not in request.headers):
            raise Refusal(403, "The sign-in cookie counts only in the console's own requests.")
        return person

    async def _who(self, request: web.Request) -> web.Response:
        return reply({"name": request[PERSON].name, "read_only": request[PERSON].read_only})

    async def _sign_in(self, request: web.Request) -> web.Response:
        if not request.headers.get("Authorization", "").lower().startswith("bearer "):
            raise Refusal(401, "A session cannot renew itself. Sign in with a token.")
        settings, response = self._settings(), await self._who(request)
        seconds = round(settings.session_hours * 3600)
        public = urlsplit(settings.url or "")
        behind_tls = public.scheme == "https" and public.hostname == _address(request)[0]
        response.set_cookie(
            _cookie(request),
            self._keyring.session(request[PERSON], int(time.time()) + seconds),
            max_age=seconds,
            httponly=True,
            samesite="Strict",
            secure=behind_tls or request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = reply({})
        response.del_cookie(_cookie(request))
        return response


def _address(request: web.Request) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{request.headers.get('Host', '')}")
        return (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        return "", None


def _cookie(request: web.Request) -> str:
    """Browsers share cookies between a host's ports, and each port may be another proxy."""
    return f"loopwarden_{_address(request)[1] or 'session'}"
