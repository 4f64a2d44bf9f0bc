import asyncio

from tests.support.scripts import healthy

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
