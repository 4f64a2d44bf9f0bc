"""Routes that are not supervised: what may pass, and passing it."""

from contextlib import suppress

from aiohttp import StreamReader, web

from loopwarden.dialects import routes
from loopwarden.dialects.bodies import Unreadable, as_text, parse
from loopwarden.dialects.errors import Unchecked
from loopwarden.gateway.actions.websocket import relay_socket
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.gateway.inbound.stored import check_owner
from loopwarden.gateway.recording.background import Background
from loopwarden.gateway.reply.relay import read_whole, relay, whole_reply
from loopwarden.ledger.chains import Chains
from loopwarden.supervision.links import Link


class Passthrough:
    def __init__(self, chains: Chains, background: Background) -> None:
        self._background = background
        self._chains = chains

    async def check(self, request: web.BaseRequest, caller: Caller, route: str) -> None:
        """Raises a `ProxyError` if the request may not be passed on."""
        is_upgrade = _is_upgrade(request)
        if is_upgrade:
            routes.check_socket(route)
        may_call = is_upgrade or (request.method == "POST" and not routes.calls_no_tools(route))
        if may_call and caller.policy.binds_calls:
            raise Unchecked("This key's policy has tool rules, and this route cannot be checked.")
        if caller.upstream.has_key and routes.stored_ids(route) and not is_upgrade:
            await check_owner(self._chains, caller.owner, routes.stored_ids(request.path) or [""])

    async def pass_on(
        self, request: web.BaseRequest, caller: Caller, route: str
    ) -> web.StreamResponse:
        """Sends on a request that has passed `check`."""
        if _is_upgrade(request):
            return await relay_socket(request, caller.upstream)
        is_new = request.method == "POST" and not routes.stored_ids(route)
        if caller.upstream.has_key and is_new and routes.stores_something(route):
            return await self._create_conversation(request, caller)
        if ids := routes.stored_ids(request.path):
            return await self._fetch_stored(request, caller, ids[0])
        return await pass_through(request, caller, None)

    async def _fetch_stored(
        self, request: web.BaseRequest, caller: Caller, name: str
    ) -> web.StreamResponse:
        with await caller.upstream.send(request, _body_of(request)) as answer:
            tap = await self._background.tap(caller.owner, name, answer) if answer.ok else None
            return await relay(request, answer, {}, tap=tap)

    async def _create_conversation(self, request: web.BaseRequest, caller: Caller) -> web.Response:
        with await caller.upstream.send(request, _body_of(request)) as answer:
            whole = await read_whole(answer)
        with suppress(Unreadable):
            if answer.ok:
                await self._chains.put(
                    caller.owner, {as_text(parse(whole).get("id")): Link()}, None
                )
        return whole_reply(answer, whole, {})


async def pass_through(
    request: web.BaseRequest, caller: Caller, raw: bytes | None
) -> web.StreamResponse:
    body = _body_of(request) if raw is None else raw
    with await caller.upstream.send(request, body) as answer:
        return await relay(request, answer, {})


def _is_upgrade(request: web.BaseRequest) -> bool:
    return request.headers.get("upgrade", "").lower() == "websocket"


def _body_of(request: web.BaseRequest) -> StreamReader | None:
    return request.content if request.body_exists else None
