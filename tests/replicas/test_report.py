"""The report, when replicas take turns with each run."""

from loopwarden.ledger import store
from tests.console.crowd import crowd
from tests.support import week


async def test_a_week_of_traffic_adds_up_on_every_replica(fleet, upstream, monkeypatch):
    replicas = await fleet.start(week.CONFIG)
    monkeypatch.setattr(store, "TALLIES_AT_ONCE", 3)
    runs = await week.live_through(replicas, upstream, monkeypatch)
    for replica in replicas:
        await week.assert_reported(replica, runs)
    assert await fleet.metric("recoveries_total") == 1
    assert await fleet.metric("stall_endings_total") == 4


async def test_runs_that_started_together_are_each_counted_once(fleet):
    one, other = await fleet.start()
    await crowd(one, 1_300, at_once=600)
    assert (await week.report(other))["total"]["runs"] == 1_300


async def test_a_mark_outlasts_another_replicas_older_view_of_the_run(fleet, upstream):
    one, other = await fleet.start()
    _, reply = await one.loop_until_nudged()
    stale = await one.service.ledger.open_run(reply.run)
    (finding,) = (await other.api(f"runs/{reply.run}")).body["findings"]
    await other.api(f"runs/{reply.run}/findings/{finding['id']}", {"mark": "right"})
    await one.service.ledger.save(stale)
    assert (await week.report(one))["total"]["right"] == 1
