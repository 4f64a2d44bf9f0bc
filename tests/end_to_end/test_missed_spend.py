"""Spend that a reply's plain `usage` does not show."""

import asyncio
import json

import pytest
from aiohttp import web

from loopwarden.config.settings import PriceSettings, UpstreamSettings
from loopwarden.dialects.metering import stated_cost
from loopwarden.gateway.recording.prices import Prices
from loopwarden.trajectory.usage import Usage
from tests.support import chat, messages, responses
from tests.support.billing import PRICES, InBackground, spend_of, spent_today
from tests.support.operator import policy
from tests.support.proxy import eventually, listed
from tests.support.scripts import PREFIX, healthy

LONG = [chat.user("word " * 20_000)]


async def never(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize("settings", [{}, {"tools": {"deny": ["wipe"]}}], ids=["relayed", "read"])
async def test_abandoned_requests_spend_a_budget(proxy, upstream, settings):
    await proxy.restart(policy(watchers={"budget": {"day": {"tokens": 75_000}}}, **settings))
    upstream.handler = never
    for number in (1, 2, 3):

        async def has_arrived(number=number):
            return len(upstream.received) == number

        async def is_counted(number=number):
            return await proxy.metric("unpriced_requests_total") == number

        sending = asyncio.create_task(proxy.send(LONG, user=f"try {number}"))
        await eventually(has_arrived)
        sending.cancel()
        await eventually(is_counted)
    assert await proxy.metric("tokens_total", kind="estimated") == pytest.approx(75_000, rel=0.01)
    assert (await proxy.send([chat.user("More.")])).action == "halt"


async def test_a_request_that_times_out_is_counted_and_one_that_is_refused_is_not(proxy, upstream):
    slow = "upstreams: {slow: {base_url: $UPSTREAM, read_timeout_s: 0.2}}"
    await proxy.restart(f"{slow}\nkeys: [{listed(upstream='slow')}]")
    upstream.handler = never
    assert (await proxy.send(LONG)).status == 504
    upstream.answer_with(status=400)
    await proxy.send(LONG)
    assert (await spent_today(proxy))["tokens"] == len(upstream.last.raw) // 4


@pytest.mark.parametrize("fields", [{}, {"store": False}, {"conversation": "conv_1"}], ids=str)
async def test_a_background_response_is_counted_once_when_it_is_fetched(
    proxy, upstream, stream, fields
):
    await proxy.restart(PRICES)
    upstream.handler = job = InBackground()
    run = (await job.start(proxy, **fields)).run
    await job.fetch(proxy)
    assert 0 < (await spend_of(proxy, run))["input"] < 200
    job.is_done = True
    await job.fetch(proxy, key="another-dummy-key")
    assert 0 < (await spend_of(proxy, run))["input"] < 200
    for _ in range(2):
        await proxy.restart()
        fetched = await asyncio.gather(job.fetch(proxy, stream), job.fetch(proxy, stream))
        assert all(b'"output_tokens": 100' in one.raw for one in fetched)
        spend = await spend_of(proxy, run)
        assert (spend["requests"], spend["input"], spend["output"]) == (1, 250_000, 100)
        assert spend["usd"] == pytest.approx(0.501)


async def test_a_compaction_is_counted(proxy, upstream):
    await proxy.restart(f"{PRICES}keys: [{listed()}]")
    usage = {"input_tokens": 90_000, "output_tokens": 2_000}
    upstream.answer_with(body=web.json_response({"output": [], "usage": usage}).body)
    body = {"model": "scripted", "input": LONG}
    await proxy.request("POST", f"{responses.PATH}/compact", json=body)
    spend = await spent_today(proxy)
    assert (spend["tokens"], spend["usd"]) == (92_000, pytest.approx(0.2))


async def test_reasoning_that_only_the_total_shows_is_output(proxy, monkeypatch, stream):
    usage = {"prompt_tokens": 1_000, "completion_tokens": 50, "total_tokens": 6_050}
    monkeypatch.setattr(chat, "USAGE", usage)
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    reply = await proxy.send([chat.user("Think.")], model="grok-4", **options)
    spend = await spend_of(proxy, reply.run)
    assert (spend["output"], spend["usd"]) == (5_050, pytest.approx(0.07875))


def iteration(kind, read, said, **more):
    uncached = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
    return {"type": kind, "input_tokens": read, "output_tokens": said, **uncached, **more}


COMPACTION = iteration("compaction", 180_000, 3_500)
TURN = iteration("message", 23_000, 1_000, model="claude-sonnet-4-5")


@pytest.mark.parametrize(
    ("totals", "iterations", "read", "usd"),
    [
        # At $3 and $15. No one iteration reaches the dearer tier above 200,000 tokens.
        ((23_000, 1_000), [COMPACTION, TURN], 203_000, 0.6765),
        ((0, 0), [COMPACTION], 180_000, 0.5925),
        ((920_000, 40_000), [TURN] * 40, 920_000, 3.36),
        # The advisor costs $5 and $25.
        (
            (23_000, 1_000),
            [TURN, iteration("advisor_message", 100_000, 1_000, model="claude-opus-4-5")],
            123_000,
            0.609,
        ),
    ],
    ids=["compacted", "compacted and paused", "server tools", "advisor"],
)
async def test_every_iteration_is_billed_and_the_last_fills_the_window(
    proxy, upstream, new_agent, monkeypatch, stream, totals, iterations, read, usd
):
    await proxy.restart(policy(watchers={"context": {"window": 100_000}}))
    usage = {"input_tokens": totals[0], "output_tokens": totals[1], "iterations": iterations}
    monkeypatch.setattr(messages, "USAGE", usage)
    upstream.script = healthy(1)
    agent = new_agent(style="messages", stream=stream, model="claude-sonnet-4-5")
    await agent.run()
    spend = await spend_of(proxy, agent.runs[0])
    assert (spend["input"], spend["usd"]) == (2 * read, pytest.approx(2 * usd))
    assert agent.actions == ["forward", "forward"]


async def test_fast_mode_is_billed_at_its_own_rate(proxy, new_agent, monkeypatch, stream):
    costs = []
    for speed in ("standard", "fast"):
        monkeypatch.setattr(messages, "USAGE", messages.USAGE | {"speed": speed})
        agent = new_agent(style="messages", stream=stream, model="claude-opus-5", task=speed)
        await agent.run()
        costs.append((await spend_of(proxy, agent.runs[0]))["usd"])
    assert costs[1] == pytest.approx(2 * costs[0]) != 0


@pytest.mark.parametrize("settings", [{}, {"tools": {"deny": ["wipe"]}}], ids=["relayed", "read"])
@pytest.mark.parametrize(
    ("asked", "named", "usd"),
    [
        (None, "priority", 0.25),
        ("priority", "default", 0.125),
        ("priority", None, 0.25),
        ("auto", "flex", 0.0625),
    ],
)
async def test_a_service_tier_is_billed_at_its_own_rate(
    proxy, upstream, stream, settings, asked, named, usd
):
    await proxy.restart(policy(**settings))
    choice = {"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
    reply = {"choices": [choice], "usage": {"prompt_tokens": 100_000}}
    body = json.dumps(reply | ({"service_tier": named} if named else {}))
    if stream:
        events = f"data: {body}\n\ndata: [DONE]\n\n"
        upstream.answer_with(body=events.encode(), content_type="text/event-stream")
    else:
        upstream.answer_with(body=body.encode())
    sent = await proxy.send([chat.user("Hurry.")], model="gpt-5", stream=stream, service_tier=asked)
    assert (await spend_of(proxy, sent.run))["usd"] == pytest.approx(usd)


@pytest.mark.parametrize(
    ("model", "fields"), [("claude-opus-5", {"speed": "fast"}), ("gpt-5", {"service_tier": "fast"})]
)
async def test_an_estimate_has_the_rate_that_was_asked_for(proxy, model, fields):
    costs = []
    for asked in ({}, fields):
        sent = await proxy.send(LONG, model=model, stream=True, **asked)
        costs.append((await spend_of(proxy, sent.run))["usd"])
    assert costs[1] == pytest.approx(2 * costs[0], rel=0.01) != 0


@pytest.mark.parametrize(("trusted", "usd", "unpriced"), [("true", 0.5, 0), ("null", 0, 2)])
async def test_a_stated_cost_counts_where_it_is_trusted(
    proxy, upstream, new_agent, monkeypatch, stream, trusted, usd, unpriced
):
    gateway = f"upstreams: {{gateway: {{base_url: $UPSTREAM, trust_cost: {trusted}}}}}"
    await proxy.restart(f"{gateway}\nkeys: [{listed(upstream='gateway')}]")
    monkeypatch.setattr(responses, "USAGE", responses.USAGE | {"cost": 0.2})
    await new_agent(style="responses", stream=stream).run()
    upstream.answer_with(body=b"{}", headers={"x-litellm-response-cost": "0.3"})
    await proxy.send([chat.user("Write.")])
    spend = await spent_today(proxy)
    assert (spend["usd"], spend["unpriced"]) == (pytest.approx(usd), unpriced)


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 1, "cost_details": {"upstream_inference_cost": 20}, "is_byok": True}, 21),
        ({"cost": 1, "cost_details": {"upstream_inference_cost": 1}, "is_byok": False}, 1),
        *(({"cost": odd}, None) for odd in (0, -1, "nan", "inf", "free", 10**400, {"total": 1})),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_a_stated_cost_comes_to(usage, usd):
    assert stated_cost(usage, {}) == usd


BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("model", "upstream", "usd"),
    [
        (BEDROCK, {}, 0.33),
        (f"bedrock/{BEDROCK}", {}, 0.33),
        ("qwen/qwen3-coder", {}, 0.03),
        ("openai/gpt-oss-120b", {"base_url": "https://api.groq.com/openai/v1"}, 0.033),
        ("openai/gpt-oss-120b", {"priced_as": "cerebras"}, 0.035),
        ("gpt-4o", {"priced_as": "groq"}, 0.25),
        ("deepseek-r1:8b", {}, None),
        ("ollama/deepseek-r1:latest", {}, None),
        ("deepseek-r1:8B", {}, None),
        ("deepseek-r1:q4_K_M", {}, None),
        ("ollama_chat/deepseek-r1", {}, None),
        ("unsloth/DeepSeek-R1-GGUF", {}, None),
        ("deepseek/deepseek-r1:free", {"priced_as": "openrouter"}, 0),
        ("deepseek-r1", {"priced_as": "local"}, 0),
    ],
)
def test_a_model_has_the_price_of_the_provider_that_serves_it(model, upstream, usd):
    settings = UpstreamSettings(**{"base_url": "http://127.0.0.1:1/v1"} | upstream)
    assert Prices({}).cost(model, Usage(100_000), settings) == pytest.approx(usd)


