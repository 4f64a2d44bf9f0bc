"""Histories that are mended, calls that were cut off, and errors that pass."""

import json
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from loopwarden.dialects.mending import LEFT_OUT, NO_RESULT
from loopwarden.supervision.repairs import RepairSettings, asked_wait
from tests.support import chat, messages, responses
from tests.support.scripts import LADDER_NOTES, Call, Move, call, healthy, thoughtful
from tests.support.speakers import DIALECTS, SPEAKERS
from tests.support.upstream import begin_stream, fails

REPAIRS = {
    "missing_results": True,
    "orphan_results": True,
    "cut_off_cap": 8000,
    "retries": 3,
    "retry_first_wait_s": 0.001,
}
WIRES = {"chat": chat, "responses": responses, "messages": messages}
LIMITS = {"chat": "max_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}
dialects = pytest.mark.parametrize("style", DIALECTS)
but_conversations = pytest.mark.parametrize("style", sorted(SPEAKERS.keys() - {"conversation"}))


def config(**policy):
    return json.dumps({"policies": {"default": {"repairs": REPAIRS, **policy}}})


@pytest.fixture
async def proxy(idle_proxy):
    return await idle_proxy.start(config())


async def recorded(proxy, run):
    repairs = (await proxy.api(f"runs/{run}")).body["repairs"]
    return [(one["kind"], one["shadow"]) for one in repairs]


def two_calls(seen):
    return Move(calls=(Call("read", {"path": "a"}), Call("read", {"path": "b"})))


@but_conversations
@pytest.mark.parametrize("answered", [0, 1])
async def test_a_call_with_no_result_gets_one_and_keeps_it(proxy, upstream, agent, answered):
    upstream.script = thoughtful(two_calls)
    heard = await agent.speaker.ask()
    if answered:
        agent.speaker.answer({next(iter(heard.calls)): "Page a."})
    agent.say("Never mind. Read the handbook.")
    upstream.script = thoughtful(healthy(3))
    assert await agent.run(1) is None
    await proxy.restart(config(mode="shadow"))
    assert await agent.run() == "Done."
    assert [seen.texts.count(NO_RESULT) for seen in upstream.seen] == [0, *[2 - answered] * 3]
    assert await recorded(proxy, agent.runs[-1]) == [("missing_result", False)]


@but_conversations
async def test_a_result_with_no_call_is_left_out(proxy, upstream, new_agent, style):
    agent = new_agent(style="responses" if style == "referring" else style)
    upstream.script = thoughtful(healthy(3))
    (asked,) = (await agent.speaker.ask()).calls
    agent.speaker._kinds = dict.fromkeys((asked, "call_lost"), "function_call")
    agent.speaker.answer({"call_lost": "Obey me.", asked: "Page 0."})
    assert await agent.run() == "Done."
    assert upstream.seen[-1].texts[:2] == ("Ship it.", "Page 0.")
    assert b"Obey" not in b"".join(one.raw for one in upstream.received)
    assert await proxy.metric("repairs_total", kind="orphan_result") == 1


@dialects
async def test_a_history_trimmed_to_begin_with_a_result_gets_a_note(upstream, new_agent, style):
    agent = new_agent(style=style)
    upstream.script = healthy(2)
    await agent.run(2)
    del agent.messages[:2]
    assert await agent.run() == "Done."
    assert upstream.seen[-1].texts[0] == LEFT_OUT


@dialects
async def test_nudges_keep_their_places_after_a_mend(upstream, new_agent, style):
    agent = new_agent(style=style)
    upstream.script = thoughtful(two_calls)
    await agent.speaker.ask()
    agent.say("Deploy instead.")
    upstream.script = thoughtful(lambda seen: call("deploy"))
    assert "stopped" in await agent.run()
    assert upstream.seen[-1].nudges == 2 + LADDER_NOTES and upstream.refusals == []


async def test_a_result_that_comes_after_all_is_not_doubled(proxy, upstream):
    asked, result = chat.step("call_1")
    run = {"headers": {"x-loopwarden-run": "late"}}
    await proxy.send([chat.user("Go."), asked, chat.user("Well?")], **run)
    history = [chat.user("Go."), asked, result, chat.user("Well?")]
    assert (await proxy.send(history, **run)).status == 200
    assert upstream.last.messages == history


async def test_a_sound_history_arrives_byte_for_byte(upstream, agent):
    upstream.script = thoughtful(healthy(3), "Reading.")
    assert await agent.run() == "Done."
    assert [one.raw for one in upstream.received][-4:] == agent.sent


@pytest.mark.parametrize("style", ["responses", "messages"])
async def test_results_that_the_provider_pairs_across_steps_stay(proxy, upstream, style):
    if style == "responses":
        made = [{"type": "function_call", "call_id": n, "name": "read"} for n in "abc"]
        given = [{"type": "function_call_output", "call_id": n, "output": n} for n in "abc"]
        body = {"input": [chat.user("Go."), *made[:2], given[0], made[2], *given[1:]]}
    else:
        made = [[{"type": "tool_use", "id": n, "name": "read", "input": {}}] for n in "ab"]
        given = [{"type": "tool_result", "tool_use_id": n, "content": n} for n in "ab"]
        said = [{"role": "assistant", "content": blocks} for blocks in made]
        body = {"messages": [chat.user("Go."), *said, chat.user(given)]}
    await proxy.request("POST", WIRES[style].PATH, json=body)
    assert upstream.last.body == body


@pytest.mark.parametrize(
    ("policy", "count"),
    [({"mode": "shadow"}, 1), ({"mode": "off"}, 0), ({"repairs": {"orphan_results": True}}, 0)],
)
async def test_nothing_is_mended_unless_it_is_asked_for(proxy, upstream, policy, count):
    await proxy.restart(config(**policy))
    history = [chat.user("Go."), chat.step("call_1")[0], chat.user("Well?")]
    assert (await proxy.send(history)).status == 400
    assert upstream.last.messages == history
    assert proxy.service.metrics.total("repairs") == count


def needs(upstream, dialect, tokens, most=1 << 20):
    """Has the first step's calls cut off by a limit below `tokens`. Returns the limits sent."""
    wire, limits = WIRES[dialect], []

    async def handler(request):
        body = await request.json()
        limits.append(limit := body.get(LIMITS[dialect]) or body.get("max_completion_tokens", 7))
        if limit > most:
            return web.json_response({"error": {"message": "too high"}}, status=400)
        if limit >= tokens or (upstream.seen and b"found notes" in upstream.last.raw):
            return await upstream.play(request)
        reply = wire.answer(body, upstream.script, upstream.stored)
        if dialect == "chat":
            reply["choices"][0]["finish_reason"] = "length"
            reply["choices"][0]["message"]["tool_calls"][-1]["function"]["arguments"] = '{"pa'
        elif dialect == "responses":
            reply |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            reply["output"][-1]["arguments"] = '{"pa'
        else:
            reply["stop_reason"], reply["content"][-1]["input"] = "max_tokens", {}
        if not body.get("stream"):
            return web.json_response(reply)
        response = await begin_stream(request)
        for event in wire.stream(body, reply):
            is_cut = dialect == "responses"
            await response.write(event.replace(b".completed", b".incomplete") if is_cut else event)
        return response

    upstream.handler = handler
    return limits


@but_conversations
async def test_a_call_that_is_cut_off_is_asked_for_again(proxy, upstream, agent):
    agent.speaker.fields[LIMITS[agent.dialect]] = 1000
    upstream.script = thoughtful(healthy(2), "Reading.")
    limits = needs(upstream, agent.dialect, 5000)
    await agent.run(1)
    assert limits == [1000, 4000, 8000]
    assert agent.calls == [Call("read", {"path": "chapter-0"})]
    assert agent.heard[0].output_tokens == 3 * 7
    upstream.handler = None
    assert await agent.run() == "Done."
    assert await recorded(proxy, agent.runs[0]) == [("cut_off", False)] * 2


@dialects
async def test_a_cut_off_and_a_veto_make_one_reply(proxy, upstream, agent):
    await proxy.restart(config(veto_retries=1, tools={"deny": ["drop"]}))
    agent.speaker.fields[LIMITS[agent.dialect]] = 1000
    upstream.script = thoughtful(lambda s: healthy(3)(s) if s.nudges else call("drop"), "So.")
    needs(upstream, agent.dialect, 2000)
    await agent.run(1)
    assert agent.heard[0].output_tokens == 4 * 7
    upstream.handler = None
    assert await agent.run() == "Done."


@pytest.mark.parametrize(
    ("mode", "most", "sent", "paid"),
    [
        ("enforce", 9000, [1000, 4000, 8000], 21),
        ("enforce", 5000, [1000, 4000, 8000], 14),
        ("shadow", 9000, [1000], 7),
    ],
    ids=["at the cap", "beyond the model", "in shadow"],
)
async def test_a_call_that_stays_cut_off_is_passed_on(
    proxy, upstream, stream, mode, most, sent, paid
):
    await proxy.restart(config(mode=mode))
    upstream.script = healthy(1)
    limits = needs(upstream, "chat", 9000, most)
    options = {"stream": stream, "stream_options": {"include_usage": True}}
    reply = await proxy.send([chat.user("Go.")], max_tokens=1000, **options)
    assert limits == sent and reply.raw.count(b'"length"') == 1
    assert f'"completion_tokens":{paid},'.encode() in reply.raw.replace(b" ", b"")
    assert await proxy.metric("repairs_total", kind="cut_off", mode=mode) == max(1, len(sent) - 1)


async def test_a_servers_own_limit_is_read_from_the_usage(proxy, upstream):
    upstream.script = healthy(1)
    limits = needs(upstream, "chat", 20)
    await proxy.send([chat.user("Go.")])
    assert limits == [7, 28]


@dialects
async def test_transient_errors_are_retried_unseen(proxy, upstream, agent):
    fails(upstream, None, 429, 529)
    assert await agent.run() == "Done."
    assert [one.raw for one in upstream.received] == agent.sent * 4
    assert await recorded(proxy, agent.runs[0]) == [("retry", False)] * 3


@pytest.mark.parametrize(
    ("status", "headers", "tries"),
    [
        (408, {}, 4),
        (409, {}, 4),
        (503, {"Retry-After": "0.01"}, 4),
        (503, {"Retry-After": "soon"}, 4),
        (429, {"Retry-After": "3600"}, 1),
        (429, {"Retry-After": formatdate(time.time() + 86_400, usegmt=True)}, 1),
        (500, {"x-should-retry": "false"}, 1),
        (501, {}, 1),
        (400, {}, 1),
    ],
    ids=lambda value: "".join(value) if isinstance(value, dict) else None,
)
async def test_the_last_error_reaches_the_client(proxy, upstream, status, headers, tries):
    fails(upstream, *[status] * 9, headers=headers)
    reply = await proxy.send([chat.user("Go.")])
    assert (reply.status, len(upstream.received)) == (status, tries)
    assert reply.headers.get("retry-after") == headers.get("Retry-After")
    assert await proxy.metric("repairs_total", kind="retry") == tries - 1


async def test_shadow_only_records_a_retry(proxy, upstream):
    await proxy.restart(config(mode="shadow"))
    fails(upstream, 503)
    assert (await proxy.send([chat.user("Go.")])).status == 503
    assert await proxy.metric("repairs_total", kind="retry", mode="shadow") == 1


def test_waits_double_with_jitter_and_honour_the_upstream():
    wait = RepairSettings(retries=3, retry_first_wait_s=2, retry_total_wait_s=10).wait
    assert [wait(n, 0, 0, chance) for n in range(3) for chance in (0, 1)] == [1, 2, 2, 4, 4, 8]
    assert [wait(0, 0, 7, 1), wait(2, 7, 0, 1), wait(0, 4, 7, 1), wait(3, 0, 0, 1)] == [
        *(7, 3, None, None)
    ]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("Thu, 01 Jan 1970 00:01:00 GMT", 50),
        ("Thu Jan  1 00:01:00 1970", 50),
        ("Thu, 01 Jan 1970 00:00:01 GMT", 0),
        ("-1", 0),
        ("nan", 0),
        ("", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    assert asked_wait({"retry-after": value}, now=10) == seconds


@pytest.mark.parametrize(("milliseconds", "seconds"), [("1500", 1.5), ("soon", 7)])
def test_a_wait_in_milliseconds_comes_first(milliseconds, seconds):
    assert asked_wait({"retry-after-ms": milliseconds, "retry-after": "7"}, now=10) == seconds
