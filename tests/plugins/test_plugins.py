"""The example plug-in, installed as a package of its own, and others that go wrong."""

import asyncio
import json
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from yarl import URL

from tests.cli.commands import environment, run, serving
from tests.support import chat
from tests.support.agent import Agent
from tests.support.proxy import ADMIN_TOKEN, Proxy, eventually, http_session, listed
from tests.support.scripts import Call, Move, call, healthy, thoughtful
from tests.support.speakers import CHAINS, DIALECTS, SPEAKERS

pytestmark = pytest.mark.commands

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
FAULTY = """
[loopwarden.watchers]
unmade = faulty:Unmade
exits = faulty:Exits
mumbles = faulty:Mumbles
boasts = faulty:Boasts
needy = faulty:Needy
absent = no_such_module:Watcher
repeat = faulty:Quiet

[loopwarden.hooks]
raises = faulty:Raises
garbles = faulty:Garbles
doubles = faulty:Doubles
mistaken = faulty:Quiet
tools = faulty:Raises
"""
POLICIES = {
    "example": {
        "watchers": {"overuse": {"tool": "read", "calls": 3}},
        "hooks": {"row_limit": None},
    },
    "trial": {"extends": "example", "mode": "shadow"},
    "ruled": {"extends": "example", "tools": {"deny": [{"argument": "limit", "matches": "^100$"}]}},
    "asking": {"hooks": {"doubles": True}, "tools": {"ask": ["query"]}},
    "broken": {
        "watchers": dict.fromkeys(("unmade", "exits", "mumbles", "boasts", "needy"), True)
        | {"absent": {"times": 3}},
        "hooks": {"raises": True, "garbles": True, "mistaken": {"level": 1}},
    },
}
CONFIG = f"""
policies: {json.dumps(POLICIES)}
keys: [{", ".join(listed(name, f"dummy-{name}", policy=name) for name in POLICIES)}]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    offline = ("--no-index", "--no-build-isolation", "--disable-pip-version-check")
    command = (sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, EXAMPLE)
    subprocess.run(command, check=True, env=environment(tmp_path_factory.mktemp("home")))
    shutil.copy(Path(__file__).with_name("faulty.py"), site)
    (about := site / "faulty-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1\n")
    (about / "entry_points.txt").write_text(FAULTY)
    return site


@pytest.fixture
def served(site, tmp_path, upstream):
    """`serve` in a process of its own, as plug-ins are found when a process starts."""

    @asynccontextmanager
    async def served():
        (tmp_path / "c.yaml").write_text(CONFIG)
        variables = {"PYTHONPATH": str(site), "LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN}
        with serving("--config", "c.yaml", home=tmp_path, upstream=upstream.url, **variables) as up:
            async with http_session() as http:
                proxy = Proxy(tmp_path, upstream.url, http)
                url = up.base_url.removesuffix("/v1")
                proxy.service = SimpleNamespace(url=url, admin_url=URL(up.admin_url))
                yield proxy

    return served


async def work(proxy, policy, style="chat", stream=False, **fields):
    task = f"Count the rows, as {style} {stream} {fields}."
    agent = Agent(proxy.url, task=task, key=f"dummy-{policy}", style=style, stream=stream, **fields)
    async with agent.client:
        assert await agent.run() == "Done."
    return agent


def queries(limit, after=1):
    """Reads, then asks for `limit` rows beside another call. Told off, it asks for 7."""

    def script(seen):
        if seen.steps < after:
            return call("read", path="schema")
        if any("query tool found" in text for text in seen.texts):
            return Move("Done.")
        query = Call("query", {"table": "ünï", "limit": 7 if seen.nudges else limit})
        return Move("Counting.", (Call("read", {"path": "index"}), query))

    return script


def limits(agent):
    return [one.arguments["limit"] for one in agent.calls if one.tool == "query"]


async def test_the_example_watches_blocks_and_rewrites(served, upstream):
    async with served() as proxy:
        upstream.script = lambda seen: Move("Done.") if seen.nudges else healthy(9)(seen)
        assert (await work(proxy, "example")).actions == ["forward"] * 3 + ["nudge"]
        assert "`read` has been called 3 times. Work with" in upstream.seen[-1].texts[-1]
        assert set((await work(proxy, "unlisted")).actions) == {"forward"}

        for stream in (False, True):
            for style in DIALECTS:
                upstream.script = queries(5000)
                if style != "chat":
                    upstream.script = thoughtful(upstream.script)
                agent = await work(proxy, "example", style, stream)
                query = Call("query", {"table": "ünï", "limit": 100})
                assert agent.calls[1:] == [Call("read", {"path": "index"}), query]
                upstream.script = thoughtful(queries(0))
                assert limits(await work(proxy, "example", style, stream, model="other")) == [7]
                assert "Give a `limit`" in "".join(upstream.seen[-1].texts)
        assert await proxy.metric("repairs_total", kind="rewrite", mode="enforce") == 6
        assert await proxy.metric("interventions_total", watcher="row_limit", action="veto") == 6

        upstream.script = queries(5000, after=0)
        for style in SPEAKERS.keys() - {"chat", "messages"}:
            reply = await work(proxy, "example", style, True, model="opening")
            assert limits(reply) == [7], "the provider keeps the call, and the client may use that"
        for style in ("chat", *CHAINS):
            upstream.script = thoughtful(queries(5000))
            assert limits(await work(proxy, "example", style, model="sealed")) == [7]
            assert '{"table":"ünï","limit":100}' in "".join(upstream.seen[-1].texts)

        upstream.script = queries(5000, after=0)
        body = {"model": "scripted", "input": "Count.", "store": False, "stream": True}
        reply = await proxy.request("POST", "/v1/responses", key="dummy-example", json=body)
        assert reply.raw.count(b'limit\\":100}') == 4 and b": 5000" not in reply.raw

        assert limits(await work(proxy, "ruled", stream=True)) == [7]
        assert b"5000" in upstream.last.raw and b"not allowed by the policy" in upstream.last.raw
        assert limits(await work(proxy, "trial", stream=True)) == [5000]
        assert await proxy.metric("repairs_total", kind="rewrite", mode="shadow") == 1
    assert upstream.refusals == []


async def test_a_person_approves_the_rewritten_call_and_a_resend_gets_that(served, upstream):
    upstream.script = lambda seen: call("query", limit=21)
    async with served() as proxy:
        sent = asyncio.create_task(proxy.send([chat.user("Count.")], key="dummy-asking"))
        hold = await proxy.next_hold()
        assert hold["shown"][0]["arguments"] == '{"limit":42}'
        sent.cancel()

        async def has_left():
            return await proxy.metric("open_holds") == 0

        await eventually(has_left)
        await proxy.api(f"holds/{hold['id']}", {"decision": "continue"})
        retry = {"x-stainless-retry-count": "1"}
        again = await proxy.send([chat.user("Count.")], key="dummy-asking", headers=retry)
    assert b":42}" in again.raw
    assert len(upstream.seen) == 1


async def test_broken_plugins_are_logged_counted_and_skipped(served, upstream, tmp_path):
    async with served() as proxy:
        assert await proxy.metric("failed_open_total", part="plugin") == 5
        upstream.script = healthy(2)
        agent = await work(proxy, "broken", stream=True)
        assert [one.raw for one in upstream.received] == agent.sent
        assert [one.arguments for one in agent.calls] == [{"path": f"chapter-{n}"} for n in (0, 1)]
        assert await proxy.metric("failed_open_total", part="plugin") == 5 + 2 * 2
        assert await proxy.metric("failed_open_total", part="watcher") >= 1 + 3 * 2
        assert await proxy.metric("failed_open_total", part="internal") == 0
        _, nudged = await proxy.loop_until_nudged(key="dummy-broken")
        assert nudged.headers["x-loopwarden-watcher"] == "repeat"
    log = (tmp_path / "log").read_text()
    for name in ("unmade", "exits", "mumbles", "boasts", "raises", "garbles"):
        assert f"{name} crashed and was skipped" in log
    assert "`repeat` (faulty:Quiet) was refused" in log and "no_such_module" in log
    assert "chapter" not in log


def test_check_validates_a_plugins_settings(site, tmp_path):
    policy = "{watchers: {overuse: {calls: 0, tol: x}}, hooks: {raises: {level: 1}}}"
    (tmp_path / "c.yaml").write_text(f"policies: {{default: {policy}}}")
    done = run("check", "--config", "c.yaml", home=tmp_path, PYTHONPATH=str(site))
    assert done.returncode == 1
    for cause in ("overuse.calls", "overuse.tol", "its plug-in crashed", "needs a default"):
        assert cause in done.stderr


def test_replay_runs_a_plugins_watcher(site, tmp_path):
    steps = [one for n in range(3) for one in chat.step(f"c{n}", "read", f"Page {n}.", page=n)]
    (tmp_path / "run.json").write_text(json.dumps({"messages": [chat.user("Read."), *steps]}))
    (tmp_path / "c.yaml").write_text(CONFIG)
    options = ("--config", "c.yaml", "--policy", "example", "--json")
    done = run("replay", "run.json", *options, home=tmp_path, PYTHONPATH=str(site))
    (found,) = json.loads(done.stdout)["interventions"]
    assert (found["step"], found["watcher"], found["action"]) == (3, "overuse", "nudge")
