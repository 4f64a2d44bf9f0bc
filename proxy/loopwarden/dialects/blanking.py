"""Takes a key out of a stream, in which it may be spread over many events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from loopwarden.dialects.bodies import Json, as_objects, as_text
from loopwarden.dialects.events import Event, event
from loopwarden.trajectory.text import REDACTED, SHORTEST_KEY

_ADDRESSES = ("index", "output_index", "content_index", "summary_index")

_Piece = tuple[int, Json, str]
"""An event's number, an object in it, and the field that holds a string."""


def blanked(events: Sequence[Event], key: str) -> list[Event]:
    """Join the strings that share a place in their events, and blank the key wherever it shows."""
    if len(key) < SHORTEST_KEY:
        return list(events)
    stream = [one.data() for one in events]
    texts: defaultdict[tuple[str, ...], list[_Piece]] = defaultdict(list)
    for number, data in enumerate(stream):
        for place, holder, name in _strings(data):
            texts[place].append((number, holder, name))
    changed = {number for pieces in texts.values() for number in _blank(pieces, key)}
    return [event(stream[n], one.name) if n in changed else one for n, one in enumerate(events)]


def _strings(data: Json) -> Iterator[tuple[tuple[str, ...], Json, str]]:
    pending: list[tuple[tuple[str, ...], Json]] = [((), data)]
    for above, holder in pending:
        address = (*above, *(as_text(holder.get(name)) for name in _ADDRESSES if name in holder))
        for name, value in holder.items():
            if isinstance(value, str):
                yield (*address, name), holder, name
            else:
                inner = as_objects([value]) or as_objects(value)
                pending.extend(((*address, name), one) for one in inner)


def _blank(pieces: list[_Piece], key: str) -> Iterator[int]:
    """Blank the key in the pieces that hold it, and yield the numbers of their events."""
    whole = "".join(holder[name] for _, holder, name in pieces)
    if key not in whole:
        return
    letters = list(whole)
    at = whole.find(key)
    while at >= 0:
        letters[at : at + len(key)] = [REDACTED, *[""] * (len(key) - 1)]
        at = whole.find(key, at + len(key))
    start = 0
    for number, holder, name in pieces:
        was, end = holder[name], start + len(holder[name])
        holder[name], start = "".join(letters[start:end]), end
        if holder[name] != was:
            yield number
