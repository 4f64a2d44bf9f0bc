"""What a person asks the reviewer: why a step was taken, and how a run went."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.controls import Conflict, Controls, Missing
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer import questions
from loopwarden.reviewer.consulting import Reviewer, words
from loopwarden.reviewer.gathering import gather, stored_texts
from loopwarden.reviewer.prompt import ReviewPrompt
from loopwarden.supervision import slots
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Opinion
from loopwarden.supervision.slots import Slot
from loopwarden.watchers.reviewer import REVIEWER, ReviewerSettings

MOST_POINTS = 10

Ask = Callable[[ReviewerSettings, ReviewPrompt], Awaitable[Opinion]]


def can_be_asked(policy: Policy) -> bool:
    """Whether a policy names a reviewer. One that is off as a watcher still answers people."""
    settings = getattr(policy.watchers, REVIEWER)
    return bool(settings.upstream and settings.model)


class Opinions:
    """Asks the reviewer for each opinion once, and keeps it. With `again`, it asks anew.

    `why` and `review` may raise `Missing`, `Conflict`, `NoOpinion` and `StoreError`.
    """

    def __init__(self, ledger: Ledger, reviewer: Reviewer) -> None:
        self._ledger = ledger
        self._controls = Controls(ledger)
        self._reviewer = reviewer
        self._fetching: dict[tuple[str, str], asyncio.Task[Opinion]] = {}

    async def close(self) -> None:
        tasks = list(self._fetching.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def why(self, run_id: str, step: int, by: str, *, again: bool = False) -> Opinion:
        opened = await self._controls.run(run_id)
        if not 1 <= step <= opened.run.steps:
            raise Missing(f"There is no such step. The run has {opened.run.steps}.")

        async def ask(settings: ReviewerSettings, prompt: ReviewPrompt) -> Opinion:
            said = await self._reviewer.ask(
                opened, settings, questions.why(step), prompt, settings.timeout_s
            )
            text = words(said.explanation, prompt)
            return Opinion("why", step, time.time(), by, settings.model or "", text)

        return await self._once(opened, slots.explanation(step), step, ask, again)

    async def review(self, run_id: str, by: str, *, again: bool = False) -> Opinion:
        """Assesses a whole run. One that has gone on since its review can have another."""
        opened = await self._controls.run(run_id)
        run = opened.run

        async def ask(settings: ReviewerSettings, prompt: ReviewPrompt) -> Opinion:
            prompt.findings.append(f"The run's state is now: {run.state}.")
            said = await self._reviewer.ask(
                opened, settings, questions.APPRAISE, prompt, settings.timeout_s
            )
            return Opinion(
                kind="review",
                step=run.steps,
                time=time.time(),
                by=by,
                model=settings.model or "",
                text=words(said.assessment, prompt),
                done=said.done,
                went_wrong=tuple(words(one, prompt) for one in said.went_wrong[:MOST_POINTS]),
                lessons=tuple(words(one, prompt) for one in said.lessons[:MOST_POINTS]),
            )

        slot = slots.appraisal(run.length, run.state)
        return await self._once(opened, slot, run.steps, ask, again)

    async def _once(
        self, opened: OpenRun, first: Slot[Opinion], step: int, ask: Ask, again: bool
    ) -> Opinion:
        """The latest answer, unless it is empty. A question outlives the page that asked it."""
        times, latest = 0, None
        while kept := slots.asked_again(first, times).read(opened.records):
            times, latest = times + 1, kept
        if latest and latest.text.strip() and not again:
            return latest
        slot = slots.asked_again(first, times)
        name = (opened.run.id, slot)
        if name not in self._fetching:
            self._fetching[name] = asyncio.create_task(self._fetch(opened, slot, step, ask))
            self._fetching[name].add_done_callback(lambda _: self._fetching.pop(name))
        return await asyncio.shield(self._fetching[name])

    async def _fetch(self, opened: OpenRun, slot: Slot[Opinion], step: int, ask: Ask) -> Opinion:
        ledger, run = self._ledger, opened.run
        policy = ledger.settings.policy_of(run.key, run.policy)
        settings = getattr(policy.watchers, REVIEWER)
        if not can_be_asked(policy):
            raise Conflict("This run's policy names no `reviewer`, so there is no model to ask.")
        await ledger.flush()
        texts = await stored_texts(ledger, opened)
        if not texts:
            raise Conflict("This run's transcript is not kept, so there is nothing to read.")
        entries = await ledger.attempt(lambda: ledger.store.entries(run.id))
        with self._reviewer.seat(opened, settings):
            prompt = await gather(ledger, opened, entries, texts, step, settings.steps)
            opinion = await ask(settings, prompt)
        return await ledger.record(opened, slot, opinion)
