"""Asks the model, and accounts for what that costs."""

from functools import partial

from aiohttp import web

from loopwarden.dialects.metering import Edges, length_of, reported_in, said_length
from loopwarden.gateway.actions.net import Net
from loopwarden.gateway.actions.retries import send_once, send_patiently
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.recording.tap import Tap
from loopwarden.gateway.reply.buffered import HoldBack, Proposal, receive
from loopwarden.gateway.reply.relay import is_broken_off, read_whole, relay, whole_reply
from loopwarden.gateway.reply.writer import OurHeaders, Writer
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.situation import Situation


class Model:
    def __init__(self, record: Recorder) -> None:
        self.record = record
        self.net = Net(record)

    async def send(self, request: Request, policy: Policy, body: bytes) -> Answer:
        """Sends `outgoing(request)` over the net, and so may raise `GuardRefused`."""
        return await self.net.send(request, body, partial(self._send, request, policy, None))

    async def _send(
        self, request: Request, policy: Policy, writer: Writer | None, body: bytes
    ) -> Answer:
        if tried := self.end_trial(request, body):
            answer = tried
        elif writer or policy.repairing.retries:
            answer = await send_patiently(self.record, request, policy.repairing, writer, body)
        else:
            answer = await send_once(self.record, request, body)
        if answer.ok:
            try:
                await self.record.journal.accepted(request)
            except BaseException:
                answer.response.close()
                self.record.spend.abandoned(request, answer.asked)
                raise
        return answer

    def end_trial(self, request: Request, wanted: bytes | None = None) -> Answer | None:
        """As `Caller.end_trial`, but an answer that goes unused is still paid for."""
        trial = request.caller.trial
        answer = request.caller.end_trial(wanted)
        if trial and answer is None:
            _, unused = trial
            self.record.spend.abandoned(request, unused.asked)
        return answer

    async def relay(
        self,
        request: Request,
        situation: Situation,
        answer: Answer,
        ours: OurHeaders,
        tap: Tap | None,
        given: bytes | None,
    ) -> web.StreamResponse:
        """Passes the reply on as bytes, without decoding it. `given` is from `Proofs.given`."""
        dialect, streams = request.dialect, answer.streams(request.streamed)
        edges = Edges(dialect.call_marker, self.record.endings.bytes_to_keep)
        try:
            if streams:
                endings = dialect.stream_endings if answer.is_stream else ()
                listen = tap.add if tap else None
                response = await relay(request.http, answer, ours.as_dict(), edges, endings, listen)
                if tap:
                    await tap.finish()
                if is_broken_off(request.http) and not edges.ends_with(dialect.stream_endings):
                    self.record.endings.failed(request, "The reply broke off before its end.")
                return response
            whole = await read_whole(answer)
            edges.add(whole)
            if not answer.ok:
                self.record.endings.refused(request, answer.response.status, whole)
            if tap:
                await tap.read(whole)
            return whole_reply(answer, whole, ours.as_dict())
        finally:
            # A client may hang up as soon as it has the last event, which cancels this task.
            if answer.ok:
                is_whole = edges.ends_with(dialect.stream_endings) if streams else edges.size > 0
                self.record.spend.used(
                    request, answer, edges.usage(), lambda: said_length(edges, streams), is_whole
                )
                if given is not None:
                    self.record.proofs.of_edges(request, edges, given)
                if is_whole:
                    self.record.journal.gave(request, None)
                if is_whole and tap and tap.decoded:
                    self.record.journal.judge_stall(request, situation, tap.decoded)
                if is_whole and not edges.called:
                    self.record.journal.answered(request, situation)
                    kept = b"".join(edges.kept)
                    self.record.endings.relayed_answer(request, kept, len(kept) < edges.size)

    async def ask(
        self,
        request: Request,
        policy: Policy,
        writer: Writer,
        body: bytes,
        hold_back: HoldBack,
        *,
        as_it_is: bool = False,
    ) -> Proposal:
        """Reads the reply whole, and shows the client only what comes before `hold_back`.

        `as_it_is` is for a body other than `outgoing(request)`, whose refusal the caller handles.
        """
        dialect, send = request.dialect, partial(self._send, request, policy, writer)
        if request.is_handed:  # If it fails, the run's own model is asked, with its edits intact.
            as_it_is, send = True, partial(send_once, self.record, request)
        with await (send(body) if as_it_is else self.net.send(request, body, send)) as answer:
            proposal = Proposal.of(answer)
            try:
                await receive(request, proposal, answer, writer, hold_back)
                if policy.binds_calls:
                    proposal.settle(dialect)
            finally:
                if answer.ok:
                    reply = proposal.reply or dialect.assemble(proposal.events)
                    usage = reported_in(dialect, reply)
                    charged = self.record.spend.used(
                        request, answer, usage, lambda: length_of(dialect, reply), proposal.complete
                    )
                    self.record.background.note(request, reply, charged)
        return proposal

    async def count(self, request: Request, body: bytes) -> web.StreamResponse:
        """Passes on a request that only looks at its history."""
        send = partial(request.caller.upstream.send, request.http)
        with await self.net.send(request, body, send) as answer:
            return await relay(request.http, answer, {})

    async def compact(self, request: Request, body: bytes) -> web.StreamResponse:
        """Passes on a request that asks the provider for nothing but a compaction."""
        tap = self.record.tap(request)
        assert tap is not None
        with await self.net.send(request, body, partial(send_once, self.record, request)) as answer:
            if not answer.ok:
                return await relay(request.http, answer, {})
            edges = Edges()
            try:
                if answer.is_stream:
                    return await relay(request.http, answer, {}, edges, tap=tap.add)
                edges.add(whole := await read_whole(answer))
            finally:
                self.record.spend.used(
                    request,
                    answer,
                    edges.usage(),
                    lambda: said_length(edges, answer.is_stream),
                    True,
                )
            await tap.read(whole)
            return whole_reply(answer, whole, {})
