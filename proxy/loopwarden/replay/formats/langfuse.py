"""Langfuse's exports: a trace with its observations, or a row for each observation or trace."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, Unreadable, as_count, as_object, as_objects, as_text
from loopwarden.replay.conversations import LoggedRequest, bill_of, time_of
from loopwarden.replay.shapes import decoded, first_of, read_logged, reply_among, with_counts
from loopwarden.trajectory.messages import Message, Output
from loopwarden.trajectory.usage import Usage

_OF_A_TRACE = ("observations", "bookmarked", "htmlPath", "timestamp")


def recognises(record: Json) -> bool:
    if "observations" in record:
        return "messages" not in record
    if "meta" in record and "data" in record:  # A page of the API.
        return any(map(recognises, as_objects(record["data"])[:1]))
    if "messages" in record:
        return False
    has_trace = "traceId" in record or "trace_id" in record
    is_observation = record.get("type") == "GENERATION" or ("type" in record and has_trace)
    return is_observation or ("input" in record and "output" in record)


def read(record: Json) -> Iterator[LoggedRequest | Unreadable]:
    if "meta" in record and "data" in record:
        for row in as_objects(record["data"]):
            yield from read(row)
        return
    for row in as_objects(record.get("observations")) or [record]:
        if as_text(row.get("type") or "generation").lower() == "generation":
            try:
                yield _request(row)
            except Unreadable as error:
                yield error


def _request(row: Json) -> LoggedRequest:
    given = decoded(row.get("input"))
    if isinstance(given, str):
        raise Unreadable("a generation's input is text, and not a list of messages")
    messages, said = read_logged(given, "user"), _said(row.get("output"))
    if not messages:
        raise Unreadable("a generation has no input; export the `input` and `output` columns")
    if len(said) > 1:  # A trace's output is the whole conversation, or all that it added.
        repeats = [one.text for one in said[: len(messages)]] == [one.text for one in messages]
        messages = said if repeats else messages + said
        said = [messages.pop()] if reply_among(messages[-1:]) else []
    is_trace = "type" not in row and any(name in row for name in _OF_A_TRACE)
    if is_trace and not any(isinstance(one, Output) for one in messages):
        raise Unreadable("a trace does not show its steps; export its observations")
    trace = as_text(first_of(row, "traceId", "trace_id", "id"))
    costs = as_object(decoded(first_of(row, "costDetails", "cost_details")))
    cost = costs.get("total") or first_of(row, "totalCost", "calculatedTotalCost", "total_cost")
    model = as_text(first_of(row, "model", "providedModelName", "provided_model_name"))
    return LoggedRequest(
        name=trace,
        messages=messages,
        reply=reply_among(said),
        bill=bill_of(model, _usage(with_counts(row)), cost),
        asked=time_of(first_of(row, "startTime", "start_time", "timestamp")),
        answered=time_of(first_of(row, "endTime", "end_time")),
        trace=trace,
    )


def _said(output: object) -> list[Message]:
    """An output may be any JSON that the model wrote. The next input shows it as a message."""
    try:
        return read_logged(output, "assistant")
    except Unreadable:
        return read_logged([{"role": "assistant", "content": as_text(output)}], "assistant")


def _usage(row: Json) -> Usage:
    """Each kind of token is counted once, under a name such as `input_cache_read`."""
    listed = decoded(first_of(row, "usageDetails", "usage_details", "usage"))
    details = with_counts(as_object(listed))

    def total(*words: str) -> int:
        names = (name for name in details if any(word in name for word in words))
        return sum(as_count(details[name]) for name in names)

    return Usage(
        input=total("input") or as_count(first_of(row, "inputUsage", "promptTokens")),
        output=total("output") or as_count(first_of(row, "outputUsage", "completionTokens")),
        cached=total("cache_read", "cached"),
        cache_written=total("cache_creation"),
    )
