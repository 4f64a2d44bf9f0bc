"""Webhooks that say whose run it is, are routed by key, and carry shadow findings."""

import asyncio
import json

import pytest

from tests.support import chat, scripts
from tests.support.proxy import KEY, listed

OWNED = {"x-loopwarden-run": "job-7", "x-loopwarden-labels": "repo=api,urgent"}
ASK = "policies: {default: {tools: {ask: [refund]}}}\n"


async def loop(proxy, steps=12, **options):
    for step in range(steps):
        await proxy.send(chat.loop(step), **options)


async def approval(proxy, upstream, receiver, calls, config="", task="Refund order 7.", **fields):
    """What Slack and a JSON webhook are sent about these calls."""
    hooks = f"[{{url: '{receiver.url}/a', format: slack}}, {{url: '{receiver.url}/b'}}]"
    await proxy.restart(f"{ASK}{config}\nkeys: [{listed()}]\nwebhooks: {hooks}")
    upstream.script = lambda seen: scripts.Move(calls=calls)
    sending = asyncio.create_task(proxy.send([chat.user(task)], headers=OWNED, **fields))
    slack, plain = sorted(await receiver.has(2), key=lambda post: post.path)
    await proxy.api(f"holds/{plain.body['data']['hold']}", {"decision": "approve"})
    await sending
    return slack.body, plain.body["data"]


def refund(**arguments):
    return scripts.call("refund", **arguments).calls[0]


def texts(message):
    """Each piece of text after the headline, none of which may be read as markup."""
    found = []
    for block in message["blocks"][1:]:
        found += [block["text"]] if "text" in block else block["elements"]
        found += block.get("fields", [])
    assert {one["type"] for one in found} == {"plain_text"}
    return [one["text"] for one in found]


async def test_an_approval_names_the_task_the_owner_and_the_call(proxy, upstream, receiver):
    slack, data = await approval(proxy, upstream, receiver, [refund(order=7)], user="u-1")
    (call,) = data["calls"]
    assert (call["tool"], json.loads(call["arguments"])) == ("refund", {"order": 7})
    assert (data["task"], data["name"], data["shadow"]) == ("Refund order 7.", "job-7", False)
    assert data["facts"]["labels"] == {"repo": "api", "urgent": ""}
    assert slack["text"].startswith("A call is waiting for approval.")
    assert texts(slack)[1:-1] == [
        "Task: Refund order 7.",
        "Owner: job-7, user u-1, repo=api, urgent",
        f"Call: refund {call['arguments']}",
    ]


async def test_long_and_hostile_words_stay_text_within_slacks_limits(proxy, upstream, receiver):
    words = f"<!channel> {KEY} " + "&" * 5_000
    calls = [refund(note=words, order=number) for number in range(7)]
    slack, data = await approval(proxy, upstream, receiver, calls, task=words, user=words)
    assert "<!channel>" not in json.dumps(slack)
    assert KEY not in json.dumps([slack, data])
    assert max(map(len, texts(slack))) <= 3_000
    assert max(len(field["text"]) for field in slack["blocks"][1]["fields"]) <= 2_000
    assert texts(slack)[-3].endswith("(cut; see the card)")
    assert texts(slack)[-2] == "The card shows 2 more."


async def test_without_transcripts_no_text_of_the_run_is_posted(proxy, upstream, receiver):
    calls, config = [refund(note="planted")], "transcripts: none"
    slack, data = await approval(
        proxy, upstream, receiver, calls, config, "planted", user="planted"
    )
    assert "planted" not in json.dumps([slack, data])
    assert texts(slack)[1:-1] == ["Owner: job-7, repo=api, urgent", "Call: refund"]


async def test_each_webhook_gets_its_own_keys_events(proxy, receiver):
    await proxy.restart(f"""
        keys: [{listed("a", "dummy-key-a")}, {listed("b", "dummy-key-b")}]
        webhooks:
          - {{url: "{receiver.url}/a", keys: [a]}}
          - {{url: "{receiver.url}/rest", keys: [b, unknown]}}
          - {{url: "{receiver.url}/all"}}
    """)
    for key in ("dummy-key-a", "dummy-key-b", "dummy-key-c"):
        await proxy.send_each(chat.loop(12), key=key)
    await proxy.stop()
    assert sorted(f"{post.path} {post.body['data']['key']}" for post in receiver.posts) == [
        *("/a a", "/all a", "/all b", "/all unknown", "/rest b", "/rest unknown")
    ]


@pytest.mark.parametrize(
    ("shadow", "paths"), [(True, ["/both", "/shadow"]), (False, ["/", "/both"])]
)
async def test_a_would_be_halt_is_posted_once_to_those_that_ask(proxy, receiver, shadow, paths):
    config = f"""
        webhooks:
          - {{url: "{receiver.url}/"}}
          - {{url: "{receiver.url}/both", modes: [enforce, shadow]}}
          - {{url: "{receiver.url}/shadow", modes: [shadow], format: slack}}
    """
    await proxy.restart(config, shadow=shadow)
    await (loop(proxy, 16) if shadow else proxy.send_each(chat.loop(12)))
    await proxy.stop()
    assert sorted(post.path for post in receiver.posts) == paths
    posts = {post.path: post.body for post in receiver.posts}
    assert (posts["/both"]["type"], posts["/both"]["data"]["shadow"]) == ("halt", shadow)
    assert posts["/both"]["data"]["task"] == "Ship it."
    if shadow:
        assert posts["/shadow"]["text"].startswith("In shadow mode, a run would have been halted.")
