"""Whose run it is: what is kept of a run's first request."""

import json

import pytest

from tests.support import chat
from tests.support.proxy import KEY
from tests.support.scripts import healthy

TRACE = "0af7651916cd43dd8448eb211c80319c"
LABELS = "x-loopwarden-labels"


async def facts(proxy, run):
    return (await proxy.api(f"runs/{run}")).body["facts"]


@pytest.mark.parametrize("style", ["chat", "responses", "messages"])
async def test_the_facts_are_kept_in_each_dialect_and_outlive_a_restart(
    proxy, new_agent, style, stream
):
    headers = {LABELS: "repo=api,job=7", "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
    fields = {"user": "u-1", "metadata": {"ticket": "T-9"}}
    if style == "messages":
        fields = {"metadata": {"user_id": "u-1", "ticket": "T-9"}}
    agent = new_agent(style=style, stream=stream, extra_headers=headers, **fields)
    await agent.run(2)
    await proxy.restart()
    assert await facts(proxy, agent.runs[0]) == {
        "model": json.loads(agent.sent[0])["model"],
        "client": agent.client.user_agent,
        "user": "u-1",
        "trace": TRACE,
        "labels": {"repo": "api", "job": "7"},
        "metadata": {"ticket": "T-9"},
    }


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (' repo = api , ,job="7",', {"repo": "api", "job": "7"}),
        ("nightly,url=a=b,off=50%", {"nightly": "", "url": "a=b", "off": "50%"}),
        ("team=caf%C3%A9%2C%20bar,site=Zürich", {"team": "café, bar", "site": "Zürich"}),
        ("a=1,a=2,=3", {"a": "1"}),
        ("a=%1B[2J%0Ab", {"a": "[2J b"}),
        (f"a={KEY},gh_token=abc", {"a": "[redacted]", "gh_token": "[redacted]"}),
        (f"{'n' * 99}={'v' * 999}", {"n" * 63 + "…": "v" * 255 + "…"}),
        (",".join(f"n{n}=v" for n in range(99)), {f"n{n}": "v" for n in range(32)}),
    ],
    ids=["spaces", "bare", "encoded", "twice", "controls", "secrets", "long", "many"],
)
async def test_labels_as_people_type_them(proxy, header, expected):
    reply = await proxy.send(chat.loop(0), headers={LABELS: header})
    assert (await facts(proxy, reply.run))["labels"] == expected


async def test_odd_fields_do_not_stop_a_request(proxy):
    metadata = {"n": 7, "yes": True, "deep": {"a": 1}, "half": "\ud800x"}
    odd = {"user": ["a"], "metadata": metadata, "headers": {"traceparent": "junk"}}
    kept = await facts(proxy, (await proxy.send(chat.loop(0), **odd)).run)
    assert (kept["user"], kept["trace"]) == ("", "")
    assert kept["metadata"] == {"n": "7", "yes": "true", "half": "x"}


async def test_labels_stay_with_us_and_a_later_request_does_not_change_them(proxy, upstream):
    first = await proxy.send(chat.loop(0), headers={LABELS: "job=1", "x-loopwarden-run": "a"})
    await proxy.send(chat.loop(1), headers={LABELS: "job=2", "x-loopwarden-run": "a"})
    assert (await facts(proxy, first.run))["labels"] == {"job": "1"}
    assert [LABELS in one.headers for one in upstream.received] == [False, False]


async def test_two_agents_that_open_alike_keep_their_own_labels(proxy, upstream, new_agent):
    upstream.script = healthy(5)
    agents = [new_agent(extra_headers={LABELS: f"job={n}"}) for n in range(2)]
    for agent in (*agents, *agents, *reversed(agents)):
        await agent.run(1)
    for number, agent in enumerate(agents):
        assert len(set(agent.runs)) == 1
        assert (await facts(proxy, agent.runs[0]))["labels"] == {"job": str(number)}


async def test_without_transcripts_the_user_and_the_metadata_are_not_stored(proxy):
    await proxy.restart("transcripts: none")
    fields = {"user": "planted", "metadata": {"note": "planted"}}
    reply = await proxy.send(chat.loop(0), headers={LABELS: "job=1"}, **fields)
    assert (await facts(proxy, reply.run))["labels"] == {"job": "1"}
    await proxy.stop()
    assert b"planted" not in b"".join(file.read_bytes() for file in proxy.store.parent.iterdir())
