"""Follows a run as it moves on: its state, its stalls, and the cards that it leaves behind."""

from loopwarden.supervision import bypasses, holds, slots, steering
from loopwarden.supervision.commands import mark_applied
from loopwarden.supervision.episodes import open_episode
from loopwarden.supervision.records import Ending, Order, StallEnded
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
    _end_stall(draft)
    episode = open_episode(draft.records)
    found = episode.last if episode else finding
    nudge = episode.last_nudge if episode else None
    stall = Stall(found.watcher, found.shadow) if found and finds_stalls(found.watcher) else None
    is_bypassed = bypasses.notice(draft)
    if action is Action.HALT:
        return State.BYPASSED if is_bypassed else State.HALTED, stall
    return State.NUDGED if nudge and not nudge.shadow else State.RUNNING, stall


def at_answer(situation: Situation) -> Records:
    """What is recorded when the model replies with no call, and so ends its turn."""
    draft = Draft(situation)
    for hold in steering.undecided(draft.records):
        if hold.at <= situation.at:
            holds.close(draft, hold, "The model has answered.")
    for command in steering.pending(draft.records):
        if command.order is Order.NUDGE and not command.between_turns:
            mark_applied(draft, command, sent=False)
    return draft.writes


def at_closing_words(situation: Situation, words: str) -> Records:
    """What is recorded of an open stall when the model ends its turn with these words."""
    episode = open_episode(situation.records)
    if episode is None:
        return {}
    ending = situation.supervisor.headway.ending_at_answer(words, since=episode.last.at)
    if ending is None:
        return {}
    return {slots.stall_ended(episode.first.at): StallEnded(situation.at, situation.now, ending)}


def _end_stall(draft: Draft) -> None:
    """Ends the stall that the run was in before this request, if that is now over."""
    situation, supervisor = draft.situation, draft.situation.supervisor
    episode = open_episode(situation.records)
    if episode is None:
        return
    if episode.last.at < supervisor.turn_began:
        end = StallEnded(supervisor.turn_began - 1, situation.now, Ending.STOPPED)
    elif supervisor.headway.has_recovered(since=episode.last.at):
        # A finding of this very request, such as a review's, begins another stall.
        end = StallEnded(situation.at - 1, situation.now, Ending.RECOVERED)
    else:
        return
    draft.add(slots.stall_ended(episode.first.at), end)
