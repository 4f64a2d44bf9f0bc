"""The rounds allowed in one turn."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from loopwarden.trajectory.steps import Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence


class BudgetSettings(WatcherSettings, frozen=True):
    action: Literal["notify", "nudge", "ask", "halt"] = Field(
        default="halt", description="What a spent budget does."
    )
    rounds: int = Field(default=1000, ge=1, description="Rounds allowed in one turn.")


@dataclass(frozen=True, slots=True)
class Spent(Evidence):
    rounds: int

    def observation(self) -> str:
        return f"The budget of {self.rounds} rounds for this turn is spent"

    def remedy(self) -> str:
        return "Finish now with what you have."


class Budget(Watcher[BudgetSettings]):
    Settings = BudgetSettings
    finds_stalls = False

    def __init__(self, settings: BudgetSettings) -> None:
        super().__init__(settings)
        self._rounds = 0

    def begin_turn(self) -> None:
        self._rounds = 0

    approved = begin_turn

    def see(self, step: Step) -> Evidence | None:
        self._rounds += 1
        return Spent(self.settings.rounds) if self._rounds >= self.settings.rounds else None
