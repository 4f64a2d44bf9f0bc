import pytest

from loopwarden.dialects.routes import CHAT
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.prompts import Author
from tests.support.chat import step, user
from tests.support.transcripts import batch, did, said, transcript

each = pytest.mark.parametrize


def history(messages, start=0, before=None):
    read = CHAT.read(messages, start, len(messages))
    return extend(before or History(), read, Reading(AttemptReader()))


def identity(arguments, tool="sh"):
    return history(transcript(batch((tool, arguments, "ok")))).entries[-1].attempts[0].call


@each(
    ("one", "other"),
    [
        ('{"a": 1, "b": {"c": 2, "d": 3}}', '{"b":{"d":3,"c":2},\n"a":1}'),
        ('{"town": "Troms\\u00f8"}', '{"town": "Tromsø"}'),
        ("", "{}"),
        ({"command": "ls  -l "}, {"command": "ls -l"}),
        ({"command": "ls # once more"}, {"command": "ls"}),
        ({"command": "ls", "description": "look"}, {"command": "ls", "description": "again"}),
        ("not  JSON ", "not JSON"),
    ],
)
def test_spelling_makes_no_call_different(one, other):
    assert identity(one) == identity(other)


@each(
    ("one", "other"),
    [
        ({"page": 1}, {"page": 2}),
        ({"stops": [1, 2]}, {"stops": [2, 1]}),
        ({"text": "  return"}, {"text": "    return"}),
        ({"description": "a pear"}, {"description": "a plum"}),
        ({"command": "grep 'a  b' f"}, {"command": "grep 'a b' f"}),
        ({"id": 2**70}, {"id": 2**70 + 1}),
        ('{"text": "\\ud800"}', '{"text": "\\ud801"}'),
    ],
)
def test_meaning_makes_a_call_different(one, other):
    assert identity(one) != identity(other)


def test_the_tool_is_part_of_a_call():
    assert identity({}, "open") != identity({}, "close")


def failures(entry):
    return [bool(attempt.result.failure) for attempt in entry.attempts]


def test_results_are_paired_by_id_in_whatever_order_they_come():
    reply, first, second = batch(("a", {}, "Error: no"), ("b", {}, "yes"))
    assert failures(history([user("Go."), reply, second, first]).entries[-1]) == [True, False]


def test_an_id_that_repeats_is_paired_within_its_own_step():
    run = history([user("Go."), *step("call_0"), *step("call_0", result="fine")])
    assert [failures(entry) for entry in run.entries[1:]] == [[True], [False]]


def test_a_legacy_function_call_with_content_parts_is_the_same_attempt():
    legacy = [
        {"role": "assistant", "function_call": {"name": "weigh", "arguments": "{}"}},
        {"role": "function", "name": "weigh", "content": [{"type": "text", "text": "4 kg"}]},
    ]
    old, new = (history(transcript(one)).entries[-1] for one in (legacy, did("weigh", "4 kg")))
    assert old.attempts == new.attempts != ()


@each(
    ("reply", "prompt", "author"),
    [
        ("Calling tools:\n[{'id': 'c1', 'name': 'weigh'}]", "Observation:\n4 kg", Author.TOOL),
        ("<code>weigh()</code>", "Call id: c5\nError:\nIt failed at line 1", Author.TOOL),
        ("```bash\nweigh\n```", "<returncode>0</returncode>\n<output>4</output>", Author.TOOL),
        ("Four kilos.", "Error:\nThere is no JSON in that.\nNow retry.", Author.FRAMEWORK),
        ("Four kilos.", "Your previous response failed validation.", Author.FRAMEWORK),
        ("Four kilos.", "<environment_context>/srv</environment_context>", Author.FRAMEWORK),
        ("Four kilos.", "Summary of the earlier work: one crate.", Author.COMPACTION),
        ("Four kilos.", "Thanks. And the other crate?", Author.PERSON),
        ("Run this:\n```\nweigh\n```", "Could you explain that first?", Author.PERSON),
    ],
)
def test_who_wrote_a_user_message(reply, prompt, author):
    assert history(transcript(said(reply, prompt))).entries[-1].author is author


def test_a_history_that_is_extended_equals_one_read_whole():
    lap = [said("```\nls\n```", "a b"), said("```\npwd\n```", "/srv"), said("", "Go on.")]
    messages = transcript(*lap * 3, did("weigh", "4 kg"), *lap)
    for cut in range(1, len(messages), 2):
        assert history(messages, cut, history(messages[:cut])) == history(messages)


@each(
    "piece",
    [
        "7",
        " ",
        "\n",
        "a1f0",
        "0.",
        "\nError: x",
        "```",
        "``` ",
        "<code",
        "/tmp/a",
        " # ",
        "[",
        "in 0",
    ],
)
def test_a_megabyte_of_one_piece_is_read_in_every_position(piece):
    """A pattern that is not linear would not come back from this."""
    flood = piece * ((1 << 20) // len(piece)) + "!"
    flood = flood if "Error" not in piece else flood + "\nthe end"
    steps = [said(flood, flood), batch(("sh", flood, flood)), did("sh", flood, command=flood)]
    steps.append(did("search", flood[:16_000], q="tide tables"))
    assert history(transcript(*steps, task=flood)).steps == 4


@pytest.mark.parametrize(
    ("joined", "author"), [("", Author.FRAMEWORK), ("\nNew task:\nTry staging.", Author.PERSON)]
)
def test_a_new_task_joined_to_the_echo_of_a_halt_is_a_persons(joined, author):
    halt = {"role": "assistant", "content": '<code>\nfinal_answer("[loopwarden] Over.")\n</code>'}
    echo = user(f"Observation:\n[loopwarden] Over.{joined}")
    assert history([user("Ship it."), halt, echo]).entries[-1].author is author
