"""Notices a run that has gone on after its halt, with replies that did not come through us."""

from loopwarden.supervision.runs import State
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.prompts import Author
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Stated

BYPASS = "bypass"
"""The name under which the notice appears among the watchers."""

_OBSERVATION = (
    "The halt was bypassed: the run came back with a reply that did not pass through Loopwarden. "
    "A gateway in front may be falling back to another upstream"
)


def notice(draft: Draft) -> bool:
    """Whether the run is going on in spite of a halt. The first such request records a notice."""
    situation = draft.situation
    state = situation.run.state
    if state is State.BYPASSED:
        return not situation.position.gained or _has_acted(situation)
    if state is not State.HALTED or not _has_acted(situation):
        return False
    draft.intervene(Finding(BYPASS, Action.NOTIFY, Stated(_OBSERVATION)))
    return True


def _has_acted(situation: Situation) -> bool:
    """Whether a model's action stands where our halt should. Mere text may be the halt, retold."""
    entries = situation.entries
    gained = entries[max(0, len(entries) - situation.position.gained) :]
    if not gained or gained[0].author is not None or gained[0].ours:
        return False
    return bool(gained[0].attempts) or any(one.author is Author.TOOL for one in gained[1:2])
