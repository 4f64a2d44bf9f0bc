"""Puts a question to the reviewer, within its limits, and counts what that costs."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import orjson

from loopwarden.config.settings import UpstreamSettings
from loopwarden.dialects.bodies import Json
from loopwarden.dialects.metering import reported_in
from loopwarden.dialects.routes import CHAT
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.client import Clients, Completion, NoOpinion
from loopwarden.reviewer.prompt import ReviewPrompt, size, transcript
from loopwarden.reviewer.questions import A, Judgement, Question
from loopwarden.telemetry.metrics import Metrics, ReviewResult
from loopwarden.trajectory.text import excerpt, redact
from loopwarden.trajectory.usage import BYTES_PER_TOKEN, Spend, Usage
from loopwarden.watchers.reviewer import REVIEWER, ReviewerSettings

LONGEST_WORDS = 1_500

Cost = Callable[[UpstreamSettings, str, Usage, Json, Mapping[str, str]], float | None]
"""In dollars, given the model and a reply's `usage` and headers. None if it has no known price."""


def request_for(
    question: Question[Any], prompt: ReviewPrompt, settings: ReviewerSettings
) -> dict[str, Any]:
    """A Chat Completions body of at most `max_prompt_bytes`."""
    user = {"role": "user", "content": f"\n\n{question.closing}"}
    body: dict[str, Any] = {
        "model": settings.model,
        "messages": [{"role": "system", "content": question.system(settings.instructions)}, user],
        "max_completion_tokens": settings.max_tokens,
    }
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if settings.structured:
        body["response_format"] = question.response_format()
    room = settings.max_prompt_bytes - len(orjson.dumps(body))
    user["content"] = transcript(prompt, room) + user["content"]
    return body


def words(text: str | None, prompt: ReviewPrompt) -> str:
    """What the reviewer said, fit to be stored and shown."""
    text = text or ""
    for key in prompt.keys:
        text = redact(text, key)
    return excerpt(text, LONGEST_WORDS)


class Reviewer:
    def __init__(self, ledger: Ledger, metrics: Metrics, cost: Cost) -> None:
        self._ledger = ledger
        self._metrics = metrics
        self._cost = cost
        self._clients = Clients()
        self._open: Counter[str | None] = Counter()

    async def prepare(self) -> None:
        """Loads the SDK before there is traffic to slow, if any policy will need it."""
        settings = self._ledger.settings
        for policy in settings.policies.values():
            wanted = policy.settings_of(REVIEWER, ReviewerSettings)
            if wanted and (upstream := settings.upstreams.get(wanted.upstream or "")):
                await self._clients.prepare(upstream)

    async def close(self) -> None:
        await self._clients.close()

    @contextmanager
    def seat(self, opened: OpenRun, settings: ReviewerSettings) -> Iterator[None]:
        """Takes one of the `max_concurrent` places, or raises `NoOpinion`: nothing queues."""
        if self._open[settings.upstream] >= settings.max_concurrent:
            self._metrics.reviews[opened.run.key, ReviewResult.BUSY].inc()
            raise NoOpinion(ReviewResult.BUSY, "has `max_concurrent` calls open already")
        self._open[settings.upstream] += 1
        try:
            yield
        finally:
            self._open[settings.upstream] -= 1

    async def ask(
        self,
        opened: OpenRun,
        settings: ReviewerSettings,
        question: Question[A],
        prompt: ReviewPrompt,
        timeout_s: float,
    ) -> A:
        """Asks a question and counts the result. Raises `NoOpinion`."""
        began = time.monotonic()
        try:
            answer = await self._ask(opened, settings, question, prompt, timeout_s)
        except NoOpinion as failure:
            self._metrics.reviews[opened.run.key, failure.result].inc()
            raise
        finally:
            self._metrics.review_duration[str(settings.upstream)].observe(time.monotonic() - began)
        result = answer.status if isinstance(answer, Judgement) else ReviewResult.OPINION
        self._metrics.reviews[opened.run.key, ReviewResult(result)].inc()
        return answer

    async def _ask(
        self,
        opened: OpenRun,
        settings: ReviewerSettings,
        question: Question[A],
        prompt: ReviewPrompt,
        timeout_s: float,
    ) -> A:
        upstreams = self._ledger.settings.upstreams
        upstream = upstreams.get(settings.upstream or "")
        if upstream is None:
            raise NoOpinion(ReviewResult.FAILED, f"has no upstream `{settings.upstream}`")
        own_keys = (one.own_key() for one in upstreams.values())
        prompt.keys = list(filter(None, {*prompt.keys, *own_keys}))
        body = await asyncio.to_thread(request_for, question, prompt, settings)
        try:
            async with asyncio.timeout(timeout_s):
                completion = await self._clients.complete(upstream, body)
        except TimeoutError:  # The model may have read the question.
            self._count(opened, upstream, body, Completion({}, {}), "")
            raise NoOpinion(ReviewResult.TIMEOUT, f"did not answer in {timeout_s:g} s") from None
        text = next((one.text for one in CHAT.replies(completion.reply)), "")
        self._count(opened, upstream, body, completion, text)
        answer = question.read(text)
        if answer is None:
            raise NoOpinion(
                ReviewResult.UNREADABLE, "did not answer with the JSON it was asked for"
            )
        return answer

    def _count(
        self,
        opened: OpenRun,
        upstream: UpstreamSettings,
        body: dict[str, Any],
        completion: Completion,
        text: str,
    ) -> None:
        key, reported = opened.run.key, reported_in(CHAT, completion.reply)
        usage = CHAT.usage(reported)
        if not (usage.input or usage.output):
            asked = sum(size(message["content"]) for message in body["messages"])
            usage = Usage(asked // BYTES_PER_TOKEN, len(text) // BYTES_PER_TOKEN)
        usd = self._cost(upstream, body["model"], usage, reported, completion.headers)
        if usd is None:
            self._metrics.unpriced[key].inc()
        else:
            self._metrics.cost[key, REVIEWER].inc(usd)
        spend = Spend(review_tokens=usage.input + usage.output, review_usd=usd or 0.0)
        self._ledger.balances.add(opened, spend)
