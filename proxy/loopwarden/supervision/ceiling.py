"""The limit that `run --max-usd` sets on all runs together. No policy and no person lifts it."""

from dataclasses import dataclass
from typing import NamedTuple

from loopwarden.supervision.spending import Unpriced
from loopwarden.watchers.evidence import Evidence

CEILING = "max_usd"
"""The name under which its halts appear among the watchers."""


class Ceiling(NamedTuple):
    usd: float
    spent: float
    is_priced: bool
    """Whether the cost of this request will be known."""

    def evidence(self) -> Evidence | None:
        """Why the request may not go on, if it may not."""
        if round(self.spent, 9) >= self.usd:
            return Reached(self.usd)
        return None if self.is_priced else Uncountable()


@dataclass(frozen=True, slots=True)
class Reached(Evidence):
    usd: float

    def observation(self) -> str:
        return f"The command has spent the {dollars(self.usd)} that `--max-usd` allows"


@dataclass(frozen=True, slots=True)
class Uncountable(Unpriced):
    def observation(self) -> str:
        return (
            "The model has no known price, so `--max-usd` cannot count it; "
            "see `prices` and `fallback_price`"
        )


def dollars(usd: float) -> str:
    """Whole cents, and any fraction of one down to a millionth of a dollar."""
    amount = f"${usd:,.6f}"
    return amount[:-4] + amount[-4:].rstrip("0")
