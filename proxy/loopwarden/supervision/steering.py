"""What people have told a run, read from its records."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from loopwarden.supervision import slots
from loopwarden.supervision.records import (
    PERSON,
    Adjustment,
    Applied,
    Command,
    Decision,
    Hold,
    HoldKind,
    Order,
    Outcome,
    Preview,
    Review,
    Stop,
)
from loopwarden.supervision.slots import R, Records, Slot
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.edits import Edit, Form, Revision, Rewrite, revised
from loopwarden.watchers.evidence import Stated

EVERYTHING = "*"


class Approval(NamedTuple):
    """From entry `at` on, a watcher counts afresh."""

    at: int
    watcher: str
    adjusted: bool = False
    """Its settings were changed there, and nothing was approved."""
    remedy: Finding | None = None
    """The one that a person has chosen there."""


def each(records: Records, kind: type[R]) -> Iterator[R]:
    return (record for record in records.values() if isinstance(record, kind))


def _in_order(records: Iterable[R]) -> list[R]:
    return sorted(records, key=lambda one: (getattr(one, "number", 0), getattr(one, "time", 0)))


def by_time(records: Records, kind: type[R]) -> list[R]:
    """The oldest first. Commands and adjustments go by their numbers, whatever the clocks say."""
    return _in_order(each(records, kind))


def last_number(records: Records) -> int:
    """The number of the run's latest command."""
    return max((command.number for command in each(records, Command)), default=0)


def decision_on(records: Records, hold: Hold) -> Decision | None:
    return slots.decision(hold.id).read(records)


def undecided(records: Records) -> list[Hold]:
    return [hold for hold in each(records, Hold) if decision_on(records, hold) is None]


def applied(records: Records, command: Command) -> Applied | None:
    return slots.applied(command.id).read(records)


def pending(records: Records) -> list[Command]:
    return [one for one in by_time(records, Command) if applied(records, one) is None]


def carried_out(records: Records, order: Order) -> Iterator[tuple[Command, int]]:
    """Each such command that has taken effect, and where."""
    for command in each(records, Command):
        done = applied(records, command)
        if command.order is order and done and done.sent:
            yield command, done.at


def last_resumption(records: Records) -> Command | None:
    resumed = _in_order(command for command, _ in carried_out(records, Order.RESUME))
    return resumed[-1] if resumed else None


def _is_lifted(resumption: Command | None, number: int, time: float) -> bool:
    """Whether a resumption came later than something that followed the command `number`."""
    if resumption is None:
        return False
    if resumption.number or number:
        return resumption.number > number
    return resumption.time >= time


def standing_stop(records: Records, turn_began: int) -> Stop | None:
    """A stop holds until a person speaks in the conversation, or resumes the run."""
    resumption = last_resumption(records)
    for stop in _in_order((*each(records, Stop), *_decided_stops(records))):
        if stop.at >= turn_began and not _is_lifted(resumption, stop.after, stop.time):
            return stop
    return None


def _decided_stops(records: Records) -> Iterator[Stop]:
    """They stand even if the client had left. A proposed call is first refused, by its request."""
    for hold in each(records, Hold):
        decision = decision_on(records, hold)
        is_stop = decision and decision.outcome is Outcome.STOP
        if decision and is_stop and hold.waits and hold.kind is not HoldKind.TOOL:
            yield Stop(
                hold.at, decision.time, hold.watcher, why_stopped(hold, decision), hold.after
            )


def why_stopped(hold: Hold, decision: Decision) -> str:
    ending = f"{decision.by} chose to stop" if decision.by else why_unanswered(decision)
    words = f": {decision.message.rstrip('.')}" if decision.message else ""
    return f"{hold.observation}, and {ending}{words}"


def why_unanswered(timeout: Decision) -> str:
    if timeout.obstacle:
        return f"nobody could be asked, because {timeout.obstacle}"
    return "nobody answered in time"


def holds_at(records: Records, at: int) -> list[Hold]:
    """Those that a request with this many entries waits at, or has waited at."""
    return _in_order(hold for hold in each(records, Hold) if hold.at == at and hold.waits)


def pause_since(records: Records, since: int) -> Command | None:
    """A pause lasts for its step, so that a framework's own prompt does not get around it."""
    resumption = last_resumption(records)
    for pause, where in carried_out(records, Order.PAUSE):
        if where >= since and not _is_lifted(resumption, pause.number, pause.time):
            return pause
    return None


def is_resumed_at(records: Records, at: int) -> bool:
    return at in resumptions(records)


def resumptions(records: Records) -> list[int]:
    """Resuming a run that had not halted takes back a pause or a stop, and approves nothing."""
    return [at for command, at in carried_out(records, Order.RESUME) if command.between_turns]


def approvals(records: Records, request_at: int | None = None) -> list[Approval]:
    """Where each watcher counts afresh. A resumption that is pending applies at `request_at`.

    Adjustments come first: what is approved at the same point is not asked about again.
    """
    found = [
        Approval(change.at, watcher, adjusted=True)
        for change in each(records, Adjustment)
        for watcher in change.watchers
    ]
    found += [Approval(at, EVERYTHING) for at in resumptions(records)]
    if request_at is not None:
        waiting = (one for one in pending(records) if one.order is Order.RESUME)
        found += [Approval(request_at, EVERYTHING) for one in waiting if one.between_turns]
    found += [Approval(one.at, one.halt_by) for one in each(records, Review) if one.overrules]
    for hold in each(records, Hold):
        decision = decision_on(records, hold)
        if hold.waits and decision and decision.outcome not in (Outcome.STOP, Outcome.CLOSED):
            found.append(Approval(hold.at, hold.watcher, remedy=chosen_remedy(hold, decision)))
    return found


def chosen_remedy(hold: Hold, decision: Decision) -> Finding | None:
    action = decision.outcome.remedy
    return Finding(PERSON, action, Stated(hold.observation)) if action else None


def revisions(records: Records) -> list[Revision]:
    """Those of one edit are in order."""
    return sorted(each(records, Revision), key=lambda one: (one.number, one.anchor.step, one.edit))


def forms(records: Records) -> dict[str, Form]:
    """The present form of each edit that has been revised, by its slot."""
    return {one.edit: one.form for one in revisions(records)}


def standing_edits(records: Records, forms: Mapping[str, Form]) -> dict[str, Edit]:
    """The edits in these forms. They are in the order of their slots, on every replica."""
    edits = {}
    for slot in sorted(records):
        record = records[slot]
        if isinstance(record, Edit) and (edit := revised(record, forms.get(slot, Form.KEPT))):
            edits[slot] = edit
    return edits


def rewrites(records: Records, hold: Hold) -> list[Rewrite]:
    """A person's edits of the results that a hold shows, in order."""
    ordered = {slot: records[slot] for slot in sorted(records)}
    return [edit for edit in each(ordered, Rewrite) if edit.anchor == hold.anchor]


def preview_slot(records: Records, hold: Hold, *, again: bool = False) -> Slot[Preview]:
    """The latest try's or, with `again`, the next's. An edit makes the preview before it stale."""
    edits, retries = len(rewrites(records, hold)), 0
    while slots.preview_asked(slots.preview(hold.id, edits, retries + 1)) in records:
        retries += 1
    return slots.preview(hold.id, edits, retries + again)
