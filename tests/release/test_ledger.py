"""The release writes a ledger. Today's code opens it whole, and carries each run on."""

import asyncio
import json
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import pairwise

import pytest
import pytest_asyncio

from tests.release.agents import (
    CONFIG,
    FRAMED,
    HALTED,
    LOOPS,
    PLANS,
    REPEATS,
    VETOED,
    Worker,
    history,
    model,
    trim,
)
from tests.release.comparing import losses
from tests.release.versions import TODAY, Served
from tests.support.redis import redis_server
from tests.support.scripts import PREFIX
from tests.support.speakers import CHAINS
from tests.support.upstream import Upstream, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")

ADVICE = "Ask the platform team for access."
EDITED = "The chapter has been withdrawn."
DAY_S = 86_400


@dataclass
class Upgrade:
    proxy: Served
    upstream: Upstream
    workers: dict[str, Worker]
    written: dict
    """What the release's API said before it stopped."""
    opened: dict
    """What today's said before any run went on."""
    report: dict
    """From that time too."""


async def write_ledger(proxy, workers):
    for name, worker in workers.items():
        if name in FRAMED:
            await worker.work(worker.plan.requests - 1)
            await nudge_at_a_pause(proxy, worker)
        else:
            await worker.work(worker.plan.requests)
        if worker.plan.held:
            await worker.leave_held(proxy)
    hold = await proxy.hold_of("checked")
    await proxy.api(f"holds/{hold['id']}/result", {"text": EDITED})
    await command(proxy, workers["commanded"], "nudge", ADVICE)
    await command(proxy, workers["stopped"], "stop")
    budget = {"rounds": 4, "action": "halt", "warn_at": 1}
    await proxy.api(f"runs/{workers['adjusted'].run}/settings", {"budget": budget})


async def nudge_at_a_pause(proxy, worker):
    await command(proxy, worker, "pause")
    working = asyncio.create_task(worker.work(1))
    hold = await proxy.hold_of(worker.plan.key)
    await proxy.api(f"holds/{hold['id']}", {"decision": "nudge", "message": ADVICE})
    await working
    assert ADVICE.encode() in worker.forwarded[-1].raw


async def command(proxy, worker, name, message=None):
    await proxy.api(f"runs/{worker.run}/commands", {"command": name, "message": message})


async def read_ledger(proxy):
    answers = {path: await proxy.api(path) for path in ("runs?limit=500", "holds", "spend")}
    for run in answers["runs?limit=500"]["runs"]:
        for path in (f"runs/{run['id']}", f"runs/{run['id']}/timeline/1"):
            answers[path] = await proxy.api(path)
    return answers


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["sqlite", "redis"])
async def upgrade(request, release, tmp_path_factory):
    """Each test carries on runs of its own, so they can share one upgrade in any order."""
    if (until_midnight := -time.time() % DAY_S) < 120:  # A key's spend starts again then.
        await asyncio.sleep(until_midnight)
    folder = tmp_path_factory.mktemp(request.param)
    config = folder / "loopwarden.yaml"
    config.write_text(json.dumps(CONFIG))
    async with AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(serving())
        upstream.script = model
        is_redis = request.param == "redis"
        store = stack.enter_context(redis_server(folder)).url if is_redis else folder / "ledger.db"
        options = ("--config", config, "--store", store)

        async with release.serving(*options, home=folder / "old", upstream=upstream.url) as old:
            workers = {name: Worker(name, old.url, upstream) for name in PLANS}
            for worker in workers.values():
                stack.push_async_callback(worker.agent.client.close)
            await write_ledger(old, workers)
            written = await read_ledger(old)

        async with TODAY.serving(*options, home=folder / "new", upstream=upstream.url) as new:
            for worker in workers.values():
                worker.move_to(new.url)
            opened, report = await read_ledger(new), await new.api("report")
            yield Upgrade(new, upstream, workers, written, opened, report)


