"""What replies cost, against sums worked out by hand."""

import genai_prices
import pytest
from aiohttp import web

from loopwarden.gateway.recording.prices import Prices
from loopwarden.trajectory.usage import Usage
from tests.support import chat, messages, responses
from tests.support.billing import spend_of
from tests.support.proxy import eventually, listed
from tests.support.scripts import Move, healthy
from tests.support.speakers import DIALECTS

PRICES = """
prices:
  "script*": {input: 2, output: 10, cached_input: 0.5, cache_write: 2.5, cache_write_1h: 4}
"""
DETAILS = {"cached_tokens": 600, "cache_write_tokens": 300}
USAGES = {
    # 100 fresh at $2, 600 read at $0.50, 300 written at $2.50 and 50 out at $10: $1,750 a million.
    "chat": (
        {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": DETAILS},
        0.00175,
    ),
    "responses": (
        {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": DETAILS},
        0.00175,
    ),
    # 100 fresh, 600 read, 100 written at $2.50, 200 written at $4 and 7 out: $1,620 a million.
    "messages": (
        {
            "input_tokens": 100,
            "cache_read_input_tokens": 600,
            "cache_creation_input_tokens": 300,
            "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
        },
        0.00162,
    ),
}
WIRES = {"chat": chat, "responses": responses, "messages": messages}


def streaming(dialect):
    history = {"input" if dialect == "responses" else "messages": [chat.user("Write.")]}
    return {"model": "scripted", "stream": True, "max_tokens": 9, **history}


@pytest.mark.parametrize("style", DIALECTS)
async def test_spend_is_the_sum_by_hand_and_survives_a_restart(
    proxy, upstream, agent, style, monkeypatch
):
    usage, usd = USAGES[style]
    monkeypatch.setattr(WIRES[style], "USAGE", WIRES[style].USAGE | usage)
    upstream.script = healthy(2)
    await proxy.restart(PRICES)
    await agent.run(1)
    assert await proxy.metric("cost_usd_total", by="agent") == pytest.approx(usd)
    await proxy.restart(PRICES + "policies: {default: {tools: {deny: [wipe]}}}")  # Read, this time.
    await agent.run()
    spend = await spend_of(proxy, agent.runs[0])
    assert spend["usd"] == pytest.approx(3 * usd)
    counts = ("requests", "tool_calls", "input", "cached", "unpriced", "estimated")
    assert [spend[name] for name in counts] == [3, 2, 3000, 1800, 0, 0]


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.4", "claude-sonnet-4-5"])
def test_our_rates_agree_with_the_library_in_every_tier(model):
    tariff, prices = Prices({}).of(f"vendor/{model}"), []
    for size in (10_000, 200_000, 200_001, 272_001):
        usage = genai_prices.Usage(
            input_tokens=size,
            output_tokens=500,
            cache_read_tokens=4_000,
            cache_write_tokens=3_000,
            cache_write_1h_tokens=1_000,
        )
        prices.append(tariff.cost(Usage(size, 500, 4_000, 3_000, 1_000)))
        assert prices[-1] == pytest.approx(float(genai_prices.calc_price(usage, model).total_price))
    assert (prices[2] > 1.5 * prices[1]) == (model == "claude-sonnet-4-5")


async def test_a_model_with_no_price_is_reported_once_a_run(proxy, upstream, new_agent):
    await proxy.restart("policies: {default: {watchers: {budget: {usd: 1}}}}")
    upstream.script = healthy(2)
    await (agent := new_agent()).run()
    assert agent.actions == ["notify", "forward", "forward"]
    run = (await proxy.api(f"runs/{agent.runs[0]}")).body
    assert "no known price" in run["findings"][0]["reason"]
    assert run["spend"]["unpriced"] == await proxy.metric("unpriced_requests_total") == 3


@pytest.mark.parametrize("characters", [40, 4_000])
@pytest.mark.parametrize("style", DIALECTS)
async def test_a_stream_with_no_usage_is_estimated_and_left_as_it_is(
    proxy, upstream, style, characters
):
    wire, body = WIRES[style], streaming(style)
    events = wire.stream(body, wire.answer(body, lambda _: Move("word " * (characters // 5)), {}))
    sent = b"".join(events).replace(b'"usage"', b'"other"')
    upstream.answer_with(body=sent, content_type="text/event-stream")
    reply = await proxy.request("POST", wire.PATH, json=body)
    assert reply.raw == sent
    assert upstream.last.body == body
    spend = await spend_of(proxy, reply.run)
    assert (spend["estimated"], spend["input"]) == (1, len(upstream.last.raw) // 4)
    assert spend["output"] == pytest.approx(characters / 4, rel=0.5)
    assert await proxy.metric("tokens_total", kind="estimated") == spend["input"] + spend["output"]


async def test_a_stream_that_ends_early_keeps_its_input_and_estimates_its_output(proxy, upstream):
    body = streaming("messages")
    events = list(messages.stream(body, messages.answer(body, lambda _: Move("word " * 16), {})))

    async def ends_early(request):
        return web.Response(body=b"".join(events[:-2]), content_type="text/event-stream")

    upstream.handler = ends_early
    async with proxy.open("POST", messages.PATH, json=body) as response:
        await eventually(lambda: proxy.metric("tokens_total", kind="estimated"))
    spend = await spend_of(proxy, response.headers["x-loopwarden-run"])
    assert (spend["input"], spend["output"], spend["estimated"]) == (100, 20, 1)


async def test_a_tools_own_usage_is_not_the_replys(proxy, upstream):
    reply = chat.reply({}, Move("Done.")) | {"tools": [{"usage": {"type": "string"}}]}
    upstream.answer_with(body=web.json_response({"padding": " " * 9000} | reply).body)
    spend = await spend_of(proxy, (await proxy.send([chat.user("Write.")])).run)
    assert (spend["input"], spend["estimated"]) == (100, 0)


async def test_the_api_gives_each_keys_spend_for_today(proxy):
    await proxy.restart(f"{PRICES}keys: [{listed()}, {listed('idle', 'an-idle-dummy-key')}]")
    await proxy.send([chat.user("One.")])
    await proxy.send([chat.user("Two.")], model="unlisted")
    for key in ("a-dummy-key", "another-dummy-key"):
        await proxy.send([chat.user("Three.")], key=key)
    await proxy.restart()
    rows = (await proxy.api("spend")).body["keys"]
    # 60 fresh at $2, 40 read at $0.50 and 7 out at $10: $210 a million.
    assert [
        (row["key"], *map(row["spend"].get, ("tokens", "usd", "unpriced"))) for row in rows
    ] == [
        ("ci", 214, pytest.approx(0.00021), 1),
        ("idle", 0, 0, 0),
        ("unknown", 214, pytest.approx(0.00042), 0),
    ]
