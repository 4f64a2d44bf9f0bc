"""Keeps a token that is limited to some keys away from every other key's runs.

A route is closed to such a token, unless one of these two opens it:

- Its path begins with `/api/runs/{id}` or `/api/holds/{id}`. `addressing.confine` then checks that
  run before the handler is called.
- Its handler is marked `@scoped`, and shows only what `request[SCOPE]` has.
"""

from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

from loopwarden.config.access import TokenSettings
from loopwarden.config.settings import Settings
from loopwarden.supervision.runs import Run

H = TypeVar("H", bound=Callable[..., object])


class Scope:
    """The keys whose runs one token may see."""

    def __init__(self, token: TokenSettings, settings: Settings) -> None:
        self.keys = frozenset(token.keys)
        """Empty for a token that is not limited."""
        self._names = {key.sha256: key.name for key in settings.keys} if self.keys else {}

    @property
    def owners(self) -> list[str]:
        """The digests of those of `keys` that are listed."""
        return [digest for digest, name in self._names.items() if name in self.keys]

    def has_key(self, name: str) -> bool:
        return not self.keys or name in self.keys

    def has_run(self, run: Run) -> bool:
        return self.has_owner(run.owner, run.key)

    def has_owner(self, digest: str, former_name: str) -> bool:
        """A key that has been renamed, or listed since, takes its runs along."""
        return self.has_key(self._names.get(digest, former_name))


SCOPE = web.RequestKey("scope", Scope)

_SCOPED: set[object] = set()


def scoped(handler: H) -> H:
    """Opens a route to limited tokens. Its handler must show only what `request[SCOPE]` has."""
    _SCOPED.add(handler)
    return handler


def is_scoped(handler: object) -> bool:
    return getattr(handler, "__func__", handler) in _SCOPED
