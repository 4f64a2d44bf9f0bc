"""Runs the reviews that `supervision.reviews` finds due, beside the traffic."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.reviewer import questions
from loopwarden.reviewer.client import NoOpinion
from loopwarden.reviewer.consulting import Reviewer, words
from loopwarden.reviewer.gathering import Sent, gather, needed, stored_texts
from loopwarden.reviewer.prompt import ReviewPrompt
from loopwarden.supervision import reviews, slots
from loopwarden.supervision.records import Review, ReviewAsked, Standing
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.slots import Slot
from loopwarden.supervision.verdict import Finding
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import Lapse
from loopwarden.trajectory.entries import Entry
from loopwarden.watchers.reviewer import ReviewerSettings

ASK_STORE_S = 0.2
"""How often a halt looks for the confirmation that another replica has asked for."""


@dataclass(frozen=True, slots=True)
class _Job:
    opened: OpenRun
    settings: ReviewerSettings
    slot: Slot[Review]
    sent: Sent
    step: int
    entries: dict[int, Entry]
    """The run's, by position, before a later request adds to them."""
    findings: Sequence[Finding]
    halt_by: str = ""


class Reviews:
    def __init__(self, ledger: Ledger, reviewer: Reviewer, lapses: Lapses) -> None:
        self._ledger = ledger
        self._reviewer = reviewer
        self._lapses = lapses
        self._tasks: dict[str, asyncio.Task[None]] = {}

    @property
    def running(self) -> list[asyncio.Task[None]]:
        return list(self._tasks.values())

    def start(
        self, opened: OpenRun, situation: Situation, sent: Sent, findings: Sequence[Finding]
    ) -> None:
        """Starts a review beside the traffic."""
        self._start(
            opened.run.id, _job(opened, situation, sent, slots.review(situation.at), findings)
        )

    async def confirm(
        self, opened: OpenRun, situation: Situation, sent: Sent, halt: Finding
    ) -> None:
        """Asks about a halt. With no answer in time, that is recorded, and it stands."""
        slot = slots.confirmation(halt.since)
        job = replace(_job(opened, situation, sent, slot, [halt]), halt_by=halt.watcher)
        if reviews.may_ask(opened.records, job.settings, slot):
            task = self._start(f"{opened.run.id} {slot}", job)
            await asyncio.wait([task], timeout=job.settings.confirm_timeout_s)
        silence = Review(sent.at, job.step, time.time(), halt_by=halt.watcher)
        try:
            await self._ledger.record(opened, slot, silence)
        except StoreError:
            self._ledger.note(opened, slot, silence)

    async def close(self) -> None:
        tasks = self.running
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._reviewer.close()

    def _start(self, name: str, job: _Job) -> asyncio.Task[None]:
        """Runs one job at a time under each name. It goes on if the client leaves."""
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._review(job))
            self._tasks[name].add_done_callback(lambda task: self._finished(name, task))
        return self._tasks[name]

    def _finished(self, name: str, task: asyncio.Task[None]) -> None:
        del self._tasks[name]
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, StoreError):  # The ledger reports its own.
            cause = error if isinstance(error, NoOpinion) else f"A review crashed: {origin(error)}."
            self._lapses.report(Lapse.REVIEWER, f"{cause} The run is left to the rules.")

    async def _review(self, job: _Job) -> None:
        opened, settings = job.opened, job.settings
        timeout_s = settings.confirm_timeout_s if job.halt_by else settings.timeout_s
        with self._reviewer.seat(opened, settings):
            claim = ReviewAsked(job.sent.at, job.step, secrets.token_hex(8))
            if await self._ledger.record(opened, slots.review_asked(job.slot), claim) == claim:
                await self._ledger.record(opened, job.slot, await self._ask(job, timeout_s))
                return
        while job.halt_by and job.slot not in opened.records and timeout_s > 0:
            await asyncio.sleep(ASK_STORE_S)
            await self._ledger.reread(opened)
            timeout_s -= ASK_STORE_S

    async def _ask(self, job: _Job, timeout_s: float) -> Review:
        prompt = await self._prompt(job)
        question = questions.CONFIRM if job.halt_by else questions.REVIEW
        said = await self._reviewer.ask(job.opened, job.settings, question, prompt, timeout_s)
        # An assessment retells the transcript. Guidance is an edit, which has to be kept.
        assessment = said.assessment if self._ledger.transcripts.limit else ""
        guidance = "" if said.status is Standing.OK else said.advice
        return Review(
            at=job.sent.at,
            step=job.step,
            time=time.time(),
            status=said.status,
            assessment=words(assessment, prompt),
            guidance=words(guidance, prompt),
            model=job.settings.model or "",
            halt_by=job.halt_by,
        )

    async def _prompt(self, job: _Job) -> ReviewPrompt:
        opened, entries, step, steps = job.opened, job.entries, job.step, job.settings.steps
        wanted = needed(entries, step, steps)
        texts = await asyncio.to_thread(job.sent.texts, entries, wanted)
        if opened.lost or not texts.keys() >= set(wanted):
            stored = await stored_texts(self._ledger, opened)
            texts |= {at: one for at, one in stored.items() if at < 0 or at not in texts}
        prompt = await gather(self._ledger, opened, entries, texts, step, steps)
        # This step's findings may or may not be recorded by now, so the job brings them.
        prompt.findings = [one for one in prompt.findings if not one.startswith(f"Step {step},")]
        prompt.findings += [
            f"Now, {one.watcher}, {one.action}: {one.reason}" for one in job.findings
        ]
        prompt.keys = [job.sent.key]
        return prompt


def _job(
    opened: OpenRun, situation: Situation, sent: Sent, slot: Slot[Review], found: Sequence[Finding]
) -> _Job:
    settings = reviews.settings_in(situation)
    assert settings is not None
    entries = dict(enumerate(situation.entries, situation.at - len(situation.entries)))
    return _Job(opened, settings, slot, sent, situation.position.step, entries, found)
