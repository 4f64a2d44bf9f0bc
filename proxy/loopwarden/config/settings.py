"""What the configuration file can say."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from loopwarden.config.access import NAME_PATTERN, ConsoleSettings, composed
from loopwarden.config.expiry import Expiry
from loopwarden.config.labels import Label, MetricsSettings
from loopwarden.config.memory import DEFAULT_MB, LEAST_MB, Shares, shares_of
from loopwarden.config.urls import check_url
from loopwarden.config.webhooks import WebhookSettings
from loopwarden.dialects.routes import DEFAULT_ROUTES
from loopwarden.supervision.facts import Facts
from loopwarden.supervision.policy import Policy
from loopwarden.trajectory.edits import Placement
from loopwarden.watchers.base import Section

DEFAULT = "default"
UNKNOWN = "unknown"
"""The name of every key that is not listed."""
LOCAL = "local"
"""In `priced_as`, a server whose models cost nothing."""


def check_seller(name: str) -> str:
    from genai_prices.data import providers  # It is slow to load, and seldom needed this early.

    known = sorted([LOCAL, *(provider.id for provider in providers)])
    if name not in known:
        raise ValueError(f"must be one of {', '.join(known)}")
    return name


def check_base_url(url: str) -> str:
    parts = urlsplit(check_url(url.strip()))
    if parts.username or parts.password or parts.fragment:
        raise ValueError("must hold no password and no #fragment; use api_key_env for a key")
    return url.strip()


def _in_home(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("must be a path; write one with backslashes in single quotes")
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("begins with the home of an unknown user; your own is `~/`") from None


def spelt_as_in(known: Collection[str], name: str) -> str:
    """`name` with its accents saved as they are in `known`, if it is there."""
    alike = (one for one in known if composed(str(one)) == composed(name))
    return name if name in known else next(alike, name)


Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN), AfterValidator(composed)]


class UpstreamSettings(Section, frozen=True):
    base_url: Annotated[str, AfterValidator(check_base_url)] = Field(
        description="As an SDK spells it: `/v1/chat/completions` goes to `URL/chat/completions`."
    )
    api_key_env: str | None = Field(
        default=None,
        description="The variable that holds this upstream's own key. With it, the upstream serves "
        "listed keys only. Without it, the client's key is passed on.",
    )
    api_key_header: Literal["authorization", "x-api-key", "api-key"] | None = Field(
        default=None,
        description="The header that carries the upstream's own key; `authorization` sends it as a "
        "Bearer token. By default it follows the client.",
    )
    routes: tuple[str, ...] = Field(
        default=DEFAULT_ROUTES,
        description="What an upstream with its own key serves, as patterns for `METHOD /path` "
        "without the `/v1`.",
    )
    nudge_placement: Placement | None = Field(
        default=None,
        description="Where a nudge goes: in the last tool `result`, or in a `user` or `developer` "
        "message after it. Each dialect has its own default.",
    )
    allowed_tools: bool | None = Field(
        default=None,
        description="Whether a tool is withheld through `tool_choice`, which keeps the prompt's "
        "cache, and not by removing it. By default it is in Responses, and at OpenAI and Azure.",
    )
    proxy: Annotated[str, AfterValidator(check_url)] | None = Field(
        default=None, description="An outbound HTTP proxy. `HTTPS_PROXY` is not read.", repr=False
    )
    ca_bundle: Annotated[Path, AfterValidator(_in_home)] | None = Field(
        default=None,
        description="PEM certificates to trust in place of the system's, relative to this file.",
    )
    connect_timeout_s: float = Field(default=10, gt=0, description="The time allowed to connect.")
    read_timeout_s: float = Field(
        default=900, gt=0, description="The longest silence allowed. A reply has no total limit."
    )
    priced_as: Annotated[str, AfterValidator(check_seller)] | None = Field(
        default=None,
        description="Whose prices apply: a provider in the price list, such as `aws`, or `local` "
        "for models that cost nothing. By default, `base_url` and the model's name decide.",
    )
    trust_cost: bool | None = Field(
        default=None,
        description="Whether to count the cost that a reply states, as OpenRouter's and LiteLLM's "
        "do. By default, only OpenRouter's own address is trusted.",
    )

    @property
    def states_cost(self) -> bool:
        if self.trust_cost is None:
            return self.base_url.startswith("https://openrouter.ai/")
        return self.trust_cost

    def own_key(self) -> str:
        """Read the upstream's own key, which is empty if it has none."""
        return os.environ.get(self.api_key_env or "", "").strip()


