"""Keys, the policies and upstreams that they select, and changes to the file."""

import pytest

from tests.support import chat
from tests.support.proxy import KEY, listed
from tests.support.scripts import ERROR, PREFIX

HELLO = [chat.user("Hello.")]
STRANGER = "a-dummy-key-that-is-not-listed"
OWN_KEY = "the-upstreams-own-dummy-key"


@pytest.fixture
def with_own_key(proxy, monkeypatch):
    monkeypatch.setenv("OWN_KEY", OWN_KEY)
    return lambda settings="": proxy.restart(
        f'upstreams: {{default: {{base_url: "$UPSTREAM", api_key_env: OWN_KEY, {settings}}}}}\n'
        f"keys: [{listed()}]"
    )


async def test_two_keys_that_differ_are_refused(proxy, upstream):
    assert (await proxy.send(HELLO, headers={"x-api-key": STRANGER})).status == 401
    assert not upstream.received
    assert (await proxy.send(HELLO, headers={"x-api-key": KEY})).status == 200
    assert upstream.last.headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("target", [chat.PATH, "/v1/embeddings"])
async def test_unknown_keys_can_be_rejected(proxy, upstream, target, shadow):
    await proxy.restart(f"keys: [{listed()}]\nunknown_keys: reject", shadow=shadow)
    for key in (STRANGER, None):
        reply = await proxy.send(HELLO, key=key, target=target)
        assert (reply.status, reply.body["error"]["code"]) == (401, "invalid_api_key")
    assert not upstream.received
    assert (await proxy.send(HELLO, target=target)).status == 200
    assert await proxy.metric("refusals_total") == 2


async def test_an_upstream_with_its_own_key_serves_listed_keys_only(proxy, upstream, with_own_key):
    await with_own_key()
    assert (await proxy.send(HELLO, key=STRANGER)).status == 401
    await proxy.send(HELLO)
    assert upstream.last.headers["Authorization"] == f"Bearer {OWN_KEY}"
    await proxy.send(HELLO, headers={"x-api-key": KEY, "api-key": KEY})
    assert KEY not in str(upstream.last.headers)


async def test_an_upstream_with_its_own_key_serves_listed_routes_only(proxy, with_own_key):
    async def statuses():
        targets = ("/v1/models", "/v1/files", "/v1beta/models")
        return [(await proxy.request("GET", target)).status for target in targets]

    await with_own_key()
    assert await statuses() == [200, 403, 403]
    await with_own_key('routes: ["GET /files", "GET /v1beta/*"]')
    assert await statuses() == [403, 200, 200]


async def test_a_key_selects_its_policy_and_its_upstream(proxy, upstream):
    await proxy.restart(
        'upstreams: {other: {base_url: "$UPSTREAM/other"}}\n'
        "policies: {short: {watchers: {budget: {rounds: 1}}}}\n"
        f"keys: [{listed(policy='short', upstream='other')}]"
    )
    halted = (await proxy.send_each(chat.loop(2)))[-1]
    assert (halted.action, halted.headers["x-loopwarden-watcher"]) == ("halt", "budget")
    assert upstream.last.target == "/v1/other/chat/completions"
    assert (await proxy.send(chat.loop(2), key=STRANGER)).action == "forward"
    assert upstream.last.target == chat.PATH
    assert await proxy.metric("interventions_total", key="ci", watcher="budget", action="halt") == 1


@pytest.mark.parametrize("placement", ["result", "user", "developer"])
async def test_only_a_nudge_inside_a_result_quotes_the_tool(proxy, upstream, placement):
    await proxy.restart(
        f'upstreams: {{default: {{base_url: "$UPSTREAM", nudge_placement: {placement}}}}}'
    )
    await proxy.loop_until_nudged()
    nudge = upstream.last.messages[-1]
    before, _, words = nudge["content"].partition(PREFIX)
    in_result = placement == "result"
    assert nudge["role"] == ("tool" if in_result else placement)
    assert before.strip() == (ERROR if in_result else "")
    assert ("permission denied" in words) == in_result


@pytest.mark.parametrize(
    "config",
    [
        "policies: {default: {mode: shadow}}",
        "policies: {default: {mode: off}}",
        "policies: {default: {watchers: {repeat: false, error_streak: false, no_progress: false}}}",
    ],
)
@pytest.mark.parametrize("change", ["reconfigure", "restart"])
async def test_nudges_stay_in_place_when_the_policy_relents(proxy, upstream, config, change):
    await proxy.restart("")
    nudged_at, _ = await proxy.loop_until_nudged()
    before = upstream.last
    await getattr(proxy, change)(config)
    for steps in range(nudged_at + 1, 14):
        await proxy.send(chat.loop(steps))
    assert len(upstream.received) == 14
    assert upstream.last.messages[: len(before.messages)] == before.messages
    assert upstream.last.nudges == before.nudges == 1


async def test_a_policy_that_is_off_leaves_no_trace(proxy, upstream):
    await proxy.restart("policies: {default: {mode: off}}")
    replies = await proxy.send_each(chat.loop(13))
    assert {(reply.status, reply.run) for reply in replies} == {(200, None)}
    assert upstream.last.messages == chat.loop(13)
    await proxy.stop()
    assert b"deploy" not in proxy.store.read_bytes()


async def test_a_bad_edit_keeps_the_old_settings_until_a_good_one(proxy, caplog):
    await proxy.restart("unknown_keys: reject")
    await proxy.reconfigure("unknown_kees: pass")
    assert (await proxy.send(HELLO)).status == 401
    assert await proxy.metric("config_ok") == 0
    assert "did you mean `unknown_keys`" in caplog.text
    await proxy.reconfigure("unknown_keys: pass")
    assert (await proxy.send(HELLO)).status == 200
    assert await proxy.metric("config_ok") == 1
