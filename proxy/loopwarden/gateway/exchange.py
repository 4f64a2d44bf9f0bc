"""One supervised request, and what is known of it so far."""

from dataclasses import dataclass, field

from aiohttp import web

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json
from loopwarden.dialects.editing import Placed
from loopwarden.gateway.callers import Caller
from loopwarden.ledger.tracking import Position
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.history import History
from loopwarden.watchers.base import Action


@dataclass(slots=True, repr=False)
class Exchange:
    request: web.BaseRequest
    caller: Caller
    dialect: Dialect
    raw: bytes
    body: Json
    history: History
    position: Position
    edits: list[Placed] = field(default_factory=list)
    finding: Finding | None = None
    action: Action = Action.FORWARD
    """What is done. In shadow mode, or with the store down, that is less than the finding asks."""

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def enforced(self) -> bool:
        return self.caller.policy.mode is Mode.ENFORCE

    def headers(self) -> dict[str, str]:
        if self.caller.policy.mode is Mode.OFF:
            return {}
        headers = {
            "x-loopwarden-run": self.position.opened.run.id,
            "x-loopwarden-action": self.action.value,
        }
        if self.finding:
            headers["x-loopwarden-watcher"] = self.finding.watcher
            if not self.enforced:
                headers["x-loopwarden-shadow"] = self.finding.action.value
        return headers
