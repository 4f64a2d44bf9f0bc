"""The sessions of pi and OpenClaw: a tree of records, each a message or a change of context."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text, model_of
from loopwarden.dialects.content import text_of
from loopwarden.replay.conversations import Conversation, time_of
from loopwarden.replay.formats.trees import path_to
from loopwarden.replay.shapes import call_of
from loopwarden.trajectory.messages import Output, Prompt, Reply
from loopwarden.trajectory.usage import Usage


def recognises(record: Json) -> bool:
    return record.get("type") == "session" and ("version" in record or "cwd" in record)


def read(lines: Iterable[Json], path: Path) -> Iterator[Conversation]:
    records: dict[str, Json] = {}
    parents: dict[str, str | None] = {}
    last = None
    for number, line in enumerate(lines):
        name, parent = as_text(line.get("id", number)), as_text(line.get("parentId"))
        records[name], parents[name] = line, parent if parent in records else last
        last = name

    live = path_to(last, parents)
    conversation = Conversation()
    for at, name in enumerate(live):
        record = records[name]
        if record.get("type") != "compaction":
            _add(conversation, record)
            continue
        yield conversation
        conversation = Conversation()
        summary = f"[Earlier messages were compacted.] {as_text(record.get('summary'))}"
        conversation.add(Prompt(0, summary))
        first = as_text(record.get("firstKeptEntryId"))
        for kept in live[live.index(first) if first in live else at : at]:
            _add(conversation, records[kept])
        conversation.copied = conversation.replies
    yield conversation


def _add(conversation: Conversation, record: Json) -> None:
    message, time = as_object(record.get("message")), time_of(record.get("timestamp"))
    content = message.get("content")
    match message.get("role") or record.get("type"):
        case "user":
            conversation.add(Prompt(0, text_of(content)), time)
        case "custom_message":
            conversation.add(Prompt(0, text_of(record.get("content"))), time)
        case "toolResult":
            call_id, failed = as_text(message.get("toolCallId")), message.get("isError") is True
            conversation.answer(Output(0, call_id, text_of(content), failed), time)
        case "assistant" if message.get("stopReason") not in ("error", "aborted"):
            blocks = as_objects(content)
            calls = tuple(call_of(one) for one in blocks if one.get("type") == "toolCall")
            words = [one for one in blocks if one.get("type") == "text"] if blocks else content
            conversation.add(Reply(0, text_of(words), calls), time)
            used = as_object(message.get("usage"))
            cost = as_object(used.get("cost")).get("total")
            conversation.charge(model_of(message), _usage(used), cost)


def _usage(used: Json) -> Usage:
    cached, written = as_count(used.get("cacheRead")), as_count(used.get("cacheWrite"))
    return Usage(
        input=as_count(used.get("input")) + cached + written,
        output=as_count(used.get("output")),
        cached=cached,
        cache_written=written,
    )
