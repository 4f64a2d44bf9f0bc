"""What `opencode export` prints: messages of parts, in which a tool's part holds its result too."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text
from loopwarden.replay.conversations import Conversation, time_of
from loopwarden.trajectory.messages import Call, Output, Prompt, Reply
from loopwarden.trajectory.usage import Usage


def recognises(record: Json) -> bool:
    first = as_objects(record.get("messages"))[:1]
    return "info" in record and any("info" in one and "parts" in one for one in first)


def read(record: Json) -> Iterator[Conversation]:
    conversation = Conversation()
    for message in as_objects(record.get("messages")):
        info, parts = as_object(message.get("info")), as_objects(message.get("parts"))
        if info.get("role") == "user":
            if text := _words(parts):
                conversation.add(Prompt(0, text), _time(info, "created"))
        elif info.get("summary") is True:
            yield conversation
            conversation = Conversation()
            conversation.add(Prompt(0, f"[Earlier messages were compacted.] {_words(parts)}"))
        elif info.get("role") == "assistant":
            for step in _steps(parts):
                _add_step(conversation, info, step)
    yield conversation


def _steps(parts: list[Json]) -> Iterator[list[Json]]:
    """The parts of each request that got a reply."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if part.get("type") == "step-start":
            steps.append([])
        steps[-1].append(part)
    spoken = ("text", "tool", "step-finish")
    return (step for step in steps if any(part.get("type") in spoken for part in step))


def _add_step(conversation: Conversation, info: Json, parts: list[Json]) -> None:
    tools = [part for part in parts if part.get("type") == "tool"]
    states = [as_object(part.get("state")) for part in tools]
    calls = tuple(
        Call(as_text(part.get("callID")), as_text(part.get("tool")), as_text(state.get("input")))
        for part, state in zip(tools, states, strict=True)
    )
    starts = filter(None, (_time(state, "start") for state in states))
    conversation.add(Reply(0, _words(parts), calls), max(starts, default=_time(info, "completed")))
    billed = next((part for part in parts if part.get("type") == "step-finish"), info)
    usage = _usage(as_object(billed.get("tokens")))
    conversation.charge(as_text(info.get("modelID")), usage, billed.get("cost"))
    for call, state in zip(calls, states, strict=True):
        failed = state.get("status") == "error"
        if failed or "output" in state:
            text = as_text(state.get("error" if failed else "output"))
            conversation.add(Output(0, call.id, text, failed), _time(state, "end"))


def _words(parts: list[Json]) -> str:
    texts = (one for one in parts if one.get("type") == "text" and not one.get("ignored"))
    return "\n".join(as_text(part.get("text")) for part in texts)


def _time(fields: Json, name: str) -> float | None:
    return time_of(as_object(fields.get("time")).get(name))


def _usage(tokens: Json) -> Usage:
    cache = as_object(tokens.get("cache"))
    cached, written = as_count(cache.get("read")), as_count(cache.get("write"))
    return Usage(
        input=as_count(tokens.get("input")) + cached + written,
        output=as_count(tokens.get("output")) + as_count(tokens.get("reasoning")),
        cached=cached,
        cache_written=written,
    )
