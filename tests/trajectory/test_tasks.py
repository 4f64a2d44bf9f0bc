"""What a run is named after."""

import pytest

from loopwarden.trajectory.messages import Call, Output, Prompt, Reply
from loopwarden.trajectory.tasks import task_in

TASK = "Fix the login page."
REMINDER = "<system-reminder>\nToday is Monday.\n</system-reminder>\n"
EXAMPLE = ["Rename greet() to hello().", "Here is the edit:\n```\nhello()\n```"]
FILES = ["These are the files:\nlogin.py", "Ok, I will edit those."]


def talk(*texts):
    """The user and the model in turn. A list is several user messages in a row."""
    said = [
        (Reply if turn % 2 else Prompt, text)
        for turn, one in enumerate(texts)
        for text in (one if isinstance(one, list) else [one])
    ]
    return [kind(at, text) for at, (kind, text) in enumerate(said)]


@pytest.mark.parametrize(
    "messages",
    [
        talk(REMINDER * 9 + TASK + REMINDER),
        talk([REMINDER, TASK]),
        talk(["<environment_context>/srv</environment_context>", TASK]),
        talk(["# Notes for /srv\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>", TASK]),
        talk([TASK, "For context: another agent has looked."]),
        talk(*EXAMPLE, *EXAMPLE, TASK),
        talk(*EXAMPLE, *FILES, TASK, "Here is the edit.", "The linter found an error."),
        talk("We are setting up the context.", "Got it. Thanks!", TASK),
        talk(TASK, "Okay, "),
        talk(TASK, "```sh\nls\n```", "<returncode>0</returncode>", "Done.", "And the footer."),
        [*talk(TASK), Reply(1, "", (Call("1", "ls", ""),)), Output(2, "1", ""), Prompt(3, "Go.")],
    ],
)
def test_the_task_is_what_the_person_asked(messages):
    assert task_in(messages) == TASK


def test_boilerplate_alone_is_no_task():
    assert task_in(talk(REMINDER)) == ""
