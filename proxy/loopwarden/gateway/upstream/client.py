"""Sends requests to a model API."""

import secrets
import ssl
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from loopwarden.config.settings import UpstreamSettings
from loopwarden.dialects.errors import (
    BadRequest,
    ProxyLoop,
    SocketRefused,
    UpstreamSilent,
    UpstreamTimedOut,
    UpstreamUnreachable,
)
from loopwarden.dialects.provider import Provider
from loopwarden.dialects.routes import dialect_of_client, headers_for_key
from loopwarden.gateway.upstream.connections import Connector, send_over
from loopwarden.gateway.upstream.headers import for_upstream
from loopwarden.telemetry.logs import log
from loopwarden.telemetry.metrics import Metrics
from loopwarden.watchers.patterns import matcher

LARGEST_HEADER = 65_536
LARGEST_SOCKET_MESSAGE = 32 << 20
BROKEN_BODY = "The body was cut off, or does not match its Content-Encoding."

_CHECK_URL = "Check the model's name, and its base URL, which usually ends in /v1."


@dataclass(slots=True)
class Answer:
    """An upstream's reply, of which only the headers have been read."""

    upstream: "Upstream"
    response: aiohttp.ClientResponse
    asked: float

    @property
    def ok(self) -> bool:
        return 200 <= self.response.status < 300

    @property
    def is_stream(self) -> bool:
        return "text/event-stream" in self.response.headers.get("content-type", "").lower()

    @property
    def is_framed(self) -> bool:
        """Whether the reply marks its own end, so that one that is cut short can be told."""
        headers = self.response.headers
        return "content-length" in headers or "transfer-encoding" in headers

    def streams(self, asked_to: bool) -> bool:
        """Whether the reply is a stream. Some servers mislabel one, and others never send one."""
        is_json = self.response.content_type == "application/json"
        return self.is_stream or (asked_to and self.ok and not is_json)

    def __enter__(self) -> "Answer":
        return self

    def __exit__(self, *exception: object) -> None:
        # Releasing an unfinished reply closes its connection, which is what stops the model.
        self.response.release()
        self.upstream.metrics.latency[self.upstream.name].observe(time.monotonic() - self.asked)


class Upstreams:
    """Owns the connections, which outlive a reload."""

    def __init__(self, metrics: Metrics) -> None:
        self.metrics = metrics
        self.via = f"1.1 loopwarden-{secrets.token_hex(4)}"
        self.session = aiohttp.ClientSession(
            connector=Connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("user-agent", "accept", "content-type"),
            max_line_size=LARGEST_HEADER,
            max_field_size=LARGEST_HEADER,
        )

    def get(self, name: str, settings: UpstreamSettings) -> "Upstream":
        return Upstream(name, settings, self)

    def refuse_loop(self, request: web.BaseRequest) -> None:
        if any(self.via in hop for hop in request.headers.getall("via", ())):
            raise ProxyLoop("The upstream is this proxy itself. Point it at the model API instead.")


class Upstream:
    def __init__(self, name: str, settings: UpstreamSettings, shared: Upstreams) -> None:
        self.name = name
        self.settings = settings
        self.metrics = shared.metrics
        self.has_key = settings.api_key_env is not None
        self.serves = matcher(settings.routes)
        self._shared = shared
        self._is_first_request = True
        self._key = settings.own_key() if self.has_key else None
        self._base = URL(settings.base_url)
        self._cached_url = lru_cache(64)(self._build_url)  # A URL keeps what it has worked out.
        bundle = settings.ca_bundle
        self._options: dict[str, Any] = {
            "allow_redirects": False,
            "proxy": settings.proxy,
            "ssl": ssl.create_default_context(cafile=bundle) if bundle else True,
            "timeout": aiohttp.ClientTimeout(
                total=None, connect=settings.connect_timeout_s, sock_read=settings.read_timeout_s
            ),
        }

    async def send(
        self, request: web.BaseRequest, body: bytes | aiohttp.StreamReader | None
    ) -> Answer:
        headers = self._headers(request)
        if isinstance(body, bytes):
            headers.popall("content-length", None)
        options = {"headers": headers, "data": body, **self._options}
        asked = time.monotonic()
        try:
            response = await send_over(
                self._shared.session, request.method, self._url(request), options
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(body, aiohttp.StreamReader) and body.exception():
                raise BadRequest(BROKEN_BODY) from None
            raise self.failure(error) from None
        self.metrics.first_byte[self.name].observe(time.monotonic() - asked)
        if response.status >= 400:
            kind = "5xx" if response.status >= 500 else "4xx"
            if response.status == 429:
                kind = "429"
            self.metrics.upstream_errors[self.name, f"status_{kind}"].inc()
        if self._is_first_request and isinstance(body, bytes):
            self._is_first_request = False
            if response.status == 404:  # The URL is not quoted, since it may hold a key.
                log.warning(f"The upstream `{self.name}` has answered with 404. {_CHECK_URL}")
        return Answer(self, response, asked)

    async def connect(self, request: web.BaseRequest) -> aiohttp.ClientWebSocketResponse:
        headers = self._headers(request)
        offered = ",".join(headers.getall("sec-websocket-protocol", ())).replace(",", " ").split()
        for name in ("key", "version", "extensions", "protocol"):
            headers.popall(f"sec-websocket-{name}", None)
        try:
            return await self._shared.session.ws_connect(
                self._url(request),
                headers=headers,
                protocols=offered,
                max_msg_size=LARGEST_SOCKET_MESSAGE,
                proxy=self._options["proxy"],
                ssl=self._options["ssl"],
            )
        except aiohttp.WSServerHandshakeError as error:
            raise SocketRefused(error.status) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> UpstreamUnreachable:
        """Counts a fault and words it. aiohttp's own messages can quote a URL, and so a key."""
        subject = f"The upstream `{self.name}` at {self._base.host_port_subcomponent}"
        if isinstance(error, TimeoutError):
            kind, problem = "timeout", "did not answer in time"
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            kind, problem = "unreachable", "has a certificate that is not trusted; see `ca_bundle`"
        elif isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
            kind, problem = "unreachable", "is unreachable through its outbound `proxy`"
        elif isinstance(error, aiohttp.ClientConnectorError):
            kind, problem = "unreachable", f"is unreachable ({type(error.os_error).__name__})"
        else:
            kind, problem = "broken_reply", "broke off its reply, or sent one that is not valid"
        self.metrics.upstream_errors[self.name, kind].inc()
        error_type = UpstreamTimedOut if kind == "timeout" else UpstreamUnreachable
        if isinstance(error, aiohttp.SocketTimeoutError):
            error_type = UpstreamSilent
        return error_type(f"{subject} {problem}.")

    def _headers(self, request: web.BaseRequest) -> CIMultiDict[str]:
        names: list[str] = []
        if self.settings.api_key_header:
            names = [self.settings.api_key_header]
        elif self.has_key:
            names = headers_for_key(request.headers, self.settings.base_url)
        return for_upstream(request.headers, self._shared.via, self._key, names)

    def _url(self, request: web.BaseRequest) -> URL:
        return self._cached_url(request.rel_url, dialect_of_client(request.headers).provider)

    def _build_url(self, target: URL, provider: Provider) -> URL:
        queries = (self._base.raw_query_string, target.raw_query_string)
        return URL.build(
            scheme=self._base.scheme,
            authority=self._base.raw_authority,
            path=provider.upstream_path(self._base.raw_path.rstrip("/"), target.raw_path),
            query_string="&".join(filter(None, queries)),
            encoded=True,
        )
