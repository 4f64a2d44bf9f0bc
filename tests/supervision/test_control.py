"""The built-in policies, and what a policy can say of watchers and tools."""

import pytest

from tests.support.transcripts import actions, did, transcript, verdicts

FAIL = did("moor", "Error: the line has parted")
SAME = did("tide_gauge", "2.4 m")
DIFFERENT_ERRORS = [did("moor", f"Error: {part} broke") for part in "abcdef"]


def test_patient_acts_later_and_still_halts():
    assert actions(transcript(*[FAIL] * 20), extends="patient") == {
        6: "nudge",
        11: "nudge",
        12: "withhold",
        13: "withhold",
        18: "halt",
    }


@pytest.mark.parametrize(
    "steps",
    [
        [did("farm", "status: running")] * 3,
        [did("take", f"parcel {n}") for n in range(3)],
        [did("specimen", "Error: not found", name=name) for name in ("elm", "oak", "yew")],
    ],
)
def test_strict_takes_no_excuse(steps):
    assert actions(transcript(*steps)) == {}
    assert min(actions(transcript(*steps), extends="strict")) <= 3


def test_strict_counts_idle_rounds():
    lap = [did("gauge", "2.4 m", at=place) for place in ("bar", "pier", "quay")]
    assert min(actions(transcript(*lap * 2), extends="strict")) == 6


@pytest.mark.parametrize("extends", ["default", "strict"])
def test_an_exempt_tool_is_no_evidence_and_hides_no_other(extends):
    settings = {"extends": extends, "tools": {"exempt": ["tide_*"]}}
    assert actions(transcript(*[SAME] * 12), **settings) == {}
    assert min(actions(transcript(*[FAIL, SAME] * 4), **settings)) <= 5


@pytest.mark.parametrize(
    ("result", "caught"), [("2.4 m", False), ("Error: no gauge", True), ("status: done", True)]
)
def test_a_polling_tool_may_repeat_until_it_fails_or_ends(result, caught):
    run = transcript(*[did("tide_gauge", result)] * 12)
    assert bool(actions(run, tools={"polling": ["tide_gauge"]})) is caught


def test_each_watcher_has_an_off_switch():
    off = dict.fromkeys(["repeat", "error_streak", "no_progress"], False)
    assert actions(transcript(*[FAIL] * 12), watchers=off) == {}


def test_failed_rounds_is_off_until_it_is_named():
    run = transcript(*DIFFERENT_ERRORS)
    assert verdicts(run) == []
    first = verdicts(run, watchers={"failed_rounds": {"rounds": 4}})[0]
    assert (first.step, first.finding.reason) == (
        4,
        '`moor` failed, as has every call for 4 rounds (last error: "Error: d broke").',
    )


def test_a_wait_that_never_ends_is_left_to_the_budget():
    run = transcript(*[did("farm", "status: running")] * 30)
    assert actions(run, watchers={"budget": {"rounds": 25}}) == {20: "nudge", 25: "halt"}


def test_a_finding_is_one_bounded_sentence():
    reason = verdicts(transcript(*[did("m" * 999, "Error: " + "x\t" * 999)] * 3))[0].finding.reason
    assert len(reason) <= 400
    assert reason.isprintable()
    assert "3 times" in reason
