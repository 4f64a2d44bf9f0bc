"""The same error, again and again, whatever the arguments."""

from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named

_EXCUSED = (Novelty.WAITING, Novelty.UNKNOWN, Novelty.EXEMPT)


class ErrorStreakSettings(WatcherSettings, frozen=True):
    times: int = Field(
        default=4,
        ge=2,
        description="Rounds with one error, and no progress between, that make a finding.",
    )
    plain: bool = Field(
        default=False, description="Count every identical error in the turn, whatever came between."
    )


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
        self._counts: Counter[int] = Counter()

    def see(self, step: Step) -> Evidence | None:
        plain = self.settings.plain
        if step.progressed and not plain:
            self._counts.clear()
        excused = (Novelty.EXEMPT,) if plain else _EXCUSED
        failed = {s.attempt.error: s for s in step.seen if s.failure and s.novelty not in excused}
        evidence = None
        for error, seen in failed.items():
            times = self._counts[error] = self._counts[error] + 1
            if times >= self.settings.times:
                evidence = SameError(seen.attempt.tool, times, failure=seen.failure)
        return evidence
