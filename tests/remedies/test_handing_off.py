"""A stronger model takes a stuck run for a few steps, and then hands it back."""

import asyncio
import copy
import json

import pytest
from aiohttp import web

from loopwarden.gateway.reply import writer
from tests.support import chat
from tests.support.billing import spend_of
from tests.support.handing import LADDER, bind, rescued, steps_of_strong
from tests.support.operator import policy
from tests.support.profiles.bound import signatures_in
from tests.support.rules import named_event
from tests.support.scripts import PREFIX, Move, call, healthy, stuck
from tests.support.upstream import begin_stream

IN_EACH_DIALECT = pytest.mark.parametrize("style", ["chat", "responses", "messages"])
PRICES = {"scripted": {"input": 1, "output": 1}, "strong": {"input": 100, "output": 100}}
USD = 107 / 1e6
"""What a reply of the run's own model costs."""


@pytest.fixture
async def handing_off(proxy, upstream):
    await proxy.restart(policy(escalation=LADDER))
    upstream.script = rescued


def priced(prices=PRICES, **settings):
    return json.dumps(json.loads(policy(escalation=LADDER, **settings)) | {"prices": prices})


def strong_does(upstream, handler):
    async def either(request):
        is_strong = (await request.read()) and (await request.json()).get("model") == "strong"
        return await (handler if is_strong else upstream.play)(request)

    upstream.handler = either


async def told(proxy, run):
    """What the timeline says beside its entries."""
    rows = (await proxy.api(f"runs/{run}")).body["timeline"]
    return [words for row in rows for words in row["revisions"]]


async def test_a_loop_is_rescued_and_handed_back(handing_off, proxy, upstream, agent):
    bind(upstream)
    assert await agent.run() == "Done."
    assert agent.actions[6:] == ["hand_off"] * 3 + ["forward"] * 2
    assert (steps_of_strong(upstream), upstream.refusals) == ([6, 7, 8], [])
    assert await told(proxy, agent.runs[-1]) == ["The stronger model, strong, answered this."] * 3
    assert await proxy.metric("interventions_total", action="hand_off", mode="enforce") == 3


@pytest.mark.parametrize("style", ["chat"])
async def test_only_the_model_changes_in_a_plain_history(handing_off, upstream, new_agent, style):
    await new_agent().run(8)
    earlier, later = (one.body for one in upstream.received[5:7])
    assert later | {"messages": later["messages"][:-2]} == earlier | {"model": "strong"}


@IN_EACH_DIALECT
async def test_a_restart_changes_nothing(handing_off, proxy, upstream, new_agent, style):
    own, _ = bind(upstream)
    agent = new_agent(style=style, stream=True)
    await agent.run(6)
    for _ in range(4):
        await agent.run(1)
        await proxy.restart()
    assert (await agent.run(), upstream.refusals) == ("Done.", [])
    assert steps_of_strong(upstream) == [6, 7, 8] and len(own.was_given) == 7


@IN_EACH_DIALECT
async def test_a_fork_leaves_out_the_same_reasoning(proxy, upstream, new_agent, operator, style):
    """A person hands this run off, so that it has no other edit to be found by."""
    await proxy.restart(policy(escalation=LADDER))
    bind(upstream)
    upstream.script, agent, fork = healthy(9), new_agent(style=style), new_agent(style=style)
    await agent.run(1)
    await operator.command(agent.runs[-1], "pause")
    running = operator.start(agent, 4)
    await operator.decide(await operator.hold(), "hand_off")
    await running
    fork.messages = copy.deepcopy(agent.messages)
    await agent.run(2)
    await proxy.restart()
    fork.say("Now take the other road.")
    assert (await fork.run(), upstream.refusals) == ("Done.", [])
    assert steps_of_strong(upstream) and fork.runs[-1] != agent.runs[-1]


async def test_a_trimmed_history_is_fitted_to_its_model(handing_off, upstream, new_agent):
    """The client keeps two steps, so that at the hand-back it has none of its own model's."""

    async def handler(request):
        body = await request.json()
        for reply in (one for one in body["messages"] if one["role"] == "assistant"):
            thought = reply.get("reasoning_content")
            assert thought in (None, "", f"I am {body['model']}.")
            if thought is None and body["model"] == "scripted":
                return web.json_response({"error": {"message": "No reasoning."}}, status=400)
        models.append(body["model"])
        move = call("read", path=f"page-{len(models)}") if "strong" in models else stuck(None)
        reply = chat.reply(body, move)
        reply["choices"][0]["message"]["reasoning_content"] = f"I am {body['model']}."
        return web.json_response(reply)

    upstream.handler, agent, models = handler, new_agent(), []
    for _ in range(12):
        await agent.run(1)
        del agent.messages[1:-4]
    assert models == ["scripted"] * 6 + ["strong"] * 3 + ["scripted"] * 3


