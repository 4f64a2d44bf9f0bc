"""An intervention, for whoever has to tell people of it."""

from dataclasses import dataclass

from loopwarden.gateway.request import Request
from loopwarden.supervision import slots
from loopwarden.supervision.facts import Facts
from loopwarden.supervision.records import HoldKind, Intervention
from loopwarden.trajectory.transcript import ShownCall
from loopwarden.watchers.base import Action


@dataclass(frozen=True, slots=True)
class Notice:
    action: Action
    key: str
    run: str
    step: int
    watcher: str
    reason: str
    hold: str | None
    shadow: bool
    name: str
    facts: Facts
    calls: tuple[ShownCall, ...]
    """Those that wait for approval."""


def notice_of(request: Request, one: Intervention, hold_id: str | None, keeps_text: bool) -> Notice:
    run = request.opened.run
    hold = slots.hold(hold_id).read(request.opened.records) if hold_id else None
    calls = hold.shown if hold and hold.kind is HoldKind.TOOL else ()
    return Notice(
        action=one.action,
        key=request.caller.name,
        run=run.id,
        step=one.step,
        watcher=one.watcher,
        reason=one.reason,
        hold=hold_id,
        shadow=one.shadow,
        name=run.name,
        facts=run.facts,
        calls=calls if keeps_text else tuple(ShownCall(call.tool) for call in calls),
    )
