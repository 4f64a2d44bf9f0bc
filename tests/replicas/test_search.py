"""Searching runs on Redis, from a replica that served none of them."""

from tests.console.crowd import crowd
from tests.console.searches import FOUND, found_by_each, send_runs


async def test_each_search_finds_its_runs_and_no_others(fleet):
    a, b = await fleet.start()
    await send_runs(a)
    assert await found_by_each(b) == FOUND
    assert (await b.api("runs/a")).body["facts"]["user"] == "u-1"


async def test_pages_hold_each_match_once_though_runs_share_their_times(fleet):
    a, b = await fleet.start()
    ids = await crowd(a, 1_100, at_once=3)
    found, cursor = [], ""
    while cursor is not None:
        page = (await b.api(f"runs?q=task&state=halted&cursor={cursor}")).body
        found, cursor = found + [run["id"] for run in page["runs"]], page["next"]
    assert sorted(found) == ids[::7]
