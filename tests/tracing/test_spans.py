"""Each request's span, as a collector gets it."""

import asyncio
import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support import chat, messages
from tests.support.agent import FORBIDDEN
from tests.support.billing import PRICES, spend_of
from tests.support.collector import attributes
from tests.support.handing import LADDER
from tests.support.operator import policy
from tests.support.proxy import KEY, eventually, listed
from tests.support.scripts import ERROR, PREFIX, Move, call, healthy, stuck
from tests.support.speakers import DIALECTS
from tests.support.upstream import begin_stream

EACH_DIALECT = pytest.mark.parametrize("style", DIALECTS)
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
HELLO = [chat.user("Hello.")]


def each(spans, name):
    return [attributes(span).get(name) for span in spans]


@EACH_DIALECT
async def test_a_span_joins_the_clients_trace_and_has_the_run_and_the_usage(
    proxy, upstream, collector, new_agent, style, stream
):
    await proxy.restart(f"{PRICES}keys: [{listed()}]", may_trace=True)
    upstream.script = healthy(2)
    agent = new_agent(style=style, stream=stream, extra_headers={"traceparent": TRACEPARENT})
    await agent.run()
    spans = await collector.spans(3)
    assert [one.raw for one in upstream.received] == agent.sent
    assert upstream.last.headers["traceparent"] == TRACEPARENT
    for step, span in enumerate(spans):
        assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
        assert (span.name, span.kind) == ("chat scripted", Span.SPAN_KIND_CLIENT)
        assert (span.status.code, list(span.events)) == (Status.STATUS_CODE_UNSET, [])
        expected = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "anthropic" if style == "messages" else "openai",
            "gen_ai.request.model": "scripted",
            "gen_ai.request.stream": stream,
            "server.address": "127.0.0.1",
            "server.port": upstream.port,
            "loopwarden.key": "ci",
            "loopwarden.dialect": style,
            "loopwarden.run": agent.runs[0],
            "loopwarden.step": step,
            "loopwarden.action": "forward",
        }
        assert attributes(span).items() >= expected.items()
    spend = await spend_of(proxy, agent.runs[0])
    assert sum(each(spans, "gen_ai.usage.input_tokens")) == spend["input"] > 0
    assert sum(each(spans, "gen_ai.usage.output_tokens")) == spend["output"] > 0
    assert sum(each(spans, "loopwarden.cost_usd")) == pytest.approx(spend["usd"])
    assert attributes(collector.batches[0].resource)["service.name"] == "loopwarden"


@EACH_DIALECT
async def test_a_loop_shows_its_nudges_and_its_halt_and_no_text(upstream, collector, agent):
    upstream.script = stuck
    assert ERROR in await agent.run()
    spans = await collector.spans(len(agent.actions))
    assert each(spans, "loopwarden.action") == agent.actions
    halt = attributes(spans[-1])
    assert (halt["loopwarden.action"], halt["loopwarden.watcher"]) == ("halt", "repeat")
    assert not [name for name in halt if "tokens" in name or name == "error.type"]
    assert [event.name for event in spans[-1].events] == ["loopwarden.finding"]
    for text in ("Ship it", "deploy", ERROR, PREFIX, KEY):
        assert text.encode() not in collector.raw


@EACH_DIALECT
async def test_a_held_request_has_one_span_that_covers_the_wait(
    proxy, upstream, collector, agent, operator
):
    await proxy.restart(policy(tools={"ask": ["read"]}), may_trace=True)
    upstream.script = healthy(1)
    running = operator.start(agent, 1)
    hold = await operator.hold()
    assert not collector.received
    await operator.decide(hold, "continue")
    await running
    (span,) = await collector.spans(1)
    seen = attributes(span)
    assert (seen["loopwarden.action"], seen["loopwarden.hold"]) == ("ask", hold["id"])
    assert attributes(span.events[0])["loopwarden.hold"] == hold["id"]
    assert span.start_time_unix_nano < span.events[0].time_unix_nano < span.end_time_unix_nano
    assert "error.type" not in seen


