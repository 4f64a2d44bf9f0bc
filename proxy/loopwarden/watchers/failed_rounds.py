"""Rounds in a row in which every call failed, however the errors differ."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class FailedRoundsSettings(WatcherSettings, frozen=True):
    rounds: int = Field(default=5, ge=1, description="Failed rounds in a row that make a finding.")


@dataclass(frozen=True, slots=True)
class AllFailed(Evidence):
    tool: str
    rounds: int

    def observation(self) -> str:
        return f"{named(self.tool)} failed, as has every call for {self.rounds} rounds"


class FailedRounds(Watcher[FailedRoundsSettings]):
    Settings = FailedRoundsSettings
    on_by_default = False

    def __init__(self, settings: FailedRoundsSettings) -> None:
        super().__init__(settings)
        self._rounds = 0

    def see(self, step: Step) -> Evidence | None:
        judged = [
            seen for seen in step.seen if seen.novelty not in (Novelty.EXEMPT, Novelty.UNKNOWN)
        ]
        if not judged:
            return None
        self._rounds = self._rounds + 1 if all(seen.failure for seen in judged) else 0
        if self._rounds < self.settings.rounds:
            return None
        return AllFailed(judged[-1].attempt.tool, self._rounds, failure=judged[-1].failure)
