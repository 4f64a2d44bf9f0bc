"""Records, for people to read, how a turn ended: with the model's answer, or with an error."""

import time
from contextlib import suppress

from loopwarden.dialects import compaction
from loopwarden.dialects.bodies import Json, Unreadable, as_object, as_text, parse
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import slots
from loopwarden.supervision.records import Failure
from loopwarden.supervision.runs import State
from loopwarden.trajectory.text import excerpt
from loopwarden.trajectory.transcript import Passage, answer_position, shortened

MOST_KEPT = 1 << 20
"""The bytes of a relayed reply that are kept, in case it makes no call and so is the answer."""

LONGEST_ERROR = 400
_ABOUT_THE_KEY = (401, 403)


class Endings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @property
    def bytes_to_keep(self) -> int:
        return MOST_KEPT if self._ledger.transcripts.limit else 0

    def relayed_answer(self, request: Request, raw: bytes, is_cut: bool) -> None:
        """Decodes a reply that was passed on as bytes, and has turned out to make no call."""
        if raw and self._ledger.transcripts.limit:
            with suppress(Unreadable, RecursionError):
                self.answer(request, compaction.reply_in(request.dialect, raw), is_cut)

    def answer(self, request: Request, reply: Json, is_cut: bool = False) -> None:
        """Keeps a turn's last words with the transcript, so that they expire with it."""
        opened, limit = request.opened, self._ledger.transcripts.limit
        if not limit or opened.run.state is not State.ANSWERED:
            return
        if text := next((said.text for said in request.dialect.replies(reply)), ""):
            kept = shortened(text + "…" if is_cut else text, limit, request.caller.key)
            opened.passages[answer_position(request.at)] = Passage(kept)
            self._ledger.touch(opened)

    def refused(self, request: Request, status: int, raw: bytes) -> None:
        """Notes an upstream's error, with its own words if text may be kept."""
        may_quote_its_key = request.caller.upstream.has_key and status in _ABOUT_THE_KEY
        words = ""
        if self._ledger.transcripts.limit and not may_quote_its_key:
            words = excerpt(_message_in(raw), LONGEST_ERROR, request.caller.key)
        self.failed(request, f"The upstream answered with status {status}.", words)

    def failed(self, request: Request, reason: str, words: str = "") -> None:
        """Notes that a request got no reply. The run has failed, until its client tries again."""
        opened = request.opened
        if not request.is_step or opened.run.length != request.at:
            return
        failure = Failure(request.at, request.position.step, time.time(), reason, words)
        self._ledger.note(opened, slots.failure(request.at, reason), failure)
        if opened.run.state in (State.RUNNING, State.NUDGED):
            self._ledger.update(opened, state=State.FAILED)


def _message_in(raw: bytes) -> str:
    with suppress(Unreadable):
        if message := as_text(as_object(parse(raw).get("error")).get("message")):
            return message
    return raw.decode(errors="replace")
