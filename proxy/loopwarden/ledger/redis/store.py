"""A store in Redis or Valkey, which any number of replicas share."""

import re
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from math import ceil
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import asdict
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as Disconnected
from redis.exceptions import RedisError, ResponseError

from loopwarden.config.settings import Settings
from loopwarden.ledger import store as stored
from loopwarden.ledger.redis import indexing, scripts
from loopwarden.ledger.redis.scripts import PREFIX
from loopwarden.ledger.sieve import AnyOf, Sieve, Sifted
from loopwarden.ledger.store import (
    DAY_S,
    FORMAT,
    Batch,
    Change,
    Store,
    StoreError,
    UnknownFormat,
    pack,
)
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Decision, Hold, Record
from loopwarden.supervision.runs import Probe, Run, StoredRun, indexed
from loopwarden.supervision.tallies import Tally, tally_of
from loopwarden.trajectory.edits import Edit
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.transcript import TASK, Passage
from loopwarden.trajectory.usage import Spend

TIMEOUT_S = 1.0
MOST_CONNECTIONS = 64

_RECORD = scripts.RECORD.encode()


class RedisStore(Store):
    shared = True

    def __init__(self, url: str) -> None:
        """Raises `ValueError` for a URL that is not valid."""
        self._where = _address(url)
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=MOST_CONNECTIONS,
            socket_timeout=TIMEOUT_S,
            socket_connect_timeout=TIMEOUT_S,
            # One more try is for a pooled connection to a server that has since restarted.
            retry=Retry(NoBackoff(), 1, (Disconnected,)),
            protocol=2,
        )
        try:
            pool.connection_class(**pool.connection_kwargs)
        except (TypeError, RedisError) as error:
            raise ValueError("the URL has an option that is not known") from error
        self._redis: Any = Redis.from_pool(pool)
        self._is_checked = False
        self._counter, self._writes = f"{PREFIX}writes:{secrets.token_hex(8)}", 0
        """The store counts our writes. If that count fails to rise, it has lost some."""
        self._may_hold_text = True

    async def open(self) -> None:
        with self._faults():
            version = int(await self._redis.get(f"{PREFIX}format") or FORMAT)
        if version > FORMAT:
            raise UnknownFormat(stored.too_new(f"Redis at {self._where}", version))
        self._is_checked = True

    async def find(self, probe: Probe) -> list[StoredRun]:
        indexes = [
            f"{PREFIX}{kind}:{indexed(probe.owner, value)}"
            for kind, values in (("tip", probe.tips), ("mark", probe.marks))
            for value in values
        ]
        return [one for one in await self._find(probe.ids, indexes) if one.run.owner == probe.owner]

    async def get(self, run_id: str) -> StoredRun | None:
        return next(iter(await self._find([run_id], ())), None)

    async def last_edited(self, owner: str, links: Sequence[int]) -> str | None:
        with self._faults():
            found = await self._redis.mget([f"{PREFIX}edit:{indexed(owner, one)}" for one in links])
        return next((run_id.decode() for run_id in reversed(found) if run_id), None)

    async def entries(self, run_id: str) -> dict[int, Entry]:
        with self._faults():
            fields = await self._redis.hgetall(f"{PREFIX}entries:{run_id}")
            return {int(at): stored.unpack_entry(body) for at, body in fields.items()}

    async def passages(self, run_id: str) -> dict[int, Passage]:
        with self._faults():
            fields = await self._redis.hgetall(f"{PREFIX}passages:{run_id}")
            return {int(at): stored.unpack_passage(body) for at, body in fields.items()}

    async def latest(self, before: float, count: int) -> list[Run]:
        with self._faults():
            ids = await self._redis.zrevrangebyscore(
                f"{PREFIX}runs", f"({before!r}", "-inf", 0, count
            )
            bodies = await self._each("HGET", "run", [one.decode() for one in ids], "run")
            return [stored.unpack_run(body) for body in bodies.values()]

    async def sift(self, sieve: Sieve, before: float, count: int) -> Sifted:
        arguments = (f"({before!r}", count, *_counted(sieve.parts), *_counted(sieve.words))
        with self._faults():
            edge, bodies = await self._redis.eval(scripts.SIFT, 0, *arguments)
            return Sifted(list(map(stored.unpack_run, bodies)), float(edge) if edge else None)

    async def held_runs(self) -> list[str]:
        with self._faults():
            return sorted({one.decode() for one in await self._redis.hvals(f"{PREFIX}holds")})

    async def versions(self, run_ids: Sequence[str]) -> list[int]:
        with self._faults():
            sizes = await self._redis.eval(scripts.SIZES, 0, msgspec.json.encode(run_ids))
            return msgspec.json.decode(sizes, type=list[int])

    async def tasks(self, run_ids: Sequence[str]) -> dict[str, str]:
        with self._faults():
            bodies = await self._each("HGET", "passages", run_ids, TASK)
            return {run_id: stored.unpack_passage(body).text for run_id, body in bodies.items()}

    async def spend(self, accounts: Sequence[str]) -> dict[str, Spend]:
        with self._faults():
            sums = await self._each("HGETALL", "account", accounts)
            return {account: _spend(fields) for account, fields in sums.items()}

    async def link(self, owner: str, name: str) -> Link | None:
        with self._faults():
            body = await self._redis.hget(f"{PREFIX}link:{stored.link_id(owner, name)}", "link")
            return stored.unpack_link(body) if body else None

    async def write(self, batch: Batch) -> dict[tuple[str, str], Record]:
        if not self._is_checked:
            await self.open()
        ttl = ceil(batch.settings.ledger.keep_days * DAY_S)
        pipe = self._redis.pipeline(transaction=True)
        records = {
            (change.run.id, slot): record
            for change in batch.changes
            for slot, record in change.records.items()
        }
        for (run_id, slot), record in records.items():
            opens = record.id if isinstance(record, Hold) else ""
            closes = record.hold if isinstance(record, Decision) else ""
            field = _RECORD + slot.encode()
            pipe.eval(scripts.SAVE_RECORD, 0, run_id, field, pack(record), opens, closes, ttl)
        for change in batch.changes:
            _queue(pipe, change, ttl, ceil(batch.settings.transcripts.days * DAY_S))
        for name, link in batch.links.items():
            key = f"{PREFIX}link:{stored.link_id(*name)}"
            pipe.eval(scripts.SAVE_LINK, 0, key, pack(link), link.run, link.at, ttl)
        if batch.floors:
            pipe.eval(scripts.RAISE, 0, max(ttl, DAY_S), *_sums(batch.floors))
        if batch.spent:
            pipe.eval(scripts.ADD, 0, *batch.receipt, max(ttl, DAY_S), *_sums(batch.spent))
        if changed := batch.run_ids():
            pipe.zadd(indexing.UNINDEXED, dict.fromkeys(changed, time.time()))
            pipe.expire(indexing.UNINDEXED, ttl)
        pipe.set(f"{PREFIX}format", FORMAT, nx=True).expire(f"{PREFIX}format", max(ttl, DAY_S))
        pipe.incr(self._counter).expire(self._counter, DAY_S)
        with self._faults():
            try:
                *answers, writes, _ = await pipe.execute()
            except ResponseError:
                # After a failover, the old primary keeps our connections and refuses each write.
                # Only a new connection is led to the new one.
                await self._redis.connection_pool.disconnect(inuse_connections=False)
                raise
            self.losses += writes <= self._writes
            self._writes = writes
            firsts = zip(records, answers, strict=False)
            return {place: stored.unpack_record(body) for place, body in firsts if body}

    async def index(self, settings: Settings) -> bool:
        ttl = ceil(settings.ledger.keep_days * DAY_S)
        with self._faults():
            noted = _paired(
                await self._redis.eval(indexing.CHANGED, 0, stored.INDEXED_AT_ONCE, ttl)
            )
            if not noted:
                return False
            tallies = {}
            for run, account in await self._redis.eval(scripts.FIND, 0, len(noted), *noted):
                with suppress(KeyError, msgspec.DecodeError):  # One must not stop the index.
                    tally = tally_of(_stored_run(_paired(run), _paired(account)))
                    tallies[tally.id.encode()] = repr(tally.started), pack(tally)
            rows = [
                (run_id, when, *tallies.get(run_id, ("", ""))) for run_id, when in noted.items()
            ]
            await self._redis.eval(indexing.SAVE, 0, ttl, *chain.from_iterable(rows))
        return len(noted) == stored.INDEXED_AT_ONCE

    async def tallies(self, since: float, until: float) -> AsyncIterator[list[Tally]]:
        start, end = repr(since), f"({until!r}"
        while start:
            with self._faults():
                packed, start = await self._redis.eval(
                    indexing.PAGE, 0, start, end, stored.TALLIES_AT_ONCE
                )
                page = stored.unpack_tallies(packed)
            yield page

    async def tallies_of(self, run_ids: Sequence[str]) -> list[Tally]:
        with self._faults():
            bodies = await self._redis.mget([f"{PREFIX}tally:{run_id}" for run_id in run_ids])
            return [stored.unpack_tally(body) for body in bodies if body]

    async def prune(self, settings: Settings, now: float) -> None:
        """Drops what the shared indexes say of keys that have expired by themselves."""
        with self._faults():
            if self._may_hold_text and not settings.transcripts.limit:
                async for key in self._redis.scan_iter(f"{PREFIX}passages:*", count=1_000):
                    await self._redis.unlink(key)
            self._may_hold_text = settings.transcripts.limit > 0
            oldest = now - settings.ledger.keep_days * DAY_S
            await self._redis.zremrangebyscore(f"{PREFIX}runs", "-inf", oldest)
            await self._redis.zremrangebyscore(indexing.TALLIES, "-inf", oldest)
            holds = await self._redis.hgetall(f"{PREFIX}holds")
            alive = await self._each("EXISTS", "run", [one.decode() for one in holds.values()])
            if gone := [hold for hold, run_id in holds.items() if run_id.decode() not in alive]:
                await self._redis.hdel(f"{PREFIX}holds", *gone)

    async def close(self) -> None:
        await self._redis.aclose()

    async def _find(self, ids: Sequence[str], indexes: Sequence[str]) -> list[StoredRun]:
        with self._faults():
            found = await self._redis.eval(scripts.FIND, 0, len(ids), *ids, *indexes)
            return [_stored_run(_paired(run), _paired(account)) for run, account in found]

    async def _each(self, command: str, kind: str, names: Sequence[str], *more: object) -> Any:
        """One command on many keys, in one round trip: the answers that are not empty, by name."""
        pipe = self._redis.pipeline(transaction=False)
        for name in names:
            pipe.execute_command(command, f"{PREFIX}{kind}:{name}", *more)
        return {name: one for name, one in zip(names, await pipe.execute(), strict=True) if one}

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError, ValueError, msgspec.DecodeError) as error:
            # A failed pipeline's message quotes its command, and so a transcript.
            cause = str(error).rpartition("caused error: ")[2] or type(error).__name__
            raise StoreError(f"Redis at {self._where}: {cause}") from error