async def test_a_client_that_leaves_a_hold_is_an_error(
    proxy, upstream, collector, new_agent, operator
):
    await proxy.restart(policy(tools={"ask": ["deploy"]}), may_trace=True)
    upstream.script = stuck
    running = operator.start(new_agent())
    await operator.waiting(1)
    await operator.leave(running)
    (span,) = await collector.spans(1)
    assert (each([span], "error.type"), each([span], "loopwarden.action")) == (
        ["cancelled"],
        ["ask"],
    )


async def test_vetoed_tries_add_up_in_one_span(proxy, upstream, collector, new_agent, stream):
    await proxy.restart(policy(tools={"deny": ["wipe"]}), may_trace=True)
    upstream.script = lambda seen: Move("Done.") if seen.steps else call("wipe")
    agent = new_agent(style="messages", stream=stream)
    await agent.run()
    (span,) = await collector.spans(1)
    seen = attributes(span)
    assert (seen["loopwarden.action"], seen["loopwarden.watcher"]) == ("veto", "tools")
    assert seen["gen_ai.usage.output_tokens"] == 2 * messages.USAGE["output_tokens"]


async def test_cached_tokens_are_part_of_the_input(collector, new_agent, monkeypatch):
    cache = {"cache_read_input_tokens": 700, "cache_creation_input_tokens": 20}
    monkeypatch.setattr(messages, "USAGE", {"input_tokens": 3, "output_tokens": 1, **cache})
    await new_agent(style="messages").run()
    seen = attributes((await collector.spans(1))[0])
    kinds = ("", "cache_read.", "cache_write.")
    assert [seen[f"gen_ai.usage.{kind}input_tokens"] for kind in kinds] == [723, 700, 20]


async def test_an_estimate_does_not_pose_as_reported_usage(proxy, collector):
    await proxy.send(HELLO, stream=True)
    seen = attributes((await collector.spans(1))[0])
    assert seen["loopwarden.estimated_tokens"] > 0
    assert not seen.keys() & {"gen_ai.usage.input_tokens", "loopwarden.cost_usd"}


async def test_shadow_mode_shows_what_would_have_been_done(proxy, collector):
    await proxy.restart(shadow=True, may_trace=True)
    await proxy.send(chat.loop(8))
    seen = attributes((await collector.spans(1))[0])
    assert (seen["loopwarden.action"], seen["loopwarden.shadow"]) == ("forward", "halt")


async def test_errors_have_a_type(proxy, upstream, collector, new_agent):
    async def stop_short(request):
        response = await begin_stream(request)
        await response.write(b'data: {"choices": [{"delta": {"content": "Hal"}}]}\n\n')
        return response

    await proxy.restart(policy(halt={"form": "error"}), may_trace=True)
    upstream.script = stuck
    with pytest.raises(FORBIDDEN):
        await new_agent().run()
    upstream.answer_with(status=429)
    await proxy.send(HELLO)
    upstream.handler = stop_short
    await proxy.send([chat.user("Again.")], stream=True)
    await proxy.send(HELLO, headers={"x-api-key": "another-dummy-key"})
    spans = (await collector.spans(12))[-4:]
    assert each(spans, "error.type") == ["run_halted", "429", "incomplete_reply", "401"]
    assert {span.status.code for span in spans} == {Status.STATUS_CODE_ERROR}


async def test_another_route_has_a_plain_span_without_its_url(proxy, collector):
    await proxy.request("GET", "/v1/models?key=planted")
    (span,) = await collector.spans(1)
    assert (span.name, span.kind) == ("GET", Span.SPAN_KIND_SERVER)
    assert attributes(span) == {"http.request.method": "GET", "http.response.status_code": 200}


