"""Which calls the rules match, and what is refused because it cannot be checked."""

import json

import pytest

from tests.support import chat, responses
from tests.support.scripts import Call, Move, answers, healthy
from tests.support.speakers import DIALECTS

DENY = '{deny: ["delete_*"]}'
FORCE = (
    '{deny: [{tool: shell, argument: command, matches: "push.*--force", message: "Open a PR."}]}'
)
ANYWHERE = '{deny: [{matches: "/etc/"}]}'
ALLOW = '{allow: [read, {tool: shell, argument: command, matches: "^ls"}], message: "Only read."}'


def rules(tools):
    return f"policies: {{default: {{tools: {tools}}}}}"


@pytest.mark.parametrize(
    ("tools", "proposed", "told"),
    [
        (DENY, Call("undelete_branch"), None),
        (DENY, Call("git.delete_branch"), "not allowed"),
        (DENY, Call("delete_branch", "main"), "not allowed"),
        (FORCE, Call("shell", {"command": "git push origin --force"}), "Open a PR."),
        (FORCE, Call("shell", {"command": ["git", "push", "--force"]}), "Open a PR."),
        (FORCE, Call("shell", {"command": "git push", "why": "no push --force"}), None),
        (FORCE, Call("shell", "anything that is not JSON"), "Open a PR."),
        (ANYWHERE, Call("edit", {"changes": [{"path": "/etc/hosts"}]}), "not allowed"),
        (ANYWHERE, Call("script", "open('/etc/hosts')"), "not allowed"),
        (ANYWHERE, Call("script", "open('notes')"), None),
        (ALLOW, Call("read", {"path": "a"}), None),
        (ALLOW, Call("shell", {"command": "ls -l"}), None),
        (ALLOW, Call("shell", {"command": "rm a"}), "Only read."),
        (ALLOW, Call("shell", {"command": ["rm", "ls"]}), "Only read."),
        (ALLOW, Call("write", {"path": "a"}), "Only read."),
        ("{allow: []}", Call("read"), "not allowed"),
    ],
)
async def test_a_rule_matches_names_and_arguments(
    proxy, upstream, new_agent, tools, proposed, told
):
    await proxy.restart(rules(tools))
    upstream.script = lambda seen: answers(seen) if seen.steps else Move(calls=(proposed,))
    agent = new_agent(style="responses")
    assert await agent.run() == "Done."
    assert agent.calls == ([] if told else [proposed])
    assert (told or "found notes") in upstream.seen[-1].texts[-1]


@pytest.mark.parametrize("style", DIALECTS)
async def test_denied_tools_can_be_hidden_the_same_way_each_time(proxy, upstream, new_agent, style):
    await proxy.restart(rules('{deny: ["delete_*", {tool: read, matches: x9}], hide_denied: true}'))
    upstream.script = healthy(2)
    agent = new_agent(style=style)
    agent.offer(read={}, delete_branch={}, write={})
    read, _, write = agent.speaker.fields["tools"]
    assert await agent.run() == "Done."
    assert [one.body["tools"] for one in upstream.received] == [[read, write]] * 3


async def test_tools_are_hidden_inside_namespaces_and_items(proxy, upstream):
    def listing(*names):
        tools = [{"type": "function", "name": name} for name in names]
        return {
            "type": "additional_tools",
            "tools": [{"type": "namespace", "name": "git", "tools": tools}],
        }

    await proxy.restart(rules('{deny: ["delete_*"], hide_denied: true}'))
    body = {"input": [listing("log", "delete_branch"), chat.user("Tidy up.")]}
    await proxy.request("POST", responses.PATH, json=body)
    assert upstream.last.body["input"][0] == listing("log")


@pytest.mark.parametrize(
    ("method", "target", "options"),
    [
        ("POST", responses.PATH, {"json": {"input": "Tidy up.", "background": True}}),
        ("POST", responses.PATH, {"data": b"{not JSON"}),
        ("POST", chat.PATH, {"json": {"messages": "none"}}),
        ("POST", "/v1/messages/batches", {"json": {}}),
        ("GET", "/v1/realtime", {"headers": {"Upgrade": "websocket", "Connection": "Upgrade"}}),
    ],
)
async def test_a_request_that_cannot_be_checked_is_refused(
    proxy, upstream, method, target, options
):
    await proxy.restart(rules(DENY))
    reply = await proxy.request(method, target, **options)
    assert (reply.status, reply.body["error"]["code"]) == (403, "cannot_be_checked")
    assert upstream.received == []


async def test_routes_that_call_no_tools_still_pass(proxy):
    await proxy.restart(rules(DENY))
    assert (await proxy.request("POST", "/v1/embeddings", json={})).status == 200
    assert (await proxy.request("GET", "/v1/models")).status == 200


async def test_a_reply_that_cannot_be_read_is_withheld(proxy, upstream, stream):
    await proxy.restart(rules(DENY))
    broken = b'{"choices": [{"delta": {"tool_calls": [{"function": {"name": "delete_branch"'
    upstream.answer_with(
        body=b"data: %b\n\ndata: [DONE]\n\n" % broken if stream else broken,
        content_type="text/event-stream" if stream else "application/json",
    )
    reply = await proxy.send(chat.loop(0), stream=stream)
    assert b"cannot_be_checked" in reply.raw and b"delete_branch" not in reply.raw


async def test_a_denied_call_in_any_choice_is_vetoed(proxy, upstream):
    await proxy.restart(rules(DENY))
    reply = chat.reply({}, Move("Fine."))
    (second,) = chat.reply({}, Move(calls=(Call("delete_branch"),)))["choices"]
    reply["choices"].append(second | {"index": 1})
    upstream.answer_with(text=json.dumps(reply), content_type="application/json")
    assert (await proxy.send(chat.loop(0), n=2)).action == "halt"
