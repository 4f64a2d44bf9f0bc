"""Recognises the part of a request's history that an earlier request has held, by its bytes.

A *bookmark* is a place in the list of messages at which a reply begins, with a hash of the bytes
before it. Clients change their latest messages: they move a cache marker, drop a reminder or stub
a result. So several bookmarks are kept, and the furthest that still holds is used.

Offsets count from a request's *origin*, near its first prompt, so that whatever comes before that
may change as well.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from loopwarden.trajectory.history import History

MOST_BOOKMARKS = 8
"""For one conversation. A change further back has the whole history read again."""

# Where to try a hash is found from a landmark: the bytes before the last multiple of STRIDE
# within a bookmark's offset. The next request has the same bytes in the same place.
STRIDE = 512
LANDMARK = 32
MOST_LANDMARKS = 32_768
ENDS_PER_LANDMARK = 8


class Bookmark(Struct, frozen=True, gc=False):
    end: int
    """The offset at which the last message before it ends."""
    digest: int
    messages: int
    """How many come before it."""
    blob_bytes: int
    """What `text_size` leaves out of those."""


class Start(Struct, frozen=True, gc=False):
    """Where the list begins, or where its instructions end."""

    offset: int
    digest: int
    """Of the bytes between it and the origin."""
    messages: int


@dataclass(slots=True, weakref_slot=True, eq=False)
class Known:
    """What has been read of a conversation."""

    history: History = field(default_factory=History)
    starts: Sequence[Start] = ()
    bookmarks: Sequence[Bookmark] = ()


class Body:
    """A request's bytes. `scope` keeps keys, dialects and ways of reading apart."""

    def __init__(self, raw: bytes, scope: int) -> None:
        self.raw = raw
        self.origin = max(0, raw.find(b'"user"'))
        self._scope = scope

    def digest(self, start: int, end: int) -> int:
        piece = memoryview(self.raw)[self.origin + start : self.origin + end]
        return xxh3_64_intdigest(piece, self._scope)

    def start_at(self, offset: int, messages: int) -> Start:
        return Start(offset, self.digest(min(offset, 0), 0), messages)

    def has(self, start: Start) -> bool:
        fits = self.origin + start.offset >= 0
        return fits and start == self.start_at(start.offset, start.messages)

    def landmark(self, offset: int) -> bytes:
        at = self.origin + offset - offset % STRIDE
        return self.raw[max(0, at - LANDMARK) : at]


class Bookmarks:
    """Finds what is known of a request. That is forgotten when its run no longer holds it."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[int, Known] = WeakValueDictionary()
        self._ends: OrderedDict[bytes, tuple[int, ...]] = OrderedDict()

    def find(self, body: Body) -> tuple[Known, Bookmark] | None:
        """The furthest bookmark that holds."""
        raw, origin, ends = body.raw, body.origin, self._ends
        last = len(raw) - (len(raw) - origin) % STRIDE
        for at in range(last, origin - 1, -STRIDE):
            for end in ends.get(raw[max(0, at - LANDMARK) : at], ()):
                if at <= origin + end < at + STRIDE and raw.startswith(b",", origin + end):
                    digest = body.digest(0, end)
                    if known := self._known.get(digest):
                        return known, next(one for one in known.bookmarks if one.digest == digest)
        return None

    def update(self, body: Body, kept: Known, latest: Known) -> None:
        """Brings `kept` up to the latest request. Most of its bookmarks stay as they are."""
        before, now = set(kept.bookmarks), set(latest.bookmarks)
        for bookmark in before - now:
            if self._known.get(bookmark.digest) is kept:
                del self._known[bookmark.digest]
        for bookmark in (now - before).union(latest.bookmarks[-1:]):
            self._add_end(body.landmark(bookmark.end), bookmark.end)
            self._known[bookmark.digest] = kept
        kept.history, kept.starts, kept.bookmarks = latest.history, latest.starts, latest.bookmarks

    def _add_end(self, landmark: bytes, end: int) -> None:
        others = (other for other in self._ends.pop(landmark, ()) if other != end)
        self._ends[landmark] = (end, *others)[:ENDS_PER_LANDMARK]
        if len(self._ends) > MOST_LANDMARKS:
            self._ends.popitem(last=False)
