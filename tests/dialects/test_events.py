import json

import pytest

from loopwarden.dialects import events
from loopwarden.dialects.bodies import Unreadable
from loopwarden.dialects.metering import TAIL, Edges
from loopwarden.dialects.routes import CHAT, RESPONSES
from tests.support import chat
from tests.support.scripts import Call, Move

STREAM = '\ufeffdata: {"a": "é🙂"}\n\n: comment\n\nevent: x\ndata: {"b":\ndata: 2}\n\ndata: [DONE]'


def parse(chunks):
    parser = events.EventParser()
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish()


def splits(raw):
    yield [bytes([byte]) for byte in raw]
    yield from ([raw[:cut], raw[cut:]] for cut in range(len(raw) + 1))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_survive_any_split(newline):
    raw = STREAM.replace("\n", newline).encode()
    for chunks in splits(raw):
        parsed = parse(chunks)
        assert [event.data() for event in parsed] == [{"a": "é🙂"}, {}, {"b": 2}, {}]
        assert b"".join(event.raw for event in parsed) == raw


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(events, "LARGEST_EVENT", 100)
    with pytest.raises(Unreadable):
        parse([b"data: " + b"x" * 60] * 2)


def test_a_stream_assembles_into_its_text_and_calls():
    move = Move("Two calls.", (Call("read", {"path": "a"}), Call("list")))
    (reply,) = CHAT.replies(CHAT.assemble(parse(chat.events({}, move))))
    assert reply.text == "Two calls."
    assert [call.arguments for call in reply.calls] == ['{"path": "a"}', "{}"]


def test_usage_is_found_under_any_split_and_never_in_the_models_words():
    asked = {"stream_options": {"include_usage": True}}
    forged = events.event({"content": '"usage": {"prompt_tokens": 9}'}).raw
    for chunks in splits(b"".join(chat.events(asked, Move())) + forged):
        edges = Edges()
        for chunk in chunks:
            edges.add(chunk)
        assert edges.usage() == chat.USAGE


def test_responses_items_that_have_no_index_are_assembled_once_each():
    calls = [
        {"type": "function_call", "call_id": name, "name": "read", "arguments": '{"path": "a"}'}
        for name in ("fc_1", "fc_2")
    ]
    stream = [
        *(
            events.typed("response.output_item.added", item=call | {"arguments": ""})
            for call in calls
        ),
        events.typed("response.function_call_arguments.delta", item_id="fc_1", delta="{"),
        *(events.typed("response.output_item.done", item=call) for call in calls),
        events.typed("response.completed", response={"output": calls}),
    ]
    assert RESPONSES.assemble(stream)["output"] == calls


@pytest.mark.parametrize("size", [7, 1_000, 1 << 20])
@pytest.mark.parametrize("last", ["response.completed", "response.output_item.done"])
def test_a_streams_end_is_known_though_its_last_event_is_longer_than_the_tail(size, last):
    event = {"type": last, "response": {"instructions": "Be brief. " * TAIL}}
    stream = f'data: {{"type": "response.created"}}\n\ndata: {json.dumps(event)}\n\n'.encode()
    edges = Edges()
    for start in range(0, len(stream), size):
        edges.add(stream[start : start + size])
    assert edges.ends_with(RESPONSES.stream_endings) == (last == "response.completed")
