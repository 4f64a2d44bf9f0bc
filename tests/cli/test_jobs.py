"""`loopwarden run` in a CI job. The upstream is always on loopback."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

from docs.generate import DOCS
from tests.cli.commands import run, serving
from tests.support import chat, scripts
from tests.support.proxy import KEY
from tests.support.redis import redis_server

pytestmark = pytest.mark.commands

AGENT = """
import json, os, sys, urllib.request

def post(route, **body):
    body = json.dumps({"model": os.environ.get("MODEL", "gpt-4o"), **body}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + route, body, headers)
    return json.load(urllib.request.urlopen(request))

def work(messages):
    while True:
        messages.append(post("/chat/completions", messages=messages)["choices"][0]["message"])
        if not messages[-1].get("tool_calls"):
            return
        for call in messages[-1]["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "Error: no"})

for number in range(int(os.environ.get("RUNS", 1))):
    messages = [{"role": "user", "content": f"Ship part {number}."}]
    work(messages)
    if "THEN" in os.environ:
        work([*messages, {"role": "user", "content": os.environ["THEN"]}])
if "EMBED" in os.environ:
    post("/embeddings", input="x")
sys.exit(int(os.environ.get("STATUS", 0)))
"""
COMMAND = ("--", sys.executable, "agent.py")
DOLLAR_A_REPLY = (
    f"prices: {{gpt-4o: {{input: 0, output: {1_000_000 / chat.USAGE['completion_tokens']}}}}}\n"
)


@pytest.fixture
def in_job(tmp_path, upstream):
    (tmp_path / "agent.py").write_text(AGENT)
    urls = dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"), upstream.url)

    def in_job(*arguments, **variables):
        variables |= {"home": tmp_path, "OPENAI_API_KEY": KEY, **urls}
        return asyncio.to_thread(run, *arguments, **variables)

    return in_job


def summary_in(path):
    text = path.read_text()
    assert KEY not in text
    return json.loads(text)


@pytest.mark.parametrize(
    ("flags", "variables", "status", "halted"),
    [
        ([], {}, 0, 1),
        (["--fail-on-halt"], {}, 3, 1),
        (["--fail-on-halt"], {"STATUS": "7"}, 7, 1),
        (["--fail-on-halt"], {"THEN": "Give up, then."}, 0, 0),
        (["--fail-on-halt", "--shadow"], {}, 0, 0),
    ],
    ids=["by default", "asked", "failed anyway", "resumed", "in shadow"],
)
async def test_whether_a_halt_fails_the_job(
    in_job, upstream, tmp_path, flags, variables, status, halted
):
    def script(seen):
        gives_up = seen.steps > 13 or "Give up, then." in seen.texts
        return (scripts.answers if gives_up else scripts.stuck)(seen)

    upstream.script = script
    done = await in_job("run", *flags, "--summary", "s.json", *COMMAND, **variables)
    summary = summary_in(tmp_path / "s.json")
    assert (done.returncode, summary["exit_status"], summary["halted"]) == (status, status, halted)
    assert summary["command_status"] == int(variables.get("STATUS", 0))
    assert (summary["interventions"] | summary["shadow_interventions"])["halt"] == 1
    assert ("Runs that ended halted: 1 of 1." in done.stderr) == bool(halted)
    assert "Error: no" not in json.dumps(summary)


async def test_the_limit_covers_every_run_and_the_summary_adds_up(in_job, upstream, tmp_path):
    (tmp_path / "c.yaml").write_text(DOLLAR_A_REPLY)
    flags = ("--config", "c.yaml", "--max-usd", 2.5, "--fail-on-halt", "--summary", "s.json")
    done = await in_job("run", *flags, *COMMAND, RUNS="5", EMBED="1")
    assert (done.returncode, len(upstream.seen)) == (3, 3)
    assert "Spent: $3.00 of $2.50." in done.stderr
    assert "since they were not supervised: 1." in done.stderr
    summary = summary_in(tmp_path / "s.json")
    assert (summary["max_usd"], summary["spend"]["usd"], summary["requests"]) == (2.5, 3, 6)
    assert summary["spend"]["tokens"] == 3 * chat.USAGE["total_tokens"]
    assert [one["spend"]["usd"] for one in summary["runs"]] == [1, 1, 1, 0, 0]
    assert [one["state"] for one in summary["runs"]] == [*["answered"] * 3, *["halted"] * 2]
    assert summary["runs"][-1]["halt"]["watcher"] == "max_usd"


@pytest.mark.parametrize(
    ("flags", "asked", "words"),
    [(["--max-usd", 5], 0, "`--max-usd` cannot count it"), ([], 1, "has no price: 1.")],
)
async def test_a_model_with_no_price_is_never_passed_over_in_silence(
    in_job, upstream, flags, asked, words
):
    done = await in_job("run", *flags, *COMMAND, MODEL="novel")
    assert (done.returncode, len(upstream.received)) == (0, asked)
    assert words in done.stderr


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        yield "state/ledger.db"
    else:
        with redis_server(tmp_path) as server:
            yield server.url


async def test_a_store_carries_the_day_from_job_to_job_and_nothing_else(
    in_job, upstream, tmp_path, store
):
    budget = "policies: {default: {watchers: {budget: {day: {usd: %d}, action: halt}}}}"
    flags = ("--config", "c.yaml", "--store", store, "--max-usd", 2, "--summary", "s.json")
    seen = []
    for limit, runs in ((2, "1"), (2, "2"), (99, "1")):
        (tmp_path / "c.yaml").write_text(DOLLAR_A_REPLY + budget % limit)
        done = await in_job("run", "--fail-on-halt", *flags, *COMMAND, RUNS=runs)
        summary = summary_in(tmp_path / "s.json")
        seen.append((done.returncode, len(summary["runs"]), summary["spend"]["usd"]))
        assert "Warning" not in done.stderr
    assert seen == [(0, 1, 1), (3, 2, 1), (0, 1, 1)]


@pytest.mark.parametrize(("flags", "warns"), [(["--policy", "daily"], True), ([], False)])
async def test_a_day_budget_that_would_be_forgotten_draws_a_warning(in_job, tmp_path, flags, warns):
    (tmp_path / "c.yaml").write_text("policies: {daily: {watchers: {budget: {day: {rounds: 9}}}}}")
    done = await in_job("run", "--config", "c.yaml", *flags, "true")
    assert ("a `day` budget counts this command alone" in done.stderr) == warns


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-usd", "0"], "--max-usd must be an amount above 0"),
        (["--max-usd", "nan"], "--max-usd must be an amount above 0"),
        (["--summary", "."], "Cannot write the summary to .: Is a directory."),
    ],
)
async def test_a_bad_option_is_refused_before_the_command_starts(in_job, upstream, flags, cause):
    done = await in_job("run", *flags, *COMMAND)
    assert (done.returncode, upstream.received) == (1, [])
    (message,) = done.stderr.splitlines()
    assert cause in message


async def test_a_store_that_cannot_be_opened_is_told_and_the_limit_still_binds(
    in_job, upstream, tmp_path
):
    done = await in_job("run", "--store", "agent.py", "--max-usd", 0.00001, *COMMAND, RUNS="2")
    assert "store is failing" in done.stderr
    assert (len(upstream.received), (tmp_path / "agent.py").read_text()) == (1, AGENT)


async def test_a_store_that_another_is_using_is_refused(in_job, upstream, tmp_path):
    with serving("--store", "ledger.db", home=tmp_path, upstream=upstream.url):
        done = await in_job("run", "--store", "ledger.db", *COMMAND)
    assert (done.returncode, upstream.received) == (1, [])
    (message,) = done.stderr.splitlines()
    assert "Another Loopwarden is serving from ledger.db" in message


async def test_the_guide_works_as_it_is_written(in_job, upstream, tmp_path):
    guide = (DOCS / "ci.md").read_text("utf-8")
    (tmp_path / "loopwarden.yaml").write_text(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])
    first, second, reading = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    shell = {"program": ("sh", "-c"), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    upstream.script = scripts.stuck
    assert (await in_job(first, **shell)).returncode == 3
    summary = summary_in(tmp_path / "out" / "loopwarden.json")
    assert float((await in_job(reading, **shell)).stdout) == summary["spend"]["usd"] > 0
    assert [name for name in (*summary, *summary["runs"][0]) if f"`{name}`" not in guide] == []
    upstream.script = scripts.answers
    done = await in_job(second, MODEL="my-deployment", **shell)
    assert (done.returncode, "no price" in done.stderr) == (0, False)
    assert (tmp_path / "state" / "ledger.db").exists()
