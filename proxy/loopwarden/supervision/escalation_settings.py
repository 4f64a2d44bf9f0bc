"""The settings of the ladder: two nudges, any remedies, and the last resort."""

from typing import Literal

from pydantic import Field

from loopwarden.watchers.base import Action, Section

WITHHELD_STEPS = 2


class HandOffSettings(Section, frozen=True):
    model: str | None = Field(
        default=None, min_length=1, description="The stronger model that takes a stuck run."
    )
    upstream: str | None = Field(
        default=None,
        description="Where that model is, if not on the run's own upstream. It must speak the "
        "client's dialect, and is never sent the client's key.",
    )
    steps: int = Field(
        default=3,
        ge=1,
        le=100,
        description="The most steps that it takes. It hands the run back sooner, after two steps "
        "of progress in a row.",
    )


class EscalationSettings(Section, frozen=True):
    firm_after: int = Field(
        default=2, ge=1, description="Stalled steps from the first nudge to the firmer one."
    )
    halt_after: int = Field(
        default=3,
        ge=1,
        description="Stalled steps from the firmer nudge to the last resort. Remedies that need "
        "more steps than this delay it.",
    )
    remedies: tuple[Literal["withhold", "hand_off"], ...] | None = Field(
        default=None,
        max_length=4,
        description="What is tried, in order, from the step after the firmer nudge. If this is "
        "not set, it is `[withhold]`, unless `halt_after` is too low to leave it two steps.",
    )
    hand_off: HandOffSettings = Field(default_factory=HandOffSettings)
    last_resort: Literal["halt", "ask", "notify"] = Field(
        default="halt", description="What happens when the nudges and remedies have not helped."
    )

    @property
    def ladder(self) -> list[Action]:
        """The remedies that are tried. A hand-off needs a model."""
        if self.remedies is None:
            return [Action.WITHHOLD] if self.halt_after > WITHHELD_STEPS else []
        named = map(Action, self.remedies)
        return [one for one in named if one is not Action.HAND_OFF or self.hand_off.model]
