"""Stands between the proxy and the model. It keeps each reply by its request, and counts tokens."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import ClientError, ClientSession, ClientTimeout, web
from aiohttp.test_utils import RawTestServer

from tools.recovery.task import Json

TRIAL_HEADER = "x-trial"
PATIENCE = ClientTimeout(total=900)


class NoReply(Exception):
    """A trial could not be finished, and so the figures would be wrong."""


class Relay:
    def __init__(self, upstream: str, key: str, cache: Path, http: ClientSession) -> None:
        self._upstream = upstream.rstrip("/")
        self._key = key
        self._cache = cache
        self._http = http
        self.url = ""
        self.tokens: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By trial, and then by model. A kept reply counts as it did when it was new."""
        self.failures: dict[str, str] = {}
        """By trial. The proxy would hide some, by asking again without its remedy."""

    async def handle(self, request: web.BaseRequest) -> web.Response:
        body, trial = await request.json(), request.headers[TRIAL_HEADER]
        name = hashlib.sha256(json.dumps([self._upstream, body]).encode()).hexdigest()
        kept = self._cache / f"{name}.json"
        if not kept.exists():
            try:
                reply = await self._ask(body)
            except (NoReply, ClientError, TimeoutError) as error:
                self.failures[trial] = f"{body['model']} gave no reply: {error}"
                return web.Response(status=502)
            draft = kept.with_suffix(".new")
            draft.write_text(json.dumps(reply))
            draft.replace(kept)
        reply = json.loads(kept.read_text())
        self.tokens[trial][body["model"]] += (reply.get("usage") or {}).get("total_tokens", 0)
        return web.json_response(reply)

    async def _ask(self, body: Json) -> Json:
        url = f"{self._upstream}/chat/completions"
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        async with self._http.post(url, json=body, headers=headers) as response:
            if response.status in (401, 403):  # Its body may quote a part of the key.
                raise NoReply(f"status {response.status}. Check --key-env.")
            if not response.ok:
                text = await response.text()
                shown = text.replace(self._key, "[key]") if self._key else text
                raise NoReply(f"status {response.status}, {shown[:300]!r}")
            return dict(await response.json())


@asynccontextmanager
async def relaying(upstream: str, key: str, cache: Path) -> AsyncIterator[Relay]:
    cache.mkdir(parents=True, exist_ok=True)
    async with ClientSession(timeout=PATIENCE) as http:
        relay = Relay(upstream, key, cache, http)
        async with RawTestServer(relay.handle) as server:
            relay.url = str(server.make_url("/v1"))
            yield relay
