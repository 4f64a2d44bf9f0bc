"""Files and folders, and what is said of those that are not understood."""

import copy
import json
import random

import pytest

from loopwarden.cli import progress
from tests.replay import writers
from tests.replay.writers import HEALTHY, LOOP, WRITERS, save
from tests.support import chat
from tests.support.replaying import replay, replayed


def test_a_folder_is_read_whole_and_other_files_are_counted(tmp_path):
    save(tmp_path / "app" / "one.jsonl", writers.claude_code(LOOP))
    save(tmp_path / "app" / "one" / "subagents" / "agent-1.jsonl", writers.claude_code(HEALTHY))
    save(tmp_path / "app" / "idle.jsonl", writers.claude_code([]))
    save(tmp_path / "app" / "index.json", [{"version": 1}])
    (tmp_path / "notes.md").write_text("# Notes")
    (tmp_path / "again").symlink_to(tmp_path)
    done = replay(tmp_path)
    assert (done.exit_code, done.stderr) == (0, "")
    lines = [" ".join(line.replace(f"{tmp_path}/", "").split()) for line in done.stdout.split("\n")]
    assert lines[:2] == ["app/one.jsonl (12 steps)", "Task: Ship it."]
    assert lines[7:] == [
        "Stalled for 9 requests, 9,450 tokens, $0.0162, 90s.",
        "",
        "Read 2 files of Claude Code.",
        "Skipped 2 files in no known format, such as app/index.json",
        "Skipped 1 file with no reply of a model: app/idle.jsonl",
        "1 of 2 runs touched, 1 halted.",
        "repeat: 1 run",
        "Halts would have saved 4 of 17 requests.",
        "",
        "Requests Tokens Cost Time",
        "All runs 17 17,850 $0.0306 2m",
        "In stalls 9 9,450 $0.0162 90s",
        "After a halt 4 4,200 $0.0072 40s",
        "",
    ]


def test_a_log_that_another_repeats_is_skipped(tmp_path):
    save(tmp_path / "agent" / "trajectory.json", writers.atif(LOOP))
    save(tmp_path / "agent" / "sessions" / "2026" / "rollout.jsonl", writers.codex(LOOP))
    save(tmp_path / "s.checkpoint.1.jsonl", writers.pi(LOOP))
    assert [run["id"].rpartition("/")[2] for run in replayed(tmp_path)] == ["rollout.jsonl"]


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", b'{"a": 1}\n', b"\x00\xff"])
def test_a_file_that_is_not_understood_gets_one_line_with_the_formats(tmp_path, data):
    (tmp_path / "log.jsonl").write_bytes(data * 50)
    done = replay(tmp_path / "log.jsonl")
    (line,) = done.stderr.splitlines()
    assert (done.exit_code, done.stdout) == (1, "")
    assert all(words in line for words in ("not understood", "Claude Code", "OpenTelemetry"))
    done = replay(tmp_path)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "No run was found" in done.stderr


