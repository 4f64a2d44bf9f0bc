"""Keeps a token that is limited to some keys away from every other key's runs.

A route is closed to such a token, unless one of these two opens it:

- Its path begins with `/api/runs/{id}` or `/api/holds/{id}`. `confine` then checks that run before
  the handler is called.
- Its handler is marked `@scoped`, and shows only what `request[SCOPE]` has.
"""

from collections.abc import Callable
from typing import TypeVar

from aiohttp import web

from loopwarden.config.access import TokenSettings
from loopwarden.config.settings import Settings
from loopwarden.console.http import ApiError
from loopwarden.ledger.controls import Missing
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.holds import run_of
from loopwarden.supervision.runs import Run

H = TypeVar("H", bound=Callable[..., object])

_ONE_RUN = "/api/runs/{id}"
_ONE_HOLD = "/api/holds/{id}"


class Scope:
    """The keys whose runs one token may see."""

    def __init__(self, token: TokenSettings, settings: Settings) -> None:
        self.keys = frozenset(token.keys)
        """Empty for a token that is not limited."""
        self._names = {key.sha256: key.name for key in settings.keys} if self.keys else {}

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


async def confine(request: web.Request, ledger: Ledger) -> None:
    """Refuses a request that would reach past its scope. Another key's run seems not to exist."""
    scope, route = request[SCOPE], request.match_info.route
    if not scope.keys or route.resource is None:
        return
    path = route.resource.canonical
    if path.startswith(_ONE_RUN):
        await _require(ledger, scope, request.match_info["id"], "run")
    elif path.startswith(_ONE_HOLD):
        await _require(ledger, scope, run_of(request.match_info["id"]), "hold")
    elif getattr(route.handler, "__func__", route.handler) not in _SCOPED:
        raise ApiError(403, "This token is limited to some keys, and this route is about all.")


async def _require(ledger: Ledger, scope: Scope, run_id: str, kind: str) -> None:
    opened = await ledger.open_run(run_id)
    if opened is None or not scope.has_run(opened.run):
        raise Missing(f"There is no such {kind}.")
