"""The same error, again and again, whatever the arguments."""

from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import STALE, Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named

_EXCUSED = (Novelty.WAITING, Novelty.UNKNOWN, Novelty.EXEMPT)
_SETBACKS = STALE | {Novelty.SLIGHT}


class ErrorStreakSettings(WatcherSettings, frozen=True):
    times: int = Field(
        default=4,
        ge=2,
        description="Rounds with the same error, and no progress between, that make a finding. If "
        "there is progress between, it takes one more, and leads to nudges and "
        "remedies but never to a halt.",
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


@dataclass(frozen=True, slots=True)
class Recurring(SameError):
    is_doubtful = is_setback = True

    def observation(self) -> str:
        return f"{named(self.tool)} has met the same error {self.times} times, between other steps"

    def advice(self) -> str:
        return "The changes so far have not reached its cause: find that before you make another."


class ErrorStreak(Watcher[ErrorStreakSettings]):
    Settings = ErrorStreakSettings

    def __init__(self, settings: ErrorStreakSettings) -> None:
        super().__init__(settings)
        self._counts: Counter[int] = Counter()
        self._headlines: Counter[int] = Counter()

    def see(self, step: Step) -> Evidence | None:
        streak, recurrence = self._streak(step), self._recurrence(step)
        return streak or recurrence

    def _recurrence(self, step: Step) -> Evidence | None:
        """An error that keeps coming back. One that is an answer, or has moved, is not counted."""
        setbacks = (one for one in step.seen if one.novelty in _SETBACKS)
        failed = {one.failure.gist: one for one in setbacks if one.failure and one.failure.gist}
        self._headlines.update(failed.keys())
        for gist, seen in failed.items():
            if self._headlines[gist] > self.settings.times:
                return Recurring(seen.attempt.tool, self._headlines[gist], failure=seen.failure)
        return None

    def _streak(self, step: Step) -> Evidence | None:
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
