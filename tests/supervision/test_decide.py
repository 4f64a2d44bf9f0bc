"""`decide` and `check_calls` as tables of values, with no socket and no store."""

import pytest

from loopwarden.dialects.errors import Unchecked
from loopwarden.supervision import slots
from loopwarden.supervision.calls import Offer, check_calls
from loopwarden.supervision.decide import decide
from loopwarden.supervision.holds import Decided
from loopwarden.supervision.records import Command, Decision, Order, Outcome, Review, Standing
from loopwarden.supervision.situation import Readings
from loopwarden.trajectory.edits import Nudge
from loopwarden.trajectory.messages import Call, Reply
from loopwarden.trajectory.usage import Spend
from tests.support.situations import READING, situation
from tests.support.transcripts import did

each = pytest.mark.parametrize
FAIL = did("moor", "Error: the line has parted")
READS = [did("read", f"Chapter {n} is about tides.", chapter=n) for n in range(3)]
SPENT = {"readings": Readings(spend=Spend(input=100))}
REVIEWER = {"upstream": "judge", "model": "small", "every": 3, "confirm_halts": True}


def command(order, at=2):
    return {slots.command("c"): Command("c", at, 1.0, order, "ops")}


def outcome(verdict):
    return verdict.action, verdict.finding and verdict.finding.watcher


@each(
    ("steps", "policy", "facts", "expected"),
    [
        (READS, {}, {}, ("forward", None)),
        ([FAIL] * 3, {}, {}, ("nudge", "repeat")),
        ([FAIL] * 8, {}, {}, ("halt", "repeat")),
        ([FAIL] * 8, {"mode": "shadow"}, {}, ("forward", "repeat")),
        ([FAIL] * 8, {"escalation": {"last_resort": "ask"}}, {}, ("ask", "repeat")),
        ([FAIL] * 3, {}, {"store_is_up": False}, ("forward", "repeat")),
        ([FAIL] * 8, {}, {"store_is_up": False}, ("halt", "repeat")),
        ([FAIL] * 8, {}, {"is_step": False}, ("forward", "repeat")),
        (READS, {"breakpoints": {"after": ["read"]}}, {}, ("ask", "breakpoint")),
        (READS, {"watchers": {"budget": {"run": {"tokens": 100}}}}, SPENT, ("halt", "budget")),
        (READS, {"watchers": {"budget": {"run": {"tokens": 120}}}}, SPENT, ("nudge", "budget")),
        (READS, {"watchers": {"budget": {"run": {"tokens": 900}}}}, SPENT, ("forward", None)),
        (READS, {}, {"records": command(Order.STOP)}, ("halt", "person")),
        (READS, {}, {"records": command(Order.PAUSE)}, ("ask", "person")),
        (READS, {}, {"records": command(Order.NUDGE)}, ("nudge", "person")),
        (READS, {"mode": "shadow"}, {"records": command(Order.STOP)}, ("halt", "person")),
    ],
)
def test_what_is_done_with_a_request(steps, policy, facts, expected):
    given = situation(steps, policy, **facts)
    before = dict(given.records)
    assert outcome(decide(given)) == expected
    assert given.records == before


@each(("resumed", "action"), [(0.5, "halt"), (1.5, "forward")])
def test_commands_without_numbers_go_by_their_times(resumed, action):
    resume = {slots.command("r"): Command("r", 2, resumed, Order.RESUME, "ops")}
    assert decide(situation(READS, records=command(Order.STOP) | resume)).action == action


def test_a_nudge_is_claimed_and_asking_again_writes_nothing_more():
    first = decide(situation([FAIL] * 3))
    assert [type(record) for record in first.claims.values()] == [Nudge]
    again = decide(situation([FAIL] * 3, records={**first.claims, **first.writes}))
    assert (again.action, again.claims, again.writes) == ("nudge", {}, {})


@each(
    ("chosen", "action", "nudges"),
    [(Outcome.CONTINUE, "ask", 0), (Outcome.NUDGE, "ask", 1), (Outcome.STOP, "halt", 0)],
)
def test_what_follows_a_hold(chosen, action, nudges):
    given = situation(READS, {"breakpoints": {"after": ["read"]}})
    held = decide(given)
    after = decide(
        given, Decided(held.hold, held.finding, Decision(held.hold.id, 2, chosen, "ops"))
    )
    assert (after.action, len(after.claims), after.hold) == (action, nudges, None)


@each(("said", "action"), [(Standing.OK, "forward"), (Standing.PROBLEM, "halt"), (None, "halt")])
def test_a_halt_waits_for_the_reviewer_who_may_overrule_it(said, action):
    policy = {"watchers": {"reviewer": REVIEWER}}
    halt = decide(situation([FAIL] * 8, policy, may_review=True)).confirm
    review = {slots.confirmation(halt.since): Review(9, 8, 1.0, said, halt_by=halt.watcher)}
    assert decide(situation([FAIL] * 8, policy, may_review=True, records=review)).action == action


@each(("steps", "is_due"), [(2, False), (3, True)])
def test_when_a_review_is_due(steps, is_due):
    given = situation(READS[:steps], {"watchers": {"reviewer": REVIEWER}}, may_review=True)
    assert (decide(given).review is not None) is is_due


def offer(*tools, **options):
    calls = tuple(Call(f"c{n}", tool, "{}") for n, tool in enumerate(tools))
    return Offer([Reply(0, "", calls)], READING, **options)


@each(
    ("tools", "policy", "expected"),
    [
        (["read"], {"tools": {"deny": ["drop"]}}, ("forward", None)),
        (["read", "drop"], {"tools": {"deny": ["drop"]}}, ("veto", "tools")),
        (["drop"], {"tools": {"allow": ["read"]}}, ("veto", "tools")),
        (["drop"], {"tools": {"deny": ["drop"]}, "mode": "shadow"}, ("forward", "tools")),
        (["drop"], {"tools": {"deny": ["drop"]}, "veto_retries": 0}, ("halt", "tools")),
        (["pay"], {"tools": {"ask": ["pay"]}}, ("ask", "tools")),
        (["pay", "drop"], {"tools": {"ask": ["pay"], "deny": ["drop"]}}, ("veto", "tools")),
        (["read"] * 3, {"extends": "strict"}, ("veto", "repeat")),
    ],
)
def test_what_is_done_with_a_reply(tools, policy, expected):
    assert outcome(check_calls(situation([], policy), offer(*tools))) == expected


@each(
    ("chosen", "action", "is_refused"),
    [(Outcome.CONTINUE, "ask", False), (Outcome.NUDGE, "veto", True), (Outcome.STOP, "halt", True)],
)
def test_what_follows_a_request_for_approval(chosen, action, is_refused):
    given = situation([], {"tools": {"ask": ["pay"]}})
    held = check_calls(given, offer("pay"))
    decided = Decided(held.hold, held.finding, Decision(held.hold.id, 2, chosen, "ops"))
    after = check_calls(given, offer("pay"), decided)
    assert (after.action, after.refusal is not None) == (action, is_refused)


def test_under_tool_rules_a_reply_that_cannot_be_read_is_refused():
    with pytest.raises(Unchecked):
        check_calls(situation([], {"tools": {"deny": ["drop"]}}), offer(readable=False))
