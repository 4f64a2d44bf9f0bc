"""Gathers what a decision needs, has `supervision` make it, and commits its records."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from itertools import count

from msgspec.structs import replace

from loopwarden.dialects.bodies import Changes, parse
from loopwarden.dialects.sizes import SLICE_ENTRIES
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.reviewer.gathering import Sent
from loopwarden.reviewer.scheduling import Reviews
from loopwarden.supervision import laps, steering
from loopwarden.supervision.adjustments import adjusted
from loopwarden.supervision.calls import Hooking, Offer, check_calls
from loopwarden.supervision.decide import decide
from loopwarden.supervision.holds import Decided
from loopwarden.supervision.records import Adjustment
from loopwarden.supervision.refusals import Refused
from loopwarden.supervision.runs import previous_length
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.verdict import Verdict
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import Lapse
from loopwarden.trajectory.messages import Reply


class Decisions:
    def __init__(
        self,
        ledger: Ledger,
        journal: Journal,
        accountant: Accountant,
        reviews: Reviews,
        lapses: Lapses,
    ) -> None:
        self._ledger = ledger
        self._journal = journal
        self._accountant = accountant
        self._reviews = reviews
        self._lapses = lapses
        self._numbers = count()

    async def situation_of(self, request: Request) -> Situation:
        opened, own = request.opened, request.history.entries
        entries = opened.entries[: request.at - opened.lost]
        supervisor = self._supervisor(request)
        watched, gaps = laps.as_folded(entries, opened.run, opened.lost), opened.run.gaps
        known = supervisor.folded - supervisor.lost
        for stop in range(known + SLICE_ENTRIES, len(watched), SLICE_ENTRIES):
            supervisor.advance(watched[:stop], gaps)
            await asyncio.sleep(0)  # A long history must not hold up other requests.
        supervisor.advance(watched, gaps)
        self._journal.note_policy(request)
        self._journal.assign_group(request, supervisor.policy)
        readings = await self._accountant.readings(request, supervisor.policy)
        return Situation(
            supervisor=supervisor,
            run=opened.run,
            records=opened.records,
            entries=entries,
            latest=own[previous_length(own) :],
            position=request.position,
            now=time.time(),
            request_id=f"{self._ledger.process}-{next(self._numbers)}",
            readings=readings,
            is_step=request.is_step,
            dialect=request.dialect.name,
            placement=request.placement,
            key=request.caller.key,
            may_quote=self._ledger.transcripts.limit > 0,
            may_review=opened.accepted,
        )

    async def on_request(
        self, request: Request, situation: Situation, decided: Decided | None = None
    ) -> Verdict:
        if decided:
            situation = replace(situation, now=time.time())
        verdict = await self._commit(request, situation, partial(decide, event=decided))
        while halt := verdict.confirm:
            await self._reviews.confirm(request.opened, situation, _sent(request), halt)
            verdict = await self._commit(request, situation, decide)
        if not decided:
            self._journal.note_stall(request, verdict.stall)
        if verdict.review is not None:
            self._reviews.start(request.opened, situation, _sent(request), verdict.review)
        return verdict

    async def on_reply(
        self,
        request: Request,
        situation: Situation,
        proposal: Proposal,
        decided: Decided | None = None,
    ) -> Verdict:
        hooking = Hooking(partial(_rewritten, request, proposal), self._hook_crashed)
        offer = Offer(
            choices=request.dialect.offered(proposal.reply),
            reading=request.reading,
            readable=proposal.readable,
            hooking=None if proposal.hooked else hooking,
        )
        check = partial(check_calls, offer=offer, decided=decided)
        return await self._commit(request, replace(situation, now=time.time()), check)

    async def _commit(
        self, request: Request, situation: Situation, judge: Callable[[Situation], Verdict]
    ) -> Verdict:
        """Writes a verdict's records. If a claim is lost or cannot be stored, it judges again."""
        while (verdict := judge(situation)).claims:
            try:
                if await self._journal.claim(request, verdict.claims):
                    break
            except StoreError:
                situation = replace(situation, store_is_up=False)
        await self._journal.commit(request, verdict)
        return verdict

    async def on_refusal(self, request: Request, situation: Situation, refused: Refused) -> Verdict:
        """The verdict when the upstream will not take a guard."""
        now = replace(situation, now=time.time())
        return await self._commit(request, now, partial(decide, event=refused))

    def _supervisor(self, request: Request) -> Supervisor:
        """The run's own, which has seen its earlier entries, unless they now read otherwise."""
        opened, policy = request.opened, request.caller.policy
        approvals, changes = [], []
        if opened.records:
            approvals = steering.approvals(opened.records, request.at if request.is_step else None)
            changes = steering.by_time(opened.records, Adjustment)
        basis = (policy, len(changes), opened.lost, opened.run.summary_prompts, approvals)
        if opened.supervisor is None or opened.basis != basis:
            policy = adjusted(policy, changes) if changes else policy
            crashed = self._lapses.watcher_crashed
            opened.supervisor = Supervisor(policy, crashed, opened.lost, approvals)
            opened.basis = basis
        return opened.supervisor

    def _hook_crashed(self, name: str, error: BaseException) -> None:
        self._lapses.report(Lapse.PLUGIN, f"Hook {name} crashed and was skipped: {origin(error)}")


def _sent(request: Request) -> Sent:
    return Sent(request.dialect, request.raw, request.history, request.at, request.caller.key)


def _rewritten(request: Request, proposal: Proposal, changes: Changes) -> list[Reply] | None:
    dialect = request.dialect
    if not dialect.may_rewrite(parse(request.raw), proposal.reply):
        return None
    changed = proposal.rewritten(dialect, changes, proposal.shown if request.enforced else 0)
    return list(dialect.offered(changed.reply)) if changed else None
