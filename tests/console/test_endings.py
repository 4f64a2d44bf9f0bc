"""A turn's final answer, or its error, as the API gives it."""

import json

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import KEY, eventually
from tests.support.scripts import Move, healthy
from tests.support.upstream import begin_stream

RELAYED_OR_READ = pytest.mark.parametrize(
    "config", [policy(), policy(tools={"deny": ["rm"]})], ids=["relayed", "read"]
)


async def ended(proxy, run, state):
    async def check():
        return (await proxy.api(f"runs/{run}")).body["state"] == state

    await eventually(check)
    return (await proxy.api(f"runs/{run}")).body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("style", ["chat", "responses", "messages"])
async def test_the_final_answer_is_kept_without_the_key(proxy, upstream, new_agent, style, stream):
    upstream.script = lambda seen: Move(f"Use {KEY}.") if seen.steps else healthy(1)(seen)
    agent = new_agent(style=style, stream=stream)
    await agent.run()
    await ended(proxy, agent.runs[0], "answered")
    await proxy.restart()
    run = await ended(proxy, agent.runs[0], "answered")
    assert run["answer"] == {"at": 2, "text": "Use [redacted]."}
    assert not run["policy_changed"]


@RELAYED_OR_READ
async def test_an_error_fails_the_run_until_a_retry_is_answered(proxy, upstream, config):
    await proxy.restart(config)
    run = (await proxy.send(chat.loop(0))).run
    upstream.answer_with(status=500, text=json.dumps({"error": {"message": f"No {KEY}."}}))
    for _ in range(2):
        await proxy.send(chat.loop(1), stream=True)
    (failure,) = (await ended(proxy, run, "failed"))["failures"]
    assert failure["reason"] == "The upstream answered with status 500."
    assert failure["words"] == "No [redacted]."
    upstream.handler = None
    await proxy.send(chat.loop(1), stream=True)
    assert (await ended(proxy, run, "answered"))["answer"]["text"] == "Done."


@RELAYED_OR_READ
async def test_a_stream_that_breaks_fails_the_run(proxy, upstream, config):
    await proxy.restart(config)
    run = (await proxy.send(chat.loop(0))).run

    async def breaks(request):
        response = await begin_stream(request)
        await response.write(b'data: {"choices": []}\n\n')
        request.transport.close()
        return response

    upstream.handler = breaks
    async with proxy.open(json={"model": "scripted", "messages": chat.loop(1), "stream": True}):
        (failure,) = (await ended(proxy, run, "failed"))["failures"]
    assert "broke off" in failure["reason"]


async def test_without_transcripts_no_words_are_stored(proxy, upstream):
    await proxy.restart("transcripts: none")
    upstream.script = lambda seen: Move("A private answer.")
    run = (await proxy.send(chat.loop(0))).run
    assert (await ended(proxy, run, "answered"))["answer"] is None
    upstream.answer_with(status=500, text="A private error.")
    await proxy.send(chat.loop(1))
    await ended(proxy, run, "failed")
    await proxy.stop()
    assert not any(b"A private" in file.read_bytes() for file in proxy.store.parent.iterdir())