async def carry_on(upgrade, name, requests=20):
    """Lets an agent go on. It must stay one run, and the model must see what it saw before."""
    worker, refusals = upgrade.workers[name], len(upgrade.upstream.refusals)
    known = len(worker.forwarded)
    ending = await worker.work(requests)
    assert set(worker.agent.runs) == {worker.run}
    assert upgrade.upstream.refusals[refusals:] == []
    if worker.plan.style not in CHAINS:  # There the upstream checks its own signatures.
        histories = [history(one) for one in worker.forwarded[known - 1 :]]
        for earlier, later in pairwise(histories):
            is_asked_again = later[: len(earlier)] == earlier  # After a withheld call.
            is_trimmed = worker.plan.after_step is trim and not is_asked_again
            kept = earlier[:1] + earlier[3:] if is_trimmed else earlier
            assert later[: len(kept)] == kept
    return ending


async def test_the_release_has_written_every_kind_of_record(upgrade):
    runs = [upgrade.written[f"runs/{worker.run}"] for worker in upgrade.workers.values()]
    assert len(upgrade.written["runs?limit=500"]["runs"]) == len(PLANS)
    assert {run["state"] for run in runs} >= {"running", "nudged", "held", "halted"}
    actions = {finding["action"] for run in runs for finding in run["findings"]}
    assert actions >= {"nudge", "veto", "ask", "halt"}
    assert all(run["task"] and run["timeline"] and run["spend"]["usd"] for run in runs)
    assert len(upgrade.written["holds"]["holds"]) == 2


async def test_the_ledger_opens_whole(upgrade):
    assert losses(upgrade.written, upgrade.opened) == []


async def test_the_releases_runs_are_in_the_report(upgrade):
    runs, total = upgrade.written["runs?limit=500"]["runs"], upgrade.report["total"]
    assert upgrade.report["is_complete"]
    assert (total["runs"], total["tokens"]) == (len(runs), sum(run["tokens"] for run in runs))
    assert total["usd"] == pytest.approx(sum(run["spend"]["usd"] for run in runs))
    assert {group["name"] for group in upgrade.report["groups"]} == {run["key"] for run in runs}
    stalls = total["stalls"]["count"]
    assert stalls == sum("repeat" in run["watchers"] for run in runs)
    assert total["stalls"]["apportioned"] == stalls
    ended = {"recovered": 0, "gave_up": 0, "stopped": len(HALTED), "unjudged": 1}
    assert total["endings"] == {**ended, "stuck": stalls - sum(ended.values())}


@pytest.mark.parametrize("name", LOOPS)
async def test_a_loop_is_halted_on_time(upgrade, name):
    worker = upgrade.workers[name]
    assert (await carry_on(upgrade, name)).startswith(PREFIX)
    actions = enumerate(worker.agent.actions)
    steps = () if name == "text" else (6, 7)  # An action in text is no call to withhold.
    withheld = [(step, "withhold") for step in steps if step >= worker.plan.requests]
    expected = [(3, "nudge"), (5, "nudge"), *withheld, (8, "halt")]
    assert [(step, action) for step, action in actions if action != "forward"] == expected
    run = await upgrade.proxy.api(f"runs/{worker.run}")
    assert (run["state"], run["steps"]) == ("halted", 8)
    assert [(one["step"], one["action"]) for one in run["findings"]] == expected


@pytest.mark.parametrize("name", REPEATS)
async def test_a_repeat_is_halted_when_one_that_began_today_is(upgrade, name):
    twin = Worker(name, upgrade.proxy.url, upgrade.upstream)
    async with twin.agent.client:
        assert (await twin.work()).startswith(PREFIX)
    assert (await carry_on(upgrade, name)).startswith(PREFIX)
    assert len(upgrade.workers[name].forwarded) == len(twin.forwarded)


