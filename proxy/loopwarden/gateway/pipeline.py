"""The way of a supervised request, from top to bottom.

    locate the run → decide → commit → act → check the calls → record

Only `supervision` chooses an action. The rest carries it out.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack

from aiohttp import web

from loopwarden.dialects.bodies import Unreadable
from loopwarden.dialects.errors import ProxyError, Unchecked, UpstreamUnreachable
from loopwarden.dialects.routes import Endpoint
from loopwarden.gateway.actions import hand_off, repair, withhold
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.actions.halt import halt
from loopwarden.gateway.actions.hold import Holds, awaiting_approval, previewed
from loopwarden.gateway.actions.net import GuardRefused
from loopwarden.gateway.actions.passthrough import pass_through
from loopwarden.gateway.actions.veto import veto
from loopwarden.gateway.deciding import Decisions
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.gateway.inbound.body import Intake
from loopwarden.gateway.inbound.cohort import Cohort
from loopwarden.gateway.outgoing import outgoing, without_follow_up
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.buffered import Proposal, deliver, deliver_error
from loopwarden.gateway.reply.writer import OurHeaders, Writer, error_reply
from loopwarden.gateway.request import Request
from loopwarden.gateway.runs.locate import Incoming, Runs
from loopwarden.gateway.runs.refreshing import Refreshes
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.scheduling import Reviews
from loopwarden.supervision import steering
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Verdict
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import Lapse, Metrics
from loopwarden.watchers.base import Action


class Pipeline:
    def __init__(
        self,
        ledger: Ledger,
        record: Recorder,
        reviews: Reviews,
        metrics: Metrics,
        lapses: Lapses,
        clock: Callable[[], float],
    ) -> None:
        self._cohort = Cohort()
        runs = Runs(ledger, record.journal.accepted_keys, self._cohort)
        self._runs = Refreshes(runs, record.journal)
        self._decide = Decisions(ledger, record.journal, record.spend, reviews, lapses)
        self._model = Model(record)
        self.holds = Holds(ledger, record.journal, self._model, metrics)
        self._record = record
        self._metrics = metrics
        self._lapses = lapses
        self._clock = clock

    async def supervise(
        self, http: web.BaseRequest, caller: Caller, endpoint: Endpoint, intake: Intake
    ) -> web.StreamResponse:
        with ExitStack() as over:
            return await self._supervise(http, caller, endpoint, intake, over)

    async def _supervise(
        self,
        http: web.BaseRequest,
        caller: Caller,
        endpoint: Endpoint,
        intake: Intake,
        over: ExitStack,
    ) -> web.StreamResponse:
        arrived, dialect = self._clock(), endpoint.dialect
        raw = await intake.read(http)
        if intake.open_requests > 1:
            await self._cohort.join()
        began = time.monotonic()
        try:
            request = await self._runs.locate(Incoming(http, endpoint, raw, arrived, over), caller)
            if isinstance(request, web.Response):  # The upstream has refused a new token.
                return request
            await self._cohort.keep_step()
            situation = await self._decide.situation_of(request)
            verdict = await self._decide.on_request(request, situation)
            if situation.policy.mends:
                await repair.mend(self._record.journal, request, situation.policy.repairing)
            body = outgoing(request)
        except ProxyError:
            raise
        except Exception as error:
            self._fail_open(error, caller, endpoint)
            return await pass_through(http, caller, raw)
        self._metrics.overhead[dialect.name].observe(time.monotonic() - began)

        ours = OurHeaders(request, verdict)
        try:
            await self._cohort.keep_step()
            if request.compacts:
                return await self._model.compact(request, body)
            if not request.is_step:
                return await self._model.count(request, body)
            if _needs_care(request, situation, verdict):
                response = await self._with_care(request, situation, verdict, body, ours)
            else:
                with await self._model.send(request, situation.policy, body) as answer:
                    tap = self._record.tap(request) if answer.ok else None
                    given = self._record.proofs.given(request)
                    if answer.streams(request.streamed):
                        request, raw, body = request.without_body(), b"", b""
                        intake.drop_body(http)
                    response = await self._model.relay(request, situation, answer, ours, tap, given)
        except GuardRefused as error:
            verdict = ours.note(await self._decide.on_refusal(request, situation, error.refused))
            response = await self._with_care(request, situation, verdict, body, ours)
        except UpstreamUnreachable as error:
            self._record.endings.failed(request, str(error))
            response = error_reply(dialect, error, ours.as_dict())
        finally:  # A client may hang up as soon as it has the last event.
            self._record.journal.ended(request, ours.action, self._clock())
        await self._record.journal.flush_for_replicas(request)
        return response

    async def _with_care(
        self,
        request: Request,
        situation: Situation,
        verdict: Verdict,
        body: bytes,
        ours: OurHeaders,
    ) -> web.StreamResponse:
        """Answers with a reply that we read or make. An error may have to go in a stream."""
        writer = Writer(request, ours)
        try:
            response = await self._act(request, situation, verdict, body, writer)
        except (ProxyError, ConnectionError) as error:
            if isinstance(error, UpstreamUnreachable):
                self._record.endings.failed(request, str(error))
            response = await writer.fail_or_break_off(error)
        except (Unreadable, RecursionError):
            response = await writer.fail(Unchecked("The request or its reply nests too deeply."))
        return await writer.finish(response)

    async def _act(
        self, request: Request, situation: Situation, verdict: Verdict, body: bytes, writer: Writer
    ) -> web.StreamResponse:
        policy, proposal = situation.policy, None
        if policy.binds_calls and request.dialect.answers_elsewhere(request.body):
            raise Unchecked("The calls of a background response cannot be checked.")

        if verdict.hold or verdict.action is Action.HALT or request.hand_off:
            self._model.end_trial(request)
        if verdict.hold:
            decided = await self.holds.before_asking(request, situation, verdict, writer)
            verdict = writer.ours.note(await self._decide.on_request(request, situation, decided))
            proposal, body = previewed(request, situation, decided), outgoing(request)

        advised: withhold.Advised | None = None
        while verdict.action is not Action.HALT:
            proposal = proposal or awaiting_approval(request, situation)
            proposal = proposal or await hand_off.ask(self._model, request, situation, writer)
            if proposal is None:
                try:
                    proposal = await withhold.ask(self._model, request, situation, writer, body)
                except GuardRefused as error:
                    verdict = await self._decide.on_refusal(request, situation, error.refused)
                    request, verdict = without_follow_up(request), writer.ours.note(verdict)
                    break
                except UpstreamUnreachable:
                    if not (advised and advised.can_be_taken_back(writer)):
                        raise
                    request, proposal = await advised.take_back(self._record, writer)
            if not proposal.ok and advised:
                request, proposal = await advised.take_back(self._record, writer)
            if not proposal.ok:
                self._record.endings.refused(request, proposal.status, proposal.raw)
                return await deliver_error(request, proposal, writer)
            verdict, checked = await self._check_calls(request, situation, proposal, writer)
            if verdict.is_spent:  # Another try of the request has had this approved reply.
                proposal = None
                continue
            if verdict.refusal is None:
                await self._record.delivering(request, situation, checked, writer)
                return await deliver(request, checked, writer)
            advised = withhold.advised(request, proposal, verdict.refusal, writer)
            # After a veto, the model sees what it really said, and not what a hook made of it.
            request = await veto(self._record, request, proposal, verdict.refusal, writer)
            proposal, body = None, outgoing(request)

        assert verdict.finding is not None
        return await halt(self._record, self._model, request, situation, verdict.finding, writer)

    async def _check_calls(
        self, request: Request, situation: Situation, proposal: Proposal, writer: Writer
    ) -> tuple[Verdict, Proposal]:
        """The verdict on a reply's calls, once any person has decided, and the reply to deliver."""
        if not (situation.policy.can_veto or request.remedy(Action.WITHHOLD)):
            return Verdict(), proposal
        verdict = writer.ours.note(await self._decide.on_reply(request, situation, proposal))
        if verdict.changes:
            proposal = (
                proposal.rewritten(request.dialect, verdict.changes, proposal.shown) or proposal
            )
        if verdict.hold:
            decided = await self.holds.before_calling(request, situation, verdict, proposal, writer)
            verdict = await self._decide.on_reply(request, situation, proposal, decided)
        return writer.ours.note(verdict), proposal

    def _fail_open(self, error: Exception, caller: Caller, endpoint: Endpoint) -> None:
        """Lets a request go on unsupervised, or raises `Unchecked` if access depends on it."""
        dialect, is_body = endpoint.dialect, isinstance(error, Unreadable)
        cause = str(error) if is_body else origin(error)
        if caller.policy.binds_calls or (caller.upstream.has_key and dialect.keeps_history):
            raise Unchecked(f"The request cannot be checked: {cause}.") from None
        self._lapses.report(
            Lapse.BODY if is_body else Lapse.INTERNAL,
            f"A request under key {caller.name} went on unsupervised: {cause}.",
        )
        self._metrics.requests[caller.name, dialect.name, Action.FORWARD].inc()


def _needs_care(request: Request, situation: Situation, verdict: Verdict) -> bool:
    """Whether the reply has to be read or made by us. Most can be relayed as bytes."""
    return bool(
        verdict.hold
        or verdict.action is Action.HALT
        or situation.policy.reads_calls
        or request.remedy(Action.WITHHOLD)
        or request.hand_off
        or request.dialect.kept_as(request.body, "any")
        or request.dialect.answers_elsewhere(request.body)
        or (situation.records and steering.holds_at(situation.records, request.at))
    )
