"""What a log says of one run, in no format's words."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loopwarden.dialects.bodies import as_text
from loopwarden.trajectory.messages import Instructions, Message, Output, Prompt, Reply
from loopwarden.trajectory.tasks import task_in
from loopwarden.trajectory.usage import Usage

Time = float | None
"""Seconds since 1970, if the log tells."""

_YEAR_3000 = 32_503_680_000


@dataclass(frozen=True, slots=True)
class Bill:
    model: str
    usage: Usage
    usd: float | None = None
    """What the log says that it cost."""


@dataclass(slots=True)
class LoggedStep:
    reply: Reply | None
    """None for the prompts that open a conversation."""
    outputs: list[Output] = field(default_factory=list)
    rest: list[Prompt | Output] = field(default_factory=list)
    """The prompts that follow, and any results that came after one of them."""
    bills: list[Bill] = field(default_factory=list)
    asked: Time = None
    answered: Time = None
    ended: Time = None
    """When its last result came."""
    resumed: Time = None
    """When the next request was sent."""
    unseen: int = 0
    """By then, the results of the steps up to this one had left the model's sight."""

    @property
    def gap(self) -> float | None:
        if self.answered is None or self.resumed is None:
            return None
        return max(0.0, self.resumed - self.answered)

    @property
    def seconds(self) -> float:
        """How long the model and the tools took. The wait for a person's next words is left out."""
        last = max(self.ended or 0, self.answered or 0)
        return max(0.0, last - self.asked) if self.asked else 0.0


class Conversation:
    """One context window. The `at` of the messages that it is given means nothing."""

    def __init__(self, name: object = "") -> None:
        self.name = name
        self.steps = [LoggedStep(None)]
        self.copied = 0
        """How many of its first replies were made in another context, and are judged there."""
        self.gaps: object = None
        """The `gaps` that a request body has been given, unchecked."""
        self._callers: dict[str, LoggedStep] = {}

    @property
    def replies(self) -> int:
        return len(self.steps) - 1

    @property
    def task(self) -> str:
        return task_in(self.steps[0].rest)

    def extend(self, messages: Iterable[Message], time: Time = None) -> None:
        for message in messages:
            self.add(message, time)

    def add(self, message: Message, time: Time = None) -> None:
        """Adds a message at the end. The time of a reply is when it ended."""
        step = self.steps[-1]
        if isinstance(message, Reply):
            step = LoggedStep(message, asked=step.resumed or step.answered, answered=time)
            self.steps.append(step)
            self._callers.update((call.id, step) for call in message.calls)
        elif not isinstance(message, Instructions):
            if isinstance(message, Output) and not step.rest:
                step.outputs.append(message)
                step.ended = _later(step.ended, time)
            else:
                step.rest.append(message)
            step.resumed = _later(step.resumed, time)

    def answer(self, output: Output, time: Time = None) -> None:
        """Puts a result with its call, wherever the log has it. One with no call is dropped."""
        if step := self._callers.get(output.call_id):
            step.outputs.append(output)
            step.ended, step.resumed = _later(step.ended, time), _later(step.resumed, time)

    def charge(self, model: str, usage: Usage, usd: object = None) -> None:
        """Adds to what the latest reply has used."""
        if bill := bill_of(model, usage, usd):
            self.steps[-1].bills.append(bill)

    def forget(self, call_ids: Iterable[str]) -> None:
        """Notes that the model no longer sees the results of these calls."""
        callers = {id(self._callers.get(call_id)) for call_id in call_ids}
        numbers = (number for number, step in enumerate(self.steps) if id(step) in callers)
        self.steps[-1].unseen = max(numbers, default=0)


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    """One row of a log of every request."""

    name: str
    messages: list[Message]
    reply: Reply | None
    bill: Bill | None = None
    asked: Time = None
    answered: Time = None
    trace: str = ""
    """An id that other requests of its run may share."""
    reply_id: str = ""
    parent: str = ""
    """The `reply_id` that it goes on from, if the provider keeps the history."""


def bill_of(model: str, usage: Usage, usd: object = None) -> Bill | None:
    """Logs give a cost of 0 for a model whose price they do not know."""
    try:
        number = float(as_text(usd))
    except ValueError:
        number = 0
    stated = number if 0 < number < 1e9 else None
    return Bill(model, usage, stated) if usage.tokens or stated else None


def time_of(value: object) -> Time:
    """Reads ISO 8601, or a count since 1970 in any unit from seconds to nanoseconds."""
    if not isinstance(value, str | int | float):
        return None
    try:
        seconds = float(value)
    except (ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not 0 < seconds < math.inf:
        return None
    while seconds > _YEAR_3000:
        seconds /= 1000
    return seconds


def _later(one: Time, other: Time) -> Time:
    return max(one or 0, other or 0) or None
