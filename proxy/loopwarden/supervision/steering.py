"""What people have told a run, read from its records."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from loopwarden.supervision.records import (
    Adjustment,
    Applied,
    Command,
    Decision,
    Hold,
    Order,
    Outcome,
    Record,
    Stop,
)
from loopwarden.trajectory.edits import Rewrite

R = TypeVar("R", bound=Record)
Records = Mapping[str, Record]

EVERYTHING = "*"


class Approval(NamedTuple):
    """From entry `at` on, a watcher counts afresh."""

    at: int
    watcher: str
    adjusted: bool = False
    """Its settings were changed there, and nothing was approved."""


def each(records: Records, kind: type[R]) -> Iterator[R]:
    return (record for record in records.values() if isinstance(record, kind))


def in_order(records: Iterable[R]) -> list[R]:
    return sorted(records, key=lambda record: getattr(record, "time", 0))


def decision_on(records: Records, hold: Hold) -> Decision | None:
    decision = records.get(f"decision:{hold.id}")
    return decision if isinstance(decision, Decision) else None


def undecided(records: Records) -> list[Hold]:
    return [hold for hold in each(records, Hold) if decision_on(records, hold) is None]


def applied(records: Records, command: Command) -> Applied | None:
    found = records.get(f"applied:{command.id}")
    return found if isinstance(found, Applied) else None


def pending(records: Records) -> list[Command]:
    return [one for one in in_order(each(records, Command)) if applied(records, one) is None]


def carried_out(records: Records, order: Order) -> Iterator[tuple[Command, int]]:
    """Each such command that has taken effect, and where."""
    for command in each(records, Command):
        done = applied(records, command)
        if command.order is order and done and done.sent:
            yield command, done.at


def last_resumed(records: Records) -> float:
    return max((command.time for command, _ in carried_out(records, Order.RESUME)), default=0.0)


def standing_stop(records: Records, turn_began: int) -> Stop | None:
    """A stop holds until a person speaks in the conversation, or resumes the run."""
    resumed = last_resumed(records)
    stops = (stop for stop in each(records, Stop) if stop.at >= turn_began and stop.time > resumed)
    return next(iter(in_order(stops)), None)


def pause_at(records: Records, at: int) -> Command | None:
    resumed = last_resumed(records)
    pauses = carried_out(records, Order.PAUSE)
    return next((one for one, where in pauses if where == at and one.time > resumed), None)


def is_resumed_at(records: Records, at: int) -> bool:
    return any(where == at for _, where in carried_out(records, Order.RESUME))


def approvals(records: Records) -> list[Approval]:
    found = [Approval(at, EVERYTHING) for _, at in carried_out(records, Order.RESUME)]
    for hold in each(records, Hold):
        decision = decision_on(records, hold)
        if hold.waits and decision and decision.outcome in (Outcome.CONTINUE, Outcome.NUDGE):
            found.append(Approval(hold.at, hold.watcher))
    for change in each(records, Adjustment):
        found.extend(Approval(change.at, watcher, adjusted=True) for watcher in change.watchers)
    return found


def rewrites(records: Records, hold: Hold) -> list[Rewrite]:
    """A person's edits of the results that a hold shows, in order."""
    ordered = {slot: records[slot] for slot in sorted(records)}
    return [edit for edit in each(ordered, Rewrite) if edit.anchor == hold.anchor]


def preview_slot(records: Records, hold: Hold) -> str:
    """An edit makes the preview before it stale."""
    return f"preview:{hold.id}:{len(rewrites(records, hold))}"
