"""A request's output limit, and a call that has run into it."""

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects
from loopwarden.dialects.responses_items import is_call

_FIELDS = {
    "chat": ("max_completion_tokens", "max_tokens"),
    "responses": ("max_output_tokens",),
    "messages": ("max_tokens",),
}


def cuts_off_a_call(dialect: Dialect, reply: Json) -> bool:
    if dialect.name == "chat":
        reasons = [choice.get("finish_reason") for choice in as_objects(reply.get("choices"))]
        return reasons == ["length"] and bool(dialect.replies(reply)[0].calls)
    if dialect.name == "responses":
        reason = as_object(reply.get("incomplete_details")).get("reason")
        last = as_objects(reply.get("output"))[-1:]
        return reason == "max_output_tokens" and any(map(is_call, last))
    kinds = [block.get("type") for block in as_objects(reply.get("content"))]
    return reply.get("stop_reason") == "max_tokens" and kinds[-1:] == ["tool_use"]


def limit_of(dialect: Dialect, body: Json, reply: Json) -> int:
    """Where the request names none, the server's own shows in the length of the reply."""
    named = next(filter(None, (as_count(body.get(name)) for name in _FIELDS[dialect.name])), 0)
    return named or dialect.usage(as_object(reply.get("usage"))).output


def with_limit(dialect: Dialect, body: Json, limit: int) -> Json:
    fields = _FIELDS[dialect.name]
    return body | dict.fromkeys([name for name in fields if body.get(name)] or fields[:1], limit)
