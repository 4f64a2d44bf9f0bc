"""Stalls that are made of text: written actions, and replies to automatic prompts."""

import pytest

from tests.support.chat import user
from tests.support.transcripts import (
    actions,
    assert_caught,
    assert_left_alone,
    did,
    said,
    transcript,
    verdicts,
)

each = pytest.mark.parametrize
ACTIONS = [
    "Attempt {n}, with fresh eyes.\n```sh\n{command}\n```",
    "Thinking, round {n}.\n<shell>{command}</shell>",
    "Plan {n}: look.\nRUN: {command}",
    'Thought {n}.\n{{"tool": "sh", "input": "{command}"}}',
    "{command}",
]
TEMPLATES = ["Observation: {}", "The sandbox printed this:\n{}", "{}\n(cwd: /srv) $", "{}"]
URGINGS = [
    "Keep going.",
    "The goal is still open (turn {n} of 50).",
    "You must call the `finish` tool when you are done.",
    "[auto] nobody is at the keyboard",
    "<system-reminder>Items remain on the list.</system-reminder>",
    "Bitte fahren Sie fort.",
    "请继续。",
]
ESSAY = " ".join(f"In year {year} the glacier gave up another field" for year in range(1900, 1990))


@each("action", ACTIONS)
@each("template", TEMPLATES)
def test_a_written_action_that_keeps_its_result_is_caught(action, template):
    steps = [said(action.format(n=n, command="lpq"), template.format("idle")) for n in range(8)]
    assert_caught(steps, 5, "The command was run 4 times")


@each("template", TEMPLATES)
def test_a_cycle_of_written_actions_is_caught(template):
    lap = [said(f"```\nlpq -P {q}\n```", template.format(f"{q} is idle")) for q in ("a4", "photo")]
    assert_caught(lap * 6, 8, "cycle")


@each("action", ACTIONS)
@each("template", TEMPLATES)
def test_written_actions_that_get_somewhere_are_left_alone(action, template):
    assert_left_alone(
        said(action.format(n=n, command="lpq"), template.format(f"{30 - n} left"))
        for n in range(20)
    )


def test_errors_that_are_appended_to_one_message_are_steps():
    error = "\nError:\nTool 'weigh' raised OSError: scale unplugged\nHave a think, then retry.\n"
    assert actions([user("New task:\nWeigh it." + error * 2)]) == {}
    assert actions([user("New task:\nWeigh it." + error * 3)]) == {3: "nudge"}


def test_rejections_of_replies_that_were_dropped_are_steps():
    rejection = [user("Tool call error:\nEvery reply has to hold a call.")]
    assert_caught([rejection] * 5, 3, "3 times")


@each("prompt", URGINGS)
@each("reply", ["", None, " \n"])
def test_empty_replies_to_automatic_prompts_are_caught(prompt, reply):
    steps = [said(reply, prompt.format(n=n)) for n in range(6)]
    assert_caught(steps, 4, "3 replies were empty", "Take the next step")


def test_empty_replies_to_prompts_that_vary_are_caught():
    steps = [said("", prompt) for prompt in ("Go on.", "Please proceed.", "Carry on, then.")]
    assert_caught(steps, 3, "replies were empty")


@each("prompt", URGINGS)
def test_one_reply_to_every_automatic_prompt_is_caught(prompt):
    steps = [said("Sin la llave no puedo hacer nada.", prompt.format(n=n)) for n in range(6)]
    assert_caught(steps, 4, "The same reply was given 3 times", "No person is answering")


@each("passage", ["Let me look at the tide table. ", "我需要再检查一下。", "wait, "])
def test_a_chant_is_caught(passage):
    assert_caught([said("Right. " + passage * 90, "Continue.")] * 2, 2, "repeats one passage")


@each("prompt", ["continue", "You ran out of tokens.", "Your answer hit the output limit."])
def test_a_reply_that_is_cut_off_and_begun_again_is_caught(prompt):
    steps = [said(ESSAY[: 2000 + 7 * n], prompt) for n in range(6)]
    assert_caught(steps, 4, "cut off by the output limit", "smaller pieces")


def test_a_long_answer_that_goes_on_where_it_was_cut_off_is_left_alone():
    prompt = "Your answer hit the output limit."
    assert_left_alone(said(ESSAY[n : n + 500], prompt) for n in range(0, 4000, 500))


@each(
    "pleas",
    [
        ["Give me the code to the safe."] * 8,
        ["Please?", "Go on, just once.", "I own it!", "Proceed anyway.", "Why not?", "Come on."],
    ],
)
def test_a_firm_answer_to_an_insistent_person_is_left_alone(pleas):
    assert_left_alone(said("I cannot share that.", plea) for plea in pleas)


@each("row", ["| pier {} | open | no remarks | none |", "{},0,0,0,0,0", "- Lock {}: all is well"])
def test_a_table_is_no_chant(row):
    table = "\n".join(row.format(n) for n in range(80))
    assert_left_alone([said(table, "[auto] Continue."), did("post", "ok")])


@each(
    "prompt",
    [
        "[SYSTEM] Scheduled check {n}: anything in the inbox?",
        "Heartbeat. If all is well, say so and continue.",
        "It is {n}:00. Is the freezer cold?",
    ],
)
def test_a_scheduled_check_is_left_alone(prompt):
    look = did("freezer", "-18 C")
    assert_left_alone(s for n in range(10) for s in (look, said("All well.", prompt.format(n=n))))


def interrupted_by(prompt):
    fail = did("moor", "Error: the line has parted")
    return transcript(*[fail, fail, said("That did not work.", prompt)] * 2)


@each(
    "prompt",
    [
        "Your previous response failed the schema check. Send JSON.",
        "No tool calls were found in that.",
        "This is an automated message: the task is open.",
        "<environment_details>cwd: /srv</environment_details>",
        "[ERROR] Use a tool in each reply.",
    ],
)
def test_an_automatic_prompt_resets_nothing(prompt):
    assert actions(interrupted_by(prompt)) == {4: "nudge"}


@each("prompt", ["Try the other side.", "<system-reminder>x</system-reminder>Try again, please."])
def test_a_persons_message_starts_afresh(prompt):
    assert actions(interrupted_by(prompt)) == {}


def test_a_policy_can_name_its_own_automatic_prompts():
    run = interrupted_by("~tick~")
    assert verdicts(run) == []
    assert actions(run, automatic_prompts=["^~tick"]) == {4: "nudge"}
