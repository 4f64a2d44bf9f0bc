"""The net under every edit: when an upstream refuses one, sends the request in another form."""

import math
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from cachetools import LRUCache

from loopwarden.gateway.outgoing import outgoing, suspects_in
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.relay import read_whole
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.supervision import refusals
from loopwarden.supervision.refusals import EDIT_REFUSALS, Kind, Lesson, Suspect, Try
from loopwarden.supervision.verdict import Verdict
from loopwarden.trajectory.edits import Form
from loopwarden.trajectory.text import fingerprint

MOST_MODELS = 1_000
DOUBT_S = 3_600.0
"""How long a model goes without a kind of edit that it has refused in every form."""

_ABOUT_CONTENT = re.compile(
    rb"(?i)context.(?:length|window|size)|too long|too many tokens|content.{0,12}(?:filter|policy)"
)

Send = Callable[[bytes], Awaitable[Answer]]


@dataclass
class GuardRefused(Exception):
    """A veto or an edited result cannot be put to the model. Nothing has been recorded yet."""

    refused: refusals.Refused


class Lessons:
    """The forms of edits that each upstream refuses for each model, as this process has seen."""

    def __init__(self) -> None:
        self._until: LRUCache[int, dict[Lesson, float]] = LRUCache(MOST_MODELS)
        self._in_results: LRUCache[int, set[Lesson]] = LRUCache(MOST_MODELS)
        """For the models whose nudges had to move into a result. That holds in every dialect."""

    def of(self, request: Request) -> set[Lesson]:
        if not self._until:
            return set()
        known = self._until.get(_model_of(request), {})
        lasting = {lesson for lesson, until in known.items() if until > time.monotonic()}
        return lasting | self._in_results.get(_model_in_any_dialect(request), set())

    def learn(self, request: Request, refused: set[Lesson], accepted: set[Lesson]) -> None:
        """A lesson lasts if a nudge has only had to move. Going without an edit is tried again."""
        known = self._until.setdefault(_model_of(request), {})
        moved = {kind for kind, form in accepted if form in (Form.RESULT, Form.USER)}
        if (Kind.NUDGE, Form.RESULT) in refused:
            self._in_results.pop(_model_in_any_dialect(request), None)
        elif (Kind.NUDGE, Form.RESULT) in accepted and any(k is Kind.NUDGE for k, _ in refused):
            outside = {(Kind.NUDGE, Form.DEVELOPER), (Kind.NUDGE, Form.USER)}
            self._in_results[_model_in_any_dialect(request)] = outside
        for lesson in refused:
            known[lesson] = math.inf if lesson[0] in moved else time.monotonic() + DOUBT_S
        for lesson in accepted:
            known.pop(lesson, None)


def _model_of(request: Request) -> int:
    return fingerprint(request.http.path, _model_in_any_dialect(request))


def _model_in_any_dialect(request: Request) -> int:
    """The start of the path is part of it, since Azure names the model there."""
    upstream = request.caller.upstream
    start = request.http.path.removesuffix(request.dialect.step_route)
    return fingerprint("\0".join((upstream.name, upstream.settings.base_url, start, request.model)))


def is_about_content(error: bytes) -> bool:
    """Whether a refusal is of one request's length or words, and so says nothing of others."""
    return _ABOUT_CONTENT.search(error) is not None


class Net:
    def __init__(self, record: Recorder) -> None:
        self._record = record
        self.lessons = Lessons()

    async def send(self, request: Request, body: bytes, send: Send) -> Answer:
        """Sends `body`, which is `outgoing(request)`, and other forms of it while it is refused.

        If all are, the answer is the one to the client's own request. Raises `GuardRefused`.
        """
        known = self.lessons.of(request)
        answer = None if known else await send(body)
        if answer and answer.response.status not in EDIT_REFUSALS:
            return answer
        suspects = suspects_in(request, body)
        if not suspects:
            return answer or await send(body)
        first = refusals.first_try(suspects, known)
        if refusals.lost_guard(suspects, first):
            await self._settle(request, suspects, first)
        return await self._try_each(request, body, suspects, first, answer, send)

    async def _try_each(
        self,
        request: Request,
        body: bytes,
        suspects: Sequence[Suspect],
        first: Try,
        answer: Answer | None,
        send: Send,
    ) -> Answer:
        """`answer` is the one to the `first` try, if that has been sent."""
        refused: list[Try] = []
        errors: dict[int, Answer] = {}
        """By the hash of what was sent. Two tries often come to the same bytes."""
        with ExitStack() as unwanted:
            for changes in (first, *refusals.further_tries(suspects)):
                sent = outgoing(request, changes) if changes else body
                drops_guard = refusals.lost_guard(suspects, changes) is not None
                if drops_guard and request.adds_to_conversation:  # It would keep the try.
                    await self._settle(request, suspects, changes)
                if hash(sent) not in errors:
                    latest, answer = answer or await send(sent), None
                    if latest.response.status not in EDIT_REFUSALS:
                        break
                    errors[hash(sent)] = latest
                    unwanted.callback(_release, errors, hash(sent))
                refused.append(changes)
            else:
                own = refusals.own_request(suspects)
                return errors.pop(hash(outgoing(request, own) if own else body))
            if not latest.ok:
                return latest
            try:
                if refused:
                    self._record.journal.edit_refused(request)
                    await self._learn(request, suspects, refused, changes, errors.values())
                await self._settle(request, suspects, changes)
            except BaseException:  # Nobody will read this reply, but it is paid for.
                latest.response.close()
                self._record.spend.abandoned(request, latest.asked)
                raise
            return latest

    async def _learn(
        self,
        request: Request,
        suspects: Sequence[Suspect],
        refused: Sequence[Try],
        accepted: Try,
        errors: Iterable[Answer],
    ) -> None:
        if not any([is_about_content(await read_whole(one)) for one in errors]):
            learnt = refusals.lessons(suspects, refused, accepted)
            self.lessons.learn(request, learnt, refusals.forms_in(suspects, accepted))

    async def _settle(self, request: Request, suspects: Sequence[Suspect], changes: Try) -> None:
        """Makes a try's forms last, or raises `GuardRefused` if the run cannot go on with them."""
        made = refusals.revisions(request.opened.records, suspects, changes)
        if guard := refusals.lost_guard(suspects, changes):
            raise GuardRefused(refusals.Refused(guard, made))
        if made and request.is_step:
            await self._record.journal.commit(request, Verdict(writes=made))


def _release(errors: dict[int, Answer], sent: int) -> None:
    if sent in errors:
        errors[sent].response.release()
