"""What a profile is: one provider's rules and habits, on top of those of a dialect's wire."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import TypeAdapter, ValidationError

from tests.support import chat, messages, responses
from tests.support.rules import Refused
from tests.support.speakers import SPEAKERS

DIALECT_OF = {chat: "chat", responses: "responses", messages: "messages"}
_PARAMS = {
    "chat": CompletionCreateParamsBase,
    "responses": ResponseCreateParamsBase,
    "messages": MessageCreateParamsBase,
}


class Profile:
    """`Upstream.profiles` names one for each model."""

    dialects = ("chat",)
    signs = False
    """Whether its replies have the wire's own signed reasoning."""

    def __init__(self):
        self._call_ids = set()

    def has_called(self, message):
        """Whether a Chat message has calls that this model made, and not another."""
        return any(call["id"] in self._call_ids for call in message.get("tool_calls") or ())

    def speaker(self, dialect):
        """A client that keeps this provider's rules."""
        return SPEAKERS[dialect]

    def check(self, dialect, body):
        """Raises `Refused`."""
        check_types(dialect, body)

    def dress(self, body, reply):
        """Gives a plain reply this provider's own fields."""

    def stream(self, wire, body, reply):
        return wire.stream(body, reply)

    def answer(self, wire, body, script, stored):
        def move(seen):
            return replace(script(seen), thinking=f"Step {seen.steps}." if self.signs else "")

        self.check(DIALECT_OF[wire], body)
        reply = wire.answer(body, move, stored)
        self.dress(body, reply)
        for choice in reply.get("choices", ()):
            self._call_ids |= {call["id"] for call in choice["message"].get("tool_calls", ())}
        for item in reply.get("output", ()):
            stored["issued", item["id"]] = item
        return reply


def check_types(dialect, body):
    """Refuses a body that the SDK's own types for a request do not allow."""
    try:
        _drain(_adapter(dialect).validate_python(body))
    except ValidationError as error:
        raise Refused(f"the SDK's types refuse it: {str(error)[:600]}") from None


@cache
def _adapter(dialect):
    return TypeAdapter(_PARAMS[dialect])


def _drain(value):
    """Pydantic validates the items of an `Iterable` only as they are taken."""
    if isinstance(value, dict | list | Iterator):
        for one in value.values() if isinstance(value, dict) else value:
            _drain(one)
