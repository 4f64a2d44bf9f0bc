import asyncio

import pytest

from tests.support import chat
from tests.support.scripts import answers, healthy

CHECK_IN = "policies: {default: {watchers: {check_in: {after: 3, every: 50, action: ask}}}}"


async def test_a_check_in_is_listed_and_decided_once(proxy, upstream, new_agent):
    await proxy.restart(CHECK_IN)
    upstream.script = healthy(5)
    working = asyncio.create_task(new_agent().run())
    hold = await proxy.next_hold()
    assert (hold["kind"], hold["calls"], hold["key"]) == ("check_in", 3, "unknown")
    assert (hold["task"], hold["last_tools"]) == ("Ship it.", ["read"] * 3)
    path = f"holds/{hold['id']}"
    assert (await proxy.api(path, {"decision": "stop"}, token="wrong")).status == 401
    assert (await proxy.api(path, {"decision": "refuse"})).status == 400
    assert (await proxy.api(path, {"decision": "continue"})).status == 200
    assert (await proxy.api(path, {"decision": "stop"})).status == 409
    assert await working == "Done."
    (decided,) = (await proxy.api(f"runs/{hold['run']}")).body["holds"]
    assert (decided["decision"]["outcome"], decided["decision"]["by"]) == ("continue", "admin")
    assert (await proxy.api("holds")).body == {"holds": [], "cards": []}
    assert [run["steps"] for run in (await proxy.api("runs")).body["runs"]] == [5]


@pytest.mark.parametrize(("decision", "calls"), [("approve", 1), ("refuse", 0), ("nudge", 0)])
async def test_a_call_runs_only_if_it_is_approved(proxy, upstream, new_agent, decision, calls):
    await proxy.restart("policies: {default: {tools: {ask: [read]}}}")
    upstream.script = lambda seen: answers(seen) if seen.steps else healthy(1)(seen)
    agent = new_agent()
    working = asyncio.create_task(agent.run())
    hold = await proxy.next_hold()
    assert [call["arguments"] for call in hold["shown"]] == ['{"path": "chapter-0"}']
    assert (await proxy.api(f"holds/{hold['id']}/preview", {})).status == 409
    await proxy.api(f"holds/{hold['id']}", {"decision": decision})
    assert await working == "Done."
    assert len(agent.calls) == calls


async def test_one_step_pauses_again_and_an_edit_is_shown(proxy, upstream, new_agent):
    await proxy.restart(CHECK_IN)
    upstream.script = healthy(9)
    working = asyncio.create_task(new_agent().run())
    path = f"holds/{(await proxy.next_hold())['id']}"
    assert (await proxy.api(f"{path}/result", {"call": 1, "text": "x"})).status == 404
    (shown,) = (await proxy.api(f"{path}/result", {"text": "Blank."})).body["shown"]
    assert (shown["result"], shown["edited"]) == ("Blank.", True)
    await proxy.api(path, {"decision": "continue", "step": True})
    hold = await proxy.next_hold()
    assert (hold["kind"], hold["step"]) == ("pause", 4)
    await proxy.api(f"holds/{hold['id']}", {"decision": "stop"})
    assert (await working).startswith("[loopwarden]")


async def test_a_preview_that_no_request_fetches_is_answered_with_202(proxy, monkeypatch):
    monkeypatch.setattr("loopwarden.console.api.holds.PREVIEW_WAIT_S", 0.1)
    await proxy.restart("policies: {default: {breakpoints: {on_error: true}}}")
    await proxy.send(chat.loop(0))
    held = asyncio.create_task(proxy.send(chat.loop(1)))
    hold = await proxy.next_hold()
    await proxy.restart()
    await held
    reply = await proxy.api(f"holds/{hold['id']}/preview", {})
    assert (reply.status, reply.body["preview"]) == (202, None)


async def test_a_card_does_not_wait_and_says_why_it_closed(proxy, upstream, new_agent):
    await proxy.restart(CHECK_IN.replace("ask", "notify"))
    upstream.script = healthy(5)
    agent = new_agent()
    await agent.run(requests=4)
    listed = (await proxy.api("holds")).body
    assert (listed["holds"], [card["calls"] for card in listed["cards"]]) == ([], [3])
    await agent.run()
    (card,) = (await proxy.api(f"runs/{agent.runs[0]}")).body["cards"]
    assert card["decision"]["message"] == "The model has answered."


async def test_with_no_transcripts_arguments_show_only_until_the_decision(proxy, upstream):
    await proxy.restart("{transcripts: none, policies: {default: {tools: {ask: [read]}}}}")
    upstream.script = healthy(1)
    held = asyncio.create_task(proxy.send(chat.loop(0)))
    hold = await proxy.next_hold()
    assert "chapter-0" in hold["shown"][0]["arguments"]
    await proxy.api(f"holds/{hold['id']}", {"decision": "approve"})
    await held
    for path in (f"holds/{hold['id']}", f"runs/{hold['run']}"):
        assert b"chapter-0" not in (await proxy.api(path)).raw
