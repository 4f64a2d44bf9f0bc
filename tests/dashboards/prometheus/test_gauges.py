"""The gauges that dashboards sum count each run once, whichever replicas it has been to."""

import asyncio

import pytest

from tests.support import chat, scripts
from tests.support.proxy import Proxy, eventually, http_session
from tests.support.redis import redis_server


@pytest.fixture
async def replicas(tmp_path, upstream):
    upstream.script = scripts.stuck
    with redis_server(tmp_path) as server:
        async with http_session() as http:
            pair = [Proxy(tmp_path, upstream.url, http) for _ in range(2)]
            for replica in pair:
                replica.store = server.url
                await replica.start()
            yield pair
            for replica in pair:
                await replica.stop()


async def counts(replicas, gauge, expected):
    """A replica's last write may follow its reply, so the counts get time to settle."""

    async def reached():
        return [await replica.metric(gauge) for replica in replicas] == expected

    await eventually(reached)


async def test_a_stuck_run_is_counted_where_its_latest_step_went(replicas):
    first, second = replicas
    steps, _ = await first.loop_until_nudged()
    await counts(replicas, "stuck_runs", [1, 0])
    await second.send(chat.loop(steps + 1))
    await counts(replicas, "stuck_runs", [0, 1])


async def test_a_request_that_is_resent_to_another_replica_is_one_stuck_run(replicas):
    first, second = replicas
    steps, _ = await first.loop_until_nudged()
    await second.send(chat.loop(steps))
    await counts(replicas, "stuck_runs", [0, 1])
    await first.send(chat.loop(steps))
    await counts(replicas, "stuck_runs", [1, 0])


async def test_a_run_that_answers_a_resend_on_another_replica_is_no_longer_stuck(
    replicas, upstream
):
    first, second = replicas
    steps, _ = await first.loop_until_nudged()
    upstream.script = scripts.answers
    await second.send(chat.loop(steps))
    await counts(replicas, "stuck_runs", [0, 0])


async def test_a_halted_client_that_tries_each_replica_is_one_stuck_run(replicas):
    first, second = replicas
    replies = await first.send_each(chat.loop(20))
    assert (await second.send(chat.loop(len(replies) - 1))).action == "halt"
    await counts(replicas, "stuck_runs", [0, 1])


async def test_a_hold_moves_with_its_client_and_ends_when_decided_elsewhere(replicas):
    first, second = replicas
    for replica in replicas:
        await replica.restart(
            "policies: {default: {watchers: {check_in: {after: 1, action: ask}}}}"
        )
    await first.send(chat.loop(0))
    held = asyncio.create_task(first.send(chat.loop(1)))
    await counts(replicas, "open_holds", [1, 0])
    held.cancel()
    resent = asyncio.create_task(second.send(chat.loop(1)))
    await counts(replicas, "open_holds", [0, 1])
    await first.api(f"holds/{(await first.next_hold())['id']}", {"decision": "continue"})
    assert (await resent).status == 200
    await counts(replicas, "open_holds", [0, 0])
