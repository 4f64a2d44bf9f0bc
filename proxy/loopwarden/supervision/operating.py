"""Works out what a person's commands and decisions do to a run."""

from loopwarden.supervision import steering
from loopwarden.supervision.records import Command, Decision, Hold, HoldKind, Order, Outcome
from loopwarden.supervision.runs import Run, State
from loopwarden.supervision.slots import Records

_OUTCOMES = {Order.NUDGE: Outcome.NUDGE, Order.RESUME: Outcome.CONTINUE, Order.STOP: Outcome.STOP}


def hold_decided_by(order: Order, records: Records) -> tuple[Hold, Outcome] | None:
    """The waiting hold that a command decides, and how. Other commands await the next request."""
    hold = next((hold for hold in steering.undecided(records) if hold.waits), None)
    if hold is None or order is Order.PAUSE:
        return None
    # A command must not approve a call that nobody has looked at.
    if hold.kind is HoldKind.TOOL and order is not Order.STOP:
        return None
    return hold, _OUTCOMES[order]


def command_after(decision: Decision, hold: Hold) -> tuple[Order, str] | None:
    """The order and message for the part of a decision that no waiting request carries out."""
    if decision.outcome is Outcome.CONTINUE:
        is_left_over = decision.message and (hold.kind is HoldKind.TOOL or not hold.waits)
        return (Order.NUDGE, decision.message) if is_left_over else None
    if hold.waits:
        return None
    if decision.outcome is Outcome.NUDGE:
        return Order.NUDGE, decision.message or hold.nudge
    return Order(decision.outcome), decision.message


def is_given_already(command: Command, records: Records) -> bool:
    """Whether a command adds nothing to the last of its kind, as a double click's second does."""
    if command.order is Order.PAUSE and is_paused(records):
        return True
    is_nudge = command.order is Order.NUDGE
    earlier = steering.by_time(records, Command)
    last = next((one for one in earlier[::-1] if (one.order is Order.NUDGE) == is_nudge), None)
    return (
        last is not None
        and steering.applied(records, last) is None
        and (last.order, last.by, last.at) == (command.order, command.by, command.at)
        and last.between_turns == command.between_turns
        and command.message in ("", last.message)
    )


def has_just_decided(run: Run, records: Records, order: Order, by: str, message: str) -> bool:
    """Whether this same command has decided the hold of the run's latest request."""
    for hold in steering.holds_at(records, run.length):
        decision = steering.decision_on(records, hold)
        if decision and hold.kind is not HoldKind.TOOL:
            is_same = (decision.outcome, decision.by) == (_OUTCOMES.get(order), by)
            is_latest = hold.after == steering.last_number(records)
            if is_same and is_latest and message in ("", decision.message):
                return run.state is (State.HALTED if order is Order.STOP else State.RUNNING)
    return False


def is_paused(records: Records) -> bool:
    return any(hold.kind is HoldKind.PAUSE for hold in steering.undecided(records))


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
