"""The real proxy, in this process, on free ports and a scratch store."""

import asyncio
import json
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass

import aiohttp
from multidict import CIMultiDictProxy
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from loopwarden.config.keys import digest
from loopwarden.config.loading import Overrides
from loopwarden.service import Options, running
from tests.support import chat
from tests.support.clock import Clock
from tests.support.ports import free_port

KEY = "dummy-key-of-the-tests"
ADMIN_TOKEN = "dummy-admin-token-of-the-tests"
PATIENCE_S = 20
"""Only so that a test that would hang fails."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: CIMultiDictProxy
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def action(self):
        return self.headers.get("x-loopwarden-action")

    @property
    def run(self):
        return self.headers.get("x-loopwarden-run")


def listed(name="ci", key=KEY, **fields):
    """A key's entry in the configuration, for `keys: [...]`."""
    return json.dumps({"name": name, "sha256": digest(key), **fields})


async def eventually(check):
    """Waits until the coroutine function `check` gives something true."""
    async with asyncio.timeout(PATIENCE_S):
        while not await check():
            await asyncio.sleep(0.02)


@contextmanager
def no_late_series(metrics):
    """Prometheus misses the first increase of a series that did not start at zero."""

    def series():
        samples = (one for family in metrics.registry.collect() for one in family.samples)
        return {(one.name, *one.labels.values()) for one in samples}

    at_start = series()
    yield
    if not metrics.total("config_reloads", result="ok"):  # New settings bring new series.
        late = series() - at_start
        assert not late, f"these series did not start at zero: {late}"


class Proxy:
    """Keeps its ports across a restart, so that its clients need not know of one."""

    def __init__(self, folder, upstream_url, http):
        self.config = folder / "loopwarden.yaml"
        self.store = folder / "state" / "ledger.db"
        self.upstream_url = upstream_url
        self.http = http
        self.clock = Clock()
        self.service = None
        self._ports = {"port": free_port(), "admin_port": free_port()}
        self._stack = AsyncExitStack()

    @property
    def url(self):
        return str(self.service.url)

    async def start(self, config=None, *, upstream=None, shadow=False, **options):
        """Starts, or restarts on the same store. In `config`, `$UPSTREAM` is the upstream's URL."""
        await self.stop()
        self.upstream_url = upstream or self.upstream_url
        if config is not None:
            self._write(config)
        options = Options(
            config=self.config if self.config.exists() else None,
            overrides=Overrides(upstream=self.upstream_url, shadow=shadow),
            store=str(self.store),
            admin_token=ADMIN_TOKEN,
            clock=self.clock,
            **self._ports,
            **options,
        )
        self.service = await self._stack.enter_async_context(running(options))
        self._stack.enter_context(no_late_series(self.service.metrics))
        return self

    restart = start

    async def stop(self):
        await self._stack.aclose()

    async def reconfigure(self, config):
        """Edits the file, and waits until the proxy has taken or refused the edit."""
        before = await self.metric("config_reloads_total")
        self._write(config)

        async def noticed():
            return await self.metric("config_reloads_total") > before

        await eventually(noticed)

    def open(self, method="POST", target=chat.PATH, *, key=KEY, headers=(), **options):
        """A request whose reply is yet to be read. `target` is sent exactly as it is spelt."""
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | dict(headers)
        url = URL(self.url + target, encoded=True)
        return self.http.request(method, url, headers=headers, allow_redirects=False, **options)

    async def request(self, *arguments, **options):
        async with self.open(*arguments, **options) as response:
            return Reply(response.status, response.headers, await response.read())

    async def send(self, messages, *, target=chat.PATH, key=KEY, headers=(), **fields):
        body = {"model": "scripted", "messages": messages, **fields}
        return await self.request("POST", target, key=key, headers=headers, json=body)

    async def send_each(self, messages, **options):
        """Sends every request of a recorded run, up to a halt. Reply n is for step n."""
        ends = [index for index, one in enumerate(messages) if one["role"] == "assistant" and index]
        if messages[-1]["role"] != "assistant":
            ends.append(len(messages))
        replies = []
        for end in ends:
            replies.append(await self.send(messages[:end], **options))
            if replies[-1].action == "halt":
                break
        return replies

    async def loop_until_nudged(self, **options):
        """Sends a growing `chat.loop`. Returns the step of its first nudge, and the reply to it."""
        for steps in range(6):
            reply = await self.send(chat.loop(steps), **options)
            if reply.action == "nudge":
                return steps, reply
        raise AssertionError("the loop was not nudged by step 5")

    async def admin(self, path):
        async with self.http.get(self.service.admin_url.with_path(path)) as response:
            return Reply(response.status, response.headers, await response.read())

    async def api(self, path, body=None, *, method=None, token=ADMIN_TOKEN, headers=(), **options):
        """Calls `/api/<path>`: a POST if there is a body, and otherwise a GET."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | dict(headers)
        method = method or ("GET" if body is None else "POST")
        url = f"{self.service.admin_url}/api/{path}"
        async with self.http.request(method, url, json=body, headers=headers, **options) as got:
            return Reply(got.status, got.headers, await got.read())

    async def next_hold(self):
        """Waits until a hold is open, and returns the oldest."""
        async with asyncio.timeout(PATIENCE_S):
            while not (holds := (await self.api("holds")).body["holds"]):
                await asyncio.sleep(0.02)
        return holds[0]

    async def metric(self, name, **labels):
        """The sum of the series of `loopwarden_<name>` that have these labels."""
        families = text_string_to_metric_families((await self.admin("/metrics")).raw.decode())
        samples = [one for family in families for one in family.samples]
        named = [one for one in samples if one.name == f"loopwarden_{name}"]
        assert named, f"there is no metric loopwarden_{name}"
        return sum(one.value for one in named if labels.items() <= one.labels.items())

    def _write(self, config):
        self.config.write_text(config.replace("$UPSTREAM", self.upstream_url))


def http_session():
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=PATIENCE_S),
        max_field_size=1 << 16,
    )
