import sqlite3
from contextlib import closing

import pytest
from aiohttp import web

from tests.console.crowd import crowd
from tests.support import chat
from tests.support.proxy import KEY, listed
from tests.support.scripts import ERROR, healthy


async def every_page(proxy, query):
    ids, cursor = [], ""
    while cursor is not None:
        page = (await proxy.api(f"runs?{query}&cursor={cursor}")).body
        ids, cursor = ids + [run["id"] for run in page["runs"]], page["next"]
    return ids


@pytest.mark.parametrize("at_once", [1, 3, 700])
async def test_pages_hold_each_matching_run_once(proxy, monkeypatch, at_once):
    monkeypatch.setattr("loopwarden.console.api.listing.MOST_SCANNED", 400)
    ids = await crowd(proxy, 1200, at_once)
    assert sorted(await every_page(proxy, "limit=100")) == ids
    assert sorted(await every_page(proxy, "state=halted")) == ids[::7]
    assert await every_page(proxy, "key=other") == []


async def test_a_loop_is_marked_as_evidence_and_the_work_before_it_is_not(proxy):
    task, *loop = chat.loop(3)
    replies = await proxy.send_each([task, *chat.step("first", "read", "Notes."), *loop])
    run = (await proxy.api(f"runs/{replies[-1].run}")).body
    assert [(one["step"], one["action"]) for one in run["findings"]] == [(4, "nudge")]
    marks = [(one["times"], one["evidence"], len(one["nudges"])) for one in run["timeline"][1:]]
    assert marks == [(1, False, 0), (1, True, 0), (2, True, 0), (3, True, 1)]
    assert (run["state"], run["tokens"]) == ("answered", 5 * 107)


async def test_long_text_is_cut_in_the_timeline_and_whole_by_itself(proxy):
    await proxy.restart("transcripts: all")
    run = (await proxy.send([chat.user("Go."), *chat.step("a", result="word " * 600)])).run
    entry = (await proxy.api(f"runs/{run}")).body["timeline"][-1]
    whole = (await proxy.api(f"runs/{run}/timeline/{entry['at']}")).body
    assert [len(one["calls"][0]["result"]) for one in (entry, whole)] == [1000, 3000]
    assert (entry["cut"], whole["cut"]) == (True, False)


@pytest.mark.parametrize(("keep", "is_shown"), [("none", False), ("excerpts", True)])
async def test_text_is_shown_only_if_kept_and_a_key_never(proxy, keep, is_shown):
    await proxy.restart(f"transcripts: {keep}\nkeys: [{listed()}]")
    run = (await proxy.send_each(chat.loop(3, f"Ship it with {KEY}.")))[-1].run
    paths = ("runs", f"runs/{run}", "policies")
    shown = "".join([(await proxy.api(path)).raw.decode() for path in paths])
    assert ("Ship it" in shown, ERROR in shown) == (is_shown, is_shown)
    assert KEY not in shown
    assert proxy.service.gateway.directory.settings.keys[0].sha256 not in shown


@pytest.mark.parametrize(("steps", "status"), [(3, "sent"), (2, "not sent")])
async def test_a_nudge_says_whether_it_was_sent(proxy, upstream, new_agent, steps, status):
    agent = new_agent()

    async def statuses():
        return [one["status"] for one in (await proxy.api(f"runs/{run}")).body["commands"]]

    async def nudge_meanwhile(request):
        await proxy.api(f"runs/{run}/commands", {"command": "nudge"})
        seen.extend(await statuses())
        upstream.handler = None
        body = upstream.last.body
        return web.json_response(chat.reply(body, upstream.script(chat.seen(body))))

    upstream.script = healthy(steps)
    await agent.run(requests=2)
    run, seen, upstream.handler = agent.runs[0], [], nudge_meanwhile
    await agent.run()
    assert seen + await statuses() == ["pending", status]


async def test_naming_check_ins_switches_them_on_and_false_off(proxy):
    path = f"runs/{(await proxy.send(chat.loop(0))).run}/settings"
    on = (await proxy.api(path, {"check_in": {"after": 2}})).body["settings"]["check_in"]
    off = (await proxy.api(path, {"check_in": False})).body["settings"]["check_in"]
    assert [(one["enabled"], one["after"]) for one in (on, off)] == [(True, 2), (False, 2)]


@pytest.mark.parametrize(
    ("path", "data", "status", "cause"),
    [
        ("runs?state=asleep", None, 400, "state: must be 'running'"),
        ("runs?limit=0", None, 400, "limit: must be greater"),
        ("runs?cursor=nan", None, 400, "cursor:"),
        ("runs?stat=held", None, 400, "did you mean `state`"),
        ("runs/none", None, 404, "no such run"),
        ("runs/RUN/timeline/9", None, 404, "no such entry"),
        ("holds/RUN-1", '{"decision": "stop"}', 404, "no such hold"),
        ("holds/RUN-1", "{}", 400, "decision: this setting is required"),
        ("runs/RUN/commands", '{"command": "dance"}', 400, "command: must be 'nudge'"),
        ("runs/RUN/commands", "[]", 400, "a JSON object"),
        ("runs/RUN/commands", "{", 400, "not valid JSON"),
        ("runs/RUN/settings", "{}", 400, "at least one of"),
        ("runs/RUN/settings", '{"mode": "off"}', 400, "mode: unknown setting"),
        ("runs/RUN/settings", '{"tools": {"ask": [], "deny": []}}', 400, "tools.deny: unknown"),
        ("runs/RUN/settings", '{"tools": {"ask": [{"matches": "("}]}}', 400, "regular expr"),
        ("runs/RUN/settings", '{"check_in": {"after": 0}}', 400, "check_in.after: must be"),
        ("runs/RUN/settings", '{"budget": {"round": 5}}', 400, "did you mean `rounds`"),
        ("runs/RUN/settings", '{"budget": {"round": null}}', 400, "did you mean `rounds`"),
        ("runs/RUN/settings", '{"noise": ["x"]}', 400, "`noise` cannot change for one run"),
        ("runs/RUN/settings", '{"automatic_prompts": ["x"]}', 400, "cannot change for one run"),
        ("runs/RUN/settings", '{"tools": {"polling": [{"matches": "x"}]}}', 400, "key's policy"),
        ("runs/RUN/settings", '{"tools": {"exempt": [{"matches": "x"}]}}', 400, "key's policy"),
        ("elsewhere", None, 404, "Not Found"),
    ],
)
async def test_bad_input_is_refused_with_its_cause(proxy, path, data, status, cause):
    run = (await proxy.send(chat.loop(0))).run
    reply = await proxy.api(path.replace("RUN", run), method="POST" if data else "GET", data=data)
    assert reply.status == status
    assert cause in reply.body["error"]["message"]
    assert (await proxy.api(f"runs/{run}")).body["adjustments"] == []


async def test_a_failing_store_is_a_503(proxy):
    with closing(sqlite3.connect(proxy.store)) as store:
        store.execute("ALTER TABLE runs RENAME TO lost")
    assert [(await proxy.api(path)).status for path in ("runs", "holds")] == [503, 503]


async def test_an_unchanged_answer_is_not_sent_again(proxy):
    known = {"If-None-Match": (await proxy.api("runs")).headers["ETag"]}
    assert (await proxy.api("runs", headers=known)).status == 304
    await proxy.send(chat.loop(0))
    assert (await proxy.api("runs", headers=known)).status == 200