def spoken(*messages):
    return {"messages": [chat.user("Go."), *messages * 4]}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"type": "GENERATION", "traceId": "t", "input": None}, "has no input"),
        ({"type": "GENERATION", "input": '[{"role": "user", "cont'}, "not a list of messages"),
        ({"type": "GENERATION", "input": {"state": 1}}, "role that is known"),
        ({"input": [chat.user("Go.")], "output": "Done.", "observations": ["o"]}, "its steps"),
        ({"type": "SPAN", "traceId": "t"}, "no model's reply"),
        ({"request_id": "r", "spend": 1, "messages": "{}"}, "store prompts"),
        ({"call_type": "completion", "messages": '[{"role": "us'}, "cut short"),
        (writers.span(0, {"operation.name": "chat"}), "capture of message content"),
        ({"input": "What is 2 + 2?"}, "not understood"),
        (spoken({"role": "bot", "content": "Hi."}), "shape that is not known"),
        (spoken({"role": "assistant", "text": "Hi."}), "shape that is not known"),
        (spoken({"role": "assistant", "parts": [{"tool": "sh"}]}), "shape that is not known"),
        (spoken({"role": "assistant", "content": "", "toolCalls": [{}]}), "calls have a shape"),
        (spoken({"role": "assistant", "tool_calls": [{"fn": "sh"}]}), "calls have a shape"),
    ],
)
def test_what_was_not_understood_is_never_reported_as_clean(tmp_path, record, cause):
    done = replay(save(tmp_path / "log.jsonl", [record]))
    assert (done.exit_code, done.stdout) == (1, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("write", "field"),
    [
        (writers.claude_code, "content"),
        (writers.claude_code, "tool_use"),
        (writers.claude_code, "tool_result"),
        (writers.claude_code, "tool_use_id"),
        (writers.codex, "function_call"),
        (writers.codex, "function_call_output"),
        (writers.codex, "response_item"),
        (writers.gemini_cli, "toolCalls"),
        (writers.gemini_cli, "result"),
        (writers.opencode, "tool"),
        (writers.opencode, "state"),
        (writers.pi, "toolCall"),
        (writers.pi, "toolResult"),
        (writers.atif, "tool_calls"),
        (writers.atif, "observation"),
        (writers.litellm, "tool_calls"),
        (writers.litellm, "tool"),
    ],
)
def test_a_loop_in_a_format_that_has_changed_is_found_or_refused(tmp_path, write, field):
    text = json.dumps(write(LOOP))
    assert f'"{field}"' in text
    (tmp_path / "log.json").write_text(text.replace(f'"{field}"', '"renamed"'))
    done = replay(tmp_path)
    assert "1 of 1 run touched" in done.stdout or done.exit_code == 1, done.stdout


def test_requests_that_cannot_be_joined_are_not_clean_runs_of_one_step(tmp_path):
    rows = [row | {"messages": row["messages"][-1:]} for row in writers.litellm(LOOP)[1:]]
    done = replay(save(tmp_path / "log.jsonl", [row | {"response": None} for row in rows]))
    assert (done.exit_code, done.stdout) == (1, "")
    assert "a request has tool results" in done.stderr


def test_one_cause_does_not_flood_the_terminal(tmp_path):
    done = replay(save(tmp_path / "log.jsonl", [{"request_id": "r", "spend": 1}] * 100))
    assert len(done.stderr.splitlines()) == 6
    assert "95 more times" in done.stderr


def test_a_session_that_is_still_being_written_is_judged_so_far(tmp_path):
    path = save(tmp_path / "log.jsonl", writers.claude_code(LOOP))
    path.write_bytes(path.read_bytes()[:-20])
    done = replay(tmp_path)
    assert (done.exit_code, done.stderr.split(": ")[0]) == (1, f"{path}:38")
    assert "1 of 1 run touched, 1 halted." in done.stdout


def test_names_and_tasks_stay_text(tmp_path):
    lines = writers.claude_code(LOOP)
    lines[1]["message"]["content"] = "\x1b[2J\ud83d sk-" + "a" * 30
    save(tmp_path / "\x1b[2J.jsonl", lines)
    save(tmp_path / "\x1b[1J.json", [{}])
    printed = replay(tmp_path).output
    assert "[redacted]" in printed
    assert "\x1b" not in printed


def test_long_work_shows_its_progress_without_a_terminal(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "LINE_EVERY_S", 0)
    shown = replay(save(tmp_path / "log.jsonl", writers.litellm(LOOP))).stderr.splitlines()
    assert shown[0] != "Reading: 100%"
    assert "Reading: 100%" in shown
    assert shown[-1] == "Joining requests: 100%"


def places(value):
    for key in list(value if isinstance(value, dict) else range(len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("write", WRITERS)
def test_no_value_in_any_field_crashes_a_reader(tmp_path, write):
    dice, records = random.Random(1), write(LOOP[:2])
    odd = [
        None,
        0,
        -1,
        1e308,
        10**30,
        True,
        "",
        "r1",
        "\ud83d",
        "{",
        [],
        [[]],
        [None],
        {},
        {"a": {}},
    ]
    for number in range(40):
        changed = copy.deepcopy(records)
        for holder, key in dice.sample(list(places(changed)), 3):
            holder[key] = dice.choice(odd)
        (tmp_path / f"{number}.json").write_text(json.dumps(changed))
    done = replay(tmp_path)
    assert "crashed" not in done.stderr
    assert " touched, " in done.stdout
