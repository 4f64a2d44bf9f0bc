"""A wait that never ends. Until then it is left alone, since waiting is no stall."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named


class WaitingSettings(WatcherSettings, frozen=True):
    action: Literal["notify", "nudge", "ask", "halt"] = Field(
        default="halt", description="What is done with a wait that does not end."
    )
    looks: int = Field(
        default=200, ge=2, description="Unchanged looks, with no progress between, that end a wait."
    )


@dataclass(frozen=True, slots=True)
class WaitedInVain(Evidence):
    tool: str
    looks: int
    subject: str

    def observation(self) -> str:
        return f"{named(self.tool)} was waited on for {self.looks} looks, and nothing changed"

    def quotation(self) -> str:
        return f'waiting on: "{self.subject}"' if self.subject else Evidence.quotation(self)

    def advice(self) -> str:
        return "Find out whether the work still goes on, or report that it has not finished."


class Waiting(Watcher[WaitingSettings]):
    Settings = WaitingSettings

    def __init__(self, settings: WaitingSettings) -> None:
        super().__init__(settings)
        self._looks: Counter[int] = Counter()
        self._pauses = 0

    def see(self, step: Step) -> Evidence | None:
        if step.progressed:
            self._looks.clear()
            self._pauses = 0
        evidence = None
        for seen in step.seen:
            attempt = seen.attempt
            is_waiting = seen.novelty is Novelty.WAITING or seen.doubtful
            if attempt.pause:
                # A pause counts only while nothing else is done. Otherwise the look does.
                self._pauses += is_waiting or step.progressed
                looks = self._pauses
            else:
                self._pauses = 0
                self._looks[attempt.call] += is_waiting or seen.times == 1
                looks = self._looks[attempt.call]
            if is_waiting and looks >= self.settings.looks:
                evidence = WaitedInVain(attempt.tool, looks, attempt.subject, failure=seen.failure)
        return evidence
