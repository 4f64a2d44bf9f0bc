from loopwarden.watchers.repeat import Repeat
from tests.support.transcripts import actions, did, said, transcript, verdicts

FAIL = did("moor", "Error: the line has parted")


def test_a_nudge_then_a_firmer_one_then_a_remedy_then_a_halt_that_holds():
    found = verdicts(transcript(*[FAIL] * 9))
    assert [(one.step, one.finding.action, one.again) for one in found] == [
        (3, "nudge", False),
        (5, "nudge", False),
        (6, "withhold", False),
        (7, "withhold", False),
        (8, "halt", False),
        (9, "halt", True),
    ]
    assert [one.finding.firm for one in found[:2]] == [False, True]


def test_real_progress_winds_it_back():
    work = [did("log", "ok", entry=f"a long and thorough note on sounding {n}") for n in range(8)]
    other = did("anchor", "Error: it drags")
    last = verdicts(transcript(*[FAIL] * 6, *work, *[other] * 3))[-1]
    assert (last.step, last.finding.action, last.finding.firm) == (17, "nudge", False)


def test_one_good_step_does_not_save_a_loop():
    good = did("log", "ok", entry="a long and thorough note on the mooring")
    assert "halt" in actions(transcript(*[FAIL] * 7, good, *[FAIL] * 4)).values()


def test_a_persons_message_starts_afresh_even_after_a_halt():
    run = transcript(*[FAIL] * 8, said("[loopwarden] Halted.", "I have tied it anew."), *[FAIL] * 3)
    assert list(actions(run).items())[-2:] == [(8, "halt"), (12, "nudge")]


def test_the_rungs_and_the_last_resort_are_settings():
    escalation = {"firm_after": 1, "halt_after": 1, "last_resort": "notify"}
    assert actions(transcript(*[FAIL] * 9), escalation=escalation) == {
        3: "nudge",
        4: "nudge",
        5: "notify",
    }


def test_the_strongest_action_wins_and_then_the_priority():
    run = transcript(*[FAIL] * 3)
    assert actions(run, watchers={"no_progress": {"action": "halt"}}) == {3: "halt"}
    assert verdicts(run)[0].finding.watcher == "repeat"
    first = verdicts(run, watchers={"no_progress": {"priority": 1}})[0]
    assert first.finding.watcher == "no_progress"


def test_a_watcher_that_crashes_is_reported_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(Repeat, "see", lambda self, step: 1 / 0)
    crashed = []
    found = verdicts(transcript(*[FAIL] * 3), lambda name, error: crashed.append(name))
    assert crashed == ["repeat"] * 3
    assert [one.finding.watcher for one in found] == ["no_progress"]
