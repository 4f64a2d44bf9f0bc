"""Writes what supervision did, once, to the ledger, the metrics and the log."""

import time
from collections.abc import Callable, Mapping
from itertools import chain

from cachetools import LRUCache
from msgspec.structs import replace

from loopwarden.dialects.bodies import Json, as_text
from loopwarden.gateway.outgoing import edits_of, lost_edits
from loopwarden.gateway.recording.notices import Notice, notice_of
from loopwarden.gateway.recording.observer import Observer
from loopwarden.gateway.recording.stuck_runs import StuckRuns
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision import progress, slots
from loopwarden.supervision.episodes import Episode, ended_by, is_stalled
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import (
    Ending,
    Intervention,
    Record,
    Repair,
    RepairKind,
    StallEnded,
    Stop,
    WrapUp,
)
from loopwarden.supervision.recovery import closing_words
from loopwarden.supervision.refusals import Kind
from loopwarden.supervision.runs import State, group_of
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.slots import R, Slot
from loopwarden.supervision.verdict import Stall, Verdict
from loopwarden.telemetry.logs import log_event
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.edits import Edit, Form, Nudge, Revision
from loopwarden.trajectory.history import said_in
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.text import fingerprint
from loopwarden.watchers.base import Action
from loopwarden.watchers.table import finds_stalls

ACCEPTED_KEYS = 10_000


