"""Two replicas on one Redis, under the demo's traffic and whatever else a panel needs to show."""

import asyncio
import json
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from ruamel.yaml import YAML

from loopwarden.config.keys import digest
from loopwarden.demo.samples import SAMPLES, configuration, key_of
from loopwarden.demo.scripts import MODEL
from tests.dashboards.prometheus.prometheus import SCRAPE_S, Period, prometheus, running
from tests.support import chat, scripts
from tests.support.ports import free_port
from tests.support.proxy import ADMIN_TOKEN, http_session
from tests.support.redis import redis_server
from tests.support.upstream import serving

LOOPWARDEN = [sys.executable, "-m", "loopwarden"]
PATIENCE_S = 120
SCRAPES = 40
"""`increase` adds up to one scrape interval's worth. Over this many, small counts are exact."""

POLICIES = {
    "roaming": {"repairs": {"missing_results": True}},
    "control": {"control_group": 1},
    "treated": {"control_group": 1e-12},
    "reviewed": {"watchers": {"reviewer": {"upstream": "reviewer", "model": MODEL, "every": 1}}},
}
"""Each has one key of the same name, beside the demo's."""


@dataclass(frozen=True)
class Record:
    """What Prometheus has seen, and what the ledger says of the same traffic."""

    prometheus: object
    busy: Period
    """Ends while two holds wait."""
    broken: Period
    """Goes on until Redis and one replica have been killed."""
    runs: list
    requests: int
    """As the replicas count them."""


@contextmanager
def recorded(folder):
    ports = [(free_port(), free_port()) for _ in range(2)]
    with prometheus(folder, [admin for _, admin in ports]) as server:
        yield asyncio.run(_record(folder, ports, server))


async def _record(folder, ports, server):
    async with serving() as model, serving() as reviewer, http_session() as http:
        model.script = _answers_if_it_only_tries
        reviewer.script = lambda seen: scripts.Move('{"status": "ok"}')
        with ExitStack() as stack:
            store = stack.enter_context(redis_server(folder))
            fleet = Fleet(folder, ports, server, http, stack)
            fleet.start(store.url, model.url, reviewer.url)
            start = await fleet.scraped(replicas=2)
            fleet.start_demo()
            await _traffic(fleet)
            await asyncio.sleep(start + SCRAPES * SCRAPE_S - time.time())
            busy = Period(start - SCRAPE_S, await fleet.scraped(replicas=2))
            runs = (await fleet.api("runs"))["runs"]
            (requests,) = server.values("sum(loopwarden_requests_total)", time=busy.end)
            fleet.replicas[1].kill()
            store.kill()
            await fleet.until("loopwarden_store_up == 0")
            broken = Period(busy.start, await fleet.scraped(replicas=1))
    return Record(server, busy, broken, runs, requests)


def _answers_if_it_only_tries(seen):
    gives_up = seen.texts[0] == "Try it." and seen.steps >= 4
    return scripts.answers(seen) if gives_up else scripts.stuck(seen)


async def _traffic(fleet):
    """The demo does each task twice. Of its four holds, the first two are let through."""
    for key in ("research", "support"):
        hold = await fleet.wait(lambda key=key: fleet.hold_under(key), f"a hold under {key}")
        await fleet.api(f"holds/{hold['id']}", {"decision": "continue"})
    for steps in range(5):
        await fleet.send(steps % 2, "roaming", chat.loop(steps), model="unpriced")
        for key in ("control", "treated"):
            await fleet.send(steps % 2, key, chat.loop(steps, "Try it."))
    stalled = chat.loop(3, "Keep at it.")
    await fleet.send(0, "control", stalled)
    await fleet.send(0, "control", stalled + chat.step("call_last", result="Deployed."))
    await fleet.send(1, "roaming", chat.loop(4), model="unpriced")  # A resend, to the other one.
    unanswered = chat.loop(1, "Mend it.")[:-1]
    await fleet.send(0, "roaming", [*unanswered, chat.user("Go on.")], model="unpriced")
    for steps in range(2):
        await fleet.send(steps, "reviewed", chat.loop(steps))
    for replica in (0, 1, 1):
        await fleet.send(replica, "unlisted", chat.loop(0), status=401)
    await fleet.send(0, "release", "not a list of messages", status=None)
    await fleet.until("sum(loopwarden_reviews_total) > 0")
    await fleet.wait(fleet.demo_is_held, "the demo's last two tasks to be held")
    await fleet.until("sum(loopwarden_open_holds) == 2")
    fleet.config.write_text(fleet.config.read_text() + "\n# An edit.")
    await fleet.until('count(loopwarden_config_reloads_total{result="ok"} > 0) == 2')
    fleet.config.write_text("no_such_setting: true")
    await fleet.until("sum(loopwarden_config_ok) == 0")


