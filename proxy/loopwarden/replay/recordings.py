"""Digests a conversation into what a policy is tried on."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from loopwarden.gateway.recording.prices import Prices
from loopwarden.replay.conversations import Conversation, LoggedStep
from loopwarden.replay.gaps import read_gaps
from loopwarden.supervision.gaps import gap_at, pack_gap
from loopwarden.supervision.steering import Approval
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.messages import Message, Reply
from loopwarden.trajectory.usage import Spend

UNLOGGED = Spend(requests=1, estimated=1)
"""A request whose usage is not known."""


@dataclass(frozen=True, slots=True)
class Asked:
    """The request that a step was the reply to."""

    reply: Reply | None
    spend: Spend = UNLOGGED
    """Its `seconds` include those of the step's tools."""
    time: float | None = None
    context: int = 0
    window: int | None = None


@dataclass(frozen=True, slots=True)
class Recording:
    entries: Sequence[Entry]
    gaps: Sequence[float | None]
    """One for each entry."""
    asked: Mapping[int, Asked] = field(default_factory=dict)
    """By step."""
    copied: int = 0
    """Its first steps, whose requests are no part of it."""
    approvals: Sequence[Approval] = ()
    unpriced: Set[str] = frozenset()
    """The models that have no known price."""

    @property
    def steps(self) -> int:
        return self.entries[-1].step if self.entries else 0


def digest(conversation: Conversation, reading: Reading, prices: Prices) -> Recording:
    """Raises `Unreadable`."""
    messages: list[Message] = []
    by_place: dict[int, LoggedStep] = {}
    for step in conversation.steps:
        if step.reply:
            by_place[len(messages)] = step
        for message in filter(None, (step.reply, *step.outputs, *step.rest)):
            messages.append(replace(message, at=len(messages)))
    history = extend(History(), messages, reading)

    # The numbers may differ from the log's, since a reply that was dropped is a step too.
    logged = {
        entry.step: by_place[place.first]
        for entry, place in zip(history.entries, history.places, strict=True)
        if place and place.first in by_place
    }
    numbers = [0, *logged]
    unseen = {number: numbers[step.unseen] for number, step in logged.items() if step.unseen}
    entries = [
        replace(entry, unseen=unseen[entry.step]) if entry.step in unseen else entry
        for entry in history.entries
    ]
    gaps = read_gaps(conversation.gaps, history.steps) or b"".join(
        pack_gap(logged[number].gap if number in logged else None)
        for number in range(1, history.steps + 1)
    )
    asked = {number: _asked(step, prices) for number, step in logged.items()}
    unpriced = (step for number, step in logged.items() if asked[number].spend.unpriced)
    return Recording(
        entries=entries,
        gaps=[gap_at(gaps, entry.step - 1) for entry in entries],
        asked=asked,
        copied=numbers[min(conversation.copied, len(logged))],
        unpriced={step.bills[0].model for step in unpriced},
    )


def _asked(step: LoggedStep, prices: Prices) -> Asked:
    spend = Spend(requests=1, seconds=step.seconds, estimated=int(not step.bills))
    for bill in step.bills:
        usage, usd = bill.usage, bill.usd or prices.cost(bill.model, bill.usage)
        counts = Spend(input=usage.input, output=usage.output, cached=usage.cached)
        spend += replace(counts, usd=usd or 0.0, unpriced=int(usd is None))
    if not step.bills:
        return Asked(step.reply, spend, step.asked)
    tariff = prices.of(step.bills[0].model)
    window = tariff.window if tariff else None
    return Asked(step.reply, spend, step.asked, step.bills[0].usage.input, window)
