"""Sends a request to the model: once, or again after an upstream's transient error."""

import asyncio
import random
import time
from itertools import count

from loopwarden.dialects.errors import UpstreamSilent, UpstreamUnreachable
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.supervision.records import RepairKind
from loopwarden.supervision.repairs import NOT_TAKEN, RepairSettings, asked_wait, is_transient


async def send_once(record: Recorder, request: Request, body: bytes) -> Answer:
    """Sends a body, and counts an estimate if the client or we give up before the reply begins."""
    upstream, asked = request.caller.upstream, time.monotonic()
    try:
        return await upstream.send(request.http, body)
    except (asyncio.CancelledError, UpstreamSilent):
        record.spend.abandoned(request, asked)
        raise


async def send_patiently(
    record: Recorder,
    request: Request,
    settings: RepairSettings,
    writer: Writer | None,
    body: bytes,
) -> Answer:
    """Sends until an answer is worth passing on. The last error reaches it as it came.

    A client whose reply has begun can no longer be given the status that it would retry. We retry
    in its place, in any mode, and that is no repair.
    """
    tries, first_error = count(), 0.0

    def wait_after(problem: str, status: int | None = None, asked: float = 0) -> float | None:
        nonlocal first_error
        retried, now = next(tries), time.monotonic()
        first_error = first_error if retried else now
        elapsed = now - first_error
        if writer and writer.has_begun:
            if request.adds_to_conversation and status not in NOT_TAKEN:
                return None
            return settings.for_the_client().wait(retried, elapsed, asked, random.random())
        wait = settings.wait(retried, elapsed, asked, random.random())
        if wait is not None:
            reason = f"{problem} Retry {retried + 1} waits {wait:.2f} s."
            record.journal.repaired(request, RepairKind.RETRY, reason, f"{request.at}:{retried}")
        return wait if request.enforced else None

    while True:
        try:
            answer = await send_once(record, request, body)
        except UpstreamUnreachable as error:
            if (wait := wait_after(str(error))) is None:
                raise
        else:
            status, headers = answer.response.status, answer.response.headers
            if not is_transient(status, headers):
                return answer
            problem = f"The upstream answered with status {status}."
            if (wait := wait_after(problem, status, asked_wait(headers, time.time()))) is None:
                return answer
            answer.response.release()
        pause = asyncio.sleep(wait)
        await (writer.keeping_alive(pause) if writer and writer.has_begun else pause)
