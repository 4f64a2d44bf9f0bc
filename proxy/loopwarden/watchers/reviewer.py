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
        default=None,
        description="The upstream to ask. It must be set, and is never sent the client's key.",
    )
    model: str | None = Field(
        default=None,
        min_length=1,
        max_length=200,
        description="The reviewer's model. It must be set.",
    )
    every: int = Field(default=5, ge=1, description="Steps from one review to the next.")
    instructions: str = Field(
        default="",
        description="Added to the built-in instructions. They may fill a quarter of the prompt.",
    )
    temperature: float | None = Field(
        default=0, ge=0, le=2, description="`null` sends none, for a model that refuses it."
    )
    max_tokens: int = Field(
        default=2000, ge=1, description="The most tokens for an answer and its reasoning."
    )
    structured: bool = Field(
        default=False, description="Send the answer's JSON Schema as `response_format`."
    )
    timeout_s: float = Field(default=60, gt=0, description="How long a whole answer may take.")
    max_prompt_bytes: int = Field(
        default=32_000, ge=6_000, description="The largest request that the reviewer is sent."
    )
    steps: int = Field(
        default=50, ge=1, le=500, description="How many of the latest steps it is shown."
    )
    max_reviews: int = Field(
        default=40,
        ge=1,
        description="The most reviews of one run, including confirmations of halts.",
    )
    max_concurrent: int = Field(
        default=4, ge=1, description="The most calls that one replica has open to its upstream."
    )
    confirm_halts: bool = Field(
        default=False, description="Ask it before a stall watcher's halt, which it may overrule."
    )
    confirm_timeout_s: float = Field(
        default=10,
        gt=0,
        le=120,
        description="How long a halt waits for confirmation before it stands.",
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
