"""When a request waits for a person, and for how long."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, model_validator

from loopwarden.supervision.records import Hold, HoldKind, Outcome
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.watchers.base import Action, Section
from loopwarden.watchers.evidence import Evidence, named
from loopwarden.watchers.patterns import tool_matcher

Choice = Literal["continue", "nudge", "stop"]

LAST_TOOLS = 5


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


@dataclass(frozen=True, slots=True)
class Returned(Evidence):
    tool: str

    def observation(self) -> str:
        outcome = "failed" if self.failure else "returned"
        return f"{named(self.tool)} has {outcome}, which is a breakpoint"


@dataclass(frozen=True, slots=True)
class Paused(Evidence):
    by: str

    def observation(self) -> str:
        return f"The run was paused by {self.by}"


@dataclass(frozen=True, slots=True)
class NeedsApproval(Evidence):
    tool: str

    def observation(self) -> str:
        return f"This call of {named(self.tool)} needs a person's approval"


def breakpoint_in(latest: Sequence[Entry], settings: BreakpointSettings) -> Finding | None:
    """`latest` are the entries of the request's last step. A person's word since overrides it."""
    if any(entry.author is Author.PERSON for entry in latest):
        return None
    for attempt in (attempt for entry in latest if not entry.ours for attempt in entry.attempts):
        failure = attempt.result.failure if attempt.result else None
        if settings.is_after(attempt.tool) or (failure and settings.on_error):
            return Finding(
                HoldKind.BREAKPOINT.value, Action.ASK, Returned(attempt.tool, failure=failure)
            )
    return None


def kind_of(finding: Finding) -> HoldKind:
    by_evidence = {
        Returned: HoldKind.BREAKPOINT,
        Paused: HoldKind.PAUSE,
        NeedsApproval: HoldKind.TOOL,
    }
    by_watcher = {"check_in": HoldKind.CHECK_IN, "budget": HoldKind.BUDGET}
    return by_evidence.get(type(finding.evidence)) or by_watcher.get(
        finding.watcher, HoldKind.STALL
    )


def hold_id(run_id: str, at: int, kind: HoldKind, occasion: str) -> str:
    """The same on every resend, and it names its run."""
    return f"{run_id}-{at}-{kind}-{occasion}"


def card_id(hold: Hold) -> str:
    """A turn's check-ins share one card. A decision names its hold, so a late one misses."""
    is_shared = hold.kind is HoldKind.CHECK_IN
    return f"{run_of(hold.id)}-{hold.turn_began}-turn" if is_shared else hold.id


def run_of(hold_id: str) -> str:
    return hold_id.partition("-")[0]