async def test_the_clients_sampling_is_followed_and_a_bad_parent_starts_a_trace(proxy, collector):
    for parent in (TRACEPARENT[:-1] + "0", "00-nonsense"):
        assert (await proxy.send(HELLO, headers={"traceparent": parent})).status == 200
    await proxy.stop()
    (span,) = await collector.spans(1)
    assert (span.parent_span_id, span.trace_id.hex() == TRACE) == (b"", False)


@EACH_DIALECT
async def test_text_is_sent_if_asked_for_and_the_key_never(
    proxy, upstream, collector, new_agent, monkeypatch, style, stream
):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY")
    await proxy.restart(may_trace=True)
    upstream.script = lambda seen: Move(f"Done, {KEY}.") if seen.steps > 1 else read(seen)
    agent = new_agent(style=style, stream=stream, task=f"Use {KEY}.", model=f"m-{KEY}")
    await agent.run()
    spans = await collector.spans(3)
    asked = [json.loads(one) for one in each(spans, "gen_ai.input.messages")]
    said = [json.loads(one) for one in each(spans, "gen_ai.output.messages")]
    assert asked[0][-1] == {"role": "user", "parts": [text("Use [redacted].")]}
    (made,), (result,) = said[1][0]["parts"], asked[2]
    assert (made["type"], made["name"]) == ("tool_call", "read")
    assert json.loads(made["arguments"]) == {"path": "[redacted]-1"}
    response = "The read tool found notes on [redacted]-1."
    part = {"type": "tool_call_response", "id": made["id"], "response": response}
    assert result == {"role": "tool", "parts": [part]}
    assert said[2] == [{"role": "assistant", "parts": [text("Done, [redacted].")]}]
    assert KEY.encode() not in collector.raw
    assert [one.raw for one in upstream.received] == agent.sent


def read(seen):
    return call("read", path=f"{KEY}-{seen.steps}")


def text(content):
    return {"type": "text", "content": content}


async def test_odd_text_is_cut_and_mended_and_a_halt_gives_its_reason(
    proxy, collector, monkeypatch
):
    monkeypatch.setenv(CAPTURE, "true")
    await proxy.restart(may_trace=True)
    await proxy.send([chat.user("\ud800" + "long " * 9_000)], model="\ud800" * 999)
    await proxy.send(chat.loop(8))
    odd, halt = await collector.spans(2)
    assert odd.ByteSize() < 6_000
    assert "long long" in attributes(odd)["gen_ai.input.messages"]
    assert "was run 8 times" in attributes(halt.events[0])["loopwarden.reason"]
    assert PREFIX in attributes(halt)["gen_ai.output.messages"]
    assert await proxy.metric("failed_open_total") == 0


async def test_a_collector_that_hangs_holds_up_no_request(proxy, collector, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "2")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
    monkeypatch.setattr("loopwarden.gateway.tracing.exporting.PATIENCE_S", 0.05)
    await proxy.restart(may_trace=True)
    answer, released = collector.server.handler, asyncio.Event()

    async def hang(request):
        await released.wait()
        return await answer(request)

    async def is_stuck():
        return collector.received

    collector.server.handler = hang
    await proxy.send(HELLO)
    await eventually(is_stuck)
    for number in range(9):
        assert (await proxy.send([chat.user(f"Task {number}.")])).status == 200
    await proxy.stop()
    assert len(collector.received) == 1
    assert caplog.text.count("Queue full") == 1
    assert "did not take the last spans" in caplog.text
    released.set()
    await collector.spans(3)


async def test_a_span_names_the_stronger_model_if_it_answered(proxy, upstream, collector):
    await proxy.restart(policy(escalation=LADDER), may_trace=True)
    upstream.script = lambda seen: (
        Move() if (seen.model, seen.steps) == ("strong", 7) else stuck(seen)
    )
    await proxy.send_each(chat.loop(7))
    assert each(await collector.spans(8), "gen_ai.response.model")[5:] == [None, "strong", None]
