"""What only the Redis ledger has to get right."""

import asyncio

import pytest

from loopwarden.config.settings import Settings
from loopwarden.ledger import ledger
from loopwarden.ledger.redis.store import RedisStore
from loopwarden.ledger.store import FORMAT, Batch, StoreError, UnknownFormat
from loopwarden.service import CannotStart
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Decision, Outcome
from loopwarden.telemetry.logs import Lapses
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.usage import Spend
from tests.replicas.values import NOW, OURS, change, hold, run, write
from tests.support.operator import policy
from tests.support.proxy import KEY, PATIENCE_S
from tests.support.redis import PASSWORD, redis_server
from tests.support.scripts import LADDER_NOTES, PREFIX, stuck


@pytest.fixture
async def store(server):
    store = RedisStore(server.url)
    yield store
    await store.close()


async def test_every_key_expires_and_none_holds_an_api_key(fleet, upstream, server):
    upstream.script = stuck
    a, _ = await fleet.start(policy(watchers={"check_in": {"after": 5, "action": "ask"}}))
    operator = fleet.operator(a)
    operator.start(fleet.agent(style="chained", task=f"Use {KEY}."))
    await operator.hold()
    await a.api("report")
    await a.send([{"role": "user", "content": "A run that is yet to be indexed."}])
    server.client.config_set("rdbcompression", "no")
    keys = server.client.keys()
    kinds = "account edit entries format holds link mark passages run runs tip writer writes"
    kinds += " indexed tallies tally"
    assert {key.split(b":")[1].decode() for key in keys} - {"unindexed"} == set(kinds.split())
    for key in keys:
        assert 0 < server.client.ttl(key) <= (7 if b"passages" in key else 30) * 86_400, key
        assert KEY.encode() not in key + server.client.dump(key)


async def test_a_hold_leaves_the_list_when_its_run_has_expired(store, server):
    await write(store, change(run("a"), {"hold:h": hold("h")}))
    server.client.expire("loopwarden:run:a", 0)
    await store.prune(Settings(), NOW)
    assert await store.held_runs() == []


async def test_a_hold_that_is_restored_after_its_decision_stays_closed(store):
    records = {"decision:h": Decision("h", NOW, Outcome.STOP), "hold:h": hold("h")}
    await write(store, change(run("a"), records))
    assert await store.held_runs() == []


async def test_sums_that_arrive_twice_count_once(store):
    for receipt in [("a", 1), ("a", 1), ("b", 1), ("a", 2), ("a", 1)]:
        await store.write(Batch([], {}, {"day": Spend(requests=1)}, Settings(), receipt))
    assert await store.spend(["day"]) == {"day": Spend(requests=3)}


async def test_a_replica_that_is_behind_does_not_move_a_conversation_back(store):
    for at in (10, 9):
        await store.write(Batch([], {(OURS, "conv"): Link("a", at)}, {}, Settings()))
    assert await store.link(OURS, "conv") == Link("a", 10)


async def test_a_replica_that_is_behind_does_not_undo_an_answer(store):
    asked, answered = run("a"), run("a", answered=NOW + 1, given=7)
    for one in (asked, answered, asked):
        await write(store, change(one))
    assert (await store.get("a")).run == answered
    asked_again = run("a", updated=NOW - 5)
    await write(store, change(asked_again))
    assert (await store.get("a")).run == asked_again


async def test_upkeep_ends_at_whatever_moment_it_is_cancelled(store, monkeypatch):
    for name in ("WRITE_BEHIND_S", "PRUNE_S"):
        monkeypatch.setattr(ledger, name, 0)
    metrics = Metrics()
    kept = ledger.Ledger(store, metrics, Lapses(metrics))
    for turns in range(150):
        upkeep = asyncio.create_task(kept.maintain())
        for _ in range(turns):
            await asyncio.sleep(0)
        upkeep.cancel()
        done, _ = await asyncio.wait([upkeep], timeout=PATIENCE_S)
        assert done, turns


async def test_a_later_format_is_left_untouched(store, server):
    server.client.set("loopwarden:format", FORMAT + 1)
    with pytest.raises(UnknownFormat, match="Upgrade Loopwarden"):
        await write(store, change(run("a")))
    assert server.client.keys() == [b"loopwarden:format"]


async def test_a_full_server_is_a_fault_that_quotes_no_record(store, server):
    server.client.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory") as raised:
        await write(store, change(run("a"), {"hold:h": hold("h")}))
    assert "hold:h" not in str(raised.value)


async def test_a_wrong_password_is_told_and_not_shown(idle_proxy, server, caplog):
    idle_proxy.store = server.url.replace(PASSWORD, "mistyped")
    await idle_proxy.start()
    assert await idle_proxy.metric("store_up") == 0
    assert "invalid username-password pair" in caplog.text
    assert "mistyped" not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter/2@{}",
        "redis://:{port}/hunter@{}",
        "redis://127.0.0.1:{port}#hunter@{}",
        "redis://:hunter@{}/first",
        "redis://:hunter@{}?timeuot=1",
        "redis://:hunter@{}?ssl_ca_certs=ca.pem",
        "http://:hunter@{}",
    ],
)
async def test_a_bad_url_stops_the_start_and_is_not_quoted(idle_proxy, server, url):
    idle_proxy.store = url.format(f"127.0.0.1:{server.port}", port=server.port)
    with pytest.raises(CannotStart, match="valid redis://") as raised:
        await idle_proxy.start()
    assert "hunter" not in str(raised.value)


async def test_tls_works_with_a_trusted_certificate_only(fleet, upstream, tmp_path, caplog):
    upstream.script = stuck
    with redis_server(tmp_path, tls=True) as fleet.server:
        await fleet.start()
        agent = fleet.agent()
        assert (await agent.run()).startswith(PREFIX)
        assert (len(set(agent.runs)), upstream.seen[-1].nudges) == (1, LADDER_NOTES)
        wary = await fleet.proxy("wary", store=fleet.server.url.partition("?")[0])
        assert await wary.metric("store_up") == 0
    assert "certificate verify failed" in caplog.text
