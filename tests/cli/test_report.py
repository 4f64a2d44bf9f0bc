"""`loopwarden report`, and marking findings, against a real proxy."""

import re

import pytest

from tests.cli.test_operating import HOSTILE, answer
from tests.cli.test_operating import command as command
from tests.support import chat, week

pytestmark = pytest.mark.commands


async def test_the_report_gives_the_weeks_sums(command, proxy, upstream, monkeypatch):
    await proxy.restart(week.CONFIG)
    assert (await command("report")).stdout.endswith("No runs.\n")
    await week.live_through([proxy], upstream, monkeypatch)
    lines = {" ".join(line.split()) for line in (await command("report")).stdout.splitlines()}
    assert lines >= {
        "Runs 15 $9.00 and 9,630 tokens in all",
        "Stalls 5 $4.20 and 4,494 tokens while stalled",
        "gave up 2",
        "Runs that would have halted 4 $2.00 and 2,140 tokens since",
        "stalls that did not 3 $1.20 and 1,284 tokens wasted",
        "Findings 15 3 marked right, 1 wrong: 75% right",
        "Going by the would-be halts (4), about $0.30 and 321 tokens.",
        "desk 5 $3.60 2 1 2 $1.10 50%",
    }
    chosen = await answer(command, "report", "--since", "30d", "--label", "repo:api")
    expected = week.expected(job for job in week.JOBS if job.repo == "api")
    for name in ("runs", "tokens", "endings", "right"):
        assert chosen["total"][name] == expected[name]
    refused = await command("report", "--since", "last week")
    assert (refused.exit_code, "since: write a time ago" in refused.stderr) == (1, True)


async def test_a_would_be_halt_is_found_and_marked_wrong(command, proxy, upstream):
    await proxy.restart(shadow=True)
    upstream.script = week.stuck
    await proxy.send(chat.loop(0, task="Read on."))
    run = (await proxy.send_each(chat.loop(12, task=HOSTILE)))[-1].run
    listed = await answer(command, "runs", "--would", "halt", "--ending", "stuck")
    assert [one["id"] for one in listed["runs"]] == [run]
    shown = (await command("runs", "show", run)).stdout
    finding = re.search(r"would halt .* \[(\w+); still stuck\]", shown)[1]
    offer = (await command("runs", "mark", run, finding, "wrong")).stdout
    assert "      exempt:\n        - deploy\n" in offer
    assert "marked wrong by admin" in (await command("runs", "show", run)).stdout
    report = (await command("report")).stdout
    assert ("unpriced" in report, "forged" in report, "\x1b" in report) == (True, True, False)
    await command("runs", "mark", run, finding, "none")
    assert "marked" not in (await command("runs", "show", run)).stdout
