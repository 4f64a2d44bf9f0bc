"""What a model costs and how much it can read, from the `genai-prices` list and the settings."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from loopwarden.config.settings import PriceSettings
from loopwarden.trajectory.usage import Usage

MILLION = 1_000_000
LONGEST_MODEL_NAME = 200

# The library takes a third of a millisecond for a sum, so its rates are kept for a while. Some
# change with the time of day.
RATES_KEPT_S = 60.0

Rate = Sequence[tuple[int, float]]
"""Dollars for a million tokens, once a request's input is above each size."""


@dataclass(frozen=True, slots=True)
class Tariff:
    input: Rate
    output: Rate
    cached: Rate
    cache_written: Rate
    cache_written_1h: Rate
    window: int | None = None

    def cost(self, usage: Usage) -> float:
        fresh = max(0, usage.input - usage.cached - usage.cache_written)
        total = 0.0
        for rate, tokens in (
            (self.input, fresh),
            (self.output, usage.output),
            (self.cached, usage.cached),
            (self.cache_written, usage.cache_written - usage.cache_written_1h),
            (self.cache_written_1h, usage.cache_written_1h),
        ):
            if tokens:
                total += tokens * next(price for size, price in rate if usage.input > size)
        return total / MILLION


class Prices:
    def __init__(self, overrides: Mapping[str, PriceSettings]) -> None:
        self._overrides = overrides
        self._tariff = lru_cache(1_024)(self._look_up)

    def of(self, model: str) -> Tariff | None:
        return self._tariff(model[:LONGEST_MODEL_NAME], time.monotonic() // RATES_KEPT_S)

    def _look_up(self, model: str, _period: float) -> Tariff | None:
        """`_period` only makes the cache look again."""
        listed = _listed(model) or _listed(model.rpartition("/")[2])
        matching = (one for name, one in self._overrides.items() if fnmatchcase(model, name))
        own = self._overrides.get(model) or next(matching, None)
        if own is None:
            return listed
        prices = (own.input, own.output, own.cached_input, own.cache_write, own.cache_write_1h)
        return _tariff(prices, listed.window if listed else None)


def load_price_list() -> None:
    """Takes half a second, so it is done once the ports are open, and off the event loop."""
    _listed("gpt")


def _listed(model: str) -> Tariff | None:
    import genai_prices

    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model)
    except (LookupError, ValueError):
        return None
    names = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    prices = [getattr(found.model_price, f"{name}_mtok", None) for name in names]
    return None if prices[0] is None else _tariff(prices, found.model.context_window)


def _tariff(prices: Sequence[Any], window: int | None) -> Tariff:
    """Cached tokens with no price of their own cost what other input does."""
    fresh, output, cached, written, written_1h = prices
    written = fresh if written is None else written
    return Tariff(
        _rate(fresh),
        _rate(output or 0),
        _rate(fresh if cached is None else cached),
        _rate(written),
        _rate(written if written_1h is None else written_1h),
        window,
    )


def _rate(price: Any) -> Rate:
    tiers = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
    return [*sorted(tiers, reverse=True), (-1, float(getattr(price, "base", price)))]
