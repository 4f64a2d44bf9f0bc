"""What a model costs and how much it can read, from the `genai-prices` list and the settings."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from loopwarden.config.settings import LOCAL, PriceSettings, UpstreamSettings
from loopwarden.trajectory.usage import Usage

MILLION = 1_000_000
LONGEST_MODEL_NAME = 200

# The library takes a third of a millisecond for a sum, so its rates are kept for a while. Some
# change with the time of day.
RATES_KEPT_S = 60.0

_BEDROCK_ID = re.compile(r"([a-z-]+\.){1,2}[a-z]")
"""As in `us.anthropic.claude-…`."""
_LOCAL_COPY = re.compile(
    r"(?i)^(ollama|ollama_chat|lm_studio|hf\.co)/|gguf|:(latest\b|[\dex.]+[bm]\b|i?q\d|b?fp?16)"
)
"""As in Ollama's `deepseek-r1:8b` or `:q4_K_M`, which is not the model that its maker sells."""
_GIVEN_AWAY = re.compile(r"/.*:free$")
"""As in OpenRouter's `deepseek/deepseek-r1:free`."""
_FREE = PriceSettings(input=0, output=0)

Rate = Sequence[tuple[int, float]]
"""Dollars for a million tokens, once a request's input is above each size."""


class Service(NamedTuple):
    """How a model was run, where that changes its price. The names are the list's."""

    speed: str = ""
    service_tier: str = ""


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
    def __init__(
        self, overrides: Mapping[str, PriceSettings], fallback: PriceSettings | None = None
    ) -> None:
        self._overrides = overrides
        self._fallback = fallback
        self._tariff = lru_cache(1_024)(self._look_up)

    def of(
        self, model: str, upstream: UpstreamSettings | None = None, speed: str = "", tier: str = ""
    ) -> Tariff | None:
        seller = (upstream.priced_as or upstream.base_url) if upstream else ""
        period = time.monotonic() // RATES_KEPT_S
        service = Service(speed[:LONGEST_MODEL_NAME], tier[:LONGEST_MODEL_NAME])
        return self._tariff(model[:LONGEST_MODEL_NAME], seller, service, period)

    def cost(
        self, model: str, usage: Usage, upstream: UpstreamSettings | None = None, tier: str = ""
    ) -> float | None:
        """The dollars for a reply, or `None` if its model has no price."""
        total = 0.0
        for part in usage.parts or (usage,):
            named = self.of(part.model, upstream, part.speed, tier) if part.model else None
            tariff = named or self.of(model, upstream, part.speed, tier)
            if tariff is None:
                return None
            total += tariff.cost(part)
        return total

    def _look_up(self, model: str, seller: str, service: Service, _period: float) -> Tariff | None:
        """`seller` is a provider's id or a URL. `_period` only makes the cache look again."""
        found = (_listed(name, where, service) for name, where in _listings(model, seller))
        listed = next(filter(None, found), None)
        matching = (one for name, one in self._overrides.items() if fnmatchcase(model, name))
        is_free = seller == LOCAL or _GIVEN_AWAY.search(model)
        own = self._overrides.get(model) or next(matching, _FREE if is_free else None)
        if own is None and listed is None:
            own = self._fallback
        if own is None:
            return listed
        prices = (own.input, own.output, own.cached_input, own.cache_write, own.cache_write_1h)
        return _tariff(prices, listed.window if listed else None)


def load_price_list() -> None:
    """Takes half a second, so it is done once the ports are open, and off the event loop."""
    _listed("gpt", "", Service())


def _listings(model: str, seller: str) -> Iterator[tuple[str, str]]:
    """The names and sellers to look a model up by, best first. No seller means its maker."""
    bare = model.rpartition("/")[2]
    if seller:
        yield from ((model, seller), (bare, seller))
    if _LOCAL_COPY.search(model):
        return
    if _BEDROCK_ID.match(bare):
        yield bare, "aws"
    yield from ((model, ""), (bare, ""))
    if bare != model:
        yield model.removeprefix("openrouter/"), "openrouter"


def _listed(model: str, seller: str, service: Service) -> Tariff | None:
    import genai_prices

    field = "provider_api_url" if "://" in seller else "provider_id"
    where: dict[str, Any] = {field: seller or None}
    variant = {name: value for name, value in service._asdict().items() if value} or None
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, price_context=variant, **where)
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
