"""Follows a run as it moves on: its state, its recoveries, and the cards that it leaves behind."""

from loopwarden.supervision import bypasses, holds, slots, steering
from loopwarden.supervision.commands import mark_applied
from loopwarden.supervision.records import Intervention, Order, Recovery
from loopwarden.supervision.runs import State
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.slots import Records
from loopwarden.supervision.verdict import Finding, Stall
from loopwarden.watchers.base import Action
from loopwarden.watchers.table import finds_stalls


def at_request(draft: Draft, action: Action, finding: Finding | None) -> tuple[State, Stall | None]:
    """The run's state at this request, and the stall that it is in, if any."""
    situation = draft.situation
    for hold in steering.undecided(draft.records):
        if hold.at < situation.supervisor.turn_began:
            holds.close(draft, hold, "A person has started a new turn.")
        elif hold.at < situation.at and hold.waits:
            holds.close(draft, hold, "The agent has gone on without it.")
    nudge = _open_nudge(draft)
    if nudge and situation.supervisor.calm_at > nudge.at:
        draft.add(slots.recovery(nudge.at), Recovery(nudge.at, situation.now))
        nudge = None
    found = nudge or finding
    stall = Stall(found.watcher, found.shadow) if found and finds_stalls(found.watcher) else None
    is_bypassed = bypasses.notice(draft)
    if action is Action.HALT:
        return State.BYPASSED if is_bypassed else State.HALTED, stall
    return State.NUDGED if nudge and not nudge.shadow else State.RUNNING, stall


def at_answer(situation: Situation) -> Records:
    """What is recorded when the model replies with no call, and so ends its turn."""
    draft = Draft(situation)
    # A nudged model that answers at last has changed course, and sends nothing further.
    if nudge := _open_nudge(draft):
        draft.add(slots.recovery(nudge.at), Recovery(nudge.at, situation.now))
    for hold in steering.undecided(draft.records):
        if hold.at <= situation.at:
            holds.close(draft, hold, "The model has answered.")
    for command in steering.pending(draft.records):
        if command.order is Order.NUDGE and not command.between_turns:
            mark_applied(draft, command, sent=False)
    return draft.writes


def nudge_before(records: Records, recovery: Recovery) -> Intervention:
    """The nudge that a run has recovered from."""
    nudges = filter(_is_nudge_or_halt, steering.by_time(records, Intervention))
    return [one for one in nudges if one.at == recovery.at and one.action is Action.NUDGE][-1]


def _open_nudge(draft: Draft) -> Intervention | None:
    """This turn's latest nudge about a stall, unless the run has recovered or halted since."""
    latest = max(
        filter(_is_nudge_or_halt, steering.each(draft.records, Intervention)),
        key=lambda one: (one.at, one.time),
        default=None,
    )
    if latest is None or latest.action is Action.HALT:
        return None
    is_over = latest.at <= draft.situation.supervisor.turn_began
    return None if is_over or slots.recovery(latest.at) in draft.records else latest


def _is_nudge_or_halt(one: Intervention) -> bool:
    if one.action is Action.HALT:
        return not one.shadow
    return one.action is Action.NUDGE and finds_stalls(one.watcher)
