"""The same error, again and again."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class ErrorStreakSettings(WatcherSettings, frozen=True):
    times: int = Field(default=5, ge=2, description="Rounds with one error that make a finding.")


@dataclass(frozen=True, slots=True)
class SameError(Evidence):
    tool: str
    times: int

    def observation(self) -> str:
        return f"{named(self.tool)} failed {self.times} times with the same error"


class ErrorStreak(Watcher[ErrorStreakSettings]):
    Settings = ErrorStreakSettings

    def __init__(self, settings: ErrorStreakSettings) -> None:
        super().__init__(settings)
        self._streaks: dict[int, int] = {}

    def see(self, step: Step) -> Evidence | None:
        if step.progressed:
            self._streaks.clear()
        failed = {
            seen.attempt.error: seen
            for seen in step.seen
            if seen.failure and seen.novelty is not Novelty.UNKNOWN
        }
        evidence = None
        for error, seen in failed.items():
            times = self._streaks[error] = self._streaks.get(error, 0) + 1
            if times >= self.settings.times:
                evidence = SameError(seen.attempt.tool, times, failure=seen.failure)
        return evidence
