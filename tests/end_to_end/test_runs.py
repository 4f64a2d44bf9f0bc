"""Which run a request belongs to, when histories repeat, fork and shrink."""

import asyncio

import pytest

from tests.support import chat
from tests.support.scripts import PREFIX

STUB = "[Old tool result content cleared]"


def trimmed(messages, steps=3):
    return [messages[0], *messages[1:][-2 * steps :]]


def headless(messages):
    return messages[-6:] if len(messages) > 7 else messages


def stubbed(messages):
    old = [{**one, "content": STUB} if one["role"] == "tool" else one for one in messages[:-4]]
    return old + messages[-4:]


def nudges_by_call(received):
    return {
        one["tool_call_id"]: one["content"].partition(PREFIX)[2]
        for one in received.messages
        if one["role"] == "tool" and PREFIX in one["content"]
    }


def actions(replies):
    return [reply.action for reply in replies]


async def test_a_rerun_of_a_halted_run_starts_afresh(proxy):
    first = await proxy.send_each(chat.loop(12))
    second = await proxy.send_each(chat.loop(12))
    assert actions(second) == actions(first)
    assert len({reply.run for reply in second} - {first[0].run}) == 1
    assert second[-1].run == second[0].run
    assert await proxy.metric("interventions_total", action="halt") == 2


async def test_one_history_under_two_keys_is_two_runs(proxy, upstream):
    first = await proxy.send_each(chat.loop(5))
    await proxy.restart("policies: {default: {mode: shadow}}")
    other = await proxy.send(chat.loop(5), key="another-dummy-key")
    assert other.run != first[-1].run
    assert upstream.last.nudges == 0


async def test_copies_of_a_request_that_arrive_together_count_once(proxy, upstream):
    await proxy.send(chat.loop(0))
    for steps in range(1, 6):
        replies = await asyncio.gather(*(proxy.send(chat.loop(steps)) for _ in range(4)))
        assert len({(reply.run, reply.action) for reply in replies}) == 1
        assert len({one.raw for one in upstream.received[-4:]}) == 1
    assert await proxy.metric("interventions_total") == upstream.last.nudges > 0


async def test_a_client_can_name_its_run(proxy):
    async def run_of(task, name, **options):
        return (
            await proxy.send([chat.user(task)], headers={"x-loopwarden-run": name}, **options)
        ).run

    named = await run_of("One task.", "nightly")
    assert await run_of("One task.", "weekly") != named
    await proxy.restart()
    assert await run_of("Another task.", "nightly") == named
    assert await run_of("A third task.", named) == named
    for name in ("nightly", named):
        assert await run_of("One task.", name, key="another-dummy-key") != named


@pytest.mark.parametrize("restart", [False, True])
async def test_a_fork_inherits_the_nudges_that_it_shares(proxy, upstream, restart):
    parent = await proxy.send_each(chat.loop(12))
    nudged_at = actions(parent).index("nudge")
    shared = upstream.received[nudged_at]
    if restart:
        await proxy.restart()
    fork = await proxy.send(
        chat.loop(nudged_at + 1) + chat.step("other", "read", "The handbook.", path="a")
    )
    assert (fork.action, fork.run == parent[-1].run) == ("forward", False)
    assert upstream.last.messages[:-4] == shared.messages
    assert upstream.last.nudges == 1

    # The nudge led to another reply than this one.
    await proxy.send(chat.loop(nudged_at) + chat.step("third", "read", "The index.", path="b"))
    assert upstream.last.nudges == 0


@pytest.mark.parametrize("shrink", [trimmed, headless, stubbed])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_shrunken_history_rejoins_its_run(proxy, upstream, shrink, restart):
    whole = await proxy.send_each(chat.loop(12, task="Another task."), key="another-dummy-key")
    nudges = nudges_by_call(upstream.last)
    replies = []
    for steps in range(len(whole)):
        history = shrink(chat.loop(steps))
        replies.append(await proxy.send(history))
        shown = {one.get("tool_call_id") for one in history}
        if replies[-1].action != "halt":
            assert nudges_by_call(upstream.last) == {k: nudges[k] for k in shown & set(nudges)}
        if steps:  # An opening that has been answered is a new run each time.
            assert (await proxy.send(history)).action == replies[-1].action
        if restart:
            await proxy.restart()
    assert actions(replies) == actions(whole)
    assert len({reply.run for reply in replies}) == 1


async def test_a_nudge_whose_step_has_gone_is_dropped_and_counted_once(proxy, upstream):
    nudged_at, _ = await proxy.loop_until_nudged()
    history = chat.loop(nudged_at)
    for number in range(6):
        history += chat.step(f"read_{number}", "read", f"Chapter {'ABCDEF'[number]}.", path=number)
        await proxy.send(trimmed(history))
    assert upstream.last.messages == trimmed(history)
    assert await proxy.metric("edits_dropped_total") == 1


async def test_a_nudge_outlasts_a_moved_cache_marker(proxy, upstream):
    def marked(messages):
        part = {"type": "text", "text": messages[-1]["content"], "cache_control": {"type": "x"}}
        return [*messages[:-1], {**messages[-1], "content": [part]}]

    replies = [await proxy.send(marked(chat.loop(steps))) for steps in range(6)]
    assert len({reply.run for reply in replies}) == 1
    assert upstream.last.nudges == actions(replies).count("nudge") > 0
