"""A run whose client replaces its bearer token."""

import pytest
from aiohttp import web

from loopwarden.ledger.sqlite.store import SqliteStore
from tests.support import chat, scripts
from tests.support.agent import API_ERRORS
from tests.support.billing import spend_of
from tests.support.operator import policy
from tests.support.proxy import KEY, listed
from tests.support.tokens import FORGED, FRESH, FRESHER, check_tokens, issue_random_ids, refresh

pytestmark = pytest.mark.identity

RANDOM = "call_x7Kq92LmZp04RtYv8BnW3cHd"


@pytest.fixture(autouse=True)
def provider(upstream, monkeypatch):
    issue_random_ids(monkeypatch)
    check_tokens(upstream)
    upstream.script = scripts.thoughtful(scripts.stuck)


async def test_a_run_goes_on_with_its_nudges_to_its_halt_and_beyond(proxy, upstream, agent):
    await agent.run(4)
    await proxy.restart()
    refresh(agent)
    assert (await agent.run()).startswith(scripts.PREFIX)
    assert (agent.actions.index("halt"), upstream.seen[-1].nudges) == (8, scripts.LADDER_NOTES)
    refresh(agent, FRESHER)
    upstream.script = scripts.answers
    agent.say("Leave it, and report.")
    assert await agent.run() == "Done."
    assert (len(set(agent.runs)), upstream.refusals) == (1, [])
    assert upstream.seen[-1].nudges == scripts.LADDER_NOTES
    assert not upstream.saw_an_id_of_ours


async def test_the_model_is_asked_once_for_the_first_request(new_agent, upstream, stream):
    agent = new_agent(style="messages", stream=stream)
    await agent.run(4)
    refresh(agent)
    await agent.run(1)
    assert [seen.nudges for seen in upstream.seen] == [0, 0, 0, 1, 1]


@pytest.mark.parametrize("steps", [3, 4, 8], ids=["nudged", "forwarded", "halted"])
async def test_a_trial_is_counted_whether_or_not_it_is_used(proxy, new_agent, upstream, steps):
    agent = new_agent()
    await agent.run(steps)
    refresh(agent)
    await agent.run(1)
    assert (await spend_of(proxy, agent.runs[0]))["requests"] == len(upstream.seen)


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_a_refused_token_sees_and_changes_nothing(proxy, new_agent, operator, is_stopped):
    agent = new_agent()
    await agent.run(4)
    if is_stopped:
        await operator.command(agent.runs[0], "stop")
    before = (await proxy.api(f"runs/{agent.runs[0]}")).body
    refresh(agent, FORGED)
    with pytest.raises(API_ERRORS) as refused:
        await agent.run(1)
    response = refused.value.response
    assert (response.status_code, agent.runs[-1]) == (401, None)
    assert "failed" not in response.text
    assert "denied" not in response.text
    assert (await proxy.api(f"runs/{agent.runs[0]}")).body == before


async def test_a_stop_binds_a_new_token_before_the_model_is_asked(new_agent, upstream, operator):
    agent = new_agent()
    await agent.run(2)
    await operator.command(agent.runs[0], "stop")
    refresh(agent)
    await agent.run(1)
    assert (agent.actions[-1], upstream.seen[-1].texts) == ("halt", ("Say OK.",))


@pytest.mark.parametrize("key", [KEY, FRESH], ids=["old", "new"])
async def test_a_listed_key_never_joins(proxy, new_agent, key):
    await proxy.restart(f"keys: [{listed(key=key)}]")
    agent = new_agent()
    await agent.run(2)
    refresh(agent)
    await agent.run(1)
    assert agent.runs[2] != agent.runs[1]


@pytest.mark.parametrize(
    ("call_id", "task", "joins"),
    [
        (RANDOM, "Ship it.", True),
        (RANDOM, f"Ship it, and call it {RANDOM}.", False),
        ("call_0", "Ship it.", False),
        ("call_1735200000123456789012", "Ship it.", False),
        ("call_deploy_to_production_now_1", "Ship it.", False),
    ],
)
async def test_only_a_random_id_of_the_providers_is_proof(
    new_agent, upstream, monkeypatch, call_id, task, joins
):
    monkeypatch.setattr(chat, "new_id", lambda prefix: call_id)
    upstream.script = scripts.stuck
    agent = new_agent(task=task)
    await agent.run(1)
    refresh(agent)
    await agent.run(1)
    assert (agent.runs[0] == agent.runs[1]) is joins


async def test_a_named_run_keeps_its_id_across_a_restart(proxy, new_agent):
    agent = new_agent(extra_headers={"x-loopwarden-run": "nightly"})
    await agent.run(2)
    refresh(agent)
    await agent.run(2)
    await proxy.restart()
    await agent.run(2)
    assert len(set(agent.runs)) == 1


async def test_the_days_spend_goes_on_in_the_run_and_in_later_ones(proxy, new_agent, upstream):
    await proxy.restart(policy(watchers={"budget": {"day": {"tokens": 400}}}))
    upstream.script = scripts.healthy(20)
    agent = new_agent()
    await agent.run(3)
    refresh(agent)
    await agent.run()
    assert agent.actions.index("halt") == 4
    await proxy.restart()
    later = new_agent(task="Something else.", key=FRESH)
    await later.run(1)
    assert later.actions == ["halt"]


async def test_healthy_steps_neither_read_nor_write_proofs(proxy, new_agent, upstream, monkeypatch):
    upstream.script = scripts.healthy(20)
    agent, links = new_agent(), proxy.service.gateway.journal._ledger.links
    await agent.run(1)
    filed, reads = len(links), []
    monkeypatch.setattr(SqliteStore, "link", lambda *names: reads.append(names))
    await agent.run(10)
    assert (filed, len(links), reads) == (1, 1, [])


async def test_a_refused_edit_does_not_keep_a_new_token_out(new_agent, upstream):
    upstream.script, agent, checking = scripts.stuck, new_agent(), upstream.handler
    await agent.run(4)

    async def refuse_nudges(request):
        is_edited = scripts.PREFIX in await request.text()
        return web.json_response({}, status=400) if is_edited else await checking(request)

    upstream.handler = refuse_nudges
    refresh(agent)
    await agent.run(1)
    assert (len(set(agent.runs)), len(agent.calls), upstream.seen[-1].nudges) == (1, 5, 0)
