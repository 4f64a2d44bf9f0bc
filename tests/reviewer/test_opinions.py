"""A person asks why a step was taken, or how a run went."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from loopwarden.cli.main import app
from tests.support import chat
from tests.support.judge import APPRAISAL, EXPLANATION
from tests.support.proxy import ADMIN_TOKEN, eventually


@pytest.fixture
async def run(proxy, judge):
    """A loop of six steps, under a reviewer that only answers people."""
    await judge.appoint(enabled=False)
    return (await proxy.send_each(chat.loop(6)))[-1].run


async def test_why_sees_nothing_later_and_is_asked_once_and_kept(proxy, judge, run):
    judge.says(json.dumps(EXPLANATION))
    first, second = await asyncio.gather(*(proxy.api(f"runs/{run}/why", {"step": 2}) for _ in "ab"))
    assert first.body == second.body
    assert first.body["text"] == EXPLANATION["explanation"]
    assert "model's opinion" in first.body["label"]
    assert [row.get("step") or row for row in judge.transcript] == [{"task": "Ship it."}, 1, 2]
    await proxy.restart()
    shown = (await proxy.api(f"runs/{run}")).body
    assert shown["opinions"] == [first.body]
    assert len(judge.asked) == 1


async def test_the_terminal_labels_both_as_opinions(proxy, judge, run):
    judge.says(json.dumps(EXPLANATION), json.dumps(APPRAISAL))
    env = {
        "LOOPWARDEN_ADMIN_URL": str(proxy.service.admin_url),
        "LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN,
    }

    async def lines(*arguments):
        done = await asyncio.to_thread(CliRunner().invoke, app, ["runs", *arguments], env=env)
        return done.stdout.splitlines()

    label = "A model's opinion, which may be wrong (small):"
    assert await lines("why", run, "3") == [label, EXPLANATION["explanation"]]
    assert await lines("review", run) == [
        *(label, "Task done: no", "It never deployed."),
        *("", "What went wrong:", "- It ignored the error."),
        *("", "Lessons:", "- Say who grants access."),
    ]


@pytest.mark.parametrize(
    ("body", "status"), [({"step": 7}, 404), ({"step": 0}, 400), ({"step": True}, 400), ({}, 400)]
)
async def test_a_bad_step_is_refused(proxy, run, body, status):
    refusal = await proxy.api(f"runs/{run}/why", body)
    assert refusal.status == status and "step" in refusal.body["error"]["message"]


async def test_asking_takes_a_token_and_a_run(proxy, run):
    assert (await proxy.api(f"runs/{run}/review", {}, token=None)).status == 401
    assert (await proxy.api("runs/nothing/review", {})).status == 404


async def test_a_failure_is_named_and_not_kept(proxy, judge, run):
    judge.says("Hard to say.", json.dumps(APPRAISAL))
    failed = await proxy.api(f"runs/{run}/review", {})
    assert failed.status == 502 and "JSON" in failed.body["error"]["message"]
    assert (await proxy.api(f"runs/{run}/review", {})).body["done"] == "no"


async def test_it_needs_a_reviewer_and_a_transcript(proxy, judge, run):
    await judge.appoint(sections={"transcripts": "none"})
    unkept = await proxy.api(f"runs/{run}/review", {})
    await proxy.restart("{}")
    unnamed = await proxy.api(f"runs/{run}/review", {})
    assert unkept.status == unnamed.status == 409
    assert b"transcript" in unkept.raw and b"`reviewer`" in unnamed.raw


async def test_a_review_outlives_the_page_that_asked_and_is_counted(proxy, judge, run):
    judge.says(json.dumps(APPRAISAL))
    go = judge.waits()
    asking = asyncio.create_task(proxy.api(f"runs/{run}/review", {}))
    await judge.is_asked()
    asking.cancel()
    await asyncio.wait([asking])
    assert (await proxy.api(f"runs/{run}")).body["opinions"] == []
    go.set()

    async def has_arrived():
        return (await proxy.api(f"runs/{run}")).body["opinions"]

    await eventually(has_arrived)
    assert (await proxy.api(f"runs/{run}")).body["spend"]["review_tokens"] > 0
    assert (await proxy.api(f"runs/{run}/review", {})).body["done"] == "no"
    assert len(judge.asked) == 1


async def test_an_empty_answer_is_asked_for_again(proxy, judge, run):
    judge.says(json.dumps({"explanation": ""}), json.dumps(EXPLANATION))
    texts = [(await proxy.api(f"runs/{run}/why", {"step": 2})).body["text"] for _ in range(3)]
    assert texts == ["", *[EXPLANATION["explanation"]] * 2]
    assert len(judge.asked) == 2


async def test_a_stale_review_can_be_asked_for_again(proxy, judge, run):
    judge.says(json.dumps(APPRAISAL), json.dumps(APPRAISAL | {"done": "yes"}))
    bodies = ({}, {}, {"again": True}, {})
    said = [(await proxy.api(f"runs/{run}/review", body)).body["done"] for body in bodies]
    assert said == ["no", "no", "yes", "yes"]
    assert len(judge.asked) == 2
