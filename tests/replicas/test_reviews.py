"""A review runs once, whichever replicas a run reaches."""

import asyncio

import pytest

from tests.support import chat
from tests.support.judge import GUIDANCE, Judge, verdict
from tests.support.upstream import serving


@pytest.fixture
async def judges(fleet):
    """One reviewer, as each replica knows it."""
    async with serving() as server:
        yield [Judge(server, replica) for replica in await fleet.start()]


async def test_one_replica_asks_and_the_other_heeds(fleet, upstream, judges):
    for judge in judges:
        judge.says(verdict("concern"))
        await judge.appoint(every=2)
    await fleet.replicas[0].send_each(chat.loop(1))
    await asyncio.gather(*(one.send(chat.loop(2)) for one in fleet.replicas))
    for judge in judges:
        await judge.has_finished()
    for replica in reversed(fleet.replicas):
        await replica.send(chat.loop(3))
        assert upstream.last.raw.count(GUIDANCE.encode()) == 1
    assert len(judge.asked) == 1


async def test_both_replicas_abide_by_one_confirmation(fleet, judges):
    halts_at = len(await fleet.replicas[0].send_each(chat.loop(20), key="another-dummy")) - 1
    for judge in judges:
        await judge.appoint(every=1000, confirm_halts=True)
    await fleet.replicas[0].send_each(chat.loop(halts_at - 1))
    copies = await asyncio.gather(*(one.send(chat.loop(halts_at)) for one in fleet.replicas))
    assert [one.action for one in copies] == ["forward"] * 2
    assert len(judge.asked) == 1
