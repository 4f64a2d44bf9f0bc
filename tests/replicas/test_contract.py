"""What every store does alike."""

import time

import pytest
from msgspec.structs import replace

from loopwarden.config.settings import Settings
from loopwarden.ledger.redis.store import RedisStore
from loopwarden.ledger.sqlite.store import SqliteStore
from loopwarden.ledger.store import MOST_CANDIDATES, Batch, Change
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Decision, Outcome, Told
from loopwarden.supervision.runs import Probe, State, StoredRun
from loopwarden.trajectory.transcript import TASK, Passage
from loopwarden.trajectory.usage import Spend
from tests.replicas.values import HUGE, NOW, OURS, THEIRS, change, entry, hold, nudge, run, write


@pytest.fixture(params=["sqlite", "redis"])
async def store(request, tmp_path):
    if request.param == "redis":
        store = RedisStore(request.getfixturevalue("server").url)
    else:
        store = SqliteStore(tmp_path / "ledger.db")
    await store.open()
    yield store
    await store.close()


async def found(store, owner=OURS, **probe):
    return sorted(one.run.id for one in await store.find(Probe(owner, **probe)))


async def test_an_empty_store_knows_nothing(store):
    assert await write(store) == {}
    assert await found(store, ids=["a"], tips=[1], marks=[2]) == await found(store) == []
    assert await store.get("a") is await store.link(OURS, "a") is None
    assert await store.last_edited(OURS, [1]) is await store.last_edited(OURS, []) is None
    assert await store.entries("a") == await store.passages("a") == {}
    assert await store.tasks(["a"]) == await store.spend(["a"]) == await store.spend([]) == {}
    assert await store.latest(float("inf"), 5) == await store.held_runs() == []


async def test_a_run_comes_back_with_its_records_and_its_spend(store):
    one, records = run("a", name="déjà vu"), {"told:é": Told(1), "nudge": nudge(5)}
    await write(store, change(one, records), spent={"a": Spend(requests=1)})
    assert await store.get("a") == StoredRun(one, records, Spend(requests=1))
    assert await store.find(Probe(OURS, ids=["a", "a"])) == [await store.get("a")]


@pytest.mark.parametrize("probe", [{"ids": ["a"]}, {"tips": [7, HUGE]}, {"marks": [3]}])
async def test_a_run_is_found_by_its_owner_alone(store, probe):
    await write(store, change(run("a", tip=HUGE, recent=((3, 0),))), change(run("b", tip=8)))
    assert await found(store, **probe) == ["a"]
    assert await found(store, THEIRS, **probe) == []


async def test_a_runs_version_changes_with_each_new_record(store):
    await write(store, change(run("a")), change(run("b")))
    a, b, absent = await store.versions(["a", "b", "c"])
    await write(store, change(run("a"), {"nudge": nudge(5)}))
    now, *others = await store.versions(["a", "b", "c"])
    assert (now != a != absent, others, await store.versions([])) == (True, [b, absent], [])


async def test_a_named_run_is_found_by_its_id_alone(store):
    await write(store, change(run("a", name="nightly", tip=1, recent=((3, 0),))))
    assert await found(store, tips=[1], marks=[3]) == []


async def test_a_run_leaves_its_old_tip_and_is_never_moved_back(store):
    first, second = run("a", tip=1, recent=((3, 0),)), run("a", length=2, tip=2, recent=((4, 0),))
    for one in (first, second, first):
        await write(store, change(one))
    assert await found(store, tips=[1], marks=[3]) == []
    assert await found(store, tips=[2], marks=[4]) == ["a"]
    await write(store, change(replace(second, state=State.HELD)))
    assert (await store.get("a")).run == replace(second, state=State.HELD)


async def test_only_the_latest_runs_at_one_tip_are_candidates(store):
    ids = [f"{number:03}" for number in range(MOST_CANDIDATES + 3)]
    await write(store, *(change(run(one, tip=1, updated=NOW + int(one))) for one in ids))
    assert await found(store, tips=[1]) == ids[3:]


async def test_the_first_record_in_a_slot_stays(store):
    assert await write(store, change(run("a"), {"x": Told(1)})) == {}
    late = change(run("a"), {"y": Told(3), "x": Told(2)})
    assert await write(store, change(run("b"), {"x": Told(4)}), late) == {("a", "x"): Told(1)}
    assert (await store.get("a")).records == {"x": Told(1), "y": Told(3)}


async def test_entries_and_passages_add_up_by_position(store):
    task = Passage("Ship it 🚢")
    await write(store, Change(run("a"), 0, [entry(0)], {}, {TASK: task, 0: task}))
    later = {TASK: Passage("And then?"), 2: Passage("And then?")}
    await write(store, Change(run("a", length=3), 1, [entry(1), entry(2)], {}, later))
    assert await store.entries("a") == {at: entry(at) for at in range(3)}
    assert await store.passages("a") == {TASK: task, 0: task, 2: later[2]}
    assert await store.tasks(["a", "b"]) == {"a": task.text}


async def test_the_latest_edited_link_names_its_run(store):
    await write(store, change(run("a"), {"n": nudge(1)}), change(run("b"), {"n": nudge(HUGE)}))
    assert await store.last_edited(OURS, [1, HUGE, 3]) == "b"
    assert await store.last_edited(OURS, [1, 2]) == "a"
    assert await store.last_edited(THEIRS, [1, HUGE]) is None


async def test_runs_are_paged_from_the_latest(store):
    runs = [run(name, updated=NOW + at / 1e6) for at, name in enumerate("abc")]
    await write(store, *map(change, runs))
    assert await store.latest(float("inf"), 2) == [runs[2], runs[1]]
    assert await store.latest(runs[1].updated, 2) == [runs[0]]


async def test_a_run_is_held_until_each_hold_is_decided(store):
    holds = {f"hold:{name}": hold(name) for name in ("h1", "h2")}
    await write(store, change(run("a"), holds), change(run("b")))
    for name in ("h1", "h2"):
        assert await store.held_runs() == ["a"]
        decision = {f"decision:{name}": Decision(name, NOW, Outcome.STOP)}
        await write(store, change(run("a"), holds | decision))
    assert await store.held_runs() == []


async def test_sums_add_up(store):
    spend = Spend(requests=1, input=10**12, usd=1e-7, seconds=0.25)
    for _ in range(2):
        await write(store, spent={"a": spend, "day": spend})
    assert await store.spend(["a", "day", "b"]) == {"a": spend + spend, "day": spend + spend}


async def test_a_link_is_its_owners_and_can_be_replaced(store):
    for link in (Link(), Link("a", 1, b"[1]"), Link("a", 1, unsent=b"[2]"), Link("a", 2)):
        await store.write(Batch([], {(OURS, "conv é*"): link}, {}, Settings()))
        assert await store.link(OURS, "conv é*") == link
    assert await store.link(THEIRS, "conv é*") is None


async def test_old_runs_leave_the_list(store):
    await write(store, change(run("old", updated=NOW - 31 * 86_400)), change(run("new")))
    await store.prune(Settings(), time.time())
    assert [one.id for one in await store.latest(float("inf"), 5)] == ["new"]


async def test_transcripts_go_once_they_are_switched_off(store):
    await write(store, Change(run("a"), 0, [entry(0)], {}, {0: Passage("Private.")}))
    await store.prune(Settings(), time.time())
    assert await store.passages("a")
    await store.prune(Settings(transcripts="none"), time.time())
    assert (await store.passages("a"), await store.entries("a")) == ({}, {0: entry(0)})
