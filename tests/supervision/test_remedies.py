"""Where the remedies stand on the ladder, and what they withhold."""

import pytest

from tests.support.transcripts import actions, chapter, did, said, transcript, verdicts

WITHHOLD = {"escalation": {"remedies": ["withhold"]}}
HAND_OFF = {"escalation": {"remedies": ["hand_off"], "hand_off": {"model": "strong"}}}
BOTH = {"escalation": HAND_OFF["escalation"] | {"remedies": ["withhold", "hand_off"]}}
NUDGES = {3: "nudge", 5: "nudge"}


def failing(times, tool="deploy", error="Error: permission denied", **arguments):
    return [did(tool, error, **(arguments or {"to": "production"})) for _ in range(times)]


def reading(*names):
    return [did("read", chapter(name), path=name) for name in names]


def limping(laps, error="FAILED test_total: AssertionError: totals differ"):
    steps = []
    for lap in range(laps):
        steps.append(did("edit_file", "ok", path="cart.py", text=f"return total + {lap}"))
        steps.append(did("run_tests", error, path="tests"))
    return steps


def withheld(steps):
    found = verdicts(transcript(*steps), **WITHHOLD)
    return next(one.finding.stuck for one in found if one.finding.action == "withhold")


@pytest.mark.parametrize(
    ("settings", "ladder"),
    [
        ({"escalation": {"remedies": []}}, {8: "halt"}),
        (WITHHOLD, {6: "withhold", 7: "withhold", 8: "halt"}),
        (HAND_OFF, dict.fromkeys((6, 7, 8), "hand_off") | {9: "halt"}),
        (BOTH, {6: "withhold", 7: "withhold", **dict.fromkeys((8, 9, 10), "hand_off"), 11: "halt"}),
    ],
)
def test_a_hopeless_loop_climbs_each_rung(settings, ladder):
    assert actions(transcript(*failing(14)), **settings) == NUDGES | ladder


def test_a_call_is_allowed_again_after_a_step_that_may_have_removed_the_cause():
    steps = [*failing(6), did("login", "ok"), did("deploy", chapter("release"), to="production")]
    assert actions(transcript(*steps), **WITHHOLD) == NUDGES | {6: "withhold"}


def test_a_run_is_handed_back_after_two_steps_of_progress():
    steps = [*failing(6), *reading("a", "b", "c", "d")]
    assert actions(transcript(*steps), **HAND_OFF) == NUDGES | {6: "hand_off", 7: "hand_off"}


def test_remedies_are_tried_again_only_after_the_run_has_been_calm():
    calm = [*failing(7), *reading(*"abcdef"), *failing(9, tool="publish")]
    given = list(actions(transcript(*calm), **WITHHOLD).values())
    assert (given.count("withhold"), given[-1]) == (4, "halt")
    restless = [*failing(7), *reading("a"), *failing(9)]
    given = list(actions(transcript(*restless), **WITHHOLD).values())
    assert (given.count("withhold"), given[-1]) == (2, "halt")


def test_a_limping_run_climbs_to_the_remedies_and_is_never_halted():
    given = list(actions(transcript(*limping(20)), **BOTH).values())
    assert given == ["nudge"] * 2 + ["withhold"] * 2 + ["hand_off"] * 3


def test_the_same_refusal_with_a_look_around_between_climbs_too():
    steps = []
    for lap in range(12):
        steps += [*failing(1, "fetch", "Error: 401 Unauthorized"), *reading(f"notes-{lap}")]
    assert "withhold" in actions(transcript(*steps), **WITHHOLD).values()


def test_a_limp_ends_when_the_failing_call_gets_another_result():
    passed = did("run_tests", "12 passed", path="tests")
    steps = [*limping(8), passed, *reading("a", "b", "c")]
    assert max(actions(transcript(*steps), **BOTH)) <= 16


def test_a_limp_withholds_the_call_that_fails_and_not_the_edits():
    stuck = withheld(limping(12))
    assert (stuck.tool, len(stuck.calls)) == ("run_tests", 1)


def test_a_run_that_moves_to_another_loop_loses_that_tool_and_gets_the_first_back():
    steps = [*failing(6), *(did("search", "staging", name="hosts") for _ in range(2))]
    findings = [one.finding for one in verdicts(transcript(*steps), **WITHHOLD)]
    assert [one.stuck.tool for one in findings if one.action == "withhold"] == ["deploy", "search"]


def test_each_call_of_a_cycle_is_withheld():
    assert len(withheld([*reading("a", "b")] * 8).calls) == 2


@pytest.mark.parametrize(
    "steps",
    [
        failing(7, "terminal", command="make deploy"),
        failing(7, error="Error: invalid argument 'to'"),
        [*reading("a", "b", "c"), *failing(7, "read", path="d")],
    ],
    ids=["a shell", "wrong arguments", "the main tool"],
)
def test_a_tool_that_the_run_needs_is_not_taken_away(steps):
    stuck = withheld(steps)
    assert (stuck.tool, len(stuck.calls)) == ("", 1)


def test_an_agent_with_no_calls_has_nothing_to_withhold_and_can_be_handed_off():
    steps = [said("```sh\nmake deploy\n```", "Error: permission denied") for _ in range(12)]
    given = set(actions(transcript(*steps), **BOTH).values())
    assert given == {"nudge", "hand_off", "halt"}
