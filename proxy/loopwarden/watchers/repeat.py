"""The same call with the same result."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from loopwarden.trajectory.entries import Attempt
from loopwarden.trajectory.failures import PASSING
from loopwarden.trajectory.status import Status
from loopwarden.trajectory.steps import Novelty, Seen, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class RepeatSettings(WatcherSettings, frozen=True):
    action: Literal["notify", "nudge", "veto", "ask", "halt"] = Field(  # type: ignore[assignment]
        default="nudge",
        description="What a finding does. `veto` refuses the `times`th call before it runs.",
    )
    times: int = Field(
        default=4,
        ge=2,
        description="Identical calls and results, with no progress between, that make a finding.",
    )
    failures: int = Field(
        default=3, ge=2, description="The same count for a failure that waiting cannot cure."
    )
    plain: bool = Field(
        default=False,
        description="Count every identical call in the turn, whatever its result and whatever "
        "came between.",
    )


@dataclass(frozen=True, slots=True)
class Repeated(Evidence):
    tool: str
    times: int

    def observation(self) -> str:
        outcome = "failed the same way" if self.failure else "gave the same result"
        return f"{named(self.tool)} was run {self.times} times with the same input and {outcome}"

    def remedy(self) -> str:
        return "You already have this result, and asking again will not change it."


@dataclass(frozen=True, slots=True)
class PolledAfterEnd(Repeated):
    def observation(self) -> str:
        return f"{named(self.tool)} has reported {self.times} times that the work has ended"

    def advice(self) -> str:
        return "There is nothing left to wait for: act on the outcome."


@dataclass(frozen=True, slots=True)
class Echoed(Repeated):
    def observation(self) -> str:
        return f"{named(self.tool)} was run {self.times} times and only echoed its input"


@dataclass(frozen=True, slots=True)
class CalledAgain(Repeated):
    def observation(self) -> str:
        return f"{named(self.tool)} was called {self.times} times with the same input"

    def remedy(self) -> str:
        return "The policy allows no more of this call: work with the results that you have."


class Repeat(Watcher[RepeatSettings]):
    Settings = RepeatSettings

    def __init__(self, settings: RepeatSettings) -> None:
        super().__init__(settings)
        self._counts: Counter[int] = Counter()
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._failures = min(settings.failures, settings.times)

    def see(self, step: Step) -> Evidence | None:
        if step.progressed and not self.settings.plain:
            self._counts.clear()
            self._pairs.clear()
        count = self._count_plainly if self.settings.plain else self._count
        found = [evidence for seen in step.seen if (evidence := count(seen))]
        return found[0] if found else None

    def vet(self, proposed: Attempt, copies: int) -> Evidence | None:
        times = self._counts[proposed.call] + copies + 1
        return CalledAgain(proposed.tool, times) if times >= self.settings.times else None

    def _count(self, seen: Seen) -> Evidence | None:
        call, result = seen.attempt.call, seen.attempt.result
        if result is None or seen.novelty in (Novelty.WAITING, Novelty.UNKNOWN, Novelty.EXEMPT):
            return None
        pair = call, result.fingerprint
        times = self._counts[call] = self._pairs[pair] = self._pairs[pair] + 1
        is_hopeless = result.failure and result.failure.cause not in PASSING
        if times < (self._failures if is_hopeless else self.settings.times):
            return None
        if seen.attempt.is_idle:
            return Echoed(seen.attempt.tool, times)
        kind = PolledAfterEnd if result.status is Status.ENDED else Repeated
        return kind(seen.attempt.tool, times, failure=result.failure)

    def _count_plainly(self, seen: Seen) -> Evidence | None:
        if seen.novelty is Novelty.EXEMPT:
            return None
        times = self._counts[seen.attempt.call] = self._counts[seen.attempt.call] + seen.copies
        if times < self.settings.times:
            return None
        return CalledAgain(seen.attempt.tool, times, failure=seen.failure)
