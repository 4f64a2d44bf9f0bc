"""A context window that is nearly full."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.watchers.base import WatcherSettings
from loopwarden.watchers.evidence import Evidence

CONTEXT = "context"


class ContextSettings(WatcherSettings, frozen=True):
    window: int | None = Field(
        default=None,
        ge=1,
        description="The context window in tokens. By default, the price list's figure for the "
        "model.",
    )
    warn_at: float = Field(
        default=0.85, gt=0, lt=1, description="The share of the window that counts as nearly full."
    )


@dataclass(frozen=True, slots=True)
class NearlyFull(Evidence):
    tokens: int
    window: int

    def observation(self) -> str:
        return f"The context holds about {self.tokens:,} of its {self.window:,} tokens"

    def message(self) -> str:
        return f"{self.sentence()} Avoid large outputs, and note down or finish your work soon."


def fullness(settings: ContextSettings, tokens: int, listed: int | None) -> Evidence | None:
    window = settings.window or listed
    return NearlyFull(tokens, window) if window and tokens >= window * settings.warn_at else None
