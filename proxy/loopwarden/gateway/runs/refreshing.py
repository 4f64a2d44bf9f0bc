"""Lets a refreshed token go on with its run, once the upstream has accepted that token.

Until then the run is only read. The request goes upstream on trial, with the run's edits in place
since signed reasoning depends on them. If it is accepted, the run changes hands and the request is
supervised as usual, with the trial's answer standing by so that the model is not asked twice.
"""

from dataclasses import replace

from aiohttp import web

from loopwarden.dialects.bodies import dump
from loopwarden.dialects.errors import NotStored, TrialRefused
from loopwarden.dialects.proofs import greeting
from loopwarden.dialects.routes import Endpoint
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.gateway.outgoing import outgoing
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.reply.relay import read_whole, whole_reply
from loopwarden.gateway.reply.writer import error_reply
from loopwarden.gateway.request import Request
from loopwarden.gateway.runs.claims import Claimed
from loopwarden.gateway.runs.locate import Incoming, Runs
from loopwarden.ledger.cache import OpenRun
from loopwarden.supervision import steering
from loopwarden.supervision.refusals import EDIT_REFUSALS
from loopwarden.supervision.runs import State

_RETRY_HEADERS = ("retry-after", "retry-after-ms")


class Refreshes:
    def __init__(self, runs: Runs, journal: Journal) -> None:
        self._runs = runs
        self._accepted = journal.accepted_keys

    async def locate(self, incoming: Incoming, caller: Caller) -> Request | web.Response:
        """Finds the request's place, or returns the upstream's refusal of a new token."""
        try:
            return await self._runs.locate(incoming, caller, may_claim=True)
        except Claimed as claim:
            opened = claim.opened
        # A request that is no step gets a copy of its run, and changes nothing.
        look = incoming._replace(endpoint=Endpoint(incoming.endpoint.dialect, is_step=False))
        try:
            copy = await self._runs.locate(look, replace(caller, owner=opened.run.owner))
        except NotStored:
            copy = None
        if copy and copy.opened.run.id == opened.run.id:
            if caller.owner not in self._accepted:
                refusal = await _try(caller, copy, opened, incoming.raw)
                if refusal is not None:
                    return refusal
                self._accepted[caller.owner] = True
            parent = copy.dialect.parent(copy.body)
            await self._runs.claims.tokens.hand_over(opened, caller.owner, parent)
        return await self._runs.locate(incoming, caller)


async def _try(caller: Caller, copy: Request, opened: OpenRun, raw: bytes) -> web.Response | None:
    """Puts the token to the upstream. Returns what the client is told if it is refused."""
    is_real = _may_ask_model(copy, opened)
    body = outgoing(copy) if is_real else dump(greeting(copy.dialect, copy.body))
    answer = await caller.upstream.send(copy.http, body)
    if is_real and body != raw and answer.response.status in EDIT_REFUSALS:
        # An edit may be to blame. It can be revised only once the run has changed hands.
        answer.response.release()
        is_real, body = False, dump(greeting(copy.dialect, copy.body))
        answer = await caller.upstream.send(copy.http, body)
    if answer.ok and is_real:
        caller.trial = body, answer
        return None
    with answer:
        if answer.ok:
            return None
        if body == raw or not is_real:
            return whole_reply(answer, await read_whole(answer), {})
    # An error may quote the request, and with it the run's edits.
    theirs, error = answer.response.headers, TrialRefused(answer.response.status)
    return error_reply(copy.dialect, error, {n: theirs[n] for n in _RETRY_HEADERS if n in theirs})


def _may_ask_model(copy: Request, opened: OpenRun) -> bool:
    """Not for a run that is to wait or to stop, nor where a try cannot be taken back."""
    is_going = opened.run.state in (State.RUNNING, State.NUDGED, State.ANSWERED)
    return is_going and not steering.pending(opened.records) and not copy.adds_to_conversation
