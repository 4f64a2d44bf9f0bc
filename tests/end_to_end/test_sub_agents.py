"""Linking runs to their parents, and limiting their depth."""

import pytest

from tests.support import chat
from tests.support.agent import tools_for
from tests.support.proxy import KEY

PARENT = "x-loopwarden-parent"
SESSION = {"x-claude-code-session-id": "s1"}
FAMILIES = {
    "header": [
        {"x-loopwarden-run": "lead"},
        {"x-loopwarden-run": "aide", PARENT: "lead"},
        {PARENT: "aide"},
    ],
    "claude code": [
        SESSION,
        SESSION | {"x-claude-code-agent-id": "a1"},
        SESSION | {"x-claude-code-agent-id": "a2", "x-claude-code-parent-agent-id": "a1"},
    ],
    "codex": [
        {"thread-id": "t0"},
        {"thread-id": "t1", "x-codex-parent-thread-id": "t0"},
        {"thread-id": "t2", "x-codex-parent-thread-id": "t1"},
    ],
}


async def start(proxy, task, headers=(), key=KEY):
    tools = tools_for("chat", read={})
    return await proxy.send([chat.user(task)], headers=headers, key=key, tools=tools)


async def tree(proxy, reply):
    return (await proxy.api(f"runs/{reply.run}/tree")).body


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_family_is_a_tree_with_a_total_across_a_restart(proxy, family):
    first, second, third = FAMILIES[family]
    lead, aide = await start(proxy, "Lead.", first), await start(proxy, "Help.", second)
    await proxy.restart()
    junior = await start(proxy, "Fetch.", third)
    found = await tree(proxy, lead)
    assert [(run["id"], run["parent"], run["depth"]) for run in found["runs"]] == [
        (lead.run, "", 0),
        (aide.run, lead.run, 1),
        (junior.run, aide.run, 2),
    ]
    assert found["total"]["tokens"] == 3 * 107
    assert (await tree(proxy, aide))["total"]["tokens"] == 2 * 107


@pytest.mark.parametrize("family", FAMILIES)
async def test_no_run_is_linked_to_another_keys(proxy, family):
    lead = await start(proxy, "Lead.", FAMILIES[family][0])
    for task, headers in (("Help.", FAMILIES[family][1]), ("Fetch.", {PARENT: lead.run})):
        stranger = await start(proxy, task, headers, key="another-dummy-key")
        assert [(r["parent"], r["depth"]) for r in (await tree(proxy, stranger))["runs"]] == [
            ("", 1)
        ]
    assert len((await tree(proxy, lead))["runs"]) == 1


async def test_a_side_request_does_not_become_the_parent(proxy):
    lead = await start(proxy, "Lead.", SESSION)
    await proxy.send([chat.user("Give this session a title.")], headers=SESSION)
    aide = await start(proxy, "Help.", FAMILIES["claude code"][1])
    assert [run["id"] for run in (await tree(proxy, lead))["runs"]] == [lead.run, aide.run]


async def test_runs_that_name_each_other_make_no_circle(proxy):
    one = await start(proxy, "One.", {"x-loopwarden-run": "a"})
    await start(proxy, "Two.", {"x-loopwarden-run": "b", PARENT: "a"})
    await proxy.restart()
    await start(proxy, "One.", {"x-loopwarden-run": "a", PARENT: "b"})
    assert len((await tree(proxy, one))["runs"]) == 2
    assert (await proxy.api("runs/missing/tree")).status == 404


async def test_a_run_that_is_too_deep_is_halted_until_a_person_resumes_it(proxy, upstream):
    await proxy.restart("policies: {default: {watchers: {sub_agents: {max_depth: 1}}}}")
    lead = await start(proxy, "Lead.")
    aide = await start(proxy, "Help.", {PARENT: lead.run})
    junior = await start(proxy, "Fetch.", {PARENT: aide.run})
    assert [lead.action, aide.action, junior.action] == ["forward", "forward", "halt"]
    assert "at depth 2" in junior.body["choices"][0]["message"]["content"]
    assert [PARENT in one.headers for one in upstream.received] == [False, False]
    await proxy.api(f"runs/{junior.run}/commands", {"command": "resume"})
    assert (await start(proxy, "Fetch.", {PARENT: aide.run})).action == "forward"
