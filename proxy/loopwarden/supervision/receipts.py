"""Tells a person, in plain words, what a command did and how a hold ended."""

from loopwarden.supervision import steering
from loopwarden.supervision.records import Decision, Hold, HoldKind, Order, Outcome
from loopwarden.supervision.runs import State

GIVEN_ALREADY = "That command has been given already, so nothing was added."
WORDS_ADDED = "That command has been given already. The model gets your words as a nudge."

NOT_ON_OFFER = {
    Outcome.WITHHOLD: "Nothing can be withheld here. That takes a request that waits after a call.",
    Outcome.HAND_OFF: "This run cannot be handed off here. That takes a request that waits before "
    "the model is asked, and a policy that sets `escalation.hand_off.model`.",
}

_AT_A_HOLD = {
    Order.NUDGE: "The model gets the nudge now. That also resumes the run, which was waiting.",
    Order.RESUME: "The run was waiting, and now goes on.",
    Order.STOP: "The run was waiting, and is now halted.",
}
_AT_THE_NEXT_REQUEST = {
    Order.NUDGE: "The model gets the nudge with the run's next request.",
    Order.PAUSE: "The run pauses at its next request.",
    Order.RESUME: "The run goes on when its agent sends the next request.",
    Order.STOP: "The run halts at its next request.",
}
_CHOICES = {
    Outcome.CONTINUE: "let the run go on",
    Outcome.NUDGE: "nudged the model and let the run go on",
    Outcome.WITHHOLD: "withheld the call that the run was stuck on, and let it go on",
    Outcome.HAND_OFF: "handed the run to the stronger model",
    Outcome.STOP: "stopped the run",
}
_TIMEOUTS = {
    Outcome.CONTINUE: "the run went on",
    Outcome.NUDGE: "the model was nudged and the run went on",
    Outcome.STOP: "the run was halted",
}


def for_command(order: Order, state: State, *, decided_a_hold: bool, has_words: bool) -> str:
    """`state` is the run's, before the command."""
    if order is Order.STOP and state in (State.ANSWERED, State.HALTED):
        return f"The run has {state} already. The stop does not apply to a new instruction."
    effect = (_AT_A_HOLD if decided_a_hold else _AT_THE_NEXT_REQUEST)[order]
    if has_words and order in (Order.PAUSE, Order.RESUME):
        effect += " The model gets your words as a nudge."
    return effect


def how_it_ended(hold: Hold, decision: Decision) -> str:
    is_for_calls = hold.kind is HoldKind.TOOL
    if decision.outcome is Outcome.CLOSED:
        return decision.message + (" The call did not run." if is_for_calls else "")
    if not decision.by:
        result = "the call did not run" if is_for_calls else _TIMEOUTS[decision.outcome]
        return f"{steering.why_unanswered(decision).capitalize()}, so {result}."
    if not is_for_calls:
        return f"{decision.by} {_CHOICES[decision.outcome]}."
    if decision.outcome is Outcome.CONTINUE:
        return f"{decision.by} approved the call, so the agent was allowed to run it."
    choice = "stopped the run" if decision.outcome is Outcome.STOP else "refused it"
    return f"The call did not run: {decision.by} {choice}."


def too_late(hold: Hold, decision: Decision) -> str:
    return f"Too late: this is already decided. {how_it_ended(hold, decision)}"