class Fleet:
    def __init__(self, folder, ports, server, http, stack):
        self.config = folder / "loopwarden.yaml"
        self.replicas, self._processes = [], []
        self._folder, self._ports, self._server = folder, ports, server
        self._http, self._stack = http, stack
        self._urls = [f"http://127.0.0.1:{port}" for port, _ in ports]
        self._model_port = free_port()

    def start(self, store_url, model_url, reviewer_url):
        settings = YAML(typ="safe").load(configuration(f"http://127.0.0.1:{self._model_port}/v1"))
        settings["upstreams"]["reviewer"] = {"base_url": reviewer_url}
        settings["policies"] |= POLICIES
        settings["keys"] += [
            {"name": name, "sha256": digest(key_of(name)), "policy": name} for name in POLICIES
        ]
        settings["webhooks"] = [{"url": f"{model_url}/webhook"}]
        self.config.write_text(json.dumps(settings))
        for port, admin_port in self._ports:
            options = ["--config", self.config, "--upstream", model_url, "--store", store_url]
            options += ["--port", port, "--admin-port", admin_port]
            self.replicas.append(self._run(f"replica-{port}", "serve", *options))

    def start_demo(self):
        proxies = [word for url in self._urls for word in ("--proxy", url)]
        options = ["--model-port", self._model_port, "--rounds", 2, "--pace", 0.6]
        self._run("demo", "demo", *proxies, *options)

    async def send(self, replica, key, messages, model=MODEL, status=200):
        async with self._http.post(
            self._urls[replica] + chat.PATH,
            json={"model": model, "messages": messages},
            headers={"Authorization": f"Bearer {key_of(key)}"},
        ) as reply:
            text = await reply.text()
            assert status in (None, reply.status), text

    async def api(self, path, body=None):
        async with self._http.request(
            "POST" if body else "GET",
            f"http://127.0.0.1:{self._ports[0][1]}/api/{path}",
            json=body,
            headers={"Authorization": f"Bearer {ADMIN_TOKEN}"},
            raise_for_status=True,
        ) as reply:
            return await reply.json()

    async def hold_under(self, key):
        holds = (await self.api("holds"))["holds"]
        return next((hold for hold in holds if hold["key"] == key), None)

    async def demo_is_held(self):
        said = (self._folder / "demo.log").read_text()
        return sum(said.count(one.script.title) for one in SAMPLES) == 2 * len(SAMPLES) - 2

    async def until(self, query):
        async def found():
            with suppress(OSError):  # Prometheus may still be starting.
                return await asyncio.to_thread(self._server.values, query)

        return await self.wait(found, query)

    async def scraped(self, replicas):
        """The time of a fresh scrape, at which just so many replicas were up."""
        (at,) = await self.until(
            f"max(timestamp(up)) and sum(up) == {replicas} "
            f"and min(timestamp(up)) > {time.time()} "
            f"and max(timestamp(up)) - min(timestamp(up)) <= {SCRAPE_S}"
        )
        return at

    async def wait(self, check, what):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := await check()):
            ended = [one.args for one in self._processes if (one.poll() or 0) > 0]
            assert not ended, f"{ended} failed; logs are in {self._folder}"
            assert time.monotonic() < deadline, f"gave up on {what}; logs are in {self._folder}"
            await asyncio.sleep(0.25)
        return found

    def _run(self, name, *arguments):
        env = {"HOME": str(self._folder), "LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN}
        process = running([*LOOPWARDEN, *arguments], self._folder / f"{name}.log", env)
        self._processes.append(self._stack.enter_context(process))
        return self._processes[-1]
