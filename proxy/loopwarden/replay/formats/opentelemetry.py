"""OpenTelemetry's GenAI spans, from a collector's file exporter or Python's console exporter."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from loopwarden.dialects.bodies import Json, Unreadable, as_count, as_object, as_objects, as_text
from loopwarden.replay.conversations import LoggedRequest, bill_of, time_of
from loopwarden.replay.shapes import first_of, read_logged, reply_among
from loopwarden.trajectory.usage import Usage

_INFERENCE = ("chat", "generate_content", "text_completion")


def recognises(record: Json) -> bool:
    return "resourceSpans" in record or _is_from_console(record)


def read(record: Json) -> Iterator[LoggedRequest | Unreadable]:
    if _is_from_console(record):
        yield from _request({**record, "traceId": record["context"]["trace_id"]})
    for resource in as_objects(record.get("resourceSpans")):
        for scope in as_objects(resource.get("scopeSpans")):
            for span in as_objects(scope.get("spans")):
                try:
                    yield from _request(span)
                except Unreadable as error:
                    yield error


def _is_from_console(record: Json) -> bool:
    return "attributes" in record and "trace_id" in as_object(record.get("context"))


def _request(span: Json) -> Iterator[LoggedRequest]:
    fields: Json = {}
    for holder in (*as_objects(span.get("events")), span):
        for name, value in _pairs(holder.get("attributes")).items():
            if name.startswith("gen_ai."):
                fields[name.removeprefix("gen_ai.")] = value
    given = fields.get("input.messages") or fields.get("prompt") or _numbered(fields, "prompt.")
    # An agent's own span repeats its children.
    if fields.get("operation.name", "chat" if given else "") not in _INFERENCE:
        return
    if not given:
        raise Unreadable("a span holds no messages; the capture of message content was off")
    said = first_of(fields, "output.messages", "completion") or _numbered(fields, "completion.")
    trace = as_text(fields.get("conversation.id") or span.get("traceId"))
    usage = Usage(
        input=as_count(first_of(fields, "usage.input_tokens", "usage.prompt_tokens")),
        output=as_count(first_of(fields, "usage.output_tokens", "usage.completion_tokens")),
        cached=as_count(fields.get("usage.cache_read.input_tokens")),
        cache_written=as_count(fields.get("usage.cache_creation.input_tokens")),
    )
    yield LoggedRequest(
        name=trace,
        messages=read_logged(given, "user"),
        reply=reply_among(read_logged(said, "assistant")),
        bill=bill_of(as_text(first_of(fields, "response.model", "request.model")), usage),
        asked=time_of(first_of(span, "startTimeUnixNano", "start_time")),
        answered=time_of(first_of(span, "endTimeUnixNano", "end_time")),
        trace=trace,
    )


def _pairs(pairs: object) -> Json:
    if isinstance(pairs, dict):
        return pairs
    return {as_text(one.get("key")): _value(one.get("value")) for one in as_objects(pairs)}


def _value(wrapped: object) -> Any:
    match wrapped:
        case {"arrayValue": array}:
            return [_value(one) for one in as_objects(as_object(array).get("values"))]
        case {"kvlistValue": pairs}:
            return _pairs(as_object(pairs).get("values"))
        case {"intValue": str(digits)} if digits.isdecimal() and len(digits) < 20:
            return int(digits)
    return next(iter(as_object(wrapped).values()), None)


def _numbered(fields: Json, prefix: str) -> list[Json]:
    """Older libraries spell a list as `prompt.0.role`, `prompt.1.tool_calls.0.name` and so on."""
    items: dict[str, Json] = defaultdict(dict)
    for name, value in fields.items():
        number, _, rest = name.removeprefix(prefix).partition(".")
        if name.startswith(prefix) and number.isdecimal():
            items[number.zfill(9)][rest] = value
    ordered = (items[number] for number in sorted(items))
    return [{**item, "tool_calls": _numbered(item, "tool_calls.")} for item in ordered]
