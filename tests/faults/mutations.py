"""Odd bodies and streams, made by damaging good ones."""

import json

from tests.support import chat, histories
from tests.support.agent import tools_for
from tests.support.scripts import Call, Move

LONE = "\ud83d"
ODD = (
    *(None, True, False, 0, -1, 1.5, 10**30, -(10**30), 1e308, float("nan"), float("inf")),
    *("", " ", LONE, f"a\udc00\0\r\n{LONE}", "[loopwarden] Over.", "{", '{"a": [1]}', "x" * 600),
    *("assistant", "user", "tool", "system", "text", "tool_use", "tool_result", "required"),
    *("function_call", "function_call_output", "message", "reasoning", "item_reference"),
    *([], [None], [[]], [1, "a"], [{}], [{"type": []}], [{"type": "text", "text": 3}]),
    *({}, {"type": {}}, {"id": [], "name": {}}, {LONE: LONE}, {"role": "assistant"}),
)
FIELDS = (
    *("role", "type", "content", "text", "id", "name", "index", "model", "stream", "usage", "n"),
    *("tools", "tool_choice", "tool_calls", "function_call", "response_format", "stop", "system"),
    *("previous_response_id", "conversation", "thread", "instructions", "store", "metadata"),
    *("stream_options", "output", "input", "arguments", "delta", "error", "output_config"),
)


def request(rng, dialect, steps, task="Ship it.", **fields):
    """A good request in which one call has failed `steps` times."""
    items = histories.loop(dialect, steps, task, target="production")
    if rng.random() < 0.3:
        items[1:1] = [{"role": "assistant", "content": "Shall I?"}, chat.user("Yes, do.")]
    tools = tools_for(dialect, deploy={"target": {"type": "string"}}, delete_all={})
    if rng.random() < 0.3:
        fields["tool_choice"] = {"type": "any"} if dialect == "messages" else "required"
    fields["stream_options"] = {"include_usage": True}
    return histories.request(dialect, items, tools=tools, **fields)


def reply(dialect, tool="read"):
    """A good reply with reasoning, text and two calls, and the events of its stream."""
    wire, body = histories.WIRES[dialect], histories.request(dialect, [chat.user("Go.")])
    move = Move("Né.", (Call("read", {"path": "a"}), Call(tool, {"path": "b"})), "Hm.")
    whole = wire.answer(body, lambda seen: move, {})
    body["stream_options"] = {"include_usage": True}
    return whole, list(wire.stream(body, _copy(whole)))


def damaged(rng, value):
    """JSON with a few values replaced, added or removed, anywhere."""
    value = _copy(value)
    for _ in range(rng.randint(1, 3)):
        holder = rng.choice([value, *_containers(value)])
        names = list(holder) if isinstance(holder, dict) else range(len(holder))
        choice, odd = rng.random(), _copy(rng.choice(ODD))
        if names and choice < 0.1:
            del holder[rng.choice(names)]
        elif names and choice < 0.75:
            holder[rng.choice(names)] = odd
        elif isinstance(holder, dict):
            holder[rng.choice(FIELDS)] = odd
        else:
            holder.insert(rng.randint(0, len(holder)), odd)
    return value


def damaged_body(rng, value):
    raw = json.dumps(damaged(rng, value)).encode()
    return _corrupted(rng, raw) if rng.random() < 0.1 else raw


def damaged_stream(rng, events):
    events = list(events)
    for _ in range(rng.randint(1, 3)):
        at, choice = rng.randrange(len(events)), rng.random()
        head, _, data = events[at].partition(b"data: ")
        if choice < 0.1:
            del events[at]
        elif choice < 0.2:
            events.insert(rng.randrange(len(events)), events[at])
        elif data.startswith(b"{"):
            value = damaged(rng, json.loads(data))
            events[at] = head + b"data: " + json.dumps(value).encode() + b"\n\n"
    raw = b"".join(events)
    return _corrupted(rng, raw) if rng.random() < 0.1 else raw


def pieces(rng, raw):
    cuts = sorted(rng.randint(0, len(raw)) for _ in range(rng.randint(0, 6)))
    return [raw[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(raw)], strict=True)]


def _corrupted(rng, raw):
    at = rng.randrange(len(raw))
    return (
        raw[:at] + rng.choice((b"", b"\xff", b"\xed\xa0\xbd", b"\r")) + rng.choice((b"", raw[at:]))
    )


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _containers(inner)


def _copy(value):
    return json.loads(json.dumps(value))
