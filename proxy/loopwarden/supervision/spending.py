"""Checks the budgets that only the ledger can measure: tokens, money, time and a key's day."""

from collections.abc import Mapping
from dataclasses import dataclass

from loopwarden.supervision.runs import Run
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.budget import BudgetSettings, NearlySpent, Spent
from loopwarden.watchers.evidence import Evidence

Meters = Mapping[str, float]
"""Amounts, under names such as `run.tokens`."""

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


def overdrawn(limits: Meters, used: Meters, warn_at: float) -> list[Spent]:
    """Each budget that is spent, and then each that nearly is."""
    spent, nearly = [], []
    for meter, limit in limits.items():
        scope, unit = meter.split(".")
        amount = round(used[meter], 9)  # Ten cents, ten times over, must make a dollar.
        if amount >= limit:
            spent.append(Spent(scope, unit, limit))
        elif amount >= limit * warn_at:
            nearly.append(NearlySpent(scope, unit, limit, amount))
    return [*spent, *nearly]