async def test_ids_that_the_own_model_refuses_are_spelt_anew(handing_off, upstream, new_agent):
    async def handler(request):
        body = await request.json()
        if body["model"] == "strong":
            reply = chat.answer(body, rescued, {})
            reply["choices"][0]["message"]["tool_calls"][0]["id"] += "-long" * 10
            return web.json_response(reply)
        if "-long" in await request.text():
            return web.json_response({"error": {"message": "An id is too long."}}, status=400)
        return await upstream.play(request)

    upstream.handler = handler
    assert (await new_agent().run(), upstream.refusals) == ("Done.", [])


@pytest.mark.parametrize("style", ["chained", "thread"])
async def test_a_chain_never_gets_its_reasoning(handing_off, upstream, agent):
    _, strong = bind(upstream)
    assert await agent.run() == "Done."
    body = upstream.last.body
    tip = body.get("previous_response_id") or body["thread"]["previous_message_id"]
    kept = json.dumps(upstream.stored[tip])
    assert len(strong.signed) == 3 and not any(one in kept for one in strong.signed)


@pytest.mark.parametrize("stream", [True])
async def test_its_calls_are_checked_like_any(proxy, upstream, agent):
    await proxy.restart(policy(escalation=LADDER, tools={"deny": ["erase"]}))
    bind(upstream)
    upstream.script = lambda seen: call("erase") if seen.steps == 6 else rescued(seen)
    assert (await agent.run(), upstream.refusals) == ("Done.", [])
    assert [one.tool for one in agent.calls] == ["deploy"] * 6 + ["read"] * 4


@IN_EACH_DIALECT
async def test_a_wrap_up_after_it_is_accepted(proxy, upstream, new_agent, style):
    await proxy.restart(policy(escalation=LADDER, halt={"form": "wrap_up"}))
    bind(upstream)
    upstream.script = lambda seen: stuck(seen) if seen.may_call else Move("I am blocked.")
    agent = new_agent(style=style)
    agent.offer(deploy={})
    assert "I am blocked." in await agent.run()
    assert (steps_of_strong(upstream), upstream.refusals) == ([6, 7, 8], [])


async def test_tokens_are_counted_without_its_reasoning(handing_off, proxy, upstream, new_agent):
    _, strong = bind(upstream)
    agent = new_agent(style="messages")
    await agent.run(9)
    counted = await proxy.send(agent.messages, target="/v1/messages/count_tokens")
    assert (counted.status, upstream.refusals, len(strong.signed)) == (200, [], 3)
    assert not signatures_in(upstream.last.body) & strong.signed


async def down(request):
    return web.json_response({"error": {"message": "No."}}, status=500)


async def refusing(request):
    return web.json_response({"error": {"message": "No."}}, status=400)


async def hanging_up(request):
    request.transport.abort()
    return web.Response()


async def failing_late(request):
    error = {"type": "overloaded_error", "message": "No."}
    if not (await request.json()).get("stream"):
        return web.json_response({"error": error})
    response = await begin_stream(request)
    await response.write(named_event("error", error=error))
    return response


@IN_EACH_DIALECT
@pytest.mark.parametrize("fault", [down, refusing, hanging_up, failing_late])
async def test_the_own_model_answers_if_it_fails(handing_off, proxy, upstream, agent, fault):
    bind(upstream)
    strong_does(upstream, fault)
    assert "was stopped" in await agent.run()
    assert (len(agent.calls), upstream.refusals) == (9, [])
    assert await proxy.metric("edits_revised_total", kind="hand_off", form="withdrawn") == 3
    assert "own model was asked" in (await told(proxy, agent.runs[-1]))[-1]


async def test_the_own_model_answers_if_it_declines(handing_off, upstream, new_agent):
    async def declining(request):
        reply = chat.reply(await request.json(), Move("I cannot help with that."))
        reply["choices"][0]["finish_reason"] = "content_filter"
        return web.json_response(reply)

    strong_does(upstream, declining)
    assert PREFIX in await new_agent().run()


