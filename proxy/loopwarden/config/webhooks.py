"""Where to tell people of holds, halts and notifications."""

import os
from base64 import b64decode
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from loopwarden.config.access import KeyNames
from loopwarden.config.problems import Problem
from loopwarden.config.urls import check_url
from loopwarden.watchers.base import Section

Event = Literal["hold", "halt", "notify"]

ENCODED = "whsec_"
"""Standard Webhooks marks a secret in base64 with this."""


class WebhookSettings(Section, frozen=True):
    url: Annotated[str, AfterValidator(check_url)] | None = Field(
        default=None, description="Where to post. Give this or `url_env`.", repr=False
    )
    url_env: str | None = Field(
        default=None, description="The variable that holds the URL, for one that is a secret."
    )
    secret_env: str | None = Field(
        default=None,
        description="The variable that holds the signing secret. Without it, nothing is signed.",
    )
    events: tuple[Event, ...] = Field(
        default=("hold", "halt", "notify"), description="What is posted."
    )
    keys: KeyNames = Field(
        default=(),
        description="Only the events of the keys with these names are posted. `unknown` stands for "
        "keys that are not listed. Without this, all are.",
    )
    modes: tuple[Literal["enforce", "shadow"], ...] = Field(
        default=("enforce",),
        min_length=1,
        description="`enforce` posts what was done, and `shadow` what would have been.",
    )
    format: Literal["json", "slack"] = Field(
        default="json", description="`slack` suits Slack's incoming webhooks."
    )

    @model_validator(mode="after")
    def _check(self) -> "WebhookSettings":
        if bool(self.url) == bool(self.url_env):
            raise ValueError("needs either `url` or `url_env`")
        return self

    def wants(self, event: Event, key: str, mode: str) -> bool:
        return event in self.events and mode in self.modes and (not self.keys or key in self.keys)

    def address(self) -> str:
        return self.url or check_url(_variable(self.url_env or ""))

    def secret(self) -> bytes | None:
        if self.secret_env is None:
            return None
        text = _variable(self.secret_env)
        if not text.startswith(ENCODED):
            return os.fsencode(text)
        try:
            digits = text.removeprefix(ENCODED).rstrip("=")  # The libraries need no padding.
            secret = b64decode(digits + "=" * (-len(digits) % 4), validate=True)
        except ValueError:
            secret = b""
        if not secret:
            raise ValueError(f"must hold base64 after `{ENCODED}`")
        return secret

    def missing_here(self, index: int) -> Iterator[Problem]:
        for setting, read in (("url_env", self.address), ("secret_env", self.secret)):
            try:
                read()
            except ValueError as error:
                yield Problem(("webhooks", index, setting), f"names a variable that {error}")


def _variable(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise ValueError("is not set")
