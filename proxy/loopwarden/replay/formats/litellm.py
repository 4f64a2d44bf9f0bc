"""LiteLLM's logs, with a row for each request: a callback's payloads, or the spend table."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, Unreadable, as_count, as_object, as_text, model_of
from loopwarden.dialects.routes import DIALECTS
from loopwarden.replay.conversations import LoggedRequest, bill_of, time_of
from loopwarden.replay.shapes import decoded, first_of, read_logged, reply_among, with_counts
from loopwarden.trajectory.usage import Usage

_CONVERSATIONS = ("completion", "responses", "messages", "generate_content", "pass_through")


def recognises(record: Json) -> bool:
    has_reply = "messages" in record and "choices" in as_object(decoded(record.get("response")))
    is_spend = "request_id" in record and "spend" in record
    return has_reply or is_spend or "call_type" in record or "proxy_server_request" in record


def read(row: Json) -> Iterator[LoggedRequest]:
    kind = as_text(row.get("call_type"))
    if kind and not any(word in kind for word in _CONVERSATIONS):
        return
    body = as_object(decoded(row.get("proxy_server_request")))
    messages = read_logged(row.get("messages"), "user") or read_logged(body, "user")
    if not messages or any(one.text == "redacted-by-litellm" for one in messages):
        if row.get("status") == "failure":
            return
        raise Unreadable("the row holds no messages; LiteLLM was not set to store prompts")
    response = as_object(decoded(row.get("response")))
    settings = body or as_object(row.get("model_parameters"))
    yield LoggedRequest(
        name=as_text(first_of(row, "request_id", "id")),
        messages=messages,
        reply=reply_among(read_logged(response, "assistant")),
        bill=bill_of(
            model_of(row) or model_of(response),
            _usage(with_counts(row), with_counts(as_object(response.get("usage")))),
            first_of(row, "response_cost", "spend"),
        ),
        asked=time_of(row.get("startTime")),
        answered=time_of(row.get("endTime")),
        trace=as_text(row.get("session_id") or row.get("trace_id")),
        reply_id=as_text(response.get("id")),
        parent=as_text(settings.get("previous_response_id")),
    )


def _usage(row: Json, reported: Json) -> Usage:
    """The reply's own counts say what was cached, in whichever dialect reads most of them."""
    totals = Usage(as_count(row.get("prompt_tokens")), as_count(row.get("completion_tokens")))
    usages = [*(dialect.usage(reported) for dialect in DIALECTS), totals]
    return max(usages, key=lambda usage: usage.tokens)