def test_an_unknown_provider_is_refused():
    with pytest.raises(ValueError, match=r"must be one of .*aws"):
        UpstreamSettings(base_url="http://127.0.0.1:1/v1", priced_as="bedrok")


def test_the_fallback_price_is_only_for_models_that_have_no_other():
    prices = Prices({}, PriceSettings(input=50, output=50))
    assert [prices.cost(model, Usage(100_000)) for model in ("gpt-4o", "novel")] == [0.25, 5]


async def test_a_fallback_price_lets_a_dollar_budget_bind(proxy, upstream, new_agent):
    budget = "policies: {default: {watchers: {budget: {usd: 0.2, action: halt, unpriced: halt}}}}"
    await proxy.restart(f"{budget}\nfallback_price: {{input: 1000, output: 1000}}")
    upstream.script = healthy(9)
    assert "$0.2" in await new_agent().run()
    assert len(upstream.received) == 2


async def test_a_dollar_budget_can_refuse_a_model_that_has_no_price(proxy, upstream, new_agent):
    upstream.script, agent = healthy(3), new_agent()
    await agent.run(1)
    budget = policy(watchers={"budget": {"run": {"usd": 0.2}, "unpriced": "halt"}})
    await proxy.restart(budget)
    halt = await agent.run()
    assert halt.startswith(PREFIX)
    assert "give this one a price" in halt
    agent.say("Go on.")
    await agent.run()
    await proxy.api(f"runs/{agent.runs[0]}/commands", {"command": "resume"})
    agent.say("Go on now.")
    await agent.run()
    assert (agent.actions[1:], len(upstream.received)) == (["halt"] * 3, 1)
    await proxy.restart(budget[:-1] + ', "prices": {"scripted": {"input": 1, "output": 1}}}')
    agent.say("It has a price now.")
    assert await agent.run() == "Done."


async def test_a_trusted_upstream_that_states_no_cost_is_refused_too(proxy, upstream, new_agent):
    await proxy.restart(
        "upstreams: {gateway: {base_url: $UPSTREAM, trust_cost: true}}\n"
        f"keys: [{listed(upstream='gateway')}]\n"
        "policies: {default: {watchers: {budget: {usd: 1, unpriced: halt}}}}"
    )
    upstream.script, agent = healthy(3), new_agent()
    await agent.run()
    assert agent.actions == ["forward", "halt"]
