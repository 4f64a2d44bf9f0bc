"""Streamed calls are cut, renumbered and reordered, and the real SDKs assemble what we pass on."""

import json
from contextlib import suppress
from random import Random

import anthropic
import httpx2
import openai
import pytest
from multidict import CIMultiDict

from loopwarden.dialects.errors import Unchecked
from loopwarden.dialects.events import Event, event, typed
from loopwarden.dialects.routes import DIALECTS
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.supervision.calls import Offer, check_calls
from tests.support.situations import READING, situation

RULES = {"deny": ["wipe", {"tool": "shell", "argument": "command", "matches": "push.*--force"}]}
HARMLESS = [("shell", {"command": "git push"}), ("read", {"command": "git push --force"})]
DENIED = [("shell", {"command": "git push --force"}), ("wipe", {"path": "a"})]
CASES = 250


def is_denied(tool, arguments):
    with suppress(ValueError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    command = str(arguments.get("command")) if isinstance(arguments, dict) else ""
    return tool == "wipe" or (tool == "shell" and "push --force" in command)


def cut(random, text):
    ends = sorted(random.sample(range(1, len(text)), random.randrange(3)))
    return [text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]


def chat_stream(random, calls, mangle):
    parts = []
    for index, (tool, arguments) in enumerate(calls):
        first, *rest = cut(random, tool) if random.random() < 0.5 else [tool]
        opening = {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": first, "arguments": ""},
        }
        pieces = [{"name": name} for name in rest]
        pieces += [{"arguments": piece} for piece in cut(random, json.dumps(arguments))]
        parts += [{"index": index, **one} for one in (opening, *({"function": p} for p in pieces))]
    deltas = [
        {"role": "assistant"},
        *({"tool_calls": [one]} for one in mangle(parts, "index", "id")),
    ]
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
    envelope = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return [*(event({**envelope, "choices": [one]}) for one in choices), Event(b"data: [DONE]\n\n")]


def responses_stream(random, calls, mangle):
    parts, output = [], []
    for index, (tool, arguments) in enumerate(calls):
        text, where = json.dumps(arguments), {"output_index": index, "item_id": f"fc_{index}"}
        item = {
            "type": "function_call",
            "id": f"fc_{index}",
            "call_id": f"call_{index}",
            "name": tool,
        }
        output.append(item | {"arguments": text})
        kind = "response.function_call_arguments"
        parts += [
            {"type": "response.output_item.added", **where, "item": item | {"arguments": ""}},
            *({"type": f"{kind}.delta", **where, "delta": piece} for piece in cut(random, text)),
            {"type": f"{kind}.done", **where, "arguments": text},
            {"type": "response.output_item.done", **where, "item": output[-1]},
        ]
    if (mangled := mangle(parts, "output_index", "item_id")) != parts and random.random() < 0.3:
        tool, arguments = random.choice(DENIED)
        output[0] = output[0] | {"name": tool, "arguments": json.dumps(arguments)}
    return [
        typed("response.created", response={"id": "r", "output": []}),
        *(event(one, one["type"]) for one in mangled),
        typed("response.completed", response={"id": "r", "output": output}),
    ]


def messages_stream(random, calls, mangle):
    parts = []
    for index, (tool, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": f"toolu_{index}", "name": tool, "input": {}}
        parts.append({"type": "content_block_start", "index": index, "content_block": block})
        for piece in cut(random, json.dumps(arguments)):
            delta = {"type": "input_json_delta", "partial_json": piece}
            parts.append({"type": "content_block_delta", "index": index, "delta": delta})
        parts.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": 1, "output_tokens": 1}
    return [
        typed(
            "message_start", message={"id": "m", "role": "assistant", "content": [], "usage": usage}
        ),
        *(event(one, one["type"]) for one in mangle(parts, "index", "id")),
        typed("message_delta", delta={"stop_reason": "tool_use"}, usage=usage),
        typed("message_stop"),
    ]


def mangler(random):
    def mangle(parts, index, name):
        parts = [dict(one) for one in parts]
        for _ in range(random.randint(1, 2)):
            chosen = random.choice([parts, random.sample(parts, 1)])
            way = random.randrange(9)
            for number, one in enumerate(chosen):
                changes = [{index: 0}, {index: random.randint(-1, 2)}, {name: f"new_{number}"}]
                changes += [{name: ""}, {name: "same"}]
                if way < len(changes):
                    one.update(changes[way])
                elif way == 5:
                    one.pop(index, None)
            if way > 5:  # Move one, lose one or repeat one.
                moved = parts.pop(random.randrange(len(parts)))
                for _ in range(way - 6 if len(parts) > 1 else 1):
                    parts.insert(random.randint(0, len(parts)), dict(moved))
        return parts

    return mangle


def by_chat(client, found):
    with client.chat.completions.stream(model="m", messages=[]) as stream:
        for _ in stream:
            calls = stream.current_completion_snapshot.choices[0].message.tool_calls or ()
            found[:] = [(call.function.name, call.function.arguments) for call in calls]


def by_responses(client, found):
    """A program may run a call once its item is done, or wait for the response."""
    with client.responses.stream(model="m", input="") as stream:
        for one in stream:
            if one.type == "response.output_item.done":
                found.append((one.item.name, one.item.arguments))
        found += [(item.name, item.arguments) for item in stream.get_final_response().output]


def by_messages(client, found):
    with client.messages.stream(model="m", messages=[], max_tokens=1) as stream:
        for _ in stream:
            found[:] = [
                (block.name, block.input) for block in stream.current_message_snapshot.content
            ]


WIRES = {
    "chat": (chat_stream, openai.OpenAI, by_chat),
    "responses": (responses_stream, openai.OpenAI, by_responses),
    "messages": (messages_stream, anthropic.Anthropic, by_messages),
}


class Trial:
    """The guard and an SDK for one dialect, with no socket between them."""

    def __init__(self, name):
        (self.dialect,) = (one for one in DIALECTS if one.name == name)
        self.stream, sdk, self._read = WIRES[name]
        self._raw, self._situation = b"", situation([], {"tools": RULES})
        http = httpx2.Client(transport=httpx2.MockTransport(self._answer), trust_env=False)
        self._client = sdk(base_url="http://127.0.0.1", api_key="dummy", http_client=http)

    def _answer(self, request):
        return httpx2.Response(
            200, content=self._raw, headers={"content-type": "text/event-stream"}
        )

    def passed_on(self, events):
        proposal = Proposal(CIMultiDict(), events=events, reply=self.dialect.assemble(events))
        proposal.settle(self.dialect)
        offer = Offer(self.dialect.offered(proposal.reply), READING, proposal.readable)
        self.checked = [(call.tool, call.arguments) for call in offer.choices[0].calls]
        with suppress(Unchecked):
            return None if check_calls(self._situation, offer).refusal else proposal.events
        return None

    def assembled(self, events):
        """The calls that the SDK has when the stream ends, or when it gives up on it."""
        self._raw, found = b"".join(one.raw for one in events), []
        with suppress(
            LookupError, RuntimeError, TypeError, ValueError, AttributeError, AssertionError
        ):
            self._read(self._client, found)
        return found


@pytest.mark.parametrize("name", WIRES)
def test_no_sdk_assembles_a_denied_call_from_what_is_passed_on(name):
    trial, passed = Trial(name), 0
    for seed in range(CASES):
        random = Random(seed)
        calls = random.choices(HARMLESS * 2 + DENIED, k=random.randint(1, 3))
        if events := trial.passed_on(trial.stream(random, calls, mangler(random))):
            found = trial.assembled(events)
            assert not any(is_denied(*call) for call in found), f"seed {seed}"
            passed += bool(found)
            if name == "chat":  # Nothing else can come of these, as odd ones are sent whole.
                assert [(tool or "", text or "") for tool, text in found] == trial.checked, seed
    assert passed > CASES // 10


@pytest.mark.parametrize("name", WIRES)
def test_a_stream_that_is_only_cut_is_judged_by_its_calls(name):
    trial = Trial(name)
    for seed in range(20):
        random = Random(seed)
        calls = random.choices(HARMLESS * 2 + DENIED, k=random.randint(1, 3))
        events = trial.stream(random, calls, lambda parts, *fields: parts)
        is_bad = any(call in DENIED for call in calls)
        assert any(is_denied(*call) for call in trial.assembled(events)) == is_bad
        assert (trial.passed_on(events) is None) == is_bad


def renumbered(**fields):
    """Gives each fragment these fields. A function is given its number, and None drops a field."""

    def mangle(parts, *names):
        for number, one in enumerate(parts):
            one |= {name: v(number) if callable(v) else v for name, v in fields.items()}
        return [{name: v for name, v in one.items() if v is not None} for one in parts]

    return mangle


@pytest.mark.parametrize(
    "mangle",
    [
        renumbered(index=0),
        renumbered(index=0, id="call_{}".format),
        renumbered(index=None, id="same"),
        renumbered(index=None, id=""),
        renumbered(index=0, id=""),
        renumbered(id=""),
    ],
)
def test_chat_fragments_with_odd_numbers_reach_the_sdk_as_the_calls_that_were_checked(mangle):
    trial = Trial("chat")
    events = trial.passed_on(chat_stream(Random(0), HARMLESS, mangle))
    assert [(tool, json.loads(text)) for tool, text in trial.assembled(events)] == HARMLESS
    assert trial.passed_on(chat_stream(Random(0), [HARMLESS[1], DENIED[0]], mangle)) is None


def test_arguments_that_are_cut_short_count_as_the_sdk_would_complete_them():
    trial = Trial("messages")
    events = messages_stream(Random(0), DENIED[:1], lambda parts, *fields: parts)
    events = [Event(one.raw.replace(b'\\"}"', b'\\""')) for one in events]
    assert trial.assembled(events) == DENIED[:1]
    assert trial.passed_on(events) is None
