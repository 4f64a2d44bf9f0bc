"""Codex's rollouts: the items of a Responses history, among events for the screen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from loopwarden.dialects.bodies import Json, as_count, as_object, as_objects, as_text, model_of
from loopwarden.dialects.content import text_of
from loopwarden.dialects.routes import RESPONSES
from loopwarden.replay.conversations import Conversation, Time, time_of
from loopwarden.trajectory.messages import Reply
from loopwarden.trajectory.usage import Usage

_COPYING_S = 0.5
"""A fork writes its parent's history at once. The first longer pause is the wait for a model."""


@dataclass(slots=True)
class _Item:
    body: Json
    time: Time = None
    is_copy: bool = False
    used: list[tuple[str, Usage]] = field(default_factory=list)


def recognises(record: Json) -> bool:
    kinds = ("session_meta", "response_item")
    has_envelope = record.get("type") in kinds and "payload" in record
    return has_envelope or record.get("record_type") == "state"


def read(lines: Iterable[Json], path: Path) -> Iterator[Conversation]:
    items: list[_Item] = []
    model, is_copying = "", False
    total: object = None
    clock: Time = None
    for line in lines:
        payload, time = as_object(line.get("payload")), time_of(line.get("timestamp"))
        if time and clock and time - clock > _COPYING_S:
            is_copying = False
        clock = time or clock
        match line.get("type"), payload.get("type"):
            case "session_meta", _ if not items and payload.get("forked_from_id"):
                is_copying = True
            case "turn_context", _:
                model = model_of(payload)
            case "response_item", _:
                items.append(_Item(payload, None if is_copying else time, is_copying))
            case "compacted", _:
                yield _conversation(items)
                items = [_Item(one, is_copy=True) for one in _replacement(payload)]
            case "event_msg", "thread_rolled_back":
                _roll_back(items, as_count(payload.get("num_turns")))
            case "event_msg", "token_count" if items and (info := as_object(payload.get("info"))):
                if total is None or info.get("total_token_usage") != total:  # Counts are repeated.
                    items[-1].used.append((model, _usage(as_object(info.get("last_token_usage")))))
                total = info.get("total_token_usage")
            case str(), _ if "payload" not in line:  # Files from 2025 hold bare items.
                items.append(_Item(line))
    yield _conversation(items)


def _replacement(compacted: Json) -> list[Json]:
    summary = f"[Earlier messages were compacted.] {as_text(compacted.get('message'))}"
    kept = as_objects(compacted.get("replacement_history"))
    return kept or [{"role": "user", "content": summary}]


def _roll_back(items: list[_Item], turns: int) -> None:
    while turns and items:
        item = items.pop().body
        is_persons = not text_of(item.get("content")).startswith("<")
        turns -= item.get("role") == "user" and is_persons


def _usage(counts: Json) -> Usage:
    return Usage(
        input=as_count(counts.get("input_tokens")),
        output=as_count(counts.get("output_tokens")),
        cached=as_count(counts.get("cached_input_tokens")),
        cache_written=as_count(counts.get("cache_write_input_tokens")),
    )


def _conversation(items: list[_Item]) -> Conversation:
    conversation = Conversation()
    read = RESPONSES.read([item.body for item in items], 0, len(items))
    messages = {message.at: message for message in read}
    for at, item in enumerate(items):
        if message := messages.get(at):
            conversation.add(message, item.time)
            if item.is_copy and isinstance(message, Reply):
                conversation.copied = conversation.replies
        for model, usage in item.used:
            conversation.charge(model, usage)
    return conversation
