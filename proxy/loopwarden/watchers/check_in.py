"""A long turn, which may be doing well. Only its owner can tell whether it is worth its cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import Field, field_validator

from loopwarden.trajectory.steps import Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence
from loopwarden.watchers.patterns import Matcher, check_placeholders, fill, tool_matcher


class CheckInSettings(WatcherSettings, frozen=True):
    action: Literal["notify", "nudge", "ask", "halt"] = Field(
        default="ask", description="What a check-in does. Its nudge does not escalate."
    )
    after: int = Field(
        default=50, ge=1, description="Tool calls in one turn before the first check-in."
    )
    every: int = Field(default=50, ge=1, description="Tool calls from one check-in to the next.")
    ignore_tools: tuple[str, ...] = Field(default=(), description="Tools that are not counted.")
    message: str = Field(
        default="You have made {calls} tool calls since a person last spoke. If you can answer "
        "now, do. Otherwise say briefly what is left, and go on.",
        description="The nudge. It may use `{calls}`.",
    )

    @field_validator("message")
    @classmethod
    def _check(cls, template: str) -> str:
        return check_placeholders(template, "calls")

    @cached_property
    def ignores(self) -> Matcher:
        return tool_matcher(self.ignore_tools)


@dataclass(frozen=True, slots=True)
class LongTurn(Evidence):
    is_momentary = True

    calls: int
    template: str

    def observation(self) -> str:
        return f"This turn has made {self.calls} tool calls"

    def message(self) -> str:
        return fill(self.template, calls=self.calls)


class CheckIn(Watcher[CheckInSettings]):
    Settings = CheckInSettings
    on_by_default = False
    finds_stalls = False

    def __init__(self, settings: CheckInSettings) -> None:
        super().__init__(settings)
        self.begin_turn()

    def begin_turn(self) -> None:
        self._calls, self._due = 0, self.settings.after

    def adjusted(self) -> None:
        self._due = self.settings.after

    def approved(self) -> None:
        if self._calls >= self.settings.after:
            self._due = self._calls + self.settings.every

    def see(self, step: Step) -> Evidence | None:
        settings = self.settings
        self._calls += sum(not settings.ignores(attempt.tool) for attempt in step.attempts)
        if self._calls < self._due:
            return None
        self._due = self._calls + settings.every - (self._calls - self._due) % settings.every
        return LongTurn(self._calls, settings.message)
