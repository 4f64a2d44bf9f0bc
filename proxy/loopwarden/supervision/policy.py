"""A policy: which watchers run, and what their findings lead to."""

from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, create_model, field_validator

from loopwarden.supervision.escalation_settings import EscalationSettings
from loopwarden.supervision.hold_settings import BreakpointSettings, HoldSettings
from loopwarden.supervision.plugged import WATCHER_FIELDS, Hooks
from loopwarden.supervision.repairs import RepairSettings
from loopwarden.supervision.spending import Meters, limits_of
from loopwarden.supervision.tool_rules import ToolSettings, by_arguments
from loopwarden.supervision.wording import Wording
from loopwarden.trajectory.text import fingerprint
from loopwarden.trajectory.tuning import Tuning
from loopwarden.watchers.base import Action, S, Section, WatcherSettings
from loopwarden.watchers.budget import BUDGET, BudgetSettings
from loopwarden.watchers.hooks import HookSettings
from loopwarden.watchers.patterns import Regex
from loopwarden.watchers.table import INFORMED, INSTALLED, WATCHERS


class Mode(StrEnum):
    ENFORCE = "enforce"
    SHADOW = "shadow"
    OFF = "off"

    @classmethod
    def of(cls, shadow: bool) -> "Mode":
        """The label of something that was done, or in `shadow` only recorded."""
        return cls.SHADOW if shadow else cls.ENFORCE


class HaltSettings(Section, frozen=True):
    form: Literal["auto", "wrap_up", "text", "error"] = Field(
        default="auto",
        description="`auto` chooses the [form](dialects.md#the-form-of-a-halt) that suits the "
        "request. `wrap_up` does too, and lets the model sum up if that form is text. "
        "`text` and `error` (status 403) force one form.",
    )
    message: str = Field(
        default="",
        description="If set, every halt says exactly this to the client, with no prefix, no "
        "evidence and no wrap-up. Operators still see the reason.",
    )

    @field_validator("message")
    @classmethod
    def _trim(cls, message: str) -> str:
        """A YAML block ends in a newline, which clients may not send back."""
        return message.strip()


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
            if name not in WATCHER_FIELDS
        },
        **WATCHER_FIELDS,
        **{name: (kind, kind.model_construct(enabled=False)) for name, kind in INFORMED.items()},
    )


class Policy(Section, frozen=True):
    extends: str = Field(default="default", description="The policy that this one changes.")
    mode: Mode = Field(
        default=Mode.ENFORCE,
        description="`shadow` records what would have happened; `off` does not watch.",
    )
    watchers: Watchers = Field(default_factory=Watchers)
    escalation: EscalationSettings = Field(default_factory=EscalationSettings)
    halt: HaltSettings = Field(default_factory=HaltSettings)
    holds: HoldSettings = Field(default_factory=HoldSettings)
    breakpoints: BreakpointSettings = Field(default_factory=BreakpointSettings)
    control_group: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The share of runs on which the stall watchers and the reviewer are in shadow.",
    )
    veto_retries: int = Field(
        default=3,
        ge=0,
        le=10,
        description="How many times a vetoed model is asked again before a halt.",
    )
    wording: Wording = Field(default_factory=Wording)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    repairs: RepairSettings = Field(default_factory=RepairSettings)
    hooks: Hooks = Field(default_factory=Hooks)
    automatic_prompts: tuple[Regex, ...] = Field(
        default=(),
        description="Regular expressions for user messages that a framework writes, not a person.",
    )
    noise: tuple[Regex, ...] = Field(
        default=(),
        description="Regular expressions for text that is ignored when results are compared.",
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

    @cached_property
    def digest(self) -> int:
        return fingerprint(self.model_dump_json(fallback=str))  # A plug-in may use any type.

    @cached_property
    def tuning(self) -> Tuning:
        tools = self.tools
        patterns = [[one.pattern for one in each] for each in (self.automatic_prompts, self.noise)]
        rules = [
            [rule.model_dump_json() for rule in each] for each in (tools.exempt, tools.polling)
        ]
        return Tuning(
            digest=fingerprint(f"{patterns} {rules}{self.halt.message}"),
            automatic_prompts=self.automatic_prompts,
            noise=self.noise,
            is_exempt=by_arguments(tools.exempt),
            is_polling=by_arguments(tools.polling),
            halt_message=self.halt.message,
        )

    @cached_property
    def hooking(self) -> dict[str, HookSettings]:
        """The hooks that run, in the order of their names."""
        hooks = {} if self.mode is Mode.OFF else dict(self.hooks)
        return {n: hooks[n] for n in sorted(hooks) if hooks[n].enabled and n in INSTALLED.hooks}

    @cached_property
    def repairing(self) -> RepairSettings:
        return RepairSettings() if self.mode is Mode.OFF else self.repairs

    @cached_property
    def mends(self) -> bool:
        return self.repairing.missing_results or self.repairing.orphan_results

    @cached_property
    def reads_calls(self) -> bool:
        """Whether a reply's calls are kept from the client until the reply is over."""
        return self.can_veto or bool(self.repairing.cut_off_cap)

    @cached_property
    def can_veto(self) -> bool:
        watchers = any(settings.verdict is Action.VETO for settings in self.watching.values())
        rules = self.tools.has_rules and self.mode is not Mode.OFF
        return watchers or rules or bool(self.hooking)

    @cached_property
    def binds_calls(self) -> bool:
        """Whether tool rules are enforced, so that what cannot be checked has to be refused."""
        return self.mode is Mode.ENFORCE and self.tools.has_rules

    @cached_property
    def needs_more_than_steps(self) -> bool:
        """Whether a request can have a finding although no watcher of steps has one."""
        budget = self.settings_of(BUDGET, BudgetSettings)
        asks_again = budget is not None and budget.verdict is Action.ASK
        is_informed = not self.watching.keys().isdisjoint(INFORMED)
        return asks_again or is_informed or self.breakpoints.is_set or bool(self.metered)

    @cached_property
    def metered(self) -> Meters:
        """The limits of the budgets that the ledger measures."""
        budget = self.settings_of(BUDGET, BudgetSettings)
        return limits_of(budget) if budget else {}

    def settings_of(self, watcher: str, kind: type[S]) -> S | None:
        """None if the watcher is off."""
        settings = self.watching.get(watcher)
        return settings if isinstance(settings, kind) else None

    def wraps_up(self, watcher: str) -> bool:
        settings, form = self.watching.get(watcher), self.halt.form
        return form == "wrap_up" or (form == "auto" and settings is not None and settings.wraps_up)
