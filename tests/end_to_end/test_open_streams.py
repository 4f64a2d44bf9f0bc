"""The SDKs retry no error inside a stream, so once we have opened one, we retry for them."""

import asyncio

import pytest
from aiohttp import web

from loopwarden.gateway.reply import writer
from loopwarden.supervision.repairs import RepairSettings
from tests.support import chat
from tests.support.agent import API_ERRORS
from tests.support.operator import policy
from tests.support.scripts import Move, call, healthy, stuck
from tests.support.speakers import DIALECTS
from tests.support.upstream import fails

QUICK = {"retry_first_wait_s": 0.001}
CHECK_IN = {"check_in": {"after": 1}}
DENY = {"deny": ["drop"]}
dialects = pytest.mark.parametrize("style", DIALECTS)


@pytest.fixture
def stream():
    return True


@dialects
@pytest.mark.parametrize("errors", [(429, 529), (None, 503)])
async def test_a_held_run_outlasts_passing_errors(proxy, upstream, operator, agent, errors):
    await proxy.restart(policy(watchers=CHECK_IN, repairs=QUICK))
    upstream.script = healthy(1)
    running = operator.start(agent)
    hold = await operator.hold()
    fails(upstream, *errors)
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert [one.raw for one in upstream.received] == [agent.sent[0], *[agent.sent[1]] * 3]


@dialects
async def test_so_does_a_run_that_was_paused_in_shadow_mode(proxy, upstream, operator, agent):
    await proxy.restart(policy(mode="shadow", repairs=QUICK))
    upstream.script = healthy(1)
    await agent.run(1)
    await operator.command(agent.runs[0], "pause")
    running = operator.start(agent)
    hold = await operator.hold()
    fails(upstream, 429)
    await operator.decide(hold, "continue")
    assert await running == "Done."


async def test_a_vetoed_run_outlasts_a_passing_error(proxy, upstream, agent):
    def script(seen):
        if seen.steps:
            return Move("Done.")
        fails(upstream, 503)
        return call("drop")

    await proxy.restart(policy(tools=DENY, repairs=QUICK))
    upstream.script = script
    assert await agent.run() == "Done."
    assert (len(agent.sent), agent.calls) == (1, [])
    assert await proxy.metric("upstream_errors_total", kind="status_5xx") == 1


@dialects
@pytest.mark.parametrize(
    ("retries", "status", "headers", "tries"),
    [
        (0, 503, {}, 3),
        (4, 503, {}, 5),
        (0, 429, {"Retry-After": "3600"}, 1),
        (0, 500, {"x-should-retry": "false"}, 1),
        (0, 401, {}, 1),
    ],
)
async def test_the_last_error_is_an_event(proxy, upstream, agent, retries, status, headers, tries):
    await proxy.restart(policy(tools=DENY, repairs=QUICK | {"retries": retries}))
    upstream.script = lambda seen: call("drop")
    fails(upstream, 200, *[status] * 9, headers=headers)
    with pytest.raises(API_ERRORS, match=f"status {status}"):
        await agent.run()
    assert len(upstream.received) == 1 + tries


async def test_before_a_stream_is_open_the_client_gets_the_status(proxy, upstream):
    await proxy.restart(policy(tools=DENY, repairs=QUICK))
    fails(upstream, 429)
    reply = await proxy.send([chat.user("Go.")], stream=True)
    assert (reply.status, len(upstream.received)) == (429, 1)


async def test_the_stream_is_kept_alive_over_many_short_waits(proxy, upstream, monkeypatch):
    async def events(*errors):
        fails(upstream, 200, *errors, headers={"Retry-After": "0.05"})
        reply = await proxy.send([chat.user(f"Go, in spite of {errors}.")], stream=True)
        return reply.raw.count(b"\n\n")

    await proxy.restart(policy(tools=DENY, repairs=QUICK | {"retries": 4}))
    upstream.script = lambda seen: Move("Done.") if seen.steps else call("drop")
    usual = await events()
    monkeypatch.setattr(writer, "KEEP_ALIVE_S", 0.1)
    assert await events(429, 429, 429, 429) > usual


@pytest.mark.parametrize("style", ["chat", "messages"])
async def test_a_stream_may_open_while_the_first_try_is_under_way(upstream, agent, monkeypatch):
    async def fail_late(request):
        while len(agent.actions) < len(agent.sent):  # Until the client has had a byte.
            await asyncio.sleep(0.01)
        upstream.handler = None
        return web.json_response({"error": {}}, status=503)

    upstream.script = lambda seen: stuck(seen) if "deploy" in seen.tools else Move("Done.")
    agent.offer(deploy={}, read={})
    await agent.run(6)
    monkeypatch.setattr(writer, "KEEP_ALIVE_S", 0.01)
    upstream.handler = fail_late
    assert await agent.run(1) == "Done."
    assert agent.actions[6:] == ["withhold"]


@pytest.mark.parametrize("style", ["conversation"])
async def test_a_conversation_is_not_sent_what_it_may_have_taken_in(proxy, upstream, agent):
    def script(seen):
        fails(upstream, 504)
        return call("drop")

    await proxy.restart(policy(tools=DENY, repairs=QUICK))
    upstream.script = script
    with pytest.raises(API_ERRORS, match="status 504"):
        await agent.run()
    assert await proxy.metric("upstream_errors_total", kind="status_5xx") == 1


def test_a_rate_limit_of_a_minute_is_waited_for():
    settings = RepairSettings().for_the_client()
    assert [settings.wait(0, 0, asked, 0) for asked in (60, 121)] == [60, None]
