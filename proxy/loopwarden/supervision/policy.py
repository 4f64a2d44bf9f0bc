"""A policy: which watchers run, and what their findings lead to."""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from fnmatch import translate
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, create_model, field_validator

from loopwarden.supervision.wording import Wording
from loopwarden.watchers.base import Section, WatcherSettings
from loopwarden.watchers.table import WATCHERS


class Mode(StrEnum):
    ENFORCE = "enforce"
    SHADOW = "shadow"
    OFF = "off"


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a name matches any of these shell-style patterns."""
    if not patterns:
        return lambda name: False
    pattern = re.compile("|".join(map(translate, patterns)))
    return lambda name: pattern.match(name) is not None


class EscalationSettings(Section, frozen=True):
    firm_after: int = Field(
        default=2, ge=1, description="Stalled steps from the first nudge to the firmer one."
    )
    halt_after: int = Field(
        default=3, ge=1, description="Stalled steps from the firmer nudge to the last resort."
    )
    last_resort: Literal["halt", "notify"] = Field(
        default="halt", description="What happens when both nudges have changed nothing."
    )


class ToolSettings(Section, frozen=True):
    exempt: tuple[str, ...] = Field(
        default=(), description="Tools whose calls are never evidence of a stall."
    )
    polling: tuple[str, ...] = Field(
        default=(), description="Tools whose unchanged answer means waiting, unless it is an error."
    )

    @cached_property
    def is_exempt(self) -> Callable[[str], bool]:
        return matcher(self.exempt)

    @cached_property
    def is_polling(self) -> Callable[[str], bool]:
        return matcher(self.polling)


if TYPE_CHECKING:
    Watchers = Section
else:
    Watchers = create_model(
        "Watchers",
        __base__=Section,
        **{
            name: (
                watcher.Settings,
                watcher.Settings.model_construct(enabled=watcher.on_by_default),
            )
            for name, watcher in WATCHERS.items()
        },
    )


class Policy(Section, frozen=True):
    extends: str = Field(default="default", description="The policy that this one changes.")
    mode: Mode = Field(
        default=Mode.ENFORCE,
        description="`shadow` records what would have happened; `off` does not watch.",
    )
    watchers: Watchers = Field(default_factory=Watchers)
    escalation: EscalationSettings = Field(default_factory=EscalationSettings)
    wording: Wording = Field(default_factory=Wording)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    automatic_prompts: tuple[re.Pattern[str], ...] = Field(
        default=(),
        description="Regular expressions for user messages that a framework writes, not a person.",
    )

    @field_validator("mode", mode="before")
    @classmethod
    def _accept_yaml_1_1(cls, mode: Any) -> Any:
        """Tools that write YAML 1.1 turn a bare `off` into `false`."""
        return Mode.OFF if mode is False else mode

    @cached_property
    def watching(self) -> dict[str, WatcherSettings]:
        """The watchers that run."""
        if self.mode is Mode.OFF:
            return {}
        return {name: settings for name, settings in self.watchers if settings.enabled}
