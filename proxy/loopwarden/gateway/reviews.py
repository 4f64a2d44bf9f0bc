"""The reviewer as a watcher: it is asked beside the traffic, and heeded at the next new step."""

import asyncio
import secrets
import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace

from loopwarden.gateway.exchange import Exchange
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.reviewer import questions
from loopwarden.reviewer.client import NoOpinion
from loopwarden.reviewer.consulting import Reviewer, words
from loopwarden.reviewer.gathering import Sent, gather, needed, stored_texts
from loopwarden.reviewer.prompt import ReviewPrompt
from loopwarden.supervision import steering
from loopwarden.supervision.records import Review, ReviewAsked, Standing, Stop, Told
from loopwarden.supervision.verdict import Finding, finding_of, strongest
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import Lapse
from loopwarden.trajectory.entries import Entry
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Stated
from loopwarden.watchers.reviewer import REVIEWER, Concern, Criticism, ReviewerSettings
from loopwarden.watchers.table import finds_stalls

ASK_STORE_S = 0.2
"""How often a halt looks for the confirmation that another replica has asked for."""


class Reviews:
    name = "reviews"

    def __init__(self, ledger: Ledger, reviewer: Reviewer, lapses: Lapses) -> None:
        self._ledger = ledger
        self._reviewer = reviewer
        self._lapses = lapses
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def running(self) -> list[asyncio.Task[None]]:
        return list(self._tasks.values())

    async def advise(self, exchange: Exchange, findings: list[Finding]) -> list[Finding]:
        settings = exchange.policy.settings_of(REVIEWER, ReviewerSettings)
        opened = exchange.position.opened
        if settings is None or not opened.accepted:
            return findings
        findings = [_with_opinion(exchange, one) for one in findings]
        if settings.confirm_halts and (halt := _to_confirm(exchange, findings)):
            review = await self._confirmation(exchange, settings, halt)
            findings = [one for one in findings if not (one is halt and review.overrules)]
        if not _ends_here(exchange, findings, Action.HALT):
            findings += await self._heed(exchange, settings)
        if _is_due(exchange, settings) and not _ends_here(exchange, findings, Action.ASK):
            found = [f"Now, {one.watcher}, {one.action}: {one.reason}" for one in findings]
            slot, entries = f"review:{exchange.at}", _entries(exchange)
            self._start(opened.run.id, self._review(exchange, settings, slot, entries, found))
        return findings

    async def close(self) -> None:
        tasks = self.running
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._reviewer.close()

    async def _heed(self, exchange: Exchange, settings: ReviewerSettings) -> list[Finding]:
        """Ties each review to the first new step after it, so that a resend gets the same."""
        opened, here, found = exchange.position.opened, Told(exchange.at), []
        for slot, review in list(opened.records.items()):
            if not (isinstance(review, Review) and review.objects):
                continue
            told = opened.records.get(f"told:{slot}")
            if review.halt_by:
                told = Told(review.at)
            elif told is None and _is_next_step(exchange, review):
                with suppress(StoreError):
                    told = await self._ledger.record(opened, f"told:{slot}", here)
            if told == here:
                found.append(_finding(review, settings, exchange.at))
        finding = strongest(*found)
        if finding is None or steering.is_resumed_at(opened.records, exchange.at):
            return []
        if finding.action is Action.HALT and not exchange.shadows(finding):
            stop = Stop(exchange.at, time.time(), REVIEWER, finding.evidence.observation())
            self._ledger.note(opened, f"stop:{exchange.at}:{REVIEWER}", stop)
            await self._ledger.try_to_save(opened)
        return [finding]

    async def _confirmation(
        self, exchange: Exchange, settings: ReviewerSettings, halt: Finding
    ) -> Review:
        """With no answer in time, that is what is recorded, and a late one changes nothing."""
        opened, slot = exchange.position.opened, f"confirmation:{halt.since}"
        if slot not in opened.records and _may_ask(exchange, settings, slot):
            found = [f"Now, {halt.watcher}, halt: {halt.reason}"]
            work = self._review(exchange, settings, slot, _entries(exchange), found, halt.watcher)
            task = self._start(f"{opened.run.id} {slot}", work)
            await asyncio.wait([task], timeout=settings.confirm_timeout_s)
        silence = Review(exchange.at, exchange.position.step, time.time(), halt_by=halt.watcher)
        with suppress(StoreError):
            return await self._ledger.record(opened, slot, silence)
        self._ledger.note(opened, slot, silence)
        return silence

    def _start(self, name: str, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """One at a time under each name. It goes on if the client leaves."""
        if name in self._tasks:
            work.close()
        else:
            self._tasks[name] = asyncio.create_task(work)
            self._tasks[name].add_done_callback(lambda task: self._finished(name, task))
        return self._tasks[name]

    def _finished(self, name: str, task: asyncio.Task[None]) -> None:
        del self._tasks[name]
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, StoreError):  # The ledger reports its own.
            cause = error if isinstance(error, NoOpinion) else f"A review crashed: {origin(error)}."
            self._lapses.report(Lapse.REVIEWER, f"{cause} The run is left to the rules.")

    async def _review(
        self,
        exchange: Exchange,
        settings: ReviewerSettings,
        slot: str,
        entries: dict[int, Entry],
        found: list[str],
        halt_by: str = "",
    ) -> None:
        opened, step = exchange.position.opened, exchange.position.step
        question = questions.CONFIRM if halt_by else questions.REVIEW
        timeout_s = settings.confirm_timeout_s if halt_by else settings.timeout_s
        with self._reviewer.seat(opened, settings):
            claim = ReviewAsked(exchange.at, step, secrets.token_hex(8))
            if await self._ledger.record(opened, f"asked:{slot}", claim) == claim:
                prompt = await self._prompt(exchange, entries, settings.steps)
                prompt.findings += found
                said = await self._reviewer.ask(opened, settings, question, prompt, timeout_s)
                # An assessment retells the transcript. Guidance is an edit, which has to be kept.
                assessment = said.assessment if self._ledger.transcripts.limit else ""
                guidance = "" if said.status is Standing.OK else said.advice
                review = Review(
                    *(exchange.at, step, time.time(), said.status),
                    assessment=words(assessment, prompt),
                    guidance=words(guidance, prompt),
                    model=settings.model or "",
                    halt_by=halt_by,
                )
                await self._ledger.record(opened, slot, review)
                return
        while halt_by and slot not in opened.records and timeout_s > 0:
            await asyncio.sleep(ASK_STORE_S)
            await self._ledger.reread(opened)
            timeout_s -= ASK_STORE_S

    async def _prompt(
        self, exchange: Exchange, entries: dict[int, Entry], steps: int
    ) -> ReviewPrompt:
        opened, step, key = exchange.position.opened, exchange.position.step, exchange.caller.key
        sent = Sent(exchange.dialect, exchange.raw, exchange.history, exchange.at, key)
        wanted = needed(entries, step, steps)
        texts = await asyncio.to_thread(sent.texts, entries, wanted)
        if opened.lost or not texts.keys() >= set(wanted):
            stored = await stored_texts(self._ledger, opened)
            texts |= {at: one for at, one in stored.items() if at < 0 or at not in texts}
        prompt = await gather(self._ledger, opened, entries, texts, step, steps)
        # This step's findings may or may not be recorded by now, so the caller adds them.
        prompt.findings = [one for one in prompt.findings if not one.startswith(f"Step {step},")]
        prompt.keys = [key]
        return prompt


