"""The text of a run, for people to read. Supervision needs none of it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from msgspec import Struct

from loopwarden.trajectory.attempts import paired
from loopwarden.trajectory.history import History, Place
from loopwarden.trajectory.messages import Call, Message, Output, Prompt, Reply
from loopwarden.trajectory.tasks import own_words_first
from loopwarden.trajectory.text import storable

TASK = -1
"""The position under which what a run's person asked is kept, to name the run."""

LONGEST_SHOWN = 100_000
"""Of a result or of a call's arguments, on a card."""

LONGEST_REST = 1 << 20
"""Of the part of a result that a card leaves out, and that an edit keeps."""

CUT_LINE = "\n[The rest is not shown. An edit that keeps this line keeps the rest.]"


class ShownCall(Struct, frozen=True, omit_defaults=True, gc=False):
    tool: str
    arguments: str = ""
    result: str | None = None


class Passage(Struct, frozen=True, omit_defaults=True, gc=False):
    """The text of one entry."""

    text: str = ""
    calls: tuple[ShownCall, ...] = ()


def answer_position(at: int) -> int:
    """The position under which the answer to a request of `at` entries is kept. No entry has it."""
    return TASK - 1 - at


def passages(
    history: History, messages: Sequence[Message], count: int, limit: int, key: str
) -> Iterator[Passage | None]:
    """For the last `count` entries, each text cut to `limit`. None where `messages` lack it."""
    for index in range(len(history.entries) - count, len(history.entries)):
        entry, place = history.entries[index], history.places[index]
        held = _within(messages, place) if place else []
        if entry.author is None:
            yield _step(held, limit, key)
            continue
        before = history.places[index - 1] if index else None
        start = before.cut if before and place and before.last == place.last else None
        stop = place.cut if place else None
        texts = [one.text[start:stop] for one in held if isinstance(one, Prompt)]
        yield Passage(shortened(own_words_first(texts[0]), limit, key)) if texts else None


def shown_calls(calls: Sequence[Call], key: str) -> tuple[ShownCall, ...]:
    """Calls as a hold's card shows them."""
    return tuple(
        ShownCall(shortened(call.tool, 200, key), shortened(call.arguments, LONGEST_SHOWN, key))
        for call in calls
    )


def for_editing(result: str, key: str) -> tuple[str, str]:
    """A result as a card shows it, and the rest. A rest that is too long to keep is empty."""
    text = shortened(result, LONGEST_SHOWN + LONGEST_REST, key)
    if len(text) <= LONGEST_SHOWN:
        return text, ""
    is_whole = len(result) <= LONGEST_SHOWN + LONGEST_REST
    return text[:LONGEST_SHOWN] + CUT_LINE, text[LONGEST_SHOWN:] if is_whole else ""


def shortened(text: str, limit: int, key: str) -> str:
    # The margin keeps a key that straddles the limit whole, so that it is still recognised.
    kept = storable(text[: limit + len(key) + 64], key)
    return kept if len(text) <= limit else kept[:limit] + "…"


def _within(messages: Sequence[Message], place: Place) -> Sequence[Message]:
    start, stop = (bisect_left(messages, at, key=_at) for at in (place.first, place.last + 1))
    return messages[start:stop]


def _at(message: Message) -> int:
    return message.at


def _step(held: Sequence[Message], limit: int, key: str) -> Passage | None:
    reply = next((one for one in held if isinstance(one, Reply)), None)
    outputs = [one for one in held if isinstance(one, Output)]
    if reply is None:
        return (
            Passage("", tuple(ShownCall("", "", shortened(o.text, limit, key)) for o in outputs))
            if outputs
            else None
        )
    calls = tuple(
        ShownCall(
            shortened(call.tool, limit, key),
            shortened(call.arguments, limit, key),
            None if output is None else shortened(output.text, limit, key),
        )
        for call, output in paired(reply.calls, outputs)
    )
    return Passage(shortened(reply.text, limit, key), calls)
