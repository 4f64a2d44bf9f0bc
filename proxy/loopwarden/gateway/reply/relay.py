"""Passes an upstream's reply to the client, byte for byte."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence

import aiohttp
from aiohttp import web

from loopwarden.dialects.errors import UpstreamUnreachable
from loopwarden.dialects.metering import Edges
from loopwarden.gateway.upstream.client import Answer
from loopwarden.gateway.upstream.headers import end_to_end

LARGEST_WHOLE_REPLY = 64 << 20


async def chunks(answer: Answer) -> AsyncIterator[bytes]:
    """Raises `UpstreamUnreachable` if the reply breaks off."""
    try:
        while chunk := await answer.response.content.readany():
            yield chunk
    except (aiohttp.ClientError, TimeoutError) as error:
        raise answer.upstream.failure(error) from None


async def read_whole(answer: Answer) -> bytes:
    body = bytearray()
    async for chunk in chunks(answer):
        body += chunk
        if len(body) > LARGEST_WHOLE_REPLY:
            limit = LARGEST_WHOLE_REPLY >> 20
            raise UpstreamUnreachable(f"The upstream's reply is larger than {limit} MiB.")
    return bytes(body)


def whole_reply(answer: Answer, body: bytes, ours: Mapping[str, str]) -> web.Response:
    headers = end_to_end(answer.response.headers)
    headers.popall("content-length", None)
    headers.update(ours)
    return web.Response(body=body, status=answer.response.status, headers=headers)


def streamed_reply(answer: Answer, ours: Mapping[str, str]) -> web.StreamResponse:
    headers = end_to_end(answer.response.headers)
    headers.update(ours)
    return web.StreamResponse(status=answer.response.status, headers=headers)


async def relay(
    request: web.BaseRequest,
    answer: Answer,
    ours: Mapping[str, str],
    edges: Edges | None = None,
    endings: Sequence[bytes] = (),
    tap: Callable[[bytes], Awaitable[None]] | None = None,
) -> web.StreamResponse:
    """Writes each chunk as it arrives. `edges` sees them too, and must hold one of `endings`.

    `tap` is given each chunk before the client is.
    """
    response = streamed_reply(answer, ours)
    gauge = answer.upstream.metrics.open_streams
    gauge.inc()
    try:
        await response.prepare(request)
        async for chunk in chunks(answer):
            if tap:
                await tap(chunk)
            await response.write(chunk)
            if edges:
                edges.add(chunk)
        if edges and endings and not answer.is_framed and not edges.ends_with(endings):
            raise answer.upstream.failure(EOFError())
    except (UpstreamUnreachable, ConnectionError):
        break_off(request)
    finally:
        gauge.dec()
    return response


def break_off(request: web.BaseRequest) -> None:
    """Closes the connection with no last chunk, so that a broken stream never looks complete."""
    if request.transport:
        request.transport.close()


def is_broken_off(request: web.BaseRequest) -> bool:
    return request.transport is None or request.transport.is_closing()
