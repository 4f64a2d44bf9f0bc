"""At each limit a request is supervised. Past it, it is counted and passed on, or refused."""

import asyncio
import io
import json
import re
from importlib import import_module
from pathlib import Path

import aiohttp
import pytest

from loopwarden.config.settings import LedgerSettings, Settings, UpstreamSettings
from loopwarden.dialects import events, routes, sizes
from loopwarden.dialects.bodies import MOST_TEXT
from loopwarden.dialects.reader import Reader
from loopwarden.dialects.sizes import MOST_AT_ONCE, MOST_CALLS, MOST_MARKS, MOST_MESSAGES
from loopwarden.gateway.actions import hold as holds
from loopwarden.gateway.reply import buffered as proposals
from loopwarden.gateway.reply import relay
from loopwarden.trajectory.history import History, extend
from loopwarden.trajectory.messages import Prompt
from loopwarden.trajectory.prompts import MOST_APPENDED
from tests.support import chat, histories
from tests.support.operator import policy
from tests.support.scripts import Call, Move
from tests.support.speakers import DIALECTS

RULES = policy(tools={"deny": ["delete_*"]})
HELLO = [chat.user("Hello.")]
PAGE = Path(__file__).parents[2] / "docs" / "limits.md"


def with_calls(dialect, count):
    calls = [(f"call_{number}", "read", {"n": number}, str(number)) for number in range(count)]
    return histories.request(dialect, HELLO + histories.step(dialect, calls))


def with_prompts(dialect, count):
    return histories.request(dialect, HELLO * count)


def with_messages(dialect, count):
    """Most are of a kind that is passed over, which keeps the test quick."""
    return histories.request(dialect, [{"type": "unheard_of"}] * (count - 1) + HELLO)


def with_marks(dialect, count):
    used = len(re.findall("[,[{]", json.dumps(histories.request(dialect, HELLO, metadata=[]))))
    return histories.request(dialect, HELLO, metadata=[0] * (count - used + 1))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (with_calls, MOST_CALLS),
        (with_prompts, MOST_AT_ONCE),
        (with_messages, MOST_MESSAGES),
        (with_marks, MOST_MARKS),
    ],
)
async def test_a_request_at_a_limit_and_past_it(proxy, upstream, caplog, dialect, build, limit):
    upstream.answer_with(text="{}", content_type="application/json")
    path, past = histories.WIRES[dialect].PATH, build(dialect, limit + 1)
    assert (await proxy.request("POST", path, json=build(dialect, limit))).run

    passed = await proxy.request("POST", path, json=past)
    assert (passed.status, passed.run, upstream.last.body) == (200, None, past)
    assert await proxy.metric("failed_open_total", part="body") == 1
    assert f"more than {limit:,}" in caplog.text

    await proxy.restart(RULES)
    refused = await proxy.request("POST", path, json=past)
    assert (refused.status, len(upstream.received)) == (403, 2)
    assert f"more than {limit:,}" in refused.body["error"]["message"]


@pytest.mark.parametrize("dialect", routes.DIALECTS, ids=lambda dialect: dialect.name)
def test_steps_with_many_calls_are_read_one_at_a_time_to_the_same_result(dialect):
    items = HELLO + with_calls(dialect.name, 300)[dialect.history_field][1:] * 10
    reader, raw = Reader(), json.dumps(histories.request(dialect.name, items)).encode()
    reading, pauses = reader.reading(""), 0
    work = reader.read(dialect, raw, reading)
    with pytest.raises(StopIteration) as done:
        while True:
            next(work)
            pauses += 1
    assert pauses >= 9
    sliced = done.value.value.history
    whole = extend(History(), dialect.read(items, 0, len(items)), reading)
    assert (sliced.entries, sliced.places) == (whole.entries, whole.places)


@pytest.mark.parametrize(
    ("count", "steps"), [(MOST_APPENDED, MOST_APPENDED), (MOST_APPENDED + 1, 0)]
)
def test_too_many_errors_in_one_message_are_read_as_its_text(count, steps):
    prompt = Prompt(0, "Ship it." + "\nError: no call was made" * count)
    assert extend(History(), [prompt], Reader().reading("")).steps == steps


