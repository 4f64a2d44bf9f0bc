"""The settings of holds and of breakpoints."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, model_validator

from loopwarden.supervision.records import HoldKind, Outcome
from loopwarden.watchers.base import Section
from loopwarden.watchers.patterns import tool_matcher

Choice = Literal["continue", "nudge", "stop"]


class TimeoutOutcomes(Section, frozen=True):
    """One word sets them all. A call that waits for approval is always refused."""

    check_in: Choice = Field(default="continue", description="For a check-in.")
    stall: Choice = Field(default="stop", description="For any other watcher's finding.")
    budget: Choice = Field(default="stop", description="For a spent budget.")
    pause: Choice = Field(default="stop", description="For a person's pause.")
    breakpoint: Choice = Field(default="stop", description="For a breakpoint.")

    @model_validator(mode="before")
    @classmethod
    def _accept_one_word(cls, value: Any) -> Any:
        return dict.fromkeys(cls.model_fields, value) if isinstance(value, str) else value


class HoldSettings(Section, frozen=True):
    timeout_s: float = Field(default=240, gt=0, description="How long a hold waits for a person.")
    on_timeout: TimeoutOutcomes = Field(default_factory=TimeoutOutcomes)

    def outcome(self, kind: HoldKind) -> Outcome:
        return Outcome.NUDGE if kind is HoldKind.TOOL else Outcome(getattr(self.on_timeout, kind))


class BreakpointSettings(Section, frozen=True):
    after: tuple[str, ...] = Field(
        default=(), description="Hold once one of these tools has returned."
    )
    on_error: bool = Field(default=False, description="Hold once any tool has failed.")

    @property
    def is_set(self) -> bool:
        return self.on_error or bool(self.after)

    @cached_property
    def is_after(self) -> Callable[[str], bool]:
        return tool_matcher(self.after)
