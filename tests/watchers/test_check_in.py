"""When a long turn is put to a person."""

import pytest
from pydantic import ValidationError

from loopwarden.watchers.check_in import CheckInSettings
from tests.support.transcripts import actions, batch, did, said, transcript, verdicts


def reads(count, start=0):
    return [
        did("read", f"Notes on part {n}.", path=f"part-{n}") for n in range(start, start + count)
    ]


def check_ins(steps, **settings):
    return actions(transcript(*steps), watchers={"check_in": settings})


def test_it_is_off_until_a_policy_names_it():
    assert actions(transcript(*reads(60))) == {}
    assert check_ins(reads(101)) == {50: "ask", 100: "ask"}


@pytest.mark.parametrize("action", ["ask", "nudge", "notify"])
def test_it_comes_after_so_many_calls_and_then_regularly_without_escalating(action):
    found = check_ins(reads(12), after=3, every=1, action=action)
    assert found == dict.fromkeys(range(3, 13), action)


def test_parallel_calls_all_count_and_give_one_check_in():
    many = batch(*(("read", {"path": f"file-{n}"}, f"Text of file {n}.") for n in range(8)))
    steps = [many, *reads(4)]
    assert check_ins(steps, after=2, every=4, action="notify") == {1: "notify", 3: "notify"}
    # Letting the run go on begins a new count.
    assert check_ins(steps, after=2, every=4) == {1: "ask", 5: "ask"}


def test_ignored_tools_are_not_counted():
    notes = [did("todo_write", f"Saved item {n}.", item=f"item-{n}") for n in range(3)]
    assert check_ins([*notes, *reads(3)], after=2, ignore_tools=["todo_*"]) == {5: "ask"}


def test_a_new_turn_begins_a_new_count():
    steps = [*reads(2), said("That is all.", "Now the appendix, please."), *reads(3, start=2)]
    assert check_ins(steps, after=3) == {6: "ask"}


def test_its_message_takes_the_count():
    settings = {"after": 2, "message": "{calls} calls so far."}
    (found,) = verdicts(transcript(*reads(2)), watchers={"check_in": settings})
    assert found.finding.evidence.message() == "2 calls so far."


def test_an_unknown_placeholder_is_an_error():
    with pytest.raises(ValidationError, match="calls"):
        CheckInSettings(message="{steps} so far.")