class KeySettings(Section, frozen=True):
    name: Name = Field(description="Stands for the key in metrics, logs and the ledger.")
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)] = Field(
        description="The key's SHA-256 digest in hex. `loopwarden keys add` writes it."
    )
    policy: str = Field(default=DEFAULT, description="The key's policy.")
    policy_by_label: dict[Label, str] = Field(
        default_factory=dict,
        description="Lets a request [choose its policy](teams.md#one-key-for-many-teams), as in "
        "`{team=search: strict}`. The first of these labels that it has wins over `policy`.",
    )
    upstream: str = Field(default=DEFAULT, description="The key's upstream.")
    revoked: bool = Field(
        default=False, description="The key is refused, whatever `unknown_keys` says."
    )
    expires: Expiry | None = Field(
        default=None,
        description="From this date or time on, the key is refused as a revoked one is. A date "
        "stands for its start, and a time without a zone is in UTC.",
    )

    @property
    def policies(self) -> tuple[str, ...]:
        """The names of all that its requests may come under."""
        return tuple(dict.fromkeys((self.policy, *self.policy_by_label.values())))

    def policy_for(self, labels: dict[str, str]) -> str:
        chosen = filter(Facts(labels=labels).has_label, self.policy_by_label)
        return self.policy_by_label.get(next(chosen, ""), self.policy)

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and now >= self.expires.timestamp()


class LedgerSettings(Section, frozen=True):
    keep_days: float = Field(
        default=30, gt=0, description="How long a run is kept after its last request."
    )
    max_mb: float = Field(
        default=1024, gt=0, description="Past this size, a SQLite ledger drops its oldest runs."
    )


class TranscriptSettings(Section, frozen=True):
    """One word is short for `{keep: word}`."""

    keep: Literal["none", "excerpts", "all"] = Field(
        default="excerpts", description="How much text is kept for people to read."
    )
    days: float = Field(default=7, gt=0, description="How long transcripts are kept.")

    @model_validator(mode="before")
    @classmethod
    def _accept_one_word(cls, value: Any) -> Any:
        return {"keep": value} if isinstance(value, str) else value

    @property
    def limit(self) -> int:
        """The characters kept of each message, argument list and result."""
        return {"none": 0, "excerpts": 400, "all": 1 << 20}[self.keep]


class PriceSettings(Section, frozen=True):
    input: float = Field(ge=0, description="US dollars for a million input tokens.")
    output: float = Field(ge=0, description="US dollars for a million output tokens.")
    cached_input: float | None = Field(
        default=None,
        ge=0,
        description="The price of input that is read from a cache. By default, `input`.",
    )
    cache_write: float | None = Field(
        default=None,
        ge=0,
        description="The price of input that is written to a cache. By default, `input`.",
    )
    cache_write_1h: float | None = Field(
        default=None,
        ge=0,
        description="The price of input that is cached for an hour. By default, `cache_write`.",
    )


class Settings(Section, frozen=True):
    upstreams: dict[str, UpstreamSettings] = Field(default_factory=dict)
    policies: dict[str, Policy] = Field(default_factory=dict)
    keys: tuple[KeySettings, ...] = ()
    unknown_keys: Literal["pass", "reject"] = Field(
        default="pass",
        description="Whether a key that is not listed gets the default policy and upstream.",
    )
    prices: dict[str, PriceSettings] = Field(
        default_factory=dict,
        description="By a model's name or a pattern for it. They override the built-in list.",
    )
    fallback_price: PriceSettings | None = Field(
        default=None, description="For a model that neither `prices` nor the built-in list has."
    )
    console: ConsoleSettings = Field(default_factory=ConsoleSettings)
    webhooks: tuple[WebhookSettings, ...] = ()
    metrics: MetricsSettings = Field(default_factory=MetricsSettings)
    ledger: LedgerSettings = Field(default_factory=LedgerSettings)
    transcripts: TranscriptSettings = Field(default_factory=TranscriptSettings)
    memory_mb: float = Field(
        default=DEFAULT_MB,
        ge=LEAST_MB,
        le=1 << 30,
        description="About the most memory that the process keeps. The cache of runs and the "
        "[limits on bodies](limits.md#memory) are shares of it.",
    )

    @property
    def shares(self) -> Shares:
        return shares_of(self.memory_mb)

    def key_name(self, digest: str, former_name: str) -> str:
        """The name that a key has now. One that is no longer listed keeps its former name."""
        return next((key.name for key in self.keys if key.sha256 == digest), former_name)

    def policy_name(self, key_name: str, chosen: str = "") -> str:
        """A key's policy. One that a run has `chosen` by a label stands while the key offers it."""
        key = next((key for key in self.keys if key.name == key_name), None)
        if key is None:
            return DEFAULT
        return chosen if chosen in key.policies else key.policy

    def policy_of(self, key_name: str, chosen: str = "") -> Policy:
        return self.policies[self.policy_name(key_name, chosen)]
