"""Replies of our own: halts and errors."""

import secrets
import time
from collections.abc import Mapping

from aiohttp import web

from loopwarden.dialects.base import Dialect, Stamp
from loopwarden.dialects.bodies import dump
from loopwarden.dialects.errors import ProxyError
from loopwarden.gateway.exchange import Exchange


def stamp() -> Stamp:
    return Stamp(secrets.token_hex(12), int(time.time()))


def text_reply(exchange: Exchange, text: str) -> web.Response:
    dialect = exchange.dialect
    reply = dialect.synthesise(exchange.body, text, stamp())
    if not exchange.streamed:
        body, kind = dump(reply), "application/json"
    else:
        events = dialect.stream(exchange.body, reply)
        body, kind = b"".join(event.raw for event in events), "text/event-stream"
    return web.Response(body=body, content_type=kind, headers=exchange.headers())


def error_reply(
    dialect: Dialect, error: ProxyError, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.Response(
        body=dump(dialect.error(error)),
        status=error.status,
        content_type="application/json",
        headers={**(headers or {}), "x-should-retry": str(error.retryable).lower()},
    )
