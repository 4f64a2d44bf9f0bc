"""Who may use the operators' port, and under which names it is reached."""

import re
import unicodedata
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from loopwarden.config.urls import check_url
from loopwarden.watchers.base import Section

NAME_PATTERN = r"^\w[\w .@:/+-]{0,79}$"
"""For the name of a token or of a key."""
ADMIN = "admin"
"""The name of the token in `LOOPWARDEN_ADMIN_TOKEN`."""


def composed(name: str) -> str:
    """Normalise a name, since an accent can be saved in two ways that look alike."""
    return unicodedata.normalize("NFC", name)


def _refuse_none(keys: Any) -> Any:
    if not keys:
        raise ValueError("must name a key; for all of them, leave `keys` out")
    return keys


KeyNames = Annotated[
    tuple[Annotated[str, AfterValidator(composed)], ...], BeforeValidator(_refuse_none)
]
"""A limit to some keys. An empty one is refused, since it could mean none or all."""


def _check_digest(digest: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", digest):
        raise ValueError("must be the token's SHA-256 digest, in 64 hex digits")
    return digest.lower()


def _check_host(host: str) -> str:
    if not re.fullmatch(r"[\w.*-]+|[0-9a-fA-F]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*", host):
        raise ValueError("must be a host name or an address, with no scheme and no port")
    return host.lower()


def _check_public_url(url: str) -> str:
    parts = urlsplit(check_url(url))
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("must hold no password, no ?query and no #fragment")
    return url.rstrip("/")


CHALLENGE = 'Bearer realm="loopwarden"'
"""The operators' port turns a request away with this, and the agents' port never does."""


class TokenSettings(Section, frozen=True):
    name: Annotated[str, StringConstraints(pattern=NAME_PATTERN)] = Field(
        description="Recorded with each decision that the token makes."
    )
    sha256: Annotated[str, AfterValidator(_check_digest)] = Field(
        description="The token's SHA-256 digest in hex."
    )
    read_only: bool = Field(
        default=False, description="Whether the token may only look, and change nothing."
    )
    keys: KeyNames = Field(
        default=(),
        description="It reaches only the runs of the keys with these names. `unknown` stands for "
        "keys that are not listed. Without this, it reaches all.",
    )


class ConsoleSettings(Section, frozen=True):
    url: Annotated[str, AfterValidator(_check_public_url)] | None = Field(
        default=None,
        description="Where people reach the console, for links. Its host is allowed, and with "
        "`https` the sign-in cookie is sent over TLS only.",
    )
    hosts: tuple[Annotated[str, AfterValidator(_check_host)], ...] = Field(
        default=(),
        description="Names that the `Host` header may hold, besides loopback. `*` is a wildcard.",
    )
    tokens: tuple[TokenSettings, ...] = ()
    metrics: Literal["open", "token"] | None = Field(
        default=None,
        description="Whether `/metrics` is `open`, as by default, or needs a `token` that is not "
        "limited to some keys. It must be set once a token is limited.",
    )
    session_hours: float = Field(
        default=12, gt=0, le=24 * 365, description="How long a sign-in lasts."
    )

    @field_validator("tokens")
    @classmethod
    def _check_distinct(cls, tokens: tuple[TokenSettings, ...]) -> tuple[TokenSettings, ...]:
        if any(token.name == ADMIN for token in tokens):
            raise ValueError(f"the name `{ADMIN}` stands for LOOPWARDEN_ADMIN_TOKEN")
        for field in ("name", "sha256"):
            if len({getattr(token, field) for token in tokens}) < len(tokens):
                raise ValueError(f"two tokens have the same `{field}`")
        return tokens

    @model_validator(mode="after")
    def _check_metrics(self) -> "ConsoleSettings":
        if self.metrics is None and any(token.keys for token in self.tokens):
            raise ValueError(
                "a token is limited to some keys, but `/metrics` shows every key's name and spend "
                "to anyone. Add `metrics: token` and give Prometheus a token, or `metrics: open`"
            )
        return self
