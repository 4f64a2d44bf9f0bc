"""Limits on rounds, calls, tokens, money and time.

The watcher counts what the trajectory shows. The rest is known only to the ledger, and is checked
by `supervision.spending` with the same settings and the same evidence.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from loopwarden.trajectory.steps import Step
from loopwarden.watchers.base import Section, Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence

BUDGET = "budget"

_SCOPES = {"turn": "this turn", "run": "this run", "day": "this key today"}
_COUNTED = [(scope, unit) for scope in ("turn", "run") for unit in ("rounds", "tool_calls")]


class Limits(Section, frozen=True):
    rounds: int | None = Field(default=None, ge=1, description="Replies from the model.")
    tool_calls: int | None = Field(
        default=None, ge=1, description="Tool calls in the model's replies."
    )
    tokens: int | None = Field(
        default=None, ge=1, description="Input and output tokens, cached or not."
    )
    usd: float | None = Field(default=None, gt=0, description="Money, in US dollars.")
    minutes: float | None = Field(
        default=None,
        gt=0,
        description="Time by the clock. For a day, the time spent waiting for the model.",
    )


class BudgetSettings(WatcherSettings, Limits, frozen=True):
    """The limits at this level are for one turn."""

    action: Literal["notify", "nudge", "ask", "wrap_up", "halt"] = Field(  # type: ignore[assignment]
        default="wrap_up",
        description="What a spent budget does. `wrap_up` is a halt in which the model sums up.",
    )
    rounds: int | None = Field(
        default=1000, ge=1, description="Replies from the model. The default is only a backstop."
    )
    run: Limits = Field(default_factory=Limits)
    day: Limits = Field(default_factory=Limits)
    warn_at: float = Field(
        default=0.8,
        gt=0,
        le=1,
        description="The share of a limit at which the model is warned, once. 1 turns that off.",
    )
    unpriced: Literal["notify", "halt"] = Field(
        default="notify",
        description="What a `usd` limit does with a model that has no known price. With `halt`, "
        "that model is never asked.",
    )

    def limit(self, scope: str, unit: str) -> float | None:
        limit: float | None = getattr(self if scope == "turn" else getattr(self, scope), unit)
        return limit


@dataclass(frozen=True, slots=True)
class Spent(Evidence):
    scope: str
    unit: str
    limit: float

    def observation(self) -> str:
        return f"{self.subject()} is spent"

    def subject(self) -> str:
        amount = f"{self.limit:,.6f}".rstrip("0").rstrip(".")
        amount = f"${amount}" if self.unit == "usd" else f"{amount} {self.unit.replace('_', ' ')}"
        return f"The budget of {amount} for {_SCOPES[self.scope]}"

    def message(self) -> str:
        return f"{self.sentence()} Finish now with what you have, and say what is left."


@dataclass(frozen=True, slots=True)
class NearlySpent(Spent):
    is_warning = True

    used: float

    def observation(self) -> str:
        return f"{self.subject()} is {self.used / self.limit:.0%} spent"

    def message(self) -> str:
        return f"{self.sentence()} Do what matters most, and be ready to report what is left."


class Budget(Watcher[BudgetSettings]):
    Settings = BudgetSettings
    finds_stalls = False

    def __init__(self, settings: BudgetSettings) -> None:
        super().__init__(settings)
        limits = {meter: settings.limit(*meter) for meter in _COUNTED}
        self._limits = {meter: limit for meter, limit in limits.items() if limit}
        self._used: Counter[tuple[str, str]] = Counter()
        self._told: set[tuple[str, str]] = set()
        self._warned: set[tuple[str, str]] = set()

    def answered(self) -> None:
        self._used["run", "rounds"] += 1

    def begin_turn(self) -> Evidence | None:
        self._reset([meter for meter in self._limits if meter[0] == "turn"])
        return self._news()

    def approved(self) -> None:
        self._reset([meter for meter, limit in self._limits.items() if self._used[meter] >= limit])

    def see(self, step: Step) -> Evidence | None:
        for meter in self._limits:
            self._used[meter] += 1 if meter[1] == "rounds" else len(step.attempts)
        return self._news()

    def spent(self) -> Spent | None:
        return next(self._all_spent(), None)

    def _all_spent(self) -> Iterator[Spent]:
        return (Spent(*m, limit) for m, limit in self._limits.items() if self._used[m] >= limit)

    def _news(self) -> Evidence | None:
        for spent in self._all_spent():
            # A nudge is given once, where any other action has to hold.
            if self.settings.action != "nudge" or (spent.scope, spent.unit) not in self._told:
                self._told.add((spent.scope, spent.unit))
                return spent
        for meter, limit in self._limits.items():
            is_near = round(limit * self.settings.warn_at, 9) <= self._used[meter] < limit
            if is_near and meter not in self._warned:
                self._warned.add(meter)
                return NearlySpent(*meter, limit, self._used[meter])
        return None

    def _reset(self, meters: list[tuple[str, str]]) -> None:
        for meter in meters:
            del self._used[meter]
            self._told.discard(meter)
            self._warned.discard(meter)
