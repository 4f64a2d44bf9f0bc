"""Works out what a person's commands and decisions do to a run."""

from loopwarden.supervision import steering
from loopwarden.supervision.records import Decision, Hold, HoldKind, Order, Outcome
from loopwarden.supervision.runs import Run, State
from loopwarden.supervision.slots import Records


def hold_decided_by(order: Order, records: Records) -> tuple[Hold, Outcome] | None:
    """The waiting hold that a command decides, and how. Other commands await the next request."""
    hold = next((hold for hold in steering.undecided(records) if hold.waits), None)
    if hold is None or order is Order.PAUSE:
        return None
    if order is Order.STOP:
        return hold, Outcome.STOP
    if hold.kind is HoldKind.TOOL:  # A command must not approve a call that nobody has looked at.
        return None
    return hold, Outcome.NUDGE if order is Order.NUDGE else Outcome.CONTINUE


def command_after(decision: Decision, hold: Hold) -> tuple[Order, str] | None:
    """The order and message that carry out a decision for which no request is waiting."""
    if hold.waits or decision.outcome is Outcome.CONTINUE:
        return None
    if decision.outcome is Outcome.NUDGE:
        return Order.NUDGE, decision.message or hold.nudge
    return Order(decision.outcome), decision.message


def current_state(run: Run, records: Records) -> State:
    """A run's state, given the decisions on its holds. Its client may have left before them."""
    if run.state is not State.HELD:
        return run.state
    outcome = None
    for hold in steering.holds_at(records, run.length):
        decision = steering.decision_on(records, hold)
        if decision is None:
            return State.HELD
        outcome = decision.outcome
    return State.HALTED if outcome is Outcome.STOP else State.RUNNING