class Journal:
    def __init__(self, ledger: Ledger, metrics: Metrics, observers: list[Observer]) -> None:
        self._ledger = ledger
        self.observers = observers
        self._metrics = metrics
        self.stuck_runs = StuckRuns(ledger, metrics)
        self.accepted_keys: LRUCache[str, bool] = LRUCache(ACCEPTED_KEYS)
        """The digests of unlisted keys that an upstream has taken."""
        self.listeners: list[Callable[[Notice], None]] = []
        """Each is called on the request's own path, so it must neither wait nor raise."""

    async def claim(self, request: Request, claims: Mapping[str, Record]) -> bool:
        """Stores records now, and says whether each was the first. Raises `StoreError`."""
        for slot, record in claims.items():
            try:
                if await self._ledger.record(request.opened, slot, record) != record:
                    return False
            except StoreError:
                if isinstance(record, Nudge):  # The write may yet arrive.
                    reason = "The nudge was not sent, because the store did not answer."
                    unsent = Revision(record.anchor, str(slot), 1, Form.UNSENT, Kind.NUDGE, reason)
                    self._ledger.note(request.opened, slots.revision(slot, 1), unsent)
                raise
        return True

    async def commit(self, request: Request, verdict: Verdict) -> None:
        """Writes a verdict's records behind. A stop or an edit is stored at once, if possible."""
        for observer in self.observers:
            observer.decided(request, verdict)
        if verdict.state:
            self.set_state(request, verdict.state)
        if verdict.writes:
            self.write(request, verdict.writes)
            if any(
                isinstance(record, Stop | Edit | Revision) for record in verdict.writes.values()
            ):
                await self._ledger.try_to_save(request.opened)

    def write(
        self, request: Request, writes: Mapping[str, Record], hold: str | None = None
    ) -> None:
        """Writes records behind, and reports those that are new. `hold` is the one they open."""
        new = []
        for slot, record in writes.items():
            if isinstance(record, Intervention | StallEnded):
                record = replace(record, spent=request.opened.spend)
            if self._ledger.note(request.opened, slot, record):
                new.append(record)
        for record in new:
            match record:
                case Intervention():
                    self._report_intervention(request, record, hold)
                case Repair():
                    self._report_repair(request, record)
                case Revision():
                    self._report_revision(request, record)
            if episode := ended_by(request.opened.records, record):
                self._report_ending(request, episode)

    async def keep(self, request: Request, slot: Slot[R], record: R) -> None:
        """Stores a record that stands even with the store down, and then lives in memory alone."""
        if self._ledger.note(request.opened, slot, record):
            await self._ledger.try_to_save(request.opened)

    def keep_wrap_up(self, request: Request, wrap_up: WrapUp) -> None:
        if self._ledger.transcripts.limit:
            self._ledger.note(request.opened, slots.wrap_up(request.at), wrap_up)
        else:  # It retells the transcript, so it is kept in memory alone.
            request.opened.records.setdefault(slots.wrap_up(request.at), wrap_up)

    def repaired(self, request: Request, kind: RepairKind, reason: str, occasion: str) -> None:
        """Records a repair once. Work that a resend causes again is counted again."""
        shadow = not request.enforced
        repair = Repair(request.at, request.position.step, time.time(), kind, reason, shadow)
        slot = slots.repair(Mode.of(shadow), kind, occasion)
        is_new = self._ledger.note(request.opened, slot, repair)
        if is_new or kind not in (RepairKind.MISSING_RESULT, RepairKind.ORPHAN_RESULT):
            self._report_repair(request, repair)

    def edit_refused(self, request: Request) -> None:
        self._metrics.edits_refused[request.caller.upstream.name].inc()

    def set_state(self, request: Request, state: State) -> None:
        if request.opened.run.state is not state:
            self._ledger.update(request.opened, state=state)

    def note_stall(self, request: Request, stall: Stall | None) -> None:
        """Counts the run as stuck or not, and the edits that its history has no place for."""
        opened = request.opened
        if not request.is_step:
            return
        self.stuck_runs.note(opened.run, request.at, stall)
        if opened.records and (lost := lost_edits(request) - opened.dropped):
            opened.dropped |= lost
            self._metrics.edits_dropped[request.caller.name].inc(len(lost))

    def note_policy(self, request: Request) -> None:
        """Keeps with the run which policy it is under, since the configuration may change."""
        run, name, policy = request.opened.run, request.caller.policy_name, request.caller.policy
        if (run.policy, run.policy_digest) != (name, policy.digest):
            self._ledger.update(
                request.opened, policy=name, policy_mode=policy.mode, policy_digest=policy.digest
            )

    def assign_group(self, request: Request, policy: Policy) -> None:
        run, share = request.opened.run, policy.control_group if request.enforced else 0
        group = run.group if run.group and share else group_of(run.id, share)
        if group is not run.group:
            self._ledger.update(request.opened, group=group)
            self._count_in_group(request, "began")

    async def accepted(self, request: Request) -> None:
        """Lets a run be stored, now that an upstream has taken its key. Anyone can make one up."""
        opened, caller = request.opened, request.caller
        if caller.policy.mode is Mode.OFF and not caller.upstream.has_key:
            return
        is_news = not opened.accepted
        if is_news:
            opened.accepted = self.accepted_keys[caller.owner] = True
            self._ledger.touch(opened)
        if is_news and edits_of(request):
            await self._ledger.try_to_save(opened)
        elif request.streamed:  # A whole reply is flushed once, with its spend, before it is sent.
            await self.flush_for_replicas(request)

    def gave(self, request: Request, reply: Json | None, earlier_text: str = "") -> None:
        """Notes that the request has had its reply, and which, if that has been read.

        `earlier_text` is what the client was shown of the replies that were vetoed before it.
        """
        self.show_reply(request, reply)
        run = request.opened.run
        if run.length != request.at or not request.is_step or (run.answered and reply is None):
            return
        choices = request.dialect.replies(reply) if reply else ()
        said = [said_in(replace(one, text=earlier_text + one.text)) for one in choices]
        items = chain.from_iterable(request.dialect.said(reply) if reply else ())
        ids = filter(None, (as_text(item.get("id")) for item in items))
        self._ledger.reindex(
            request.opened,
            answered=time.time(),
            connected="",
            given=said[0] if said else 0,
            other_choices=tuple(said[1:]),
            given_items=tuple(map(fingerprint, ids)),
        )

    def show_reply(self, request: Request, reply: Json | None) -> None:
        for observer in self.observers:
            observer.replied(request, reply)

    def judge_stall(self, request: Request, situation: Situation, reply: Json) -> None:
        """Ends the run's stall, if it is in one and this whole reply closes its turn."""
        if not (is_stalled(request.opened.records) and _may_end_turn(request)):
            return
        said = next(iter(request.dialect.replies(reply)), None)
        if said and (words := closing_words(said)) is not None:
            now = replace(situation, now=time.time())
            self.write(request, progress.at_closing_words(now, words))

    def answered(self, request: Request, situation: Situation) -> None:
        """Ends the turn at a reply with no call."""
        if _may_end_turn(request):
            self.write(request, progress.at_answer(replace(situation, now=time.time())))
            self.stuck_runs.note(request.opened.run, request.at, None)
            self.set_state(request, State.ANSWERED)

    def ended(self, request: Request, action: Action, now: float) -> None:
        """Counts the request, and starts the gap before the next, unless that has come already."""
        self._metrics.requests[request.caller.name, request.dialect.name, action].inc()
        for label in self._ledger.settings.metrics.counted(request.opened.run.facts.labels):
            self._metrics.label_requests[label].inc()
        if request.is_step and request.opened.run.length == request.at:
            self._ledger.update(request.opened, replied=now)
        for observer in self.observers:
            observer.ended(request, action)

    async def flush_for_replicas(self, request: Request) -> None:
        await self._ledger.flush_for_replicas(request.opened)

    def _report_intervention(self, request: Request, one: Intervention, hold: str | None) -> None:
        opened, key, mode = request.opened, request.caller.name, Mode.of(one.shadow)
        run = opened.run
        self._ledger.update(opened, watchers=tuple(sorted({*run.watchers, one.watcher})))
        if run.before_stall is None and finds_stalls(one.watcher):
            self._ledger.update(opened, before_stall=opened.spend)
            self._count_in_group(request, "stalled")
        self._metrics.interventions[key, one.watcher, one.action, mode].inc()
        for name, value in self._ledger.settings.metrics.counted(run.facts.labels):
            self._metrics.label_interventions[name, value, one.action, mode].inc()
        where = {"key": key, "run": run.id, "step": one.step, "watcher": one.watcher}
        done = f"would {one.action} (shadow)" if one.shadow else one.action
        log_event("intervention", done, where, one.reason, action=one.action, mode=mode)
        if opened.accepted and not one.is_repeat:
            notice = notice_of(request, one, hold, self._ledger.transcripts.limit > 0)
            for listener in self.listeners:
                listener(notice)

    def _report_ending(self, request: Request, episode: Episode) -> None:
        opened, key, mode = request.opened, request.caller.name, Mode.of(episode.credited.shadow)
        self._metrics.stall_endings[key, episode.ending, mode].inc()
        if episode.ending is Ending.RECOVERED:
            self._metrics.recoveries[key, episode.credited.watcher, mode].inc()
        if episode.ending is not Ending.STOPPED and not opened.run.stall_ended:
            self._ledger.update(opened, stall_ended=True)
            self._count_in_group(request, "ended")

    def _report_repair(self, request: Request, repair: Repair) -> None:
        if not request.is_step:
            return
        key, mode = request.caller.name, Mode.of(repair.shadow)
        self._metrics.repairs[key, repair.kind, mode].inc()
        where = {"key": key, "run": request.opened.run.id, "step": repair.step, "kind": repair.kind}
        done = "would repair (shadow)" if repair.shadow else "repair"
        log_event("repair", done, where, repair.reason, mode=mode)

    def _report_revision(self, request: Request, revision: Revision) -> None:
        key = request.caller.name
        self._metrics.edits_revised[key, revision.kind, revision.form].inc()
        where = {"key": key, "run": request.opened.run.id, "step": revision.anchor.step}
        log_event("revision", "revision", where, revision.reason, form=revision.form)

    def _count_in_group(self, request: Request, event: str) -> None:
        if (group := request.opened.run.group) and request.is_step:
            self._metrics.group_runs[request.caller.name, group, event].inc()


def _may_end_turn(request: Request) -> bool:
    """Not if the run has gone on since, nor if the model acts through text and so never calls."""
    history = request.history
    acts_through_text = not history.native and history.entries[-1].author is Author.TOOL
    return request.opened.run.length == request.at and not acts_through_text
