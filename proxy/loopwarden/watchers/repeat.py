"""The same call with the same result."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class RepeatSettings(WatcherSettings, frozen=True):
    times: int = Field(default=4, ge=2, description="Identical calls that make a finding.")


@dataclass(frozen=True, slots=True)
class Repeated(Evidence):
    tool: str
    times: int

    def observation(self) -> str:
        outcome = "failed the same way" if self.failure else "gave the same result"
        return f"{named(self.tool)} was run {self.times} times with the same input and {outcome}"

    def remedy(self) -> str:
        return "You already have this result, and asking again will not change it."


class Repeat(Watcher[RepeatSettings]):
    Settings = RepeatSettings

    def __init__(self, settings: RepeatSettings) -> None:
        super().__init__(settings)
        self._streaks: dict[int, int] = {}

    def see(self, step: Step) -> Evidence | None:
        if step.progressed:
            self._streaks = {seen.attempt.call: 1 for seen in step.seen}
            return None
        evidence = None
        for seen in step.seen:
            if seen.novelty is Novelty.REPEAT:
                call = seen.attempt.call
                times = self._streaks[call] = self._streaks.get(call, 0) + 1
                if times >= self.settings.times:
                    evidence = Repeated(seen.attempt.tool, times, failure=seen.failure)
        return evidence
