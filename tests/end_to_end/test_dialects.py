"""Every dialect, and every way to keep history, against a provider that enforces its rules."""

from loopwarden.trajectory.messages import SYNTHETIC
from tests.support import chat
from tests.support.scripts import PREFIX, healthy, stuck, thoughtful


def inference(upstream):
    return [one for one in upstream.received if not one.target.endswith("/conversations")]


async def test_a_healthy_run_arrives_byte_for_byte(proxy, upstream, agent):
    upstream.script = thoughtful(healthy(6), "Reading on.")
    assert await agent.run() == "Done."
    assert [one.raw for one in inference(upstream)] == agent.sent
    assert agent.actions == ["forward"] * 7
    assert len(set(agent.runs)) == 1
    for kind, each in {"input": 100, "output": 7, "cached": 40}.items():
        assert await proxy.metric("tokens_total", kind=kind) == 7 * each
    assert await proxy.metric("requests_total", dialect=agent.dialect) == 7
    assert await proxy.metric("failed_open_total") == 0


async def test_a_stall_gets_the_same_verdicts_and_a_person_can_resume(proxy, upstream, agent):
    upstream.script = thoughtful(stuck)
    expected = [one.action for one in await proxy.send_each(chat.loop(12), key="another-dummy")]
    halt = await agent.run()
    assert agent.actions == expected
    assert halt.startswith(PREFIX) and "permission denied" in halt
    assert upstream.seen[-1].nudges == 2

    agent.say("I have fixed the permissions. Read the handbook first.")
    upstream.script = thoughtful(healthy(len(expected) + 2))
    assert await agent.run() == "Done."
    assert agent.actions[len(expected) :] == ["forward"] * 3
    assert upstream.seen[-1].nudges == 2
    assert upstream.seen[-1].texts.count("Ship it.") == 1
    assert not any(SYNTHETIC.encode() in one.raw for one in upstream.received)
    assert len(set(agent.runs)) == 1
    assert await proxy.metric("failed_open_total") == 0
