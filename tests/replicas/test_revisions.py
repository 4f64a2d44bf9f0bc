"""An edit that was moved, or never sent, is the same on every replica."""

import json

from aiohttp import web

from loopwarden.ledger import ledger
from loopwarden.ledger.redis import store as redis
from loopwarden.ledger.store import StoreError
from loopwarden.trajectory.edits import Nudge
from tests.support.scripts import PREFIX, stuck, thoughtful


async def test_a_moved_nudge_stays_where_it_was_accepted(fleet, upstream):
    refused = []

    async def handler(request):
        items = (await request.json())["input"]
        if any(one.get("role") == "developer" and PREFIX in json.dumps(one) for one in items):
            refused.append(items)
            return web.json_response({}, status=400)
        return await upstream.play(request)

    await fleet.start()
    upstream.handler, upstream.script = handler, thoughtful(stuck)
    await fleet.agent(style="responses").run(5)
    assert (upstream.seen[-1].nudges, len(refused), upstream.refusals) == (1, 1, [])


async def test_a_nudge_whose_write_arrives_late_is_never_sent(fleet, upstream, server, monkeypatch):
    await fleet.start()
    upstream.script, agent = thoughtful(stuck), fleet.agent(style="messages")
    await agent.run(3)
    write, frozen = redis.RedisStore.write, []

    async def freeze_at_the_nudge(store, batch):
        records = (one for change in batch.changes for one in change.records.values())
        if not frozen and any(isinstance(one, Nudge) for one in records):
            frozen.append(server.freeze())
        return await write(store, batch)

    monkeypatch.setattr(redis.RedisStore, "write", freeze_at_the_nudge)
    monkeypatch.setattr(ledger, "PATIENCE_S", 1)
    await agent.run(1)
    assert frozen and upstream.seen[-1].nudges == 0
    monkeypatch.setattr(ledger, "PATIENCE_S", 10)
    server.thaw()
    await fleet.store_is(up=True)
    await agent.run(1)
    assert (upstream.seen[-1].nudges, upstream.refusals) == (0, [])


async def test_a_run_outlives_a_late_nudge_whose_writer_is_cut_off(fleet, upstream, monkeypatch):
    """The other replica is not told that it went unsent, and learns that from the upstream."""
    a, b = await fleet.start()
    upstream.script, agent = thoughtful(stuck), fleet.agent(style="messages")
    fleet.balancer.targets = [a.url]
    await agent.run(3)
    store, write = a.service.ledger.store, a.service.ledger.store.write

    async def refuse(batch):
        raise StoreError("cut off")

    async def lose_the_answer(batch):
        firsts = await write(batch)
        records = (one for change in batch.changes for one in change.records.values())
        if any(isinstance(one, Nudge) for one in records):
            monkeypatch.setattr(store, "write", refuse)
            await refuse(batch)
        return firsts

    monkeypatch.setattr(store, "write", lose_the_answer)
    await agent.run(1)
    fleet.balancer.targets = [b.url]
    await agent.run(1)
    assert (agent.actions, upstream.seen[-1].nudges) == (["forward"] * 5, 0)
    assert upstream.refusals
    assert (await agent.run()).startswith(PREFIX)
