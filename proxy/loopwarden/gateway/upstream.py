"""Sends requests to a model API."""

import os
import re
import secrets
import ssl
import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp import web
from aiohttp.connector import Connection
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from loopwarden.config.settings import UpstreamSettings
from loopwarden.dialects.errors import (
    BadRequest,
    ProxyLoop,
    SocketRefused,
    UpstreamTimedOut,
    UpstreamUnreachable,
)
from loopwarden.telemetry.metrics import Metrics
from loopwarden.watchers.patterns import matcher

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
LARGEST_HEADER = 65_536
LARGEST_SOCKET_MESSAGE = 32 << 20
BROKEN_BODY = "The body was cut off, or does not match its Content-Encoding."

# aiohttp does not retry a POST on a connection that the server has just closed, so ours must idle
# for less than a server's does. Uvicorn, and so vLLM, allows 5 seconds.
KEEPALIVE_S = 4.0

# llama.cpp promises to keep a connection alive, and closes it as a stream ends. A request that
# follows at once, as after a veto, is lost unread. A later hang-up may have cost the model work.
CROSSED_WITHIN_S = 0.5
_HANG_UPS = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError)

_HOP_BY_HOP = (
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection", "host", "expect"),
)
_DECODED = frozenset(("gzip", "deflate", "br", "zstd"))
_VERSION = re.compile(r"\A/+v1(?=/|\Z)")
_VERSIONED = re.compile(r"/v\d\w*\Z")
_AZURE_BASE = re.compile(r"(?:/openai)?(?:/v1)?\Z")


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """The headers that belong to the message, and not to the connection that it came on."""
    kept = headers.copy()
    for name in _HOP_BY_HOP:
        if name in kept:
            del kept[name]
    if named := headers.get("connection"):
        for name in named.split(","):
            kept.popall(name.strip(), None)
    if kept.get("content-encoding", "").lower() in _DECODED:  # aiohttp has decompressed the body.
        del kept["content-encoding"]
        kept.popall("content-length", None)
    return kept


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
        """A reply that ends only by its connection closing cannot say that it was cut short."""
        headers = self.response.headers
        return "content-length" in headers or "transfer-encoding" in headers

    def streams(self, asked_to: bool) -> bool:
        """Some servers label a stream as plain text, or not at all. Others ignore the request."""
        is_json = self.response.content_type == "application/json"
        return self.is_stream or (asked_to and self.ok and not is_json)

    def __enter__(self) -> "Answer":
        return self

    def __exit__(self, *exception: object) -> None:
        # Releasing an unfinished reply closes its connection, which is what stops the model.
        self.response.release()
        self.upstream.metrics.latency[self.upstream.name].observe(time.monotonic() - self.asked)


_REUSED = ContextVar("reused", default=False)


class _Connector(aiohttp.TCPConnector):
    """Tells the task that asks for a connection whether it has been used before."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEPALIVE_S)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        _REUSED.set(connection.protocol in self._used)
        self._used.add(connection.protocol)
        return connection


class Upstreams:
    """Owns the connections, which outlive a reload."""

    def __init__(self, metrics: Metrics) -> None:
        self.metrics = metrics
        self.via = f"1.1 loopwarden-{secrets.token_hex(4)}"
        self.session = aiohttp.ClientSession(
            connector=_Connector(),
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
        self._key = os.environ.get(settings.api_key_env or "", "").strip()
        self._base = URL(settings.base_url)
        self._located = lru_cache(64)(self._locate)  # A URL keeps what it has worked out.
        self._options: dict[str, Any] = {
            "allow_redirects": False,
            "proxy": settings.proxy,
            "ssl": ssl.create_default_context(cafile=settings.ca_bundle)
            if settings.ca_bundle
            else True,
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
        asked = time.monotonic()
        try:
            response = await self._request(request.method, self._url(request), headers, body)
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(body, aiohttp.StreamReader) and body.exception():
                raise BadRequest(BROKEN_BODY) from None
            raise self.failure(error) from None
        self.metrics.first_byte[self.name].observe(time.monotonic() - asked)
        if response.status >= 400:
            kind = "429" if response.status == 429 else "5xx" if response.status >= 500 else "4xx"
            self.metrics.upstream_errors[self.name, f"status_{kind}"].inc()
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
        form = UpstreamTimedOut if kind == "timeout" else UpstreamUnreachable
        return form(f"{subject} {problem}.")

    async def _request(
        self, method: str, url: URL, headers: CIMultiDict[str], body: object
    ) -> aiohttp.ClientResponse:
        """Sends a request once more if it crossed with the closing of its connection."""
        options, began = {"headers": headers, "data": body, **self._options}, time.monotonic()
        try:
            return await self._shared.session.request(method, url, **options)
        except aiohttp.ClientConnectorError:
            raise
        except _HANG_UPS:
            has_crossed = _REUSED.get() and time.monotonic() - began <= CROSSED_WITHIN_S
            if not (has_crossed and isinstance(body, bytes)):
                raise
        return await self._shared.session.request(method, url, **options)

    def _url(self, request: web.BaseRequest) -> URL:
        return self._located(request.rel_url, "anthropic-version" in request.headers)

    def _locate(self, target: URL, is_anthropic: bool) -> URL:
        path, base = target.raw_path, self._base.raw_path.rstrip("/")
        if path.startswith("/openai/"):  # Azure's clients spell the whole path themselves.
            base = _AZURE_BASE.sub("", base, count=1)
        elif is_anthropic and not _VERSIONED.search(base):
            base += "/v1"  # Anthropic's SDK spells a base URL without it.
        queries = (self._base.raw_query_string, target.raw_query_string)
        return URL.build(
            scheme=self._base.scheme,
            authority=self._base.raw_authority,
            path=base + _VERSION.sub("", path),
            query_string="&".join(filter(None, queries)),
            encoded=True,
        )

    def _headers(self, request: web.BaseRequest) -> CIMultiDict[str]:
        headers = end_to_end(request.headers)
        headers.popall("x-loopwarden-run", None)
        headers.popall("x-loopwarden-parent", None)
        headers.add("Via", self._shared.via)
        # A compressing server holds a stream back until it has enough to compress.
        headers["Accept-Encoding"] = "identity"
        if self.has_key:
            used = [name for name in KEY_HEADERS if headers.popall(name, None)]
            if "anthropic-version" in headers:
                used = ["x-api-key"]
            name = used[-1] if used else "authorization"
            headers[name] = f"Bearer {self._key}" if name == "authorization" else self._key
        return headers
