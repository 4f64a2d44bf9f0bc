"""Rounds that bring no new call and no new result."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class NoProgressSettings(WatcherSettings, frozen=True):
    rounds: int = Field(default=5, ge=1, description="Idle rounds that make a finding.")


@dataclass(frozen=True, slots=True)
class Idle(Evidence):
    tool: str
    rounds: int

    def observation(self) -> str:
        return f"{self.rounds} rounds brought nothing new, the last with {named(self.tool)}"


class NoProgress(Watcher[NoProgressSettings]):
    Settings = NoProgressSettings

    def __init__(self, settings: NoProgressSettings) -> None:
        super().__init__(settings)
        self._idle = 0

    def see(self, step: Step) -> Evidence | None:
        if step.progressed:
            self._idle = 0
            return None
        stale = next((seen for seen in step.seen if seen.novelty is Novelty.REPEAT), None)
        if stale is None:
            return None
        self._idle += 1
        if self._idle < self.settings.rounds:
            return None
        return Idle(stale.attempt.tool, self._idle, failure=stale.failure)
