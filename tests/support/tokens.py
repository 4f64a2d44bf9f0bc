"""A provider with random ids, which takes some bearer tokens and refuses the rest."""

import random
import string

from aiohttp import web

from tests.support import chat, messages, responses
from tests.support import upstream as provider
from tests.support.proxy import KEY

FRESH, FRESHER, FORGED = "dummy-fresh-token", "dummy-fresher-token", "dummy-forged-token"


def issue_random_ids(monkeypatch):
    chance = random.Random(0)

    def new_id(prefix):
        return f"{prefix}_{''.join(chance.choices(string.ascii_letters + string.digits, k=24))}"

    for wire in (chat, messages, responses, provider):
        monkeypatch.setattr(wire, "new_id", new_id)


def check_tokens(upstream):
    """Its refusal quotes the request, as some servers' errors do."""

    async def handler(request):
        given = request.headers.get("x-api-key") or request.headers["authorization"].split()[-1]
        if given in (KEY, FRESH, FRESHER):
            return await upstream.play(request)
        return web.json_response({"error": {"message": await request.text()}}, status=401)

    upstream.handler = handler


def refresh(agent, token=FRESH):
    agent.client.api_key = token
