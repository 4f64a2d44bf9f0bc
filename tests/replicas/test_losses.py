"""Redis restarts from a snapshot, evicts keys, or fails over. No balance may fall."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from tests.support import chat
from tests.support.billing import PRICES, InBackground, spend_of
from tests.support.operator import policy
from tests.support.proxy import eventually
from tests.support.redis import redis_server
from tests.support.scripts import healthy

SCOPES = pytest.mark.parametrize("scope", ["run", "day"])


def budget(scope):
    """Five replies spend it."""
    return policy(watchers={"budget": {scope: {"tokens": 500}, "action": "halt", "warn_at": 1}})


async def accounts_show(server, requests):
    """Waits until the run's account and the day's both have this many requests."""

    async def check():
        keys = server.client.keys("loopwarden:account:*")
        return [server.client.hget(key, "requests") for key in keys] == [b"%d" % requests] * 2

    await eventually(check)


@SCOPES
async def test_a_restart_from_a_snapshot_is_made_good_for_every_replica(
    fleet, upstream, server, scope
):
    upstream.script = healthy(20)
    a, b = await fleet.start(budget(scope))
    fleet.balancer.targets, agent = [a.url], fleet.agent()
    await agent.run(1)
    await accounts_show(server, 1)
    server.client.save()
    await agent.run(4)
    await accounts_show(server, 5)
    server.kill()
    server.start()
    await accounts_show(server, 5)
    await fleet.store_is(up=True)
    fleet.balancer.targets = [b.url]
    await agent.run()
    assert agent.actions == [*["forward"] * 5, "halt"]


@SCOPES
async def test_an_evicted_balance_does_not_fall_and_is_written_back(fleet, upstream, server, scope):
    upstream.script = healthy(20)
    a, _ = await fleet.start(budget(scope))
    agent = fleet.agent(a)
    await agent.run(3)
    await accounts_show(server, 3)
    pattern = agent.runs[0] if scope == "run" else "????-??-??:*"
    assert server.client.delete(*server.client.keys(f"loopwarden:account:{pattern}")) == 1
    await agent.run()
    assert agent.actions == [*["forward"] * 5, "halt"]
    await accounts_show(server, 5)


async def test_parallel_traffic_is_never_taken_for_a_loss(fleet, upstream, server):
    upstream.script = healthy(9)
    await fleet.start(policy(watchers={"budget": {"day": {"tokens": 10**6}}}))
    await asyncio.gather(*(fleet.agent(task=f"Ship part {n}.").run() for n in range(6)))
    for replica in fleet.replicas:
        await replica.stop()
    keys = server.client.keys("loopwarden:account:*")
    assert sorted(int(server.client.hget(key, "requests")) for key in keys) == [*[10] * 6, 60]


@asynccontextmanager
async def address_of(primaries):
    """A port that leads each new connection to the last of `primaries`, as a DNS name would."""

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        theirs, to_them = await asyncio.open_connection("127.0.0.1", primaries[-1].port)
        await asyncio.gather(pipe(reader, to_them), pipe(theirs, writer))

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        yield primaries[0].url.replace(f":{primaries[0].port}", f":{port}")


async def test_a_failover_is_followed_and_what_it_lost_is_written_back(
    idle_proxy, fleet, upstream, server, tmp_path, caplog
):
    upstream.script, primaries = healthy(20), [server]
    with redis_server(tmp_path) as standby:
        async with address_of(primaries) as idle_proxy.store:
            proxy = await idle_proxy.start(budget("day"))
            agent = fleet.agent(proxy)
            standby.follow(server)
            await agent.run(2)
            await accounts_show(standby, 2)
            standby.client.replicaof("NO", "ONE")
            await agent.run(2)
            await accounts_show(server, 4)
            primaries.append(standby)
            server.follow(standby)
            await accounts_show(standby, 4)
            assert "read only replica" in caplog.text
            await eventually(lambda: proxy.metric("store_up"))
            await agent.run()
            assert agent.actions == [*["forward"] * 5, "halt"]
            await accounts_show(standby, 5)
            await proxy.stop()


async def test_a_background_response_is_counted_once_across_replicas(fleet, upstream):
    a, b = await fleet.start(PRICES)
    upstream.handler = job = InBackground()
    run = (await job.start(a)).run
    job.is_done = True
    await asyncio.gather(*(job.fetch(replica) for replica in (b, a, b, a)))
    assert [(await spend_of(one, run))["input"] for one in (a, b)] == [250_000] * 2


async def test_a_stream_that_is_abandoned_while_the_store_is_slow_is_counted(
    fleet, upstream, server
):
    a, _ = await fleet.start()

    async def freeze(request):
        server.freeze()
        return await upstream.play(request)

    upstream.handler = freeze
    sending = asyncio.create_task(a.send([chat.user("word " * 500)], stream=True))
    await eventually(lambda: a.metric("upstream_first_byte_seconds_count"))
    sending.cancel()
    await eventually(lambda: a.metric("tokens_total", kind="estimated"))
    server.thaw()


async def test_a_key_that_no_upstream_has_accepted_spends_its_budget_and_stores_nothing(
    fleet, upstream, server
):
    a, _ = await fleet.start(budget("day"))

    async def leave(request):
        sending.cancel()
        await asyncio.Event().wait()

    upstream.handler = leave
    sending = asyncio.create_task(a.send([chat.user("word " * 500)]))
    await eventually(lambda: a.metric("unpriced_requests_total"))
    assert (await a.send([chat.user("More.")])).action == "halt"
    await a.stop()
    assert server.client.keys("loopwarden:account:*") == []
