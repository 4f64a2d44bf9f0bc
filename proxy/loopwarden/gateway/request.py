"""One supervised request, once its run has been found."""

from dataclasses import dataclass, replace

from aiohttp import web

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, model_of
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.ledger.cache import OpenRun
from loopwarden.supervision import remedies, slots, steering
from loopwarden.supervision.links import Link
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.records import Remedy
from loopwarden.supervision.runs import Position
from loopwarden.trajectory.edits import Anchor, Placement, anchor_of
from loopwarden.trajectory.history import History, Reading
from loopwarden.watchers.base import Action

_SET_THE_PRICE = ("model", "service_tier", "speed")


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    http: web.BaseRequest
    caller: Caller
    dialect: Dialect
    raw: bytes
    body: Json
    """For its settings. Its history may have been dropped, to save memory."""
    streamed: bool
    history: History
    reading: Reading
    opened: OpenRun
    position: Position
    link: Link | None = None
    """What the id that the request goes on from stands for."""
    is_step: bool = True
    """False if the history is only being counted or compacted."""
    compacts: bool = False
    """Whether it asks the provider for nothing but a compaction."""
    follow_up: Json | None = None
    """What goes upstream next, once the provider's own history has moved past the request."""
    text_size: int = 0
    """Its bytes without those of images and files, for an estimate of its tokens."""
    is_handed: bool = False
    """Whether this is the copy for the stronger model, which has that model and its upstream."""

    @property
    def model(self) -> str:
        return model_of(self.body)

    @property
    def at(self) -> int:
        return self.position.at

    @property
    def enforced(self) -> bool:
        return self.caller.policy.mode is Mode.ENFORCE

    @property
    def anchor(self) -> Anchor:
        return anchor_of(self.history.entries[-1], self.position.trimmed)

    def remedy(self, action: Action) -> Remedy | None:
        records = self.opened.records
        return remedies.at(records, self.anchor, action) if records and self.is_step else None

    @property
    def hand_off(self) -> Remedy | None:
        """The hand-off that is to be made for this request, unless it has been given up."""
        remedy = self.remedy(Action.HAND_OFF)
        slot = slots.remedy(self.anchor, Action.HAND_OFF) if remedy else None
        return remedy if slot and slot not in steering.forms(self.opened.records) else None

    @property
    def placement(self) -> Placement:
        return self.caller.upstream.settings.nudge_placement or self.dialect.placement

    @property
    def adds_to_conversation(self) -> bool:
        """Whether the provider adds every try to one history, so that none can be taken back."""
        parent = self.dialect.parent(self.body)
        return bool(parent) and self.dialect.kept_as(self.body, "") == parent

    def without_body(self) -> "Request":
        """A stream can last for minutes, and the request's bytes are most of what it would hold."""
        kept = {name: self.body[name] for name in _SET_THE_PRICE if name in self.body}
        return replace(self, raw=b"", body=kept)
