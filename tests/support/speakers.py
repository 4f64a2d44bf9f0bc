"""How the test agent speaks each dialect, on the real SDKs and their stream accumulators.

A speaker's `messages` are the whole history, or what is new where the provider keeps the rest.
"""

import json
import ssl
from dataclasses import dataclass

import anthropic
import openai

from tests.support.chat import user
from tests.support.scripts import Call

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Agents speak plain HTTP. Without this, each client would load the trusted certificates."""


@dataclass(frozen=True)
class Heard:
    """A reply, in no dialect."""

    text: str
    calls: dict[str, Call]
    output_tokens: int


class Speaker:
    sdk, client_type, base = openai, openai.AsyncOpenAI, "/v1"

    def __init__(self, url, key, hooks, stream, fields):
        self.messages, self.stream = [], stream
        self.fields = {"model": "scripted", **fields}
        self.client = self.client_type(
            base_url=url + self.base,
            api_key=key,
            http_client=self.sdk.DefaultAsyncHttpxClient(
                event_hooks=hooks, trust_env=False, verify=TLS
            ),
            _strict_response_validation=True,
        )

    def say(self, text):
        self.messages.append(user(text))


class Chat(Speaker):
    dialect = "chat"

    async def ask(self):
        completions, request = self.client.chat.completions, {"messages": self.messages}
        if self.stream:
            request["stream_options"] = {"include_usage": True}
            async with completions.stream(**request, **self.fields) as stream:
                reply = await stream.get_final_completion()
        else:
            reply = await completions.create(**request, **self.fields)
        message = reply.choices[0].message
        assert message.role == "assistant"
        assert reply.choices[0].finish_reason == ("tool_calls" if message.tool_calls else "stop")
        fields = {
            "id": True,
            "type": True,
            "function": {"name", "arguments"},
            "extra_content": True,
        }
        calls = [call.model_dump(include=fields) for call in message.tool_calls or ()]
        said = {"role": "assistant", "content": message.content, **message.model_extra}
        self.messages.append(said | ({"tool_calls": calls} if calls else {}))
        asked = {
            call.id: Call(call.function.name, json.loads(call.function.arguments))
            for call in message.tool_calls or ()
        }
        return Heard(message.content or "", asked, reply.usage.completion_tokens)

    def answer(self, results):
        for call_id, result in results.items():
            self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})


class Responses(Speaker):
    """Sends every item back inline, with its id."""

    dialect = "responses"

    async def ask(self):
        responses, request = self.client.responses, {"input": self.messages, **self.fields}
        if self.stream:
            async with responses.stream(**request) as stream:
                events = [event async for event in stream]
                reply = await stream.get_final_response()
            assert [event.sequence_number for event in events] == list(range(len(events)))
            done = [event.item.id for event in events if event.type == "response.output_item.done"]
            assert done == [item.id for item in reply.output]
        else:
            reply = await responses.create(**request)
        self.keep(reply)
        asked = {item.call_id: _asked(item) for item in reply.output if item.type.endswith("_call")}
        self._kinds = {item.call_id: item.type for item in reply.output if hasattr(item, "call_id")}
        return Heard(reply.output_text, asked, reply.usage.output_tokens)

    def keep(self, reply):
        self.messages += map(_inline, reply.output)

    def answer(self, results):
        for call_id, result in results.items():
            kind = f"{self._kinds[call_id]}_output"
            self.messages.append({"type": kind, "call_id": call_id, "output": result})


def _asked(item):
    if item.type == "computer_call":
        return Call("computer", item.action.model_dump())
    return Call(item.name, getattr(item, "input", "") or json.loads(item.arguments))


def _inline(item):
    return item.model_dump(exclude_none=True, exclude={"parsed_arguments"}, warnings=False)


class Referring(Responses):
    """Sends the model's text and reasoning back by reference."""

    def keep(self, reply):
        for item in reply.output:
            is_call = item.type.endswith("_call")
            reference = {"type": "item_reference", "id": item.id}
            self.messages.append(_inline(item) if is_call else reference)


class Chained(Responses):
    def keep(self, reply):
        self.messages, self.fields["previous_response_id"] = [], reply.id


class Conversation(Responses):
    async def ask(self):
        if "conversation" not in self.fields:
            self.fields["conversation"] = (await self.client.conversations.create()).id
        return await super().ask()

    def keep(self, reply):
        self.messages = []


class Messages(Speaker):
    dialect = "messages"
    sdk, client_type, base = anthropic, anthropic.AsyncAnthropic, ""

    async def ask(self):
        messages = self.client.beta.messages
        request = {"messages": self.messages, "max_tokens": 1024, **self.fields}
        if self.stream:
            async with messages.stream(**request) as stream:
                reply = await stream.get_final_message()
        else:
            reply = await messages.create(**request)
        self.keep(reply)
        asked = {b.id: Call(b.name, b.input) for b in reply.content if b.type == "tool_use"}
        assert reply.stop_reason == ("tool_use" if asked else "end_turn")
        text = "".join(block.text for block in reply.content if block.type == "text")
        return Heard(text, asked, reply.usage.output_tokens)

    def keep(self, reply):
        content = [block.model_dump(exclude_none=True) for block in reply.content]
        self.messages.append({"role": "assistant", "content": content})

    def answer(self, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": call_id, "content": result}
            for call_id, result in results.items()
        ]
        self.messages.append(user(blocks))


class Thread(Messages):
    async def ask(self):
        self.fields.setdefault("thread", {"type": "create"})
        return await super().ask()

    def keep(self, reply):
        self.messages = []
        self.fields["thread"] = {"type": "continue", "previous_message_id": reply.id}


SPEAKERS = {
    "chat": Chat,
    "responses": Responses,
    "messages": Messages,
    "referring": Referring,
    "chained": Chained,
    "conversation": Conversation,
    "thread": Thread,
}
DIALECTS = ("chat", "responses", "messages")
CHAINS = ("chained", "conversation", "thread")
