"""The ledger's file, as the running proxy uses it."""

import sqlite3
import stat
from contextlib import closing, contextmanager

import pytest

from loopwarden.ledger import ledger
from loopwarden.ledger.sqlite import store as sqlite
from loopwarden.ledger.sqlite import writing
from loopwarden.ledger.store import FORMAT, UnknownFormat
from tests.support import chat
from tests.support.proxy import eventually, listed

HELLO = [chat.user("Hello.")]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_PATIENCE_S", 0.01)
    monkeypatch.setattr(ledger, "RETRY_S", 0.02)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def stored_runs(proxy):
    return {run for (run,) in execute(proxy.store, "SELECT id FROM runs")}


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


async def store_is(proxy, up):
    async def check():
        return await proxy.metric("store_up") == up

    await eventually(check)


async def test_the_files_are_private(proxy):
    await proxy.send_each(chat.loop(5))
    assert stat.S_IMODE(proxy.store.parent.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in proxy.store.parent.iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("statement", "cause"),
    [(f"PRAGMA user_version = {FORMAT + 1}", "Upgrade"), ("PRAGMA application_id = 7", "another")],
)
async def test_a_file_in_an_unknown_format_is_refused_and_left_alone(proxy, statement, cause):
    await proxy.stop()
    execute(proxy.store, statement)
    before = proxy.store.read_bytes()
    with pytest.raises(UnknownFormat, match=cause):
        await proxy.start()
    assert proxy.store.read_bytes() == before


async def test_an_unlisted_key_is_stored_only_once_an_upstream_accepts_it(proxy, upstream):
    await proxy.restart(f"keys: [{listed()}]")
    upstream.answer_with(status=401)
    await proxy.send_each(chat.loop(12), key="a-made-up-key")
    known = await proxy.send(HELLO)
    upstream.handler = None
    accepted = await proxy.send(HELLO, key="a-key-that-the-upstream-takes")
    await proxy.stop()
    assert stored_runs(proxy) == {known.run, accepted.run}


async def test_with_no_store_there_is_no_nudge_but_halts_work(idle_proxy, upstream, caplog):
    idle_proxy.store.mkdir(parents=True)
    proxy = await idle_proxy.start()
    for steps in range(6):  # Each under a key that no upstream has accepted yet.
        assert (await proxy.send(chat.loop(steps), key=f"key-{steps}")).action == "forward"
    assert (await proxy.send_each(chat.loop(12)))[-1].action == "halt"
    assert not any(one.nudges for one in upstream.received)
    assert await proxy.metric("failed_open_total", part="store") > 0
    assert (await proxy.admin("/readyz")).status == 200
    assert "store is failing" in caplog.text


async def test_an_outage_keeps_old_nudges_and_loses_nothing(proxy, upstream):
    nudged_at, nudged = await proxy.loop_until_nudged()
    with locked(proxy.store):
        replies = [await proxy.send(chat.loop(steps)) for steps in range(nudged_at + 1, 13)]
        other = await proxy.send(HELLO)
        await store_is(proxy, up=False)
    assert {reply.action for reply in replies} == {"forward", "halt"}
    assert {one.nudges for one in upstream.received[nudged_at:-1]} == {1}
    await store_is(proxy, up=True)
    assert stored_runs(proxy) == {nudged.run, other.run}


async def test_stopping_tries_a_failed_store_once_more(proxy, monkeypatch):
    monkeypatch.setattr(ledger, "RETRY_S", 3_600)
    with locked(proxy.store):
        reply = await proxy.send(HELLO)
        await store_is(proxy, up=False)
    await proxy.stop()
    assert stored_runs(proxy) == {reply.run}


async def test_an_unforeseen_fault_does_not_end_the_writing(proxy, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(writing, "pack", None)
        reply = await proxy.send(HELLO)
        await store_is(proxy, up=False)
    await store_is(proxy, up=True)
    assert stored_runs(proxy) == {reply.run}


async def test_a_long_history_is_written_whole_in_a_few_statements(proxy):
    statements = []
    proxy.service.ledger.store._writer.set_trace_callback(statements.append)
    await proxy.send(HELLO)  # Once the upstream has taken the key, its runs are stored.
    await proxy.send(chat.loop(600))
    await proxy.service.ledger.flush()
    for table in ("entries", "passages"):
        query = f"SELECT count(*), max(at) FROM {table} WHERE at > 0"
        assert execute(proxy.store, query) == [(600, 600)]
    assert 0 < sum("INTO entries" in one or "INTO passages" in one for one in statements) < 20


@pytest.mark.parametrize("limit", ["keep_days: 1.0e-9", "max_mb: 0.001"])
async def test_runs_past_a_limit_are_dropped_with_all_their_rows(proxy, limit):
    await proxy.send_each(chat.loop(5))
    await proxy.restart(f"ledger: {{{limit}}}")

    async def is_empty():
        return not stored_runs(proxy)

    await eventually(is_empty)
    assert not execute(proxy.store, "SELECT run FROM entries UNION SELECT run FROM records")
