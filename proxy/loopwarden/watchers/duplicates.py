"""Copies of one call inside one reply."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.steps import Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class DuplicatesSettings(WatcherSettings, frozen=True):
    copies: int = Field(
        default=5,
        ge=2,
        description="Copies of a call, all with the same result, that make a finding. They add up "
        "over consecutive replies that each hold at least three.",
    )


@dataclass(frozen=True, slots=True)
class Copied(Evidence):
    tool: str
    copies: int

    def observation(self) -> str:
        return f"{named(self.tool)} was sent {self.copies} times in one reply, with one result"

    def advice(self) -> str:
        return "Send each call once."


class Duplicates(Watcher[DuplicatesSettings]):
    Settings = DuplicatesSettings

    def __init__(self, settings: DuplicatesSettings) -> None:
        super().__init__(settings)
        self._copies = 0

    def see(self, step: Step) -> Evidence | None:
        fewest = min(3, self.settings.copies)
        copied = next((seen for seen in step.seen if seen.copies >= fewest), None)
        self._copies = self._copies + copied.copies if copied else 0
        if copied is None or self._copies < self.settings.copies:
            return None
        return Copied(copied.attempt.tool, copied.copies, failure=copied.failure)
