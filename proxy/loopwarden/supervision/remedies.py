"""Records the remedy that a request is to have, and reads it back for whoever carries it out."""

from dataclasses import dataclass

from loopwarden.supervision import slots, steering
from loopwarden.supervision.records import Remedy
from loopwarden.supervision.situation import Draft, Situation
from loopwarden.supervision.slots import Records
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.edits import Anchor, Form, Veto
from loopwarden.trajectory.entries import Attempt
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence, named

MOST_VETOES = 2
"""Of one request. A model that still insists on a withheld call gets to make it."""


@dataclass(frozen=True, slots=True)
class Withheld(Evidence):
    tool: str

    def observation(self) -> str:
        return f"{named(self.tool)} has been tried with this input, and it has not helped"


def apply(draft: Draft, finding: Finding) -> bool:
    """Gives this request a remedy. With the store down it gives none, and returns False."""
    situation, stuck = draft.situation, finding.stuck
    if not situation.is_step:
        return False
    anchor, hand_off = situation.anchor, situation.policy.escalation.hand_off
    if finding.action is Action.WITHHOLD:
        remedy = Remedy(anchor, finding.action, finding.watcher, stuck.tool, stuck.calls)
    else:
        model, upstream = hand_off.model or "", hand_off.upstream or ""
        remedy = Remedy(anchor, finding.action, finding.watcher, model=model, upstream=upstream)
    if draft.claim(slots.remedy(anchor, finding.action), remedy) is None:
        return False
    return finding.action is not Action.WITHHOLD or draft.nudge_about(finding)


def on_offer(situation: Situation) -> tuple[Action, ...]:
    """The remedies that a person could choose for this request."""
    is_possible = {
        Action.WITHHOLD: bool(situation.supervisor.stuck.calls),
        Action.HAND_OFF: bool(situation.policy.escalation.hand_off.model),
    }
    return tuple(action for action, possible in is_possible.items() if possible)


def at(records: Records, anchor: Anchor, action: Action) -> Remedy | None:
    return slots.remedy(anchor, action).read(records)


def objection(situation: Situation, proposed: list[Attempt]) -> list[Finding] | None:
    """A veto for each call of a reply that makes none but withheld ones.

    A reply that also does something else may be removing the cause, and so it passes.
    """
    remedy = at(situation.records, situation.anchor, Action.WITHHOLD)
    if remedy is None or not proposed or _has_given_up(situation):
        return None
    if any(situation.supervisor.essence(one).call not in remedy.calls for one in proposed):
        return None
    return [Finding(remedy.watcher, Action.WITHHOLD, Withheld(one.tool)) for one in proposed]


def advice_vetoes(situation: Situation) -> dict[str, Veto]:
    """This request's vetoes of withheld calls, by their slots."""
    return {
        slot: one
        for slot, one in situation.records.items()
        if isinstance(one, Veto) and one.is_advice and one.anchor == situation.anchor
    }


def _has_given_up(situation: Situation) -> bool:
    vetoes, forms = advice_vetoes(situation), steering.forms(situation.records)
    was_not_heard = any(forms.get(slot, Form.KEPT) is not Form.KEPT for slot in vetoes)
    return was_not_heard or len(vetoes) >= MOST_VETOES
