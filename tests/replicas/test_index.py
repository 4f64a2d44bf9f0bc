"""The index of tallies, in every store."""

import time

from loopwarden.config.settings import Settings
from loopwarden.ledger import store as stored
from loopwarden.trajectory.usage import Spend
from tests.replicas.test_contract import store as store
from tests.replicas.values import NOW, change, run, write


async def tallied(store, since=0, until=NOW + 1):
    while await store.index(Settings()):
        pass
    return [one async for page in store.tallies(since, until) for one in page]


async def test_a_run_has_one_tally_which_follows_its_spend(store):
    assert await tallied(store) == []
    await write(store, change(run("a")))
    for tokens in (0, 5, 10):
        (tally,) = await tallied(store)
        assert (tally.tokens, await store.tallies_of(["a", "b"])) == (tokens, [tally])
        await write(store, spent={"a": Spend(input=5), "of no run": Spend(input=1)})


async def test_a_period_has_its_start_and_not_its_end_however_it_is_paged(store, monkeypatch):
    monkeypatch.setattr(stored, "TALLIES_AT_ONCE", 2)
    monkeypatch.setattr(stored, "INDEXED_AT_ONCE", 3)
    await write(store, *(change(run(f"{n:02}", started=NOW - n // 3)) for n in range(12)))
    ids = sorted(one.id for one in await tallied(store, NOW - 2, NOW))
    assert ids == ["03", "04", "05", "06", "07", "08"]


async def test_an_old_runs_tally_is_pruned(store):
    long_ago = NOW - 31 * 86_400
    await write(store, change(run("old", started=long_ago, updated=long_ago)), change(run("new")))
    assert len(await tallied(store)) == 2
    await store.prune(Settings(), time.time())
    assert [one.id for one in await tallied(store)] == ["new"]