def _address(url: str) -> str:
    """The host and the port. A bare `/`, `?` or `#` would put part of a password in their place."""
    parts = urlsplit(url)
    if not (parts.hostname and re.fullmatch(r"/?\d*", parts.path)):
        raise ValueError("the URL needs a host, and its path must be a database's number")
    if "@" in parts.query + parts.fragment:
        raise ValueError("a password must be percent-encoded")
    return parts.netloc.rpartition("@")[2]


def _counted(wanted: Sequence[AnyOf]) -> Iterator[object]:
    yield len(wanted)
    for choices in wanted:
        yield from (len(choices), *choices)


def _sums(accounts: Mapping[str, Spend]) -> Iterator[object]:
    for account, spend in accounts.items():
        for name, amount in asdict(spend).items():
            if amount:
                yield from (f"{PREFIX}account:{account}", name, amount)


def _queue(pipe: Any, change: Change, ttl: int, transcript_ttl: int) -> None:
    run = change.run
    if change.entries:
        entries = {at: pack(entry) for at, entry in enumerate(change.entries, change.start)}
        pipe.hset(f"{PREFIX}entries:{run.id}", mapping=entries)
    for at, passage in change.passages.items():
        pipe.hsetnx(f"{PREFIX}passages:{run.id}", at, pack(passage))
    if change.passages:
        pipe.expire(f"{PREFIX}passages:{run.id}", min(ttl, transcript_ttl))
    for edit in change.records.values():
        if isinstance(edit, Edit):
            pipe.set(f"{PREFIX}edit:{indexed(run.owner, edit.anchor.link)}", run.id, ex=ttl)
    indexes = zip(("tip", "mark"), run.index(), strict=True)
    keys = ["" if value is None else f"{PREFIX}{kind}:{value}" for kind, value in indexes]
    fields = run.id, pack(run), run.length, repr(run.updated), ttl
    pipe.eval(scripts.SAVE_RUN, 0, *fields, *keys, int(bool(run.answered)))


def _paired(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _stored_run(fields: dict[bytes, bytes], account: dict[bytes, bytes]) -> StoredRun:
    records = {
        name.removeprefix(_RECORD).decode(): stored.unpack_record(body)
        for name, body in fields.items()
        if name.startswith(_RECORD)
    }
    return StoredRun(stored.unpack_run(fields[b"run"]), records, _spend(account))


def _spend(fields: dict[bytes, bytes]) -> Spend:
    sums = {name.decode(): value.decode() for name, value in fields.items()}
    return msgspec.convert(sums, Spend, strict=False)
