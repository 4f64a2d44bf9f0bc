"""Calls of unusual types and shapes, under tool rules."""

import json
import sqlite3
from contextlib import closing

import pytest

from loopwarden.dialects.events import EventParser, event, typed
from loopwarden.dialects.routes import DIALECTS as WIRES
from tests.support import chat, responses
from tests.support.proxy import KEY
from tests.support.scripts import answers, call
from tests.support.speakers import DIALECTS

FORCE = "{deny: [{tool: shell, argument: command, matches: 'push.*--force'}]}"
READ = "{allow: [read]}"
SHELL = {"type": "shell_call", "call_id": "c1", "action": {"commands": ["ls", "git push --force"]}}
RAN = {"type": "shell_call_output", "call_id": "c1", "output": []}
HOSTED = {"environment": {"type": "container_reference", "container_id": "cntr_1"}}
APPROVAL = {
    "type": "mcp_approval_request",
    "server_label": "git",
    "name": "push",
    "arguments": "{}",
}
NEW = {"type": "teleport_call", "call_id": "c1"}


def rules(tools):
    return f"policies: {{default: {{veto_retries: 1, tools: {tools}}}}}"


def answer(upstream, events):
    upstream.answer_with(body=b"".join(one.raw for one in events), content_type="text/event-stream")


@pytest.mark.parametrize(
    ("tools", "items", "answered_with"),
    [
        (FORCE, [SHELL], "shell_call_output"),
        (FORCE, [SHELL | {"action": {"commands": ["git push"]}}], None),
        (READ, [SHELL | HOSTED, RAN], None),
        (READ, [SHELL, RAN], None),
        (READ, [{"type": "web_search_call"}], None),
        (READ, [{"type": "video_read_call", "call_id": "c1"}], "video_read_call_output"),
        (READ, [{"type": "video_read_call", "call_id": "c1", "execution": "server"}], None),
        (READ, [APPROVAL], "mcp_approval_response"),
        ("{allow: [git.push]}", [APPROVAL], None),
        (FORCE, [NEW], "teleport_call_output"),
        ("{allow: ['*']}", [NEW], "teleport_call_output"),
        ("{allow: [teleport]}", [NEW], None),
    ],
)
async def test_a_call_is_checked_whatever_its_type_unless_it_has_run(
    idle_proxy, upstream, stream, tools, items, answered_with
):
    proxy = await idle_proxy.start(rules(tools))
    items = [item | {"id": f"planted_{index}"} for index, item in enumerate(items)]
    whole = {"id": "resp_1", "status": "completed", "output": items}
    upstream.answer_with(text=json.dumps(whole), content_type="application/json")
    if stream:
        done = [
            typed("response.output_item.done", output_index=n, item=i) for n, i in enumerate(items)
        ]
        opening = typed("response.created", response={"id": "resp_1", "output": []})
        answer(upstream, [opening, *done, typed("response.completed", response=whole)])
    body = {"input": "Tidy up.", "store": False, "stream": stream}
    reply = await proxy.request("POST", responses.PATH, json=body)
    assert (b"planted" in reply.raw) == (answered_with is None)
    if answered_with:
        assert upstream.last.body["input"][-1]["type"] == answered_with


@pytest.mark.parametrize(
    ("target", "whole"),
    [
        (chat.PATH, {"choices": [{"message": {"tool_calls": [{"id": "planted", "type": "new"}]}}]}),
        ("/v1/messages", {"content": [{"type": "device_use", "id": "planted", "input": {}}]}),
    ],
)
async def test_an_unknown_type_is_vetoed_in_the_other_dialects(idle_proxy, upstream, target, whole):
    proxy = await idle_proxy.start(rules(FORCE))
    upstream.answer_with(text=json.dumps(whole), content_type="application/json")
    reply = await proxy.send(chat.loop(0), target=target)
    assert (reply.action, b"planted" in reply.raw) == ("halt", False)


@pytest.mark.parametrize(("ending", "passes"), [(' --force"}', False), ('"}', True)])
async def test_fragments_with_fresh_ids_are_one_call(idle_proxy, upstream, ending, passes):
    proxy = await idle_proxy.start(rules(FORCE))
    pieces = [{"name": "shell"}, {"arguments": '{"command": "git push'}, {"arguments": ending}]
    parts = [{"index": 0, "id": f"planted_{n}", "function": one} for n, one in enumerate(pieces)]
    choices = [
        *({"delta": {"tool_calls": [one]}} for one in parts),
        {"finish_reason": "tool_calls"},
    ]
    answer(upstream, [event({"id": "c", "choices": [{"index": 0, **one}]}) for one in choices])
    reply = await proxy.send(chat.loop(0), stream=True)
    assert (reply.raw.count(b"planted"), len(upstream.received)) == ((1, 1) if passes else (0, 2))


async def test_a_stream_that_spells_a_call_in_two_ways_is_refused(idle_proxy, upstream):
    proxy = await idle_proxy.start(rules(READ))
    item = {"type": "function_call", "call_id": "planted", "name": "read", "arguments": "{}"}
    last = typed("response.completed", response={"output": [item | {"name": "write"}]})
    answer(upstream, [typed("response.output_item.done", output_index=0, item=item), last])
    reply = await proxy.request("POST", responses.PATH, json={"input": "Go.", "stream": True})
    assert b"cannot_be_checked" in reply.raw and b"planted" not in reply.raw


@pytest.mark.parametrize("style", DIALECTS)
async def test_a_key_in_pieces_is_not_stored_with_a_call_that_waits(
    proxy, upstream, operator, new_agent, style
):
    await proxy.restart("transcripts: none\n" + rules("{ask: [login]}"))
    upstream.script = lambda seen: answers(seen) if seen.steps else call("login", k=KEY)
    agent = new_agent(style=style, stream=True)
    running = operator.start(agent)
    hold = await operator.hold()
    with closing(sqlite3.connect(proxy.store)) as database:
        rows = database.execute("SELECT * FROM records").fetchall()
    (kept,) = (
        cell for row in rows for cell in row if isinstance(cell, bytes) and b"data: " in cell
    )
    (dialect,) = (one for one in WIRES if one.name == style)
    events = EventParser().feed(b"\n\n" + kept[kept.index(b"data: ") :])
    ((made,),) = (one.calls for one in dialect.replies(dialect.assemble(events)))
    assert json.loads(made.arguments) == {"k": "[redacted]"}
    assert KEY[:8].encode() not in kept and KEY[-8:].encode() not in kept
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert agent.calls[0].arguments == {"k": KEY}
