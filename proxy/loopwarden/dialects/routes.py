"""The table of dialects, and which of them a route, a client or a recorded body belongs to."""

from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json
from loopwarden.dialects.chat.dialect import Chat
from loopwarden.dialects.errors import BadRequest, UpgradeRefused
from loopwarden.dialects.messages.dialect import Messages
from loopwarden.dialects.provider import AZURE_BASES
from loopwarden.dialects.responses.dialect import Responses

CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
DIALECTS: tuple[Dialect, ...] = (CHAT, RESPONSES, MESSAGES)

PROVIDERS = tuple(dict.fromkeys(dialect.provider for dialect in DIALECTS))
KEY_HEADERS = tuple(dict.fromkeys(name for one in PROVIDERS for name in one.key_headers))
DEFAULT_ROUTES = (
    *(route for dialect in DIALECTS for route in dialect.default_routes),
    *(f"GET {base}{route}" for base in AZURE_BASES for route in ("/models", "/models/*")),
)


class Endpoint(NamedTuple):
    dialect: Dialect
    is_step: bool = True
    """False where a history is only counted or compacted. It is edited, but never halted."""
    compacts: bool = False


@lru_cache(256)
def normalise(raw_path: str) -> str:
    """The route that a lenient server would take a path for, without the leading `/v1`.

    Otherwise a doubled slash or an escaped letter would reach the model unsupervised.
    """
    decoded = unquote(raw_path).replace("\\", "/").lower()
    segments = [segment.partition(";")[0].strip() for segment in decoded.split("/")]
    if "." in segments or ".." in segments:
        raise BadRequest("The path has a `.` or `..` segment.")
    named = [segment for segment in segments if segment]
    return "/" + "/".join(named[1:] if named[:1] == ["v1"] else named)


@lru_cache(256)
def endpoint_of(route: str) -> Endpoint | None:
    """Find the supervised endpoint. Only a route's end counts, as Azure and gateways prefix it."""
    for dialect in DIALECTS:
        endpoints = {
            dialect.step_route: Endpoint(dialect),
            dialect.counting_route: Endpoint(dialect, is_step=False),
            dialect.compacting_route: Endpoint(dialect, is_step=False, compacts=True),
        }
        for ending, endpoint in endpoints.items():
            if ending and route.endswith(ending) and dialect.serves(route):
                return endpoint
    return None


def dialect_of_client(headers: Container[str], otherwise: Dialect = CHAT) -> Dialect:
    """Find the dialect whose provider's own header is among `headers`."""
    for dialect in DIALECTS:
        if dialect.provider.client_header and dialect.provider.client_header in headers:
            return dialect
    return otherwise


def headers_for_key(headers: Container[str], base_url: str) -> list[str]:
    """Choose the headers that are to carry an upstream's own key in place of the client's."""
    provider = dialect_of_client(headers).provider
    usual, *alternatives = provider.key_headers
    if provider.client_header:
        # Some gateways take only a Bearer token, and their clients are set up to send one.
        is_gateway = urlsplit(base_url).hostname != urlsplit(provider.base_url).hostname
        return [usual, "authorization"] if is_gateway and "authorization" in headers else [usual]
    # Of several that the client has used, take the least usual, such as Azure's.
    return [next((name for name in (*alternatives, *KEY_HEADERS[::-1]) if name in headers), usual)]


def dialect_of_body(body: Json) -> Dialect:
    """Find a recorded body's dialect. One that no dialect recognises reads the same as Chat."""
    return next((dialect for dialect in DIALECTS if dialect.recognises(body)), CHAT)


def check_socket(route: str) -> None:
    """Refuse a WebSocket on a route whose clients can fall back to HTTP."""
    for dialect in DIALECTS:
        if dialect.socket_refusal and route.endswith(dialect.step_route):
            # On any other status, Codex spends seven tries before it falls back to HTTP.
            raise UpgradeRefused(dialect.socket_refusal)


def calls_no_tools(route: str) -> bool:
    return any(one.toolless_routes and one.toolless_routes.search(route) for one in DIALECTS)


def stored_ids(path: str) -> list[str]:
    """List the ids in `path` of things that a provider stores."""
    patterns = [one.stored_routes for one in DIALECTS if one.stored_routes]
    return [found for pattern in patterns for found in pattern.findall(path)]


def stores_something(route: str) -> bool:
    return any(one.storing_route and route.endswith(one.storing_route) for one in DIALECTS)