async def test_a_link_of_a_chain_has_the_limit_of_one_step(idle_proxy):
    proxy = await idle_proxy.start(RULES)
    items = histories.loop("responses", MOST_AT_ONCE // 2)
    body = histories.request("responses", items, previous_response_id="resp_1")
    reply = await proxy.request("POST", "/v1/responses", json=body)
    assert reply.status == 403 and "a link of a chain" in reply.body["error"]["message"]


def result_of(content):
    return [chat.user("Read it."), *histories.step("chat", [("call_1", "read", {}, content)])]


@pytest.mark.parametrize(
    "history",
    [
        lambda: result_of([{"text": "A" * MOST_TEXT}, {"text": "🙂"}]),
        lambda: result_of({"data": "A" * MOST_TEXT, "mood": "🙂"}),
        lambda: result_of([{"data": "A" * MOST_TEXT}, {"text": "\ud83d"}]),
        lambda: histories.loop("chat", 1, text="A" * sizes.LONGEST_ARGUMENTS),
    ],
    ids=["one word", "like an image", "half an emoji", "a call"],
)
async def test_what_would_swell_in_memory_is_passed_on_unread(proxy, history):
    reply = await proxy.request(data=io.BytesIO(json.dumps({"messages": history()}).encode()))
    assert (reply.status, reply.action) == (200, None)
    assert await proxy.metric("failed_open_total", part="body") == 1


async def test_a_history_with_tens_of_megabytes_of_images_is_supervised(proxy, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * (4 << 20)}}
    history = [chat.user([image] * 10), *chat.loop(12)[1:]]
    raw = json.dumps({"messages": history}).encode()
    assert (await proxy.request(data=io.BytesIO(raw))).action == "halt"


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_reply_with_too_many_calls_to_check_is_withheld(proxy, upstream, dialect, stream):
    upstream.script = lambda seen: Move(calls=(Call("read_on"),) * (MOST_CALLS + 1))
    await proxy.restart(RULES)
    body = histories.request(dialect, HELLO, stream=stream)
    reply = await proxy.request("POST", histories.WIRES[dialect].PATH, json=body)
    assert f"more than {MOST_CALLS:,} calls".encode() in reply.raw
    assert b"read_on" not in reply.raw


@pytest.mark.parametrize(
    ("module", "name", "piece"),
    [
        (events, "LARGEST_EVENT", b"data: x"),
        (proposals, "MOST_EVENTS", b"\n\n"),
        (proposals, "LARGEST_WHOLE_REPLY", b": " + b"x" * 99 + b"\n\n"),
    ],
    ids=["one event", "events", "bytes"],
)
async def test_a_checked_stream_past_a_limit_is_broken_off(
    proxy, upstream, monkeypatch, module, name, piece
):
    monkeypatch.setattr(module, name, 1_000)
    ending = b"\n\ndata: [DONE]\n\n"
    upstream.answer_with(body=piece * 200_000 + ending, content_type="text/event-stream")
    assert (await proxy.send(HELLO, stream=True)).raw.endswith(ending)
    await proxy.restart(RULES)
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.send(HELLO, stream=True)


async def test_a_whole_reply_past_the_limit_is_a_clear_error(proxy, upstream, monkeypatch):
    monkeypatch.setattr(relay, "LARGEST_WHOLE_REPLY", 1 << 20)
    upstream.answer_with(body=b" " * (2 << 20), content_type="application/json")
    reply = await proxy.send(HELLO)
    assert reply.status == 502 and "larger than 1 MiB" in reply.body["error"]["message"]


async def test_a_hold_past_the_limit_times_out_at_once(idle_proxy, monkeypatch):
    monkeypatch.setattr(holds, "MOST_OPEN_HOLDS", 1)
    proxy = await idle_proxy.start(policy(breakpoints={"on_error": True}))
    await proxy.send(HELLO)  # An unlisted key gets holds once an upstream has accepted it.
    first = asyncio.create_task(proxy.send(chat.loop(1, "First.")))
    hold = await proxy.next_hold()
    assert (await proxy.send(chat.loop(1, "Second."))).action == "halt"
    await proxy.api(f"holds/{hold['id']}", {"decision": "continue"})
    assert (await first).status == 200


def test_the_docs_give_the_limits_that_the_source_has(monkeypatch):
    monkeypatch.undo()
    rows = re.findall(r"(?m)^\|[^|]+\| ([\d,]+) ?(\w*) \|[^|]+\| `(.+)` \|$", PAGE.read_text())
    assert len(rows) == PAGE.read_text().count("` |\n"), "a row cannot be read"
    units = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
    for number, unit, name in rows:
        assert int(number.replace(",", "")) * units.get(unit, 1) == value_of(name), name
    stated = {name for _, _, name in rows}
    assert stated >= {f"dialects.sizes.{name}" for name in vars(sizes) if name.startswith("MOST")}


def value_of(name):
    place, _, attribute = name.rpartition(".")
    settings = {"": Settings, "ledger": LedgerSettings, "upstreams.NAME": UpstreamSettings}
    if place in settings:
        return settings[place].model_fields[attribute].default
    return getattr(import_module(f"loopwarden.{place}"), attribute)
