"""Two models on one history, in Chat, where each provider has its own fields for reasoning."""

from typing import Any

from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.content import text_of
from loopwarden.dialects.handover import Handover, IsForeign, common_id, marks_of
from loopwarden.dialects.hiding import without_fields
from loopwarden.trajectory.edits import Form

# https://ai.google.dev/gemini-api/docs/thought-signatures gives this for another model's calls.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}

_MESSAGE_FIELDS = ("role", "content", "name", "tool_calls", "function_call", "cache_control")
_CALL_FIELDS = ("id", "type", "function", "custom")
_THINKING = ("thinking", "redacted_thinking")


class ChatHandover(Handover):
    def marks(self, said: list[Any]) -> set[int]:
        return {mark for message in as_objects(said) for mark in _marks(message)}

    def prepared(self, body: Json, is_foreign: IsForeign, form: Form) -> Json:
        own = [one for one in body["messages"] if _is_reply(one) and not is_foreign(_marks(one))]
        # A model's own replies show what it demands of all: DeepSeek a field, Gemini a signature.
        needs_field = any(isinstance(one.get("reasoning_content"), str) for one in own)
        needs_signature = any(_signature(call) for one in own for call in _calls(one))
        messages = []
        for message in body["messages"]:
            if _is_reply(message):
                if form is Form.BARE or is_foreign(_marks(message)):
                    message = _plain(message)
                if needs_field or form is Form.FITTED:
                    message = _with_field(message)
                if needs_signature or form is Form.FITTED:
                    message = _with_signature(message)
            messages.append(_with_common_ids(message) if form is Form.BARE else message)
        return {**body, "messages": messages}

    def declines(self, reply: Json) -> bool:
        return any(
            one.get("finish_reason") == "content_filter"
            or as_object(one.get("message")).get("refusal")
            for one in as_objects(reply.get("choices"))
        )

    def may_break_client(self, body: Json, reply: Json) -> bool:
        # Mistral's reasoners make a reply's content a list, where most clients expect a string.
        said = (as_object(one.get("message")) for one in as_objects(reply.get("choices")))
        is_a_list = any(isinstance(one.get("content"), list) for one in said)
        parts = (p for one in as_objects(body["messages"]) for p in as_objects(one.get("content")))
        return is_a_list and not any(part.get("type") in _THINKING for part in parts)

    def without_refused(self, body: Json, error: bytes) -> Json:
        if "max_tokens" in body and b"max_completion_tokens" in error:
            renamed = {"max_completion_tokens": body["max_tokens"], **body}
            body = without_fields(renamed, "max_tokens")
        return super().without_refused(body, error)


def _is_reply(message: object) -> bool:
    return as_object(message).get("role") == "assistant"


def _calls(message: Json) -> list[Json]:
    return as_objects(message.get("tool_calls"))


def _signature(part: Json) -> object:
    return as_object(as_object(part.get("extra_content")).get("google")).get("thought_signature")


def _marks(message: Json) -> set[int]:
    """Its signatures. Without any, the ids of its calls and its words, since ids can recur."""
    details = as_objects(message.get("reasoning_details"))
    signatures = [_signature(part) for part in (message, *_calls(message))]
    signatures += [one.get("signature") or one.get("data") for one in details]
    ids = [as_text(call.get("id")) for call in _calls(message)]
    thought = message.get("reasoning_content") or message.get("reasoning")
    words = as_text(thought) or ("" if ids else text_of(_spoken(message.get("content"))))
    return marks_of(signatures) or marks_of([" ".join([*ids, words.strip()])])


def _spoken(content: object) -> object:
    if not isinstance(content, list):
        return content
    return [part for part in content if as_object(part).get("type") not in _THINKING] or ""


def _plain(message: Json) -> Json:
    """Only the standard fields stay, since some providers refuse any that they do not know."""
    plain = {name: value for name, value in message.items() if name in _MESSAGE_FIELDS}
    if "content" in plain:
        plain["content"] = _spoken(plain["content"])
    if calls := _calls(message):
        plain["tool_calls"] = [
            {name: value for name, value in call.items() if name in _CALL_FIELDS} for call in calls
        ]
    return plain


def _with_field(message: Json) -> Json:
    return {**message, "reasoning_content": message.get("reasoning_content") or ""}


def _with_signature(message: Json) -> Json:
    calls = _calls(message)
    if not calls or _signature(calls[0]):
        return message
    return {**message, "tool_calls": [{**calls[0], "extra_content": _UNSIGNED}, *calls[1:]]}


def _with_common_ids(message: Any) -> Any:
    if answered := as_object(message).get("tool_call_id"):
        return {**message, "tool_call_id": common_id(answered)}
    if calls := _calls(as_object(message)):
        return {**message, "tool_calls": [{**c, "id": common_id(c.get("id"))} for c in calls]}
    return message
