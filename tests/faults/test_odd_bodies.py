"""Whatever a client or an upstream sends, no error of ours is a 5xx, and nothing crashes."""

import asyncio
import json
import logging
import random

import pytest
from aiohttp import web

from tests.faults import mutations
from tests.faults.mutations import LONE
from tests.support import histories
from tests.support.operator import policy
from tests.support.proxy import KEY
from tests.support.scripts import PREFIX
from tests.support.speakers import DIALECTS

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)
RULES = policy(tools={"deny": ["delete_*"], "hide_denied": True})
CASES = {"nudge": (None, 3), "halt": (None, 12), "veto": (RULES, 1)}
"""The configuration, and the number of failed steps, that lead to each action."""


@pytest.fixture(autouse=True)
def nothing_crashes(caplog):
    yield
    assert [one for one in caplog.get_records("call") if one.levelno >= logging.ERROR] == []


def always_says(upstream, dialect, rng=None):
    """The model calls a denied tool until it is told not to. With `rng`, its replies are odd."""
    denied, allowed = mutations.reply(dialect, "delete_all"), mutations.reply(dialect)

    async def handler(request):
        whole, events = allowed if upstream.last.nudges else denied
        if b'"stream":true' in upstream.last.raw.replace(b" ", b""):
            raw = mutations.damaged_stream(rng, events) if rng else b"".join(events)
            return web.Response(body=raw, content_type="text/event-stream")
        raw = mutations.damaged_body(rng, whole) if rng else json.dumps(whole).encode()
        return web.Response(body=raw, content_type="application/json")

    upstream.handler = handler


async def post(proxy, dialect, raw):
    reply = await proxy.request("POST", histories.WIRES[dialect].PATH, data=raw)
    assert reply.status < 500, raw[:2_000]
    return reply


async def nothing_was_unforeseen(proxy):
    await proxy.service.ledger.flush()
    for part in ("internal", "watcher"):
        assert await proxy.metric("failed_open_total", part=part) == 0
    for run in (await proxy.api("runs")).body["runs"]:
        assert (await proxy.api(f"runs/{run['id']}")).status == 200
    assert (await proxy.api("spend")).status == 200


@pytest.mark.parametrize("action", CASES)
async def test_wrong_types_anywhere_in_a_request(idle_proxy, upstream, dialect, action):
    config, steps = CASES[action]
    proxy, actions = await idle_proxy.start(config), set()
    always_says(upstream, dialect)
    for seed in range(100):
        rng = random.Random(seed)
        good = mutations.request(rng, dialect, steps, f"Ship {seed}.", stream=seed % 2 == 1)
        actions.add((await post(proxy, dialect, mutations.damaged_body(rng, good))).action)
    assert action in actions
    await nothing_was_unforeseen(proxy)


@pytest.mark.parametrize("config", [None, RULES], ids=["relayed", "checked"])
async def test_wrong_types_anywhere_in_a_reply(idle_proxy, upstream, dialect, config):
    proxy, rng = await idle_proxy.start(config), random.Random(0)
    always_says(upstream, dialect, rng)
    for number in range(100):
        good = mutations.request(rng, dialect, 1, f"Ship {number}.", stream=number % 2 == 1)
        await post(proxy, dialect, json.dumps(good).encode())
    await nothing_was_unforeseen(proxy)


@pytest.mark.parametrize("config", [None, RULES], ids=["relayed", "checked"])
async def test_lone_surrogates_and_long_integers_leave_a_run_supervised(
    idle_proxy, upstream, dialect, stream, config
):
    proxy, replies = await idle_proxy.start(config), []
    always_says(upstream, dialect)
    odd = {"tool": f"de{LONE}", "result": f"Error: {LONE}", "mark": LONE, LONE: 10**30}
    fields = {"model": LONE, "seed": 10**30, "stream": stream, "user": LONE}
    while PREFIX.encode() not in b"".join(replies[-1:]) and len(replies) < 13:
        body = histories.request(
            dialect, histories.loop(dialect, len(replies), LONE, **odd), **fields
        )
        replies.append((await post(proxy, dialect, json.dumps(body).encode())).raw)
    assert PREFIX.encode() in replies[-1], "the run was not halted"
    assert upstream.last.nudges and fields.items() <= upstream.last.body.items()
    first_call = body[histories.field(dialect)][1]
    assert first_call in upstream.last.body[histories.field(dialect)]
    assert await proxy.metric("failed_open_total", part="body") == 0
    await nothing_was_unforeseen(proxy)


async def test_a_late_surrogate_does_not_change_how_earlier_numbers_are_read(
    proxy, upstream, dialect
):
    items = histories.loop(dialect, 3, serial=10**30, tolerance=1e-7)
    nudged = await post(proxy, dialect, json.dumps(histories.request(dialect, items)).encode())
    await proxy.restart()
    items += histories.step(dialect, [("new", "read", {}, LONE)])
    later = await post(proxy, dialect, json.dumps(histories.request(dialect, items)).encode())
    assert (later.run, later.action, upstream.last.nudges) == (nudged.run, "forward", 1)


@pytest.mark.parametrize("action", CASES)
async def test_headers_that_are_not_text(idle_proxy, upstream, dialect, action):
    config, steps = CASES[action]
    proxy = await idle_proxy.start(config)
    always_says(upstream, dialect)
    names = ("x-loopwarden-run", "x-loopwarden-parent", "x-stainless-retry-count", "user-agent")
    names += ("session_id", "x-claude-code-session-id", "anthropic-version", "connection")
    for name in (*names, "authorization"):
        raw = json.dumps(histories.request(dialect, histories.loop(dialect, steps, name))).encode()
        fields = {"host": b"proxy", "authorization": KEY.encode(), name: b"dummy-\xed\xa0\xbd\xff"}
        fields["content-length"] = b"%d" % len(raw)
        head = b"".join(b"%b: %b\r\n" % (one.encode(), value) for one, value in fields.items())
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.service.url.port)
        path = histories.WIRES[dialect].PATH.encode()
        writer.write(b"POST %b HTTP/1.1\r\n%b\r\n%b" % (path, head, raw))
        answer = await reader.readuntil(b"\r\n\r\n")
        writer.close()
        assert f"x-loopwarden-action: {action}".encode() in answer, name
    await nothing_was_unforeseen(proxy)


@pytest.mark.parametrize("action", CASES)
async def test_nesting_at_any_depth(idle_proxy, upstream, dialect, action):
    """Parsers and encoders give up at different depths, and each gap between them is tried."""
    config, steps = CASES[action]
    proxy = await idle_proxy.start(config)
    always_says(upstream, dialect)
    for depth in (200, 300, 600, *range(930, 1_030, 5), 100_000):
        for place in ("model", "tools", "instructions", "conversation", "result"):
            result = "NEST" if place == "result" else "Error: no"
            items = histories.loop(dialect, steps, f"{depth} {place}", result=result)
            body = json.dumps(histories.request(dialect, items, **{place: "NEST"}))
            raw = body.replace('"NEST"', '{"error":' * depth + "1" + "}" * depth).encode()
            reply = await post(proxy, dialect, raw)
            assert depth > 200 or (reply.action == action if place == "model" else reply.run)
            assert action != "veto" or b"delete_all" not in reply.raw or reply.status == 403
    await nothing_was_unforeseen(proxy)
