"""What people's commands do to a request."""

from loopwarden.supervision import slots, steering
from loopwarden.supervision.holds import Paused
from loopwarden.supervision.records import PERSON, Applied, Command, Order, Stop
from loopwarden.supervision.runs import State
from loopwarden.supervision.situation import Draft
from loopwarden.supervision.verdict import Finding
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Stated

LOOK_AGAIN = "A person watching this run asks you to check that your approach is working."
_FIRST = 1 << 30  # What a person has said outranks any watcher.


def carry_out(draft: Draft, pending: list[Command]) -> None:
    """Applies each pause, stop and resumption at this request."""
    situation = draft.situation
    for command in pending:
        if situation.supervisor.turn_began > command.at and ends_with_its_turn(command):
            mark_applied(draft, command, sent=False)
            continue
        # A resend goes back to the hold that it had, and would take a pause along unheeded.
        is_held = bool(steering.holds_at(draft.records, situation.at))
        if command.order is Order.NUDGE or (command.order is Order.PAUSE and is_held):
            continue
        mark_applied(draft, command)
        if command.order is Order.STOP:
            words = f"The run was stopped by {command.by}"
            if command.message:
                words += f": {command.message.rstrip('.')}"
            stop = Stop(situation.at, command.time, PERSON, words, command.number)
            draft.add(slots.stop(situation.at, f"by:{command.id}"), stop)


def ends_with_its_turn(command: Command) -> bool:
    """A nudge or a pause that is given between two turns is for the next. A stop never is."""
    if command.order in (Order.NUDGE, Order.PAUSE):
        return not command.between_turns
    return command.order is Order.STOP


def standing(draft: Draft) -> Finding | None:
    """The stop or the pause that holds at this request."""
    situation = draft.situation
    turn_began = situation.supervisor.turn_began
    if stop := steering.standing_stop(draft.records, turn_began):
        evidence = Stated(stop.observation)
        return Finding(stop.watcher, Action.HALT, evidence, priority=_FIRST, since=stop.at)
    if pause := steering.pause_since(draft.records, max(situation.step_began, turn_began)):
        return Finding(PERSON, Action.ASK, Paused(pause.by), priority=_FIRST)
    return None


def deliver_nudges(
    draft: Draft, pending: list[Command], *, was_held: bool = False
) -> Finding | None:
    """Sends each nudge that is due. Returns a finding for the first.

    A resend gets none that came after its first try, unless it was halted or `was_held`.
    """
    situation, first = draft.situation, None
    for command in pending:
        if command.order is not Order.NUDGE or steering.applied(draft.records, command):
            continue
        is_due = was_held or situation.at > command.at or situation.run.state is State.HALTED
        if is_due and draft.pass_on(command.message or LOOK_AGAIN, command.id):
            mark_applied(draft, command)
            finding = Finding(PERSON, Action.NUDGE, Stated(f"Nudged by {command.by}"))
            draft.intervene(finding, command.id)
            first = first or finding
    return first


def mark_applied(draft: Draft, command: Command, sent: bool = True) -> None:
    position = draft.situation.position
    draft.add(slots.applied(command.id), Applied(position.at, position.step, sent))
