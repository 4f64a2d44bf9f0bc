"""Evidence: what a watcher saw, and the words for it."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from loopwarden.trajectory.entries import Failure
from loopwarden.trajectory.failures import Cause

LONGEST_SENTENCE = 400

_PLAIN_NAME = re.compile(r"[\w.:/@-]+")

_REMEDIES = {
    Cause.ACCESS: "Access is refused or has expired. Retrying cannot fix that: it needs a person.",
    Cause.RATE_LIMIT: "This is a rate limit: wait before the next call, and longer each time.",
    Cause.TRANSIENT: "The service may recover: wait before the next call, or do without it.",
    Cause.ARGUMENTS: "The arguments are rejected: check them against the tool and change them.",
    Cause.NOT_FOUND: "What you ask for is not there: look at what exists before you try again.",
    Cause.ALREADY: "That has been done already: go on to what comes next.",
    Cause.CUT_OFF: "The output limit cuts you off: send less at once, in smaller pieces.",
    Cause.OTHER: "Read the error and deal with its cause before you try again.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence(ABC):
    """`failure` is the last error, where there was one. Only `quotation` gives a tool's words."""

    is_momentary: ClassVar[bool] = False
    """It marks a moment, and so is news each time, where a stall is news only as it begins."""
    is_warning: ClassVar[bool] = False
    """It is a nudge, whatever its watcher's action."""
    is_doubtful: ClassVar[bool] = False
    """The run may be doing well. It draws the first nudge, and never escalates."""
    is_setback: ClassVar[bool] = False
    """It is doubtful, but the run limps. Enough of them lead to remedies, and never to a halt."""
    is_untrusted: ClassVar[bool] = False
    """Its words may come from a tool, by way of a model. They never get a developer's authority."""

    failure: Failure | None = None

    @abstractmethod
    def observation(self) -> str:
        """What was seen, as a clause that quotes no tool output and no arguments."""

    def remedy(self) -> str:
        """What would help, where no error says so."""
        return ""

    def message(self) -> str:
        """The whole nudge, where the policy's wording for a stall would not fit."""
        return ""

    def quotation(self) -> str:
        """The words from the run itself that bear it out."""
        headline = self.failure.headline if self.failure else ""
        return f'last error: "{headline}"' if headline else ""

    def sentence(self, *, quote: bool = True) -> str:
        quoted = f" ({words})" if quote and (words := self.quotation()) else ""
        return f"{self.observation()}{quoted}"[: LONGEST_SENTENCE - 1] + "."

    def advice(self) -> str:
        return _REMEDIES[self.failure.cause] if self.failure else self.remedy()


@dataclass(frozen=True, slots=True)
class Stated(Evidence):
    """Evidence that is already in words: read back from the ledger, or given by a person."""

    words: str

    def observation(self) -> str:
        return self.words


def named(tool: str) -> str:
    """A tool as the subject of a sentence. An action written as text has no name.

    A model can make up any name, so one that could hold a sentence or markup is not repeated.
    """
    if not tool:
        return "The command"
    return f"`{tool}`" if _PLAIN_NAME.fullmatch(tool) else "An oddly named tool"
