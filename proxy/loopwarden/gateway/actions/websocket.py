"""Relays a WebSocket, such as Realtime's, message by message."""

import asyncio
from contextlib import suppress

from aiohttp import ClientWebSocketResponse, WSCloseCode, WSMsgType, web

from loopwarden.gateway.upstream.client import LARGEST_SOCKET_MESSAGE, Upstream

Socket = web.WebSocketResponse | ClientWebSocketResponse


async def relay_socket(request: web.BaseRequest, upstream: Upstream) -> web.StreamResponse:
    async with await upstream.connect(request) as theirs:
        protocols = [theirs.protocol] if theirs.protocol else []
        ours = web.WebSocketResponse(protocols=protocols, max_msg_size=LARGEST_SOCKET_MESSAGE)
        await ours.prepare(request)
        await asyncio.gather(_pump(ours, theirs), _pump(theirs, ours))
    return ours


async def _pump(source: Socket, sink: Socket) -> None:
    code, reason = int(WSCloseCode.GOING_AWAY), ""
    with suppress(ConnectionError):
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            if message.type is WSMsgType.TEXT:
                await sink.send_str(message.data)
            else:
                await sink.send_bytes(message.data)
        if message.type is WSMsgType.CLOSE:
            code, reason = message.data or WSCloseCode.OK, message.extra or ""
    await sink.close(code=code, message=reason.encode())
