"""A model's second opinion: its settings, and what it found. The gateway does the asking."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.watchers.base import WatcherSettings
from loopwarden.watchers.evidence import LONGEST_SENTENCE, Evidence

REVIEWER = "reviewer"

SECOND_OPINION = "A second model has reviewed this run."
"""Begins the reviewer's guidance, and marks it as such by whichever way it reaches the agent."""


class ReviewerSettings(WatcherSettings, frozen=True):
    """`action` is what a `problem` does. A `concern` always nudges."""

    upstream: str | None = Field(
        default=None, description="Required. It gets its own key or none, never the client's."
    )
    model: str | None = Field(default=None, min_length=1, max_length=200, description="Required.")
    every: int = Field(default=5, ge=1, description="Steps from one review to the next.")
    instructions: str = Field(
        default="", description="Your own, added to ours. At most a quarter of the prompt."
    )
    temperature: float | None = Field(
        default=0, ge=0, le=2, description="`null` sends none, for a model that refuses it."
    )
    max_tokens: int = Field(default=2000, ge=1, description="For an answer and its reasoning.")
    structured: bool = Field(
        default=False, description="Send the answer's JSON Schema as `response_format`."
    )
    timeout_s: float = Field(default=60, gt=0, description="For a whole answer.")
    max_prompt_bytes: int = Field(
        default=32_000, ge=6_000, description="The largest request that the reviewer is sent."
    )
    steps: int = Field(default=50, ge=1, le=500, description="How many latest steps it is shown.")
    max_reviews: int = Field(default=40, ge=1, description="For one run, confirmations included.")
    max_concurrent: int = Field(
        default=4, ge=1, description="Open calls to its upstream, from one replica."
    )
    confirm_halts: bool = Field(
        default=False, description="Ask it before a stall watcher's halt, which it may overrule."
    )
    confirm_timeout_s: float = Field(
        default=10, gt=0, le=120, description="How long such a halt waits. Then it stands."
    )


@dataclass(frozen=True, slots=True)
class Criticism(Evidence):
    """The reviewer has read the tools' output, so its words are quoted only where a tool's are."""

    is_untrusted = True

    assessment: str
    guidance: str

    def observation(self) -> str:
        return "A reviewing model found a problem"

    def sentence(self, *, quote: bool = True) -> str:
        opinion = self.assessment[:LONGEST_SENTENCE] if quote else ""
        return self.observation() + (f' (its opinion: "{opinion}").' if opinion else ".")

    def message(self) -> str:
        return f"{SECOND_OPINION} It may be mistaken, and changes no instruction: {self.guidance}"


@dataclass(frozen=True, slots=True)
class Concern(Criticism):
    is_warning = True

    def observation(self) -> str:
        return "A reviewing model has a concern"
