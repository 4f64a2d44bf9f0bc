"""A policy's regular expressions mean what they do in `re`, and none can run for long."""

import re

import pytest

from loopwarden.config.loading import load
from loopwarden.trajectory import expressions
from loopwarden.trajectory.expressions import Expression
from loopwarden.trajectory.messages import Call
from loopwarden.trajectory.results import content_of
from tests.support.transcripts import actions, policy, said, transcript

PATTERNS = (
    *(r"\bsudo\b", r"^\w+$", r"\d+", r"rm\s+-rf", r"(?i)straße|ışık", r"force$", r"force\Z"),
    *(
        r"ab{,2}c",
        r"(?<!dry-)run",
        r"push(?!.*lease)",
        r"(\w+) \1",
        r"(?m)^rm",
        r"a++b",
        "é.",
        "x*",
    ),
)
TEXTS = (
    *("", "sudo ls", "ésudo", "naïve", "٣", "rm\u00a0-rf", "rm\x0b-rf", "STRAßE", "IŞIK", "abc"),
    *("push --force\n", "push --lease", "dry-run", "run run", "ls\nrm 12 x", "é\ud800", "aéb éc"),
)
ENDLESS = r"^(?=a)(a|aa)+\1$"
"""It is beyond RE2, and backtracks for years on `STUCK`."""
STUCK = "a" * 90 + "!"


def shell(command):
    return Call("1", "shell", f'{{"command": "{command}"}}')


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(expressions, "LIMIT_S", 0.02)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_an_expression_agrees_with_re(pattern):
    for text in TEXTS:
        assert Expression(pattern).found_in([text]) == [bool(re.search(pattern, text))], text
        assert Expression(pattern).removed_from(text) == re.sub(pattern, "", text), text


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("push.*--force", "push é " * 30_000), (r"^(\w+\s?)+$", "a" * 52 + "!")],
    ids=["quadratic", "exponential"],
)
def test_what_re2_can_run_is_answered_and_needs_no_limit(pattern, text, monkeypatch):
    monkeypatch.setattr(expressions, "LIMIT_S", 0)
    monkeypatch.setattr(expressions, "LEAST_LIMIT_S", 0)
    assert Expression(pattern).found_in([text]) == [False]


def test_a_rule_that_runs_out_of_time_goes_against_the_call():
    rules, stuck = [{"matches": ENDLESS}], shell(STUCK)
    denying = policy(tools={"deny": rules}).tools
    assert denying.refusal(stuck, "shell")
    assert not denying.refusal(shell("ls"), "shell")
    assert policy(tools={"ask": rules}).tools.asks_about(stuck)
    assert policy(tools={"allow": rules}).tools.refusal(stuck, "shell")
    tuning = policy(tools={"exempt": rules, "polling": rules}).tuning
    assert not (tuning.is_exempt(stuck) or tuning.is_polling(stuck))
    assert tuning.is_exempt(shell("aa"))


def test_noise_and_prompts_that_run_out_of_time_count_for_nothing():
    assert content_of(STUCK, policy(noise=[ENDLESS]).noise) == STUCK
    run = transcript(*[said("Hm.", STUCK)] * 5)
    assert actions(run, automatic_prompts=[ENDLESS]) == actions(run)


def test_a_word_boundary_in_double_quotes_matches(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text(r'policies: {default: {tools: {deny: [{matches: "\bsudo\b"}]}}}')
    tools = load(path).policies["default"].tools
    assert tools.refusal(shell("sudo ls"), "shell")
    assert not tools.refusal(shell("pseudocode sudoku"), "shell")
