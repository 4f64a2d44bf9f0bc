"""Request bodies: the last of each run, in any dialect."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.replay.conversations import Conversation
from loopwarden.replay.shapes import read_body


def recognises(record: Json) -> bool:
    is_a_prompt = isinstance(record.get("input"), str) and "model" in record
    return "messages" in record or isinstance(record.get("input"), list) or is_a_prompt


def read(record: Json) -> Iterator[Conversation]:
    yield conversation_of(record)


def conversation_of(body: Json) -> Conversation:
    """Raises `Unreadable`."""
    if body.get("messages") is None and body.get("input") is None:
        raise Unreadable("it has neither `messages` nor `input`")
    conversation = Conversation(body.get("id", ""))
    conversation.extend(read_body(body))
    conversation.gaps = body.get("gaps")
    return conversation
