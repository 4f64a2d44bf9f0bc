"""Finds the run that a route's path is about, by its id or its name, within the token's scope."""

from aiohttp import web

from loopwarden.console.api import listing
from loopwarden.console.http import ApiError
from loopwarden.console.scope import SCOPE, Scope, is_scoped
from loopwarden.gateway.runs.locate import LONGEST_RUN_NAME
from loopwarden.ledger.controls import Conflict, Missing
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.holds import run_of
from loopwarden.trajectory.text import excerpt

MOST_NAMESAKES = 5

_ONE_RUN = "/api/runs/{id}"
_ONE_HOLD = "/api/holds/{id}"


async def confine(request: web.Request, ledger: Ledger) -> None:
    """Refuses a request that would reach past its scope. Another key's run seems not to exist.

    A run's name in the path is replaced by its id, so that handlers see only ids.
    """
    scope, route, match = request[SCOPE], request.match_info.route, request.match_info
    if route.resource is None:
        return
    path = route.resource.canonical
    if path.startswith(_ONE_RUN):
        if not await _has(ledger, scope, match["id"]):
            match["id"] = await _id_by_name(ledger, scope, match["id"])
    elif path.startswith(_ONE_HOLD):
        if scope.keys and not await _has(ledger, scope, run_of(match["id"])):
            raise Missing("There is no such hold.")
    elif scope.keys and not is_scoped(route.handler):
        raise ApiError(403, "This token is limited to some keys, and this route is about all.")


async def _has(ledger: Ledger, scope: Scope, run_id: str) -> bool:
    opened = await ledger.open_run(run_id)
    return opened is not None and scope.has_run(opened.run)


async def _id_by_name(ledger: Ledger, scope: Scope, name: str) -> str:
    await ledger.flush()
    query = listing.RunQuery(name=excerpt(name, LONGEST_RUN_NAME), limit=MOST_NAMESAKES)
    runs, _ = await listing.page(ledger, query, (), scope) if query.name else ([], None)
    if not runs:
        raise Missing("There is no such run.")
    if len(runs) > 1:
        choices = ", ".join(f"{run.id} (key {run.key})" for run in runs)
        raise Conflict(f"Several keys have a run of this name. Give its id: {choices}.")
    return runs[0].id
