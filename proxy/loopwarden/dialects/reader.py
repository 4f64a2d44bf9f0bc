"""Reads a request's history at a cost that follows what is new in it.

An agent's next request mostly repeats the very bytes of its last. They are recognised by a
bookmark, and only the rest is parsed. Any other request is parsed whole, to the same result.
"""

import secrets
from collections.abc import Generator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, Unreadable, as_object, item_spans, parse
from loopwarden.dialects.bookmarks import MOST_BOOKMARKS, Body, Bookmark, Bookmarks, Known, Start
from loopwarden.dialects.metering import blob_bytes
from loopwarden.dialects.sizes import SLICE_MESSAGES, check_size, read_slice
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, before_message, extend, relinked
from loopwarden.trajectory.messages import SYNTHETIC_BYTES, Message
from loopwarden.trajectory.text import fingerprint
from loopwarden.trajectory.tuning import UNTUNED, Tuning

LARGE = 1 << 20

_PLACEHOLDER = secrets.token_hex(8)


class Read(Struct, frozen=True):
    body: Json
    """Of its history only the last message's type is left, unless the provider keeps the rest."""
    history: History
    """Empty if the provider keeps the earlier messages."""
    messages: list[Message]
    """Those that had to be read."""
    skipped: int
    """How many of the first entries a bookmark has spared us from reading."""
    text_size: int
    """0 if the provider keeps the earlier messages, since the body may then be rebuilt."""
    source: Body
    known: Known | None = None


class _Parsed(Struct, frozen=True):
    """A request, with one placeholder for the messages that a bookmark covers, if one does."""

    raw: bytes
    body: Json
    items: Items
    """With None for each of those messages."""
    history: History = History()
    bookmarks: Sequence[Bookmark] = ()
    """Up to that one."""
    starts: Sequence[Start] = ()
    """Those that still hold. The placeholder is at the first."""


class Reader:
    def __init__(self) -> None:
        self._attempts = AttemptReader()
        self._bookmarks = Bookmarks()

    def reading(self, key: str, tuning: Tuning = UNTUNED) -> Reading:
        return Reading(self._attempts, key, tuning)

    def read(self, dialect: Dialect, raw: bytes, reading: Reading) -> Generator[None, None, Read]:
        """Yields between the slices of a long history, so that its caller can do other work."""
        source = Body(raw, fingerprint(f"{dialect.name} {reading.key}", reading.tuning.digest))
        parsed = self._parse(dialect, source, reading)
        body, items, history = parsed.body, parsed.items, parsed.history
        is_large = len(parsed.raw) > LARGE
        if is_large:
            yield
        if dialect.parent(body) is not None:
            return Read(body, history, [], 0, 0, source)
        messages: list[Message] = []
        start = parsed.bookmarks[-1].messages if parsed.bookmarks else 0
        has_our_ids = (start > 0 and history.has_our_ids) or SYNTHETIC_BYTES in parsed.raw
        while start < len(items):
            stop = dialect.next_reply(items, start + SLICE_MESSAGES) or len(items)
            piece, start = read_slice(dialect, items, start, stop)
            messages += piece
            history = extend(history, piece, reading)
            if start < len(items) or is_large:
                yield
        history = replace(history, has_our_ids=has_our_ids)
        known, blobs = _bookmarked(dialect, source, parsed, history)
        body[dialect.history_field] = [_kind_of(item) for item in items[-1:]]
        skipped = len(parsed.history.entries)
        return Read(body, history, messages, skipped, len(raw) - blobs, source, known)

    def remember(self, read: Read, kept: Known | None = None) -> Known:
        """Lets later requests go on from this one, for as long as the caller keeps the result.

        `kept` is the result for the conversation's last request.
        """
        kept = kept or Known()
        self._bookmarks.update(read.source, kept, read.known or Known())
        return kept

    def _parse(self, dialect: Dialect, source: Body, reading: Reading) -> _Parsed:
        found = self._bookmarks.find(source)
        if parsed := found and _parse_rest(dialect, source, *found, reading):
            return parsed
        check_size(source.raw)
        body = parse(source.raw)
        return _Parsed(source.raw, body, dialect.items(body))


def _parse_rest(
    dialect: Dialect, source: Body, known: Known, bookmark: Bookmark, reading: Reading
) -> _Parsed | None:
    starts = [start for start in known.starts if source.has(start)]
    if not starts:
        return None
    raw, origin, head = memoryview(source.raw), source.origin, starts[0].messages
    before, after = raw[: origin + starts[0].offset], raw[origin + bookmark.end :]
    rest = b"".join((before, f'"{_PLACEHOLDER}"'.encode(), after))
    try:
        check_size(rest)
        body = parse(rest)
        listed = dialect.items(body)
    except Unreadable:  # Another field began as the history did. The whole will tell.
        return None
    # The placeholder is missing if a second list of the same name has replaced the first.
    if listed[head : head + 1] != [_PLACEHOLDER] or len(listed) == head + 1:
        return None
    items = [*listed[:head], *[None] * (bookmark.messages - head), *listed[head + 1 :]]
    if dialect.parent(body) or not dialect.starts_reply(items, bookmark.messages):
        return None
    history = before_message(known.history, bookmark.messages)
    if head:  # The instructions have changed.
        opening = extend(History(), dialect.read(items, 0, head), reading)
        if opening.entries:
            return None
        history = relinked(history, opening.link)
    bookmarks = [one for one in known.bookmarks if one.end <= bookmark.end]
    return _Parsed(rest, body, items, history, bookmarks, starts)


def _bookmarked(
    dialect: Dialect, source: Body, parsed: _Parsed, history: History
) -> tuple[Known | None, int]:
    """What to know the conversation by from now on, and the bytes of its images and files."""
    items, bookmarks, starts = parsed.items, list(parsed.bookmarks), list(parsed.starts)
    spans = item_spans(parsed.raw, dialect.history_field)
    opening = history.places[0] if history.places else None
    if not (spans and opening):
        return None, blob_bytes(source.raw)
    if not (starts and starts[0].messages == 0):
        starts.insert(0, source.start_at(spans[0][0] - source.origin, 0))
    if not bookmarks and opening.first > 0 and history.entries[0].author:
        starts.append(source.start_at(spans[opening.first][0] - source.origin, opening.first))

    # The messages after the placeholder have the same distance from the end in both bodies.
    shift = len(source.raw) - len(parsed.raw) - source.origin
    done, blobs = (bookmarks[-1].messages, bookmarks[-1].blob_bytes) if bookmarks else (0, 0)
    position = spans[max(done, opening.first) - len(items)][0]
    for count in _boundaries(dialect, items, max(done, opening.first)):
        end = spans[count - 1 - len(items)][1]
        blobs += blob_bytes(parsed.raw, position, end)
        position = end
        if end + shift > 0:
            bookmarks.append(Bookmark(end + shift, source.digest(0, end + shift), count, blobs))
    blobs += blob_bytes(parsed.raw, position, spans[-1][1])
    return Known(history, starts, bookmarks[-MOST_BOOKMARKS:]), blobs


def _kind_of(item: object) -> Json:
    """A message without its text, which may be huge."""
    return {"type": as_object(item).get("type")}


def _boundaries(dialect: Dialect, items: Items, after: int) -> list[int]:
    """The last few places at which a reply begins, or the next one will."""
    replies = (at for at in range(len(items) - 1, after, -1) if dialect.starts_reply(items, at))
    places = list(islice(replies, MOST_BOOKMARKS))[::-1]
    may_still_grow = dialect.starts_reply(items[-1:], 0)
    return places if may_still_grow else [*places, len(items)]
