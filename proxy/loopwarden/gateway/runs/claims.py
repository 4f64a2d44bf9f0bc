"""Notices a request whose history proves that it goes on with another unlisted key's run."""

from contextlib import suppress

from cachetools import LRUCache

from loopwarden.config.keys import digest
from loopwarden.config.settings import UNKNOWN
from loopwarden.dialects.proofs import proofs_in
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.ledger.backlog import MOST_RUNS
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.ledger.tokens import Tokens
from loopwarden.ledger.tracking import Arrival
from loopwarden.supervision.matching import LOOK_BACK
from loopwarden.supervision.policy import Mode

TRIED_AT_EACH_END = 6
"""Proofs are filed for a history's first replies, or its latest. No others are looked up."""


class Claimed(Exception):
    """The request cannot be located until its claim on `opened` has been settled."""

    def __init__(self, opened: OpenRun) -> None:
        self.opened = opened


class Claims:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.tokens = Tokens(ledger)
        self._named: LRUCache[tuple[str, str], str] = LRUCache(MOST_RUNS)
        """By owner and name, the ids of named runs that began under another key."""

    def id_of(self, owner: str, name: str) -> str:
        return self._named.get((owner, name), name)

    async def check(self, caller: Caller, arrival: Arrival, raw: bytes) -> None:
        """Raises `Claimed`. It reads the store only for a history that no open run accounts for."""
        if caller.listed or not caller.key or self._is_own(arrival, raw):
            return
        proofs = proofs_in(raw)
        tried = dict.fromkeys(proofs[:TRIED_AT_EACH_END] + proofs[::-1][:TRIED_AT_EACH_END])
        with suppress(StoreError):
            opened = await self.tokens.run_proved_by(tried)
            if opened is None or not self._may_pass_on(opened):
                return
            run = opened.run
            if run.name and arrival.name in (run.name, run.id):
                self._named[caller.owner, run.name] = self._named[run.owner, run.name] = run.id
                arrival.name = run.id if run.owner == caller.owner else arrival.name
            if run.owner != caller.owner:
                # A provider that repeats its ids may have given the same ones to this key's run.
                await self._ledger.refresh(arrival.probe())
                if not self._is_own(arrival, raw):
                    raise Claimed(opened)

    async def assign_payer(self, caller: Caller, opened: OpenRun) -> None:
        if not caller.listed and caller.policy.mode is not Mode.OFF:
            has_day_budget = any(meter.startswith("day.") for meter in caller.policy.metered)
            await self.tokens.assign_payer(opened, may_read=has_day_budget)

    def _is_own(self, arrival: Arrival, raw: bytes) -> bool:
        candidates = self._ledger.cache.find(arrival.probe()).values()
        replies = [entry.said for entry in arrival.entries[-LOOK_BACK:]]
        return any(
            opened.run.steps or opened.is_proved_by(raw) or any(map(opened.run.was_given, replies))
            for opened in candidates
        )

    def _may_pass_on(self, opened: OpenRun) -> bool:
        """A key that has been listed since keeps its runs, as do clients with no key."""
        run, listed = opened.run, (key.sha256 for key in self._ledger.settings.keys)
        return run.key == UNKNOWN and run.owner not in (digest(""), *listed)
