"""One supervised request, and what is known of it so far."""

from dataclasses import dataclass, field

from aiohttp import web

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, dump, model_of, parse_exactly
from loopwarden.dialects.editing import Placed, apply_edits
from loopwarden.dialects.metering import text_size
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.ledger.tracking import Position
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import PERSON, Link
from loopwarden.supervision.runs import Group
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.edits import Anchor, Placement, Veto, anchor_of
from loopwarden.trajectory.history import History, Reading
from loopwarden.trajectory.messages import SYNTHETIC_BYTES
from loopwarden.trajectory.prompts import Author
from loopwarden.watchers.base import Action
from loopwarden.watchers.table import finds_stalls


@dataclass(slots=True, repr=False)
class Exchange:
    request: web.BaseRequest
    caller: Caller
    dialect: Dialect
    raw: bytes
    body: Json
    """For its settings. Its history may have been dropped, to save memory."""
    history: History
    reading: Reading
    position: Position
    link: Link | None = None
    """What the id that the request goes on from stands for."""
    is_step: bool = True
    """False if the history is only being counted or compacted."""
    compacts: bool = False
    """Whether it asks the provider for nothing but a compaction."""
    supervisor: Supervisor = field(init=False)
    prepared: bytes = b""
    """What goes upstream first, unless a hold changes it."""
    _text_size: int | None = None
    edits: list[Placed] = field(default_factory=list)
    finding: Finding | None = None
    action: Action = Action.FORWARD
    """What is done. In shadow mode, or with the store down, that is less than the finding asks."""
    follow_up: Json | None = None
    """What goes upstream next, once the provider's own history has moved past the request."""
    spent: Json = field(default_factory=dict)
    """The usage of the replies that the client has not been given."""

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def model(self) -> str:
        return model_of(self.body)

    @property
    def at(self) -> int:
        return self.position.at

    @property
    def policy(self) -> Policy:
        """The key's policy, with what a person has changed for this run."""
        return self.supervisor.policy

    @property
    def is_bound_by_tool_rules(self) -> bool:
        return self.enforced and self.policy.tools.has_rules

    @property
    def acts_through_text(self) -> bool:
        return not self.history.native and self.history.entries[-1].author is Author.TOOL

    @property
    def vetoes(self) -> int:
        """How many replies to this request have been vetoed, on any try of it."""
        vetoes = (edit for edit, _ in self.edits if isinstance(edit, Veto) and edit.exchange)
        return sum(veto.anchor == self.anchor for veto in vetoes)

    @property
    def adds_to_conversation(self) -> bool:
        """Whether the provider adds every try to one history, so that none can be taken back."""
        parent = self.dialect.parent(self.body)
        return bool(parent) and self.dialect.kept_as(self.body, "") == parent

    def shadows(self, finding: Finding) -> bool:
        """Whether a finding is only recorded. A person's own command always binds."""
        if self.position.opened.run.group is Group.CONTROL and finds_stalls(finding.watcher):
            return True
        return not self.enforced and finding.watcher != PERSON

    @property
    def enforced(self) -> bool:
        return self.caller.policy.mode is Mode.ENFORCE

    @property
    def anchor(self) -> Anchor:
        return anchor_of(self.history.entries[-1], self.position.trimmed)

    @property
    def placement(self) -> Placement:
        return self.caller.upstream.settings.nudge_placement or self.dialect.placement

    @property
    def text_size(self) -> int:
        """The request's bytes, for an estimate of its tokens."""
        return text_size(self.raw) if self._text_size is None else self._text_size

    def release_body(self) -> None:
        """A stream can last for minutes, and the request's bytes are most of what it would hold."""
        self._text_size, self.raw, self.prepared = self.text_size, b"", b""
        self.body = {"model": self.model, "stream": self.streamed}

    def headers(self) -> dict[str, str]:
        if self.caller.policy.mode is Mode.OFF:
            return {}
        headers = {
            "x-loopwarden-run": self.position.opened.run.id,
            "x-loopwarden-action": self.action.value,
        }
        if self.finding:
            headers["x-loopwarden-watcher"] = self.finding.watcher
            if self.finding.shadow:
                headers["x-loopwarden-shadow"] = self.finding.action.value
        return headers

    def outgoing(self) -> bytes:
        """What goes upstream: the client's own bytes, unless something has to change."""
        link = self.link
        is_edited = self.edits or self.follow_up or (link and (link.withheld or link.parent))
        if not (is_edited or self._hides_tools or self._may_hold_our_ids):
            return self.raw
        body = self.outgoing_body()
        return dump(body) if is_edited or body != parse_exactly(self.raw) else self.raw

    def outgoing_body(self) -> Json:
        if self.follow_up:
            return self.follow_up
        dialect, link, body = self.dialect, self.link, parse_exactly(self.raw)
        if self.edits:
            body = apply_edits(dialect, body, self.edits)
        if self._may_hold_our_ids and isinstance(body.get(dialect.history_field), list):
            body[dialect.history_field] = dialect.scrub(dialect.items(body))
        if link and link.withheld:
            body = dialect.resumed(body, parse_exactly(link.withheld))
        elif link and link.parent:
            body = dialect.chained(body, link.parent, dialect.items(body))
        if self._hides_tools:
            body = dialect.without_tools(body, self.caller.policy.tools.always_refuses)
        return body

    @property
    def _hides_tools(self) -> bool:
        return self.enforced and self.caller.policy.tools.hide_denied

    @property
    def _may_hold_our_ids(self) -> bool:
        return self.history.has_our_ids and SYNTHETIC_BYTES in self.raw