@pytest.mark.parametrize("name", FRAMED)
async def test_a_loop_in_a_clients_frame_keeps_its_run_and_its_edits(upgrade, name):
    worker = upgrade.workers[name]
    await carry_on(upgrade, name, 2)
    assert len(worker.forwarded) == worker.plan.requests + 2
    assert "".join(upgrade.upstream.seen[-1].texts).count(ADVICE) == 1
    run = await upgrade.proxy.api(f"runs/{worker.run}")
    assert run["steps"] == worker.plan.requests + 1


@pytest.mark.parametrize("name", VETOED)
async def test_a_vetoed_exchange_is_put_back(upgrade, name):
    assert await carry_on(upgrade, name) == "Done."
    assert upgrade.upstream.seen[-1].nudges == 1
    assert {call.tool for call in upgrade.workers[name].agent.calls} == {"read"}


@pytest.mark.parametrize("name", HALTED)
async def test_a_halt_sticks_until_a_person_speaks(upgrade, name):
    worker = upgrade.workers[name]
    again = await upgrade.proxy.http.post(
        upgrade.proxy.url + worker.forwarded[-1].target,
        data=worker.agent.sent[-1],
        headers={"Authorization": f"Bearer {worker.agent.client.api_key}"},
    )
    async with again:
        assert again.headers["x-loopwarden-action"] == "halt"
        assert again.headers["x-loopwarden-run"] == worker.run
    worker.agent.say("I have fixed the permissions. Try once more.")
    assert await carry_on(upgrade, name, 1) is None
    assert worker.agent.actions[-2:] == ["halt", "forward"]
    assert upgrade.upstream.seen[-1].nudges >= 2


async def test_a_resend_gets_the_same_nudge_and_is_recorded_once(upgrade):
    worker = upgrade.workers["resent"]
    del worker.agent.messages[-2:]
    await carry_on(upgrade, "resent", 1)
    first, second = worker.forwarded[-2:]
    assert (second.raw, second.nudges) == (first.raw, 1)
    assert len((await upgrade.proxy.api(f"runs/{worker.run}"))["findings"]) == 1


async def test_an_open_hold_can_be_decided_and_keeps_its_edited_result(upgrade):
    hold = await upgrade.proxy.hold_of("checked")
    await upgrade.proxy.api(f"holds/{hold['id']}", {"decision": "nudge", "message": ADVICE})
    assert await carry_on(upgrade, "check-in") == "Done."
    seen = "".join(upgrade.upstream.seen[-1].texts)
    assert (seen.count(ADVICE), seen.count(EDITED)) == (1, 1)


async def test_an_approval_releases_the_reply_that_was_held(upgrade):
    worker, hold = upgrade.workers["approval"], await upgrade.proxy.hold_of("approved")
    await upgrade.proxy.api(f"holds/{hold['id']}", {"decision": "approve"})
    asked = len(worker.forwarded)
    await carry_on(upgrade, "approval", 1)
    assert (worker.agent.calls[-1].tool, len(worker.forwarded)) == ("publish", asked)
    assert await carry_on(upgrade, "approval") == "Done."


@pytest.mark.parametrize(("name", "allowed"), [("capped", 5), ("daily", 5), ("adjusted", 4)])
async def test_a_budget_counts_what_was_spent_before(upgrade, name, allowed):
    worker = upgrade.workers[name]
    assert (await carry_on(upgrade, name)).startswith(PREFIX)
    assert len(worker.forwarded) == allowed
    run = await upgrade.proxy.api(f"runs/{worker.run}")
    assert (run["tokens"], run["watchers"]) == (107 * allowed, ["budget"])


async def test_a_pending_nudge_is_sent_once(upgrade):
    assert await carry_on(upgrade, "commanded") == "Done."
    assert "".join(upgrade.upstream.seen[-1].texts).count(ADVICE) == 1
    run = await upgrade.proxy.api(f"runs/{upgrade.workers['commanded'].run}")
    assert [one["status"] for one in run["commands"]] == ["sent"]


async def test_a_pending_stop_halts_the_run(upgrade):
    assert (await carry_on(upgrade, "stopped")).startswith(PREFIX)
    assert len(upgrade.workers["stopped"].forwarded) == 2
