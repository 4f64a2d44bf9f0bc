"""What a model's replies have used."""

from operator import add, sub

from msgspec import Struct
from msgspec.structs import astuple

BYTES_PER_TOKEN = 4
"""For an estimate, where an upstream reports no usage."""

_ROUNDING = 1e-6
"""Sums that are added in another order may differ by this much."""


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tokens as an upstream reports them. `input` includes those read from or put in its cache."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    cache_written_1h: int = 0
    """Those of `cache_written` that are kept for an hour, at a higher price."""
    context: int = 0
    """The tokens in the model's window afterwards, where that is not `input` plus `output`."""
    speed: str = ""
    """The speed that was billed, if the upstream names one."""
    model: str = ""
    """The model that used them, if the upstream names one."""
    parts: tuple["Usage", ...] = ()
    """If the counts are sums, each time that a model was run. Each is priced by itself."""

    @property
    def tokens(self) -> int:
        return self.input + self.output


class Spend(Struct, frozen=True, omit_defaults=True, gc=False):
    """Sums, which any number of replicas can add to."""

    requests: int = 0
    tool_calls: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    usd: float = 0.0
    seconds: float = 0.0
    """Spent waiting for the model."""
    unpriced: int = 0
    """Requests to a model with no known price, of which `usd` says nothing."""
    estimated: int = 0
    """Requests whose upstream reported no usage."""
    review_tokens: int = 0
    review_usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Spend") -> "Spend":
        if self is NOTHING or other is NOTHING:
            return other if self is NOTHING else self
        return Spend(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Spend") -> "Spend":
        return self if other is NOTHING else Spend(*map(sub, astuple(self), astuple(other)))

    def at_least(self, other: "Spend") -> "Spend":
        return other if self is NOTHING else Spend(*map(max, astuple(self), astuple(other)))

    def falls_short_of(self, other: "Spend") -> bool:
        shortfall: float = max(map(sub, astuple(other), astuple(self)))
        return shortfall > _ROUNDING


NOTHING = Spend()