async def test_settings_that_it_refuses_are_left_out(handing_off, upstream, new_agent):
    errors = {"temperature": "is not supported", "max_tokens": "is now 'max_completion_tokens'"}

    async def particular(request):
        for name in errors.keys() & (await request.json()).keys():
            return web.json_response({"error": {"message": f"{name} {errors[name]}"}}, status=400)
        return await upstream.play(request)

    strong_does(upstream, particular)
    agent = new_agent(temperature=0, max_tokens=99)
    await agent.run(7)
    assert upstream.last.body["max_completion_tokens"] == 99
    assert await agent.run() == "Done."
    assert (upstream.last.body["temperature"], upstream.last.body["max_tokens"]) == (0, 99)


@IN_EACH_DIALECT
async def test_a_stream_is_kept_alive_meanwhile(
    handing_off, upstream, new_agent, style, monkeypatch
):
    async def slow(request):
        while len(agent.actions) < len(agent.sent):  # Until the client has had a byte.
            await asyncio.sleep(0.01)
        return await upstream.play(request)

    monkeypatch.setattr(writer, "KEEP_ALIVE_S", 0.01)
    strong_does(upstream, slow)
    agent = new_agent(style=style, stream=True)
    assert (await agent.run(), upstream.refusals) == ("Done.", [])


@IN_EACH_DIALECT
async def test_each_reply_is_priced_by_its_model(proxy, upstream, agent):
    await proxy.restart(priced())
    upstream.script = rescued
    await agent.run()
    assert (await spend_of(proxy, agent.runs[-1]))["usd"] == pytest.approx((8 + 300) * USD)


async def test_a_failed_try_counts_against_the_budget(proxy, upstream, new_agent):
    await proxy.restart(priced(watchers={"budget": {"run": {"usd": 50 * USD}}}))
    upstream.script = lambda seen: Move() if seen.model == "strong" else stuck(seen)
    agent = new_agent()
    await agent.run(7)
    assert (agent.calls[-1].tool, agent.heard[-1].output_tokens) == ("deploy", 14)
    assert (await spend_of(proxy, agent.runs[-1]))["usd"] == pytest.approx((7 + 100) * USD)
    assert PREFIX in await agent.run(1)
    assert await proxy.metric("interventions_total", watcher="budget", action="halt") == 1


@pytest.mark.parametrize(("budget", "max_usd"), [({"run": {"usd": 1}}, None), (False, 1)])
async def test_a_model_with_no_price_escapes_no_limit(proxy, upstream, new_agent, budget, max_usd):
    prices = {"scripted": PRICES["scripted"]}
    await proxy.restart(priced(prices, watchers={"budget": budget}), max_usd=max_usd)
    upstream.script, agent = rescued, new_agent()
    await agent.run(7)
    assert steps_of_strong(upstream) == []
    assert "has no price" in (await told(proxy, agent.runs[-1]))[-1]


async def test_at_azure_the_deployment_changes(handing_off, proxy, upstream):
    target = "/openai/deployments/{}/chat/completions?api-version=1"
    await proxy.send_each(chat.loop(6), target=target.format("weak"))
    asked = [one.target for one in upstream.received[-2:]]
    assert asked == [target.format("weak"), target.format("strong")]


async def test_a_deployment_in_the_base_url_is_not_taken_for_another(proxy, upstream, new_agent):
    fixed = upstream.url.replace("/v1", "/openai/deployments/weak")
    await proxy.restart(policy(escalation=LADDER), upstream=fixed)
    upstream.script, agent = rescued, new_agent()
    await agent.run(7)
    assert steps_of_strong(upstream) == []
    assert "one deployment" in (await told(proxy, agent.runs[-1]))[-1]


@pytest.mark.parametrize("style", ["messages"])
@pytest.mark.parametrize("settings", [{"mode": "shadow"}, {"control_group": 1}])
async def test_in_shadow_it_is_only_recorded(proxy, upstream, agent, settings):
    await proxy.restart(policy(escalation=LADDER, **settings))
    bind(upstream)
    upstream.script = rescued
    await agent.run(10)
    assert [one.raw for one in upstream.received] == agent.sent
    assert await proxy.metric("interventions_total", action="hand_off", mode="shadow") == 3
