"""Finds calls with no result and results with no call, and mends them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from loopwarden.dialects.base import Dialect, Items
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


def faults(dialect: Dialect, items: Items, kept: Items | None, late: bool = False) -> list[Pairing]:
    """Find the steps that a provider would reject.

    `kept` is the reply that `items` go on from at the provider, and None if that is not known.
    `late` says that a result may answer a still earlier reply there.
    """
    earlier = dialect.read(kept, 0, len(kept)) if kept else ()
    calls = [call for one in earlier if isinstance(one, Reply) for call in one.calls]
    current: Pairing | None = Pairing(-1, -1, calls) if kept != [] else None
    steps = [current] if current else []
    hidden = late or dialect.hides_calls(items)
    running: set[str] = set()
    for message in dialect.read(items, 0, len(items)):
        if isinstance(message, Prompt):
            current = None
        elif isinstance(message, Reply):
            current = Pairing(message.at, message.at, list(message.calls))
            steps.append(current)
        elif isinstance(message, Output):
            if current is None:
                current = Pairing(message.at, message.at)
                steps.append(current)
            current.last, name = message.at, message.call_id
            if name in running or _answer(_within_reach(dialect, steps), name):
                current.answered[name] += 1
                running.discard(name)
                if message.running:
                    running.add(name)
            elif not name:  # Some servers pair them by their order.
                del current.unanswered[:1]
            elif not hidden and dialect.needs_a_call(items[message.at]):
                current.orphans[name] = current.answered[name]
    for step in steps:
        due = [one for one in step.unanswered if one.id and not one.is_async]
        # A halt of ours is scrubbed before it goes upstream.
        step.unanswered = [one for one in due if not is_synthetic(one.id)]
        step.orphans = {name: n for name, n in step.orphans.items() if not is_synthetic(name)}
    if kept is None:
        del steps[0]  # Its calls are not known, so its results cannot be faulted.
    return [step for step in steps if step.unanswered or step.orphans]


def results_for(dialect: Dialect, step: Pairing, items: Items, kept: Items) -> Items:
    start = step.first
    while start > 0 and not dialect.starts_reply(items, start):
        start -= 1
    said = kept if start < 0 else items[start : step.first + 1]
    return dialect.results([(call, NO_RESULT) for call in step.unanswered], said)


def mend(
    dialect: Dialect, items: Items, place: Place, results: Items, orphans: dict[str, int]
) -> int:
    """Mend the step at `place` in `items`, and return how many items that adds."""
    span = slice(max(place.first, 0), place.last + 1)
    before = len(items)
    items[span] = dialect.mended(items[span], results, orphans)
    return len(items) - before


@dataclass(slots=True)
class ResultCounter:
    """Counts a step's results by call, so that what the client has mended is left as it is."""

    orphans: dict[str, int]
    answered_id: Callable[[Any], str]
    """Gives the id of the call that an item or a block answers, or "" if it is no result."""
    seen: Counter[str] = field(default_factory=Counter)

    def without_orphans(self, parts: Items) -> Items:
        """Drop the orphans. Turned into a user's text, a tool's output would gain authority."""
        kept = []
        for part in parts:
            call_id = self.answered_id(part)
            self.seen[call_id] += 1
            if call_id not in self.orphans or self.seen[call_id] <= self.orphans[call_id]:
                kept.append(part)
        return kept

    def still_missing(self, results: Items) -> Items:
        """Those of `results` that `without_orphans` has not come across."""
        missing = []
        for result in results:
            call_id = self.answered_id(result)
            self.seen[call_id] -= 1
            if self.seen[call_id] < 0:
                missing.append(result)
        return missing


def mend_items(
    step: Items, results: Items, orphans: dict[str, int], answered_id: Callable[[Any], str]
) -> Items:
    """Mend a step in a dialect where each result is an item of its own."""
    counter = ResultCounter(orphans, answered_id)
    mended = counter.without_orphans(step)
    if missing := counter.still_missing(list(filter(answered_id, results))):
        mended += missing + [note for note in results if not answered_id(note)]
    if len(mended) < len(step) and not any(map(answered_id, mended)):
        mended.append({"role": "user", "content": LEFT_OUT})
    return mended


def _within_reach(dialect: Dialect, steps: list[Pairing]) -> Iterator[Pairing]:
    """The steps whose calls a result may answer, the latest first."""
    for index in reversed(range(len(steps))):
        yield steps[index]
        if not dialect.pairs_across(steps[index - 1].first, steps[index].first):
            return


def _answer(steps: Iterable[Pairing], name: str) -> bool:
    for step in steps:
        for index, call in enumerate(step.unanswered):
            if call.id == name:
                del step.unanswered[index]
                return True
    return False