def _entries(exchange: Exchange) -> dict[int, Entry]:
    """The run's, by position, before a later request adds to them."""
    opened = exchange.position.opened
    return dict(zip(range(opened.lost, exchange.at), opened.entries, strict=False))


def _finding(review: Review, settings: ReviewerSettings, at: int) -> Finding:
    is_problem = review.status is Standing.PROBLEM
    evidence = (Criticism if is_problem else Concern)(review.assessment, review.guidance)
    finding = finding_of(REVIEWER, settings, evidence)
    return replace(finding, priority=finding.priority + is_problem, since=at)


def _with_opinion(exchange: Exchange, finding: Finding) -> Finding:
    """A recorded stop holds none of the reviewer's words. Its halt says the same each time."""
    records = exchange.position.opened.records
    if finding.watcher == REVIEWER and f"stop:{finding.since}:{REVIEWER}" in records:
        for slot, one in records.items():
            is_cause = records.get(f"told:{slot}") == Told(finding.since)
            if is_cause and isinstance(one, Review) and one.status is Standing.PROBLEM:
                return replace(finding, evidence=Criticism(one.assessment, one.guidance))
    return finding


def _is_next_step(exchange: Exchange, review: Review) -> bool:
    """A person who has spoken since, or let the run go on, knows better than the reviewer did."""
    supervisor = exchange.supervisor
    approved = (one.at for one in supervisor.approvals if not one.adjusted)
    is_stale = max([supervisor.turn_began, *approved]) > review.at
    return bool(exchange.position.gained) and exchange.at > review.at and not is_stale


def _may_ask(exchange: Exchange, settings: ReviewerSettings, slot: str) -> bool:
    records = exchange.position.opened.records
    asked = sum(1 for _ in steering.each(records, ReviewAsked))
    return asked < settings.max_reviews or f"asked:{slot}" in records


def _is_due(exchange: Exchange, settings: ReviewerSettings) -> bool:
    """A review that could not start on its step starts on the next one that it can."""
    position = exchange.position
    asked = [one.step for one in steering.each(position.opened.records, ReviewAsked)]
    is_time = position.step // settings.every > max(asked, default=0) // settings.every
    return bool(position.gained) and is_time and len(asked) < settings.max_reviews


def _ends_here(exchange: Exchange, findings: list[Finding], action: Action) -> bool:
    return any(
        one.action.strength >= action.strength and not exchange.shadows(one) for one in findings
    )


def _to_confirm(exchange: Exchange, findings: list[Finding]) -> Finding | None:
    """A stall watcher's halt that is new in this step, unless the run ends here anyway."""
    halts = [one for one in findings if one.action is Action.HALT and not exchange.shadows(one)]
    if len(halts) != 1:
        return None
    (halt,) = halts
    is_rule = finds_stalls(halt.watcher) and not isinstance(halt.evidence, Stated | Criticism)
    return (
        halt if is_rule and halt.since >= exchange.at - exchange.history.entries[-1].part else None
    )
