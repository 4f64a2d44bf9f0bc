"""The proxies that are compared, each in a process of its own."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from aiohttp import ClientError, ClientSession
from prometheus_client.parser import text_string_to_metric_families

from loopwarden.config.keys import digest
from loopwarden.ledger.redis.store import RedisStore
from loopwarden.ledger.sqlite.store import SqliteStore
from loopwarden.ledger.store import DAY_S, Store, day_account
from tests.cli.commands import environment, serving
from tests.support.ports import free_port
from tests.support.redis import redis_server
from tools.benchmarks.spellings import Chat

KEY = "sk-dummy"
ADMIN_TOKEN = "dummy-admin-token-of-the-benchmarks"
LEDGERS = {"sqlite": "SQLite", "redis": "Redis"}
PATIENCE_S = 90


class Spoilt(Exception):
    """The target did not do the work that is to be measured."""


@dataclass(eq=False)
class Target:
    name: str
    pid: int
    base_url: str
    ready_s: float
    store: Store | None = None
    """The benchmark's own connection to Loopwarden's ledger."""
    redis_pid: int | None = None
    rewrites: bool = False
    """Whether it spells the model's replies anew."""
    admin_url: str = ""
    answered: int = 0

    def cpu_s(self):
        """The proxy's, and the Redis server's."""
        return _cpu_s(self.pid), _cpu_s(self.redis_pid) if self.redis_pid else 0

    def memory_mb(self):
        return psutil.Process(self.pid).memory_info().rss / 1e6

    async def metric(self, name, **labels):
        """The sum of the series of `loopwarden_<name>` that have these labels."""
        async with ClientSession() as session, session.get(f"{self.admin_url}/metrics") as answer:
            families = text_string_to_metric_families(await answer.text())
        samples = (one for family in families for one in family.samples)
        named = [one for one in samples if one.name == f"loopwarden_{name}"]
        assert named, f"there is no metric loopwarden_{name}"
        return int(sum(one.value for one in named if labels.items() <= one.labels.items()))

    async def unwritten(self):
        """How many of the answered requests the ledger's store does not hold yet."""
        if not self.store:
            return 0
        days = [day_account(digest(KEY), time.time() - ago) for ago in (0, DAY_S)]
        spent = (await self.store.spend(days)).values()
        if any(day.unpriced or day.estimated for day in spent):
            raise Spoilt("Loopwarden did not price a request by the usage in its reply.")
        return self.answered - sum(day.requests for day in spent)


def _cpu_s(pid):
    """User and system time of all the process's threads."""
    if sys.platform == "linux":
        # The id that clock_getcpuclockid(3) gives. /proc counts in ticks of 10 ms.
        return time.clock_gettime(~pid << 3 | 2)
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


@asynccontextmanager
async def passthrough(upstream):
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("passthrough.py"), upstream]
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={}) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
            yield Target("Pass-through", process.pid, url, time.monotonic() - began)
        finally:
            process.terminate()


@asynccontextmanager
async def loopwarden(upstream, ledger="sqlite", settings=None, may_fail_open=False):
    async with AsyncExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        if ledger == "redis":
            redis = stack.enter_context(redis_server(home))
            location, redis_pid = redis.url, redis.client.info()["process_id"]
            store = RedisStore(location)
        else:
            location, redis_pid = home / "ledger.db", None
            store = SqliteStore(location)
        began = time.monotonic()
        arguments = ["--store", location]
        if settings:
            (home / "bench.yaml").write_text(json.dumps(settings))
            arguments += ["--config", "bench.yaml"]
        token = {"LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN}
        server = stack.enter_context(serving(*arguments, home=home, upstream=upstream, **token))
        await _until_ready(f"{server.admin_url}/readyz", server.process, home)
        ready_s = time.monotonic() - began
        await store.open()
        stack.push_async_callback(store.close)
        target = Target(
            LEDGERS[ledger], server.process.pid, server.base_url, ready_s, store, redis_pid
        )
        target.admin_url = server.admin_url
        yield target
        if not may_fail_open and await target.metric("failed_open_total"):
            raise Spoilt(f"Loopwarden failed open:\n{(home / 'log').read_text()}")


@asynccontextmanager
async def litellm(upstream, program):
    """One worker, with no database and no callbacks. It can reach nothing but the upstream."""
    async with AsyncExitStack() as stack:
        home, port = Path(stack.enter_context(TemporaryDirectory())), free_port()
        route = {"model": f"openai/{Chat.model}", "api_base": upstream, "api_key": KEY}
        settings = {"model_list": [{"model_name": Chat.model, "litellm_params": route}]}
        (home / "config.yaml").write_text(json.dumps(settings))
        deaf = stack.enter_context(socket.socket())
        deaf.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        variables = {"HTTP_PROXY": nowhere, "HTTPS_PROXY": nowhere, "NO_PROXY": "127.0.0.1"}
        variables |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
        log, began = stack.enter_context((home / "log").open("w")), time.monotonic()
        process = await asyncio.create_subprocess_exec(
            *(program, "--config", "config.yaml", "--telemetry", "False"),
            *("--host", "127.0.0.1", "--port", str(port)),
            cwd=home,
            env=environment(home, DO_NOT_TRACK="1", **variables),
            stdout=log,
            stderr=log,
        )
        try:
            url = f"http://127.0.0.1:{port}"
            await _until_ready(f"{url}/health/liveliness", process, home)
            yield Target(
                "LiteLLM", process.pid, f"{url}/v1", time.monotonic() - began, rewrites=True
            )
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _until_ready(url, process, home):
    deadline = time.monotonic() + PATIENCE_S
    async with ClientSession() as session:
        while process.returncode is None and time.monotonic() < deadline:
            with suppress(ClientError):
                async with session.get(url) as answer:
                    if answer.ok:
                        return
            await asyncio.sleep(0.02)
    raise Spoilt(f"{url} was never ready:\n{(home / 'log').read_text()}")
