"""What every watcher is made of."""

from abc import ABC, abstractmethod
from enum import StrEnum
from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, model_validator

from loopwarden.trajectory.entries import Attempt
from loopwarden.trajectory.steps import Step
from loopwarden.watchers.evidence import Evidence


class Action(StrEnum):
    """From the weakest to the strongest."""

    FORWARD = "forward"
    NOTIFY = "notify"
    NUDGE = "nudge"
    WITHHOLD = "withhold"
    HAND_OFF = "hand_off"
    VETO = "veto"
    ASK = "ask"
    HALT = "halt"

    @property
    def strength(self) -> int:
        return _STRENGTH[self]


REMEDIES = (Action.WITHHOLD, Action.HAND_OFF)

_STRENGTH = {action: strength for strength, action in enumerate(Action)}


class Section(BaseModel, extra="forbid", frozen=True, defer_build=True):
    """A part of the configuration. A misspelt setting is an error."""

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_heading(cls, value: Any) -> Any:
        """YAML reads a heading with nothing under it as null."""
        return {} if value is None else value


class WatcherSettings(Section, frozen=True):
    enabled: bool = Field(default=True, description="Whether the watcher runs.")
    action: Literal["notify", "nudge", "ask", "halt"] = Field(
        default="nudge",
        description="What a finding does. A nudge that changes nothing escalates.",
    )
    priority: int = Field(
        default=0, description="Of two findings with one action, the higher priority wins."
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_a_switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value

    @property
    def verdict(self) -> Action:
        return Action.HALT if self.wraps_up else Action(self.action)

    @property
    def wraps_up(self) -> bool:
        return str(self.action) == "wrap_up"


S = TypeVar("S", bound=WatcherSettings)


class Watcher(ABC, Generic[S]):
    """Shown each step once, in order."""

    Settings: ClassVar[type[WatcherSettings]]
    on_by_default: ClassVar[bool] = True
    finds_stalls: ClassVar[bool] = True
    """If so, it is made afresh for each turn, and its nudges escalate. If not, it watches a limit:
    it lasts for the whole run, and is told of turns and approvals.
    """

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def see(self, step: Step) -> Evidence | None:
        """Evidence that the run is in trouble at this step, if there is any."""

    def vet(self, proposed: Attempt, copies: int) -> Evidence | None:
        """Evidence against a call that has not run. `copies` of it come earlier in its reply."""
        return None

    def answered(self) -> None:
        """The model has ended a turn with a reply that `see` is not shown."""
        return

    def begin_turn(self) -> Evidence | None:
        """A person has spoken. Returns evidence if a limit is spent even so."""
        return None

    def approved(self) -> None:
        """A person has let the run go on."""
        return

    def adjusted(self) -> None:
        """A person has changed this watcher's settings, here."""
        return
