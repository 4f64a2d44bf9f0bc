"""Finds calls with no result and results with no call, and mends them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from loopwarden.dialects import responses_items as kinds
from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, as_object, as_objects, as_text
from loopwarden.dialects.messages import Messages
from loopwarden.dialects.responses import Responses
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import Call, Output, Prompt, Reply, is_synthetic, signed

NO_RESULT = signed("This call has no result in the history. It may or may not have run.")
LEFT_OUT = signed("A tool's result was left out here, because its call is not in the history.")


@dataclass(slots=True)
class Pairing:
    """One step's calls and results, from `first` to `last` as in its `Place`."""

    first: int
    last: int
    unanswered: list[Call] = field(default_factory=list)
    answered: Counter[str] = field(default_factory=Counter)
    orphans: dict[str, int] = field(default_factory=dict)
    """For each id that has too many results, how many of them do answer a call."""


def faults(dialect: Dialect, items: Items, kept: Items | None) -> list[Pairing]:
    """The steps that a provider would reject.

    `kept` is the reply that `items` go on from at the provider, and None if that is not known.
    """
    calls = [call for one in _replies(dialect, kept or []) for call in one.calls]
    current: Pairing | None = Pairing(-1, -1, calls) if kept != [] else None
    steps = [current] if current else []
    hidden = isinstance(dialect, Responses) and "item_reference" in map(kinds.kind, items)
    for message in dialect.read(items, 0, len(items)):
        if isinstance(message, Prompt):
            current = None
        elif isinstance(message, Reply):
            steps.append(current := Pairing(message.at, message.at, list(message.calls)))
        elif isinstance(message, Output):
            if current is None:
                steps.append(current := Pairing(message.at, message.at))
            current.last, name = message.at, message.call_id
            if _answer(_within_reach(dialect, steps), name):
                current.answered[name] += 1
            elif not name:  # Some servers pair them by their order.
                del current.unanswered[:1]
            elif not hidden and _needs_a_call(dialect, items[message.at]):
                current.orphans[name] = current.answered[name]
    for step in steps:
        # A halt of ours is scrubbed before it goes upstream.
        step.unanswered = [one for one in step.unanswered if one.id and not is_synthetic(one.id)]
        step.orphans = {name: n for name, n in step.orphans.items() if not is_synthetic(name)}
    return [step for step in steps[kept is None :] if step.unanswered or step.orphans]


def results_for(dialect: Dialect, step: Pairing, items: Items, kept: Items) -> Items:
    start = step.first
    while start > 0 and not dialect.starts_reply(items, start):
        start -= 1
    said = kept if start < 0 else items[start : step.first + 1]
    return dialect.results([(call, NO_RESULT) for call in step.unanswered], said)


def mend(
    dialect: Dialect, items: Items, place: Place, results: Items, orphans: dict[str, int]
) -> int:
    """Returns how many items that adds. What the client has mended since is left as it is.

    An orphan is dropped, since as a user's text a tool's output would gain authority.
    """
    start = max(place.first, 0)
    span = items[start : place.last + 1]
    seen: Counter[str] = Counter()

    def without_orphans(parts: Items) -> Iterator[Json]:
        for part in parts:
            seen[name := _answers(part)] += 1
            if name not in orphans or seen[name] <= orphans[name]:
                yield part

    def still_missing(parts: Items) -> Iterator[Json]:
        for part in parts:
            seen[name := _answers(part)] -= 1
            if seen[name] < 0:
                yield part

    if isinstance(dialect, Messages):
        holders = [at for at, item in enumerate(span) if any(map(_answers, _blocks(item)))]
        contents = {at: list(without_orphans(_blocks(span[at]))) for at in holders}
        missing = list(still_missing([block for item in results for block in _blocks(item)]))
        mended = list(span)
        if holders:
            blocks = contents[holders[-1]]
            after = max((at + 1 for at, block in enumerate(blocks) if _answers(block)), default=0)
            blocks[after:after] = missing
        elif missing:
            mended.append({"role": "user", "content": missing})
        for at, blocks in contents.items():
            mended[at] = {**span[at], "content": blocks or [{"type": "text", "text": LEFT_OUT}]}
    else:
        mended = [*without_orphans(span), *still_missing(results)]
        if len(mended) < len(span) and not any(map(_answers, mended)):
            mended.append({"role": "user", "content": LEFT_OUT})
    items[start : place.last + 1] = mended
    return len(mended) - len(span)


def _replies(dialect: Dialect, items: Items) -> list[Reply]:
    return [one for one in dialect.read(items, 0, len(items)) if isinstance(one, Reply)]


def _within_reach(dialect: Dialect, steps: list[Pairing]) -> Iterator[Pairing]:
    """The steps whose calls a result may answer, the latest first."""
    for index in reversed(range(len(steps))):
        yield steps[index]
        # Messages joins the model's messages in a row. Responses pairs by id alone.
        is_joined = (
            isinstance(dialect, Messages) and steps[index - 1].first + 1 == steps[index].first
        )
        if not (is_joined or isinstance(dialect, Responses)):
            return


def _answer(steps: Iterable[Pairing], name: str) -> bool:
    for step in steps:
        for index, call in enumerate(step.unanswered):
            if call.id == name:
                del step.unanswered[index]
                return True
    return False


def _needs_a_call(dialect: Dialect, item: Json) -> bool:
    """In Responses, another kind of output may answer a kind of call that we do not know."""
    if not isinstance(dialect, Responses):
        return True
    return kinds.kind(item) in kinds.TEXT_OUTPUTS and bool(item.get("call_id"))


def _blocks(item: object) -> list[Json]:
    return as_objects(as_object(item).get("content"))


def _answers(part: object) -> str:
    """The id of the call that an item or a block answers. Empty if it is no result."""
    fields = as_object(part)
    if fields.get("role") in ("tool", "function"):
        return as_text(fields.get("tool_call_id") or fields.get("name"))
    if fields.get("type") == "tool_result":
        return as_text(fields.get("tool_use_id"))
    return kinds.call_id(fields) if kinds.is_output(fields) else ""
