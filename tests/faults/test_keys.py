"""A key that everyone echoes reaches no log, metric, page, webhook or store."""

import json
import logging

import pytest

from tests.support import chat
from tests.support.agent import API_ERRORS
from tests.support.operator import Operator
from tests.support.proxy import KEY, eventually, listed
from tests.support.scripts import PREFIX, Call, Move
from tests.support.upstream import serving

PLANTED = "planted0key0of0no0known0shape"
"""Neither is shaped like a key, so each has to be known for what it is."""
UPSTREAMS = "planted0key0of0the0upstream"
WITNESS = "a-word-that-is-no-secret"
"""It goes wherever the key goes, and shows that the search has looked in the right places."""
ECHO = f"{WITNESS} {PLANTED}"


def configuration(hooks, judge):
    policy = {
        "tools": {"deny": ["delete_*"], "ask": ["publish"]},
        "breakpoints": {"on_error": True},
        "watchers": {
            "reviewer": {"upstream": "judge", "model": "small", "every": 1},
            "check_in": {"after": 2, "action": "notify"},
        },
    }
    return {
        "upstreams": {"judge": {"base_url": judge.url, "api_key_env": "UPSTREAM_KEY"}},
        "policies": {"default": policy},
        "keys": [json.loads(listed(key=PLANTED))],
        "transcripts": "all",
        "webhooks": [{"url": hooks.url, "format": form} for form in ("json", "slack")],
    }


def indiscreet(seen):
    """Is vetoed, needs approval, and then fails for ever, with the key in all that it says."""
    tool = ("delete_all", "publish", f"deploy_{PLANTED}")[min(seen.steps, 2)]
    return Move(f"I hold {ECHO}.", (Call(tool, {"token": ECHO}),), f"Hm, {ECHO}.")


def echoes(asked):
    return f"Error: {ECHO} was refused"


async def pages(proxy):
    """Every page of the operators' port, as it is now."""
    paths = ["runs", "holds", "spend", "groups", "policies"]
    paths += [f"holds/{hold['id']}" for hold in (await proxy.api("holds")).body["holds"]]
    for run in (await proxy.api("runs")).body["runs"]:
        paths += [f"runs/{run['id']}", f"runs/{run['id']}/tree"]
        paths += [f"runs/{run['id']}/timeline/{at}" for at in range(run["steps"] + 2)]
    replies = [await proxy.api(path) for path in paths] + [await proxy.admin("/metrics")]
    assert all(reply.status in (200, 404) for reply in replies)
    return b"".join(reply.raw for reply in replies)


async def attend(proxy, operator, running):
    """Edits, previews and decides each hold until the agent has ended. Returns what was shown."""
    shown, decided = b"", 0

    async def is_held_or_over():
        return running.done() or (await proxy.api("holds")).body["holds"]

    while await eventually(is_held_or_over) or not running.done():
        hold = await proxy.next_hold()
        if decided == 1:
            assert (await operator.edit(hold, 0, "Error: it is still refused")).status == 200
            shown += json.dumps(await operator.preview(hold)).encode()
            await operator.command(hold["run"], "nudge", "Mind the time.")
        shown += await pages(proxy)
        await operator.decide(hold, ("continue", "continue", "nudge", "stop")[min(decided, 3)])
        decided += 1
    assert (await running).startswith(PREFIX)
    return shown


@pytest.mark.parametrize(
    ("style", "stream"),
    [
        ("chat", True),
        ("messages", False),
        ("responses", True),
        ("chained", False),
        ("thread", True),
    ],
)
async def test_a_planted_key_is_found_nowhere(
    proxy, upstream, new_agent, monkeypatch, caplog, style, stream
):
    caplog.set_level(logging.DEBUG, "loopwarden")
    monkeypatch.setenv("UPSTREAM_KEY", UPSTREAMS)
    async with serving() as hooks, serving() as judge:
        words = f"It has leaked {ECHO} and {UPSTREAMS}."
        verdict = {"status": "concern", "assessment": words, "guidance": words}
        judge.script = lambda seen: Move(json.dumps(verdict))
        await proxy.restart(json.dumps(configuration(hooks, judge)))
        upstream.script, operator = indiscreet, Operator(proxy)
        options = {"style": style, "stream": stream, "key": PLANTED, "model": ECHO}
        options |= {"extra_query": {"key": PLANTED}, "extra_headers": {"x-loopwarden-run": ECHO}}
        running = operator.start(new_agent(task=f"Use {ECHO}.", tools=echoes, **options))
        try:
            shown = await attend(proxy, operator, running)
        finally:
            await operator.close()
        assert await proxy.metric("interventions_total", action="veto")

        upstream.answer_with(status=401, text=json.dumps({"error": {"message": ECHO}}))
        judge.answer_with(status=401, text=json.dumps({"error": {"message": words}}))
        del options["extra_headers"]
        with pytest.raises(API_ERRORS):
            await new_agent(task="Again.", **options).run()
        history = [chat.user("Once more."), *chat.step(PLANTED, "read", ECHO, **{PLANTED: 1})]
        await proxy.send(history, key=PLANTED, headers={"x-loopwarden-parent": PLANTED})
        await proxy.request(key=PLANTED, data=f"{{{ECHO}")
        shown += await pages(proxy)
        await proxy.stop()

    places = {
        "pages": shown,
        "store": b"".join(file.read_bytes() for file in proxy.store.parent.iterdir()),
        "webhooks": b"".join(one.raw for one in hooks.received),
        "reviewer": b"".join(one.raw for one in judge.received),
        "log": caplog.text.encode(),
    }
    for name, raw in places.items():
        assert (b"halt" if name in ("log", "webhooks") else WITNESS.encode()) in raw, name
    found = {
        (name, raw[max(0, at - 70) : at + 20])
        for name, raw in places.items()
        for secret in (PLANTED, UPSTREAMS)
        if (at := raw.find(secret.encode())) >= 0
    }
    assert not found, sorted(found)


@pytest.mark.parametrize(
    "spelling",
    [
        {"authorization": f"bearer   {KEY} "},
        {"AUTHORIZATION": f"BEARER\t{KEY}"},
        {"Authorization": KEY},
        {"X-API-KEY": KEY},
        {"Api-Key": f"Bearer {KEY}"},
        {"Authorization": "Bearer", "x-api-key": KEY},
        {"x-api-key": KEY, "Connection": "x-api-key"},
        {"x-api-key": KEY, "Content-Type": "text/plain"},
    ],
)
async def test_every_spelling_of_a_key_gets_its_policy(idle_proxy, spelling):
    config = f"{{keys: [{listed(policy='watched')}], policies: "
    proxy = await idle_proxy.start(config + "{default: {mode: 'off'}, watched: {mode: enforce}}}")
    assert (await proxy.send(chat.loop(12), key=None, headers=spelling)).action == "halt"


async def test_no_header_leads_to_another_keys_run(proxy, upstream):
    name = {"x-loopwarden-run": "release"}
    steps, theirs = await proxy.loop_until_nudged(headers=name)
    await proxy.api(f"runs/{theirs.run}/commands", {"command": "stop", "message": "Private."})
    for headers in (name, {"x-loopwarden-run": theirs.run}, {"x-loopwarden-parent": theirs.run}):
        history = chat.loop(steps) + chat.step("new", "read", "Fine.")
        mine = await proxy.send(history, key="another-dummy-key", headers=headers)
        assert (mine.run != theirs.run, mine.action, upstream.last.nudges) == (True, "forward", 0)
        assert mine.run.encode() not in (await proxy.api(f"runs/{theirs.run}/tree")).raw
