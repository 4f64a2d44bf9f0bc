"""What a person's commands and decisions do to a run."""

import pytest

from loopwarden.supervision import operating, slots
from loopwarden.supervision.records import Decision, Hold, HoldKind, Order, Outcome
from loopwarden.supervision.runs import State
from loopwarden.trajectory.edits import Anchor
from tests.replicas.values import run

AT = 3


def hold(name="first", *, kind=HoldKind.STALL, waits=True, at=AT, time=1.0):
    return Hold(
        id=name,
        at=at,
        step=2,
        time=time,
        kind=kind,
        watcher="repeat",
        reason="It repeats.",
        observation="It repeats",
        nudge="Try another way.",
        anchor=Anchor(step=2, part=0, link=1, mark=1),
        deadline=100.0,
        on_timeout=Outcome.STOP,
        waits=waits,
    )


def records(*holds, **outcomes):
    """These holds, with a decision on each one that is named."""
    found = {slots.hold(one.id): one for one in holds}
    for name, outcome in outcomes.items():
        found[slots.decision(name)] = Decision(name, 5.0, outcome, "owner")
    return found


@pytest.mark.parametrize(
    ("kind", "order", "outcome"),
    [
        (HoldKind.STALL, Order.RESUME, Outcome.CONTINUE),
        (HoldKind.STALL, Order.NUDGE, Outcome.NUDGE),
        (HoldKind.STALL, Order.STOP, Outcome.STOP),
        (HoldKind.STALL, Order.PAUSE, None),
        (HoldKind.TOOL, Order.RESUME, None),
        (HoldKind.TOOL, Order.NUDGE, None),
        (HoldKind.TOOL, Order.STOP, Outcome.STOP),
        (HoldKind.TOOL, Order.PAUSE, None),
    ],
)
def test_a_command_decides_a_waiting_hold_but_approves_no_call(kind, order, outcome):
    waiting = hold(kind=kind)
    expected = (waiting, outcome) if outcome else None
    assert operating.hold_decided_by(order, records(waiting)) == expected


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize(
    "found", [records(), records(hold(waits=False)), records(hold(), first=Outcome.CONTINUE)]
)
def test_a_command_decides_nothing_where_no_request_waits(order, found):
    assert operating.hold_decided_by(order, found) is None


@pytest.mark.parametrize(
    ("waits", "outcome", "message", "command"),
    [
        (False, Outcome.CONTINUE, "", None),
        (False, Outcome.CONTINUE, "Fine.", (Order.NUDGE, "Fine.")),
        (False, Outcome.NUDGE, "Read the log.", (Order.NUDGE, "Read the log.")),
        (False, Outcome.NUDGE, "", (Order.NUDGE, "Try another way.")),
        (False, Outcome.STOP, "Enough.", (Order.STOP, "Enough.")),
        (False, Outcome.STOP, "", (Order.STOP, "")),
        (True, Outcome.NUDGE, "Read the log.", None),
        (True, Outcome.STOP, "", None),
    ],
)
def test_a_decision_that_no_request_waits_for_becomes_a_command(waits, outcome, message, command):
    decision = Decision("first", 5.0, outcome, "owner", message)
    assert operating.command_after(decision, hold(waits=waits)) == command


TWO = (hold(), hold("second", time=2.0))


@pytest.mark.parametrize(
    ("before", "found", "after"),
    [
        (State.HELD, records(hold()), State.HELD),
        (State.HELD, records(hold(), first=Outcome.CONTINUE), State.RUNNING),
        (State.HELD, records(hold(), first=Outcome.STOP), State.HALTED),
        (State.HELD, records(*TWO, first=Outcome.CONTINUE), State.HELD),
        (State.HELD, records(*TWO, first=Outcome.NUDGE, second=Outcome.STOP), State.HALTED),
        (State.HELD, records(*TWO, first=Outcome.STOP, second=Outcome.NUDGE), State.RUNNING),
        (State.HELD, records(hold(at=AT - 1)), State.RUNNING),
        (State.HELD, records(hold(waits=False)), State.RUNNING),
        (State.ANSWERED, records(hold(), first=Outcome.STOP), State.ANSWERED),
    ],
)
def test_a_held_run_takes_its_state_from_its_last_decision(before, found, after):
    assert operating.current_state(run("a", length=AT, state=before), found) is after
