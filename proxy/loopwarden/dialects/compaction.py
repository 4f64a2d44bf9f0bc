"""Where a summary is found: in the reply that gives it, and in a request that quotes it."""

from collections.abc import Iterator
from hashlib import sha256

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, as_objects, as_text, parse
from loopwarden.dialects.events import EventParser
from loopwarden.trajectory.messages import Instructions, Prompt, Reply
from loopwarden.trajectory.text import encode

MARKER = b'"compaction"'
"""Bytes found in every reply that holds a provider's own compaction."""


def may_compact(body: Json) -> bool:
    """Whether a request lets the provider compact its history in passing."""
    return "compact" in as_text(body.get("context_management"))


def reply_in(dialect: Dialect, raw: bytes) -> Json:
    """A reply from its bytes, streamed or not. Raises `Unreadable`."""
    if raw.lstrip().startswith(b"{"):
        return parse(raw)
    parser = EventParser()
    return dialect.assemble(parser.feed(raw) + parser.finish())


def compaction_in(dialect: Dialect, reply: Json) -> str:
    """A text that stands for the provider's compaction in a reply, or nothing."""
    items = [item for said in dialect.said(reply) for item in as_objects(said)]
    return next((text for item in reversed(items) for text in _compactions(item)), "")


def quotable(dialect: Dialect, raw: bytes, *, first_reply: bool) -> Iterator[tuple[int, str]]:
    """A request's texts that may hold a summary, each with the index of its message."""
    items = dialect.items(parse(raw))
    for at, item in enumerate(items):
        if isinstance(item, dict):
            yield from ((at, text) for text in _compactions(item))
    for message in dialect.read(items, 0, len(items)):
        if isinstance(message, Prompt | Instructions):
            yield message.at, message.text
        elif isinstance(message, Reply) and first_reply:
            first_reply = False
            yield message.at, message.text


def _compactions(item: Json) -> Iterator[str]:
    """Yield a digest of each compaction, whether it is the item itself or one of its blocks."""
    for part in (item, *as_objects(item.get("content"))):
        if part.get("type") != "compaction":
            continue
        if content := as_text(part.get("content") or part.get("encrypted_content")):
            yield sha256(encode(content)).hexdigest()
