"""Checks the budgets that only the ledger can measure: tokens, money, time and a key's day."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopwarden.supervision.runs import Run
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.budget import BudgetSettings, NearlySpent, Spent
from loopwarden.watchers.evidence import Evidence

Meters = Mapping[str, float]
"""Amounts, under names such as `run.tokens`."""

CLOCKS = ("turn.minutes", "run.minutes")

_METERED = ("tokens", "usd", "minutes")
_METERS = [
    *((scope, unit) for scope in ("day", "run", "turn") for unit in _METERED),
    ("day", "rounds"),
    ("day", "tool_calls"),
]


@dataclass(frozen=True, slots=True)
class Unpriced(Evidence):
    def observation(self) -> str:
        return "The model has no known price, so the budget for money cannot count it; see `prices`"


def limits_of(settings: BudgetSettings) -> Meters:
    limits = {f"{scope}.{unit}": settings.limit(scope, unit) for scope, unit in _METERS}
    return {meter: limit for meter, limit in limits.items() if limit}


def readings(run: Run, spend: Spend, day: Spend, now: float) -> Meters:
    turn = spend - run.before_turn
    return {
        "turn.tokens": turn.tokens,
        "turn.usd": turn.usd,
        "turn.minutes": (now - run.turn_started) / 60,
        "run.tokens": spend.tokens,
        "run.usd": spend.usd,
        "run.minutes": (now - run.started) / 60,
        "day.tokens": day.tokens,
        "day.usd": day.usd,
        "day.minutes": day.seconds / 60,
        "day.rounds": day.requests,
        "day.tool_calls": day.tool_calls,
    }


def spent(limits: Meters, used: Meters) -> Meters:
    """The readings that have reached their limits. Ten cents, ten times, must make a dollar."""
    return {meter: used[meter] for meter in limits if round(used[meter], 9) >= limits[meter]}


def overdrawn(limits: Meters, used: Meters, warn_at: float) -> list[Spent]:
    """Each budget that is spent, and then each that nearly is."""
    over = spent(limits, used)
    near = spent({meter: round(limit * warn_at, 9) for meter, limit in limits.items()}, used)
    return [
        *(Spent(*_parts(meter), limits[meter]) for meter in over),
        *(NearlySpent(*_parts(m), limits[m], used[m]) for m in near if m not in over),
    ]


def _parts(meter: str) -> tuple[str, str]:
    scope, _, unit = meter.partition(".")
    return scope, unit
