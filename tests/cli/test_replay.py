import json

import pytest
from typer.testing import CliRunner

from loopwarden.cli.main import app
from tests.cli.commands import run
from tests.support.chat import loop

pytestmark = pytest.mark.commands

STUCK = json.dumps({"id": "stuck", "messages": loop(12)})
FINE = json.dumps({"messages": loop(1)})


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(lines, *options):
        (tmp_path / "runs.jsonl").write_text("\n".join(lines))
        return CliRunner().invoke(app, ["replay", *options, "runs.jsonl"])

    return replay


def test_a_person_sees_each_finding_and_a_summary(tmp_path):
    (tmp_path / "runs.jsonl").write_text(f"{STUCK}\n{FINE}\n")
    done = run("replay", "runs.jsonl", home=tmp_path)
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[0] == "stuck (12 steps)"
    assert [line.split()[1:3] for line in lines[1:6]] == [
        ["3", "nudge"],
        ["5", "nudge"],
        ["6", "withhold"],
        ["7", "withhold"],
        ["8", "halt"],
    ]
    assert "`deploy` was run 3 times" in lines[1]
    assert lines[-3:] == [
        "1 of 2 runs touched, 1 halted.",
        "  repeat: 1 run",
        "Halts would have saved 4 of 13 requests.",
    ]


def test_a_terminal_that_cannot_show_a_letter_gets_its_code(tmp_path):
    (tmp_path / "runs.jsonl").write_text(json.dumps({"id": "é", "messages": loop(3)}))
    done = run("replay", "runs.jsonl", home=tmp_path, PYTHONIOENCODING="ascii")
    assert done.stdout.startswith("\\xe9 (3 steps)")


def test_json_has_a_line_for_every_run(replay):
    stuck, fine = map(json.loads, replay([STUCK, FINE], "--json").stdout.splitlines())
    assert fine == {"id": "runs.jsonl:2", "steps": 1, "interventions": []}
    first = stuck["interventions"][0]
    assert (first["step"], first["action"], first["watcher"]) == (3, "nudge", "repeat")


@pytest.mark.parametrize("bad", ["{oops", "{}", '{"messages": 3}', '{"messages": [{"a": 1}]}'])
def test_a_bad_line_is_named_and_the_rest_are_judged(replay, bad):
    done = replay([FINE, bad, STUCK])
    assert done.exit_code == 1
    assert done.stderr.startswith("runs.jsonl:2: ")
    assert "1 of 2 runs touched" in done.stdout


def test_a_missing_file_is_named_and_the_others_are_judged(replay):
    done = replay([STUCK], "gone.jsonl")
    assert done.exit_code == 1
    assert "gone.jsonl: No such file" in done.stderr
    assert "1 of 1 run touched" in done.stdout


def test_another_policy_can_be_tried(replay, tmp_path):
    (tmp_path / "mine.yaml").write_text("policies: {lax: {tools: {exempt: [deploy]}}}")
    assert "0 of 1 run" in replay([STUCK], "--config", "mine.yaml", "--policy", "lax").stdout
    assert "touched, 0 halted" in replay([STUCK], "--policy", "patient").stdout


def test_a_misspelt_policy_gets_a_suggestion(replay):
    done = replay([STUCK], "--policy", "strct")
    assert done.exit_code != 0
    assert "strict" in done.stderr
