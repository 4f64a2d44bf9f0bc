"""Chat providers that demand their reasoning back."""

import json

from tests.support import chat, speakers
from tests.support.profiles.base import Profile
from tests.support.rules import halves, require, signature, text_of, tools_of
from tests.support.scripts import Call


class Assembling(speakers.Chat):
    """Joins chunks itself, since the SDK's accumulator spoils reasoning that comes in lists."""

    async def ask(self):
        create = self.client.chat.completions.with_streaming_response.create
        async with create(messages=self.messages, stream=self.stream, **self.fields) as response:
            text = await response.text()
        if self.stream:
            message = {}
            for line in text.split("\n\n")[:-2]:
                for choice in json.loads(line.removeprefix("data: "))["choices"]:
                    _add(message, choice["delta"])
        else:
            message = json.loads(text)["choices"][0]["message"]
        self.messages.append(message)
        functions = {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        calls = {name: Call(f["name"], json.loads(f["arguments"])) for name, f in functions.items()}
        return speakers.Heard(text_of(message.get("content")), calls, 0)


def _add(whole, piece):
    for name, value in piece.items():
        held = whole.get(name)
        if held is None or name in ("type", "format", "index", "signature"):
            whole[name] = value
        elif isinstance(value, dict):
            _add(held, value)
        elif isinstance(value, str) and isinstance(held, str):
            whole[name] = held + value
        else:
            whole[name] = held = _parts(held)
            for part in _parts(value):
                if held and _continues(held[-1], part):
                    _add(held[-1], part)
                else:
                    held.append(part)


def _continues(held, part):
    return all(held.get(key) == part[key] for key in ("type", "index") if key in part)


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def replies_in(body):
    return [(at, one) for at, one in enumerate(body["messages"]) if one["role"] == "assistant"]


class DeepSeek(Profile):
    """In thinking mode, every reply needs `reasoning_content`, which is often empty.

    https://api-docs.deepseek.com/guides/thinking_mode
    """

    def check(self, dialect, body):
        super().check(dialect, body)
        for _, reply in replies_in(body):
            is_there = isinstance(reply.get("reasoning_content"), str)
            require(is_there, "The reasoning_content in the thinking mode must be passed back")

    def dress(self, body, reply):
        thinks = len(replies_in(body)) % 2 == 0
        reply["choices"][0]["message"]["reasoning_content"] = "Let me see." if thinks else ""

    def stream(self, wire, body, reply):
        return chat.stream(body, reply, [{"reasoning_content": ""}])


class Gemini(Profile):
    """The first call of each reply needs a signature, or the value that stands in for one.

    https://ai.google.dev/gemini-api/docs/thought-signatures
    """

    signs = True

    def check(self, dialect, body):
        super().check(dialect, body)
        for _, reply in replies_in(body):
            for call in (reply.get("tool_calls") or ())[:1]:
                require(call.get("extra_content"), "Function call is missing a thought_signature")

    def dress(self, body, reply):
        del reply["choices"][0]["message"]["reasoning_content"]


class OpenRouter(Profile):
    """Streams one signed block in fragments, and needs it back whole.

    https://github.com/agno-agi/agno/issues/8794
    """

    def speaker(self, dialect):
        return Assembling

    def check(self, dialect, body):
        super().check(dialect, body)
        for at, reply in replies_in(body):
            if self.has_called(reply) or reply.get("reasoning_details"):
                is_intact = reply.get("reasoning_details") == [_detail(body, at)]
                require(is_intact, "Invalid `signature` in `thinking` block")

    def dress(self, body, reply):
        reply["choices"][0]["message"]["reasoning_details"] = [_detail(body, len(body["messages"]))]
        reply["usage"] = reply["usage"] | {"is_byok": False}

    def stream(self, wire, body, reply):
        (detail,) = reply["choices"][0]["message"]["reasoning_details"]
        kind = {name: detail[name] for name in ("type", "format", "index")}
        pieces = [*({"text": half} for half in halves(detail["text"]))]
        pieces.append({"signature": detail["signature"]})
        return chat.stream(body, reply, [{"reasoning_details": [kind | one]} for one in pieces])


def _detail(body, at):
    before = [(one["role"], text_of(one.get("content"))) for one in body["messages"][:at]]
    signed = signature([tools_of(body), before])
    kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    return {**kind, "text": f"After {len(before)} messages.", "signature": signed}
