"""Calls a model through the `openai` SDK, with nothing of the environment's but its own key."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from yarl import URL

from loopwarden.config.settings import UpstreamSettings
from loopwarden.dialects.bodies import Json, Unreadable, parse
from loopwarden.telemetry.metrics import ReviewResult

if TYPE_CHECKING:
    from openai import AsyncOpenAI

LARGEST_REPLY = 1 << 20

_LIMIT = "max_completion_tokens"
_UNPARSED = "x-stainless-raw-response"
"""The SDK reads this back from its own request, to know that it must not parse the reply."""


@dataclass
class NoOpinion(Exception):
    """Says why there is no answer. `cause` follows "The reviewer", and quotes no upstream."""

    result: ReviewResult
    cause: str

    def __str__(self) -> str:
        return f"The reviewer {self.cause}."


class Completion(NamedTuple):
    reply: Json
    headers: Mapping[str, str]


class Clients:
    def __init__(self) -> None:
        self._clients: dict[UpstreamSettings, AsyncOpenAI] = {}
        self._making = asyncio.Lock()
        self._take_max_tokens: set[UpstreamSettings] = set()
        """The upstreams, such as Mistral, that have refused `max_completion_tokens`."""

    async def prepare(self, upstream: UpstreamSettings) -> "AsyncOpenAI":
        """Makes an upstream's client, off the event loop since the SDK takes a second to import."""
        async with self._making:
            if upstream not in self._clients:
                self._clients[upstream] = await asyncio.to_thread(_client, upstream)
        return self._clients[upstream]

    async def complete(self, upstream: UpstreamSettings, body: Mapping[str, Any]) -> Completion:
        """Fetches a chat completion, or raises `NoOpinion`. The caller limits the time."""
        client, raw = await self.prepare(upstream), bytearray()
        import openai

        if upstream in self._take_max_tokens:
            body = {"max_tokens" if name == _LIMIT else name: v for name, v in body.items()}
        try:
            async with client.chat.completions.with_streaming_response.create(**body) as response:
                async for chunk in response.iter_bytes():
                    raw += chunk
                    if len(raw) > LARGEST_REPLY:
                        raise Unreadable("it is too large")
            return Completion(parse(bytes(raw)), response.headers)
        except Unreadable:
            raise NoOpinion(ReviewResult.UNREADABLE, "sent no chat completion") from None
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and _LIMIT in body and _LIMIT in error.response.text:
                self._take_max_tokens.add(upstream)
                try:
                    return await self.complete(upstream, body)
                except NoOpinion:  # It may have refused the limit's value, and not its name.
                    self._take_max_tokens.discard(upstream)
                    raise
            cause = f"answered with status {error.status_code}"
            raise NoOpinion(ReviewResult.FAILED, cause) from None
        except Exception as error:  # The SDK lets its transport's errors through mid-body.
            cause = f"is unreachable, or broke off ({type(error.__cause__ or error).__name__})"
            raise NoOpinion(ReviewResult.FAILED, cause) from None

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


def _client(upstream: UpstreamSettings) -> "AsyncOpenAI":
    import openai

    logging.getLogger("openai").setLevel(logging.WARNING)  # `OPENAI_LOG` would log transcripts.
    base = URL(upstream.base_url)
    client = openai.AsyncOpenAI(
        api_key="unused",
        base_url=str(base.with_query(None)),
        default_query=dict(base.query),
        max_retries=0,
        timeout=openai.Timeout(None, connect=upstream.connect_timeout_s),
        http_client=openai.DefaultAsyncHttpxClient(
            trust_env=False,
            follow_redirects=False,
            proxy=upstream.proxy,
            verify=ssl.create_default_context(cafile=upstream.ca_bundle),
            event_hooks={"request": [_own_headers(upstream.own_key())]},
        ),
    )
    _ = client.chat.completions.with_streaming_response  # These are imported on first use.
    return client


def _own_headers(key: str) -> Callable[[Any], Awaitable[None]]:
    """Makes a hook that replaces the SDK's headers, which `OPENAI_*` meant for another server."""

    async def replace_all(request: Any) -> None:
        for name in set(request.headers) - {_UNPARSED}:
            del request.headers[name]
        request.headers.update(
            {
                "Host": request.url.netloc.decode(),
                "User-Agent": "loopwarden",
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
                "Accept": "application/json",
                "Accept-Encoding": "identity",
                "Connection": "close",  # Calls are too far apart for a server to keep it open.
                **({"Authorization": f"Bearer {key}"} if key else {}),
            }
        )

    return replace_all
