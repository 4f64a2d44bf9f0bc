"""What a policy would have done to a recorded run. No I/O."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.recording.prices import Prices
from loopwarden.replay.conversations import Conversation
from loopwarden.replay.formats.bodies import conversation_of
from loopwarden.replay.recordings import Asked, Recording, digest
from loopwarden.supervision import slots
from loopwarden.supervision.calls import Offer, check_calls
from loopwarden.supervision.decide import decide
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import Decision, Outcome, Record
from loopwarden.supervision.runs import Position, Run, previous_length
from loopwarden.supervision.situation import Readings, Situation
from loopwarden.supervision.steering import Approval
from loopwarden.supervision.supervisor import OnCrash, Supervisor
from loopwarden.supervision.verdict import Finding, Verdict
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import Reading
from loopwarden.trajectory.usage import NOTHING, Spend
from loopwarden.watchers.base import Action

_RECORDED = Run(id="recorded", owner="", key="", started=0, updated=0)
_NOT_LOGGED = Asked(None)


@dataclass(frozen=True, slots=True)
class Judged:
    step: int
    finding: Finding
    again: bool
    """It is the halt of an earlier request, which still holds."""


@dataclass(frozen=True, slots=True)
class Report:
    steps: int
    verdicts: list[Judged]
    spend: Spend = NOTHING
    stalled: Spend = NOTHING
    """Of the requests from a stall's first finding, until the run got on or a person spoke."""
    after_halt: Spend = NOTHING
    """Of the requests from a halt, until a person spoke."""

    @property
    def saved(self) -> int:
        """The model requests that halts would have saved."""
        return self.after_halt.requests


@dataclass(slots=True)
class Summary:
    runs: int = 0
    requests: int = 0
    touched: int = 0
    halted: int = 0
    saved: int = 0
    watchers: Counter[str] = field(default_factory=Counter)
    """How many runs each has touched."""
    spend: Spend = NOTHING
    stalled: Spend = NOTHING
    after_halt: Spend = NOTHING

    def add(self, report: Report) -> None:
        self.runs += 1
        self.requests += report.spend.requests
        self.touched += bool(report.verdicts)
        self.halted += any(one.finding.action is Action.HALT for one in report.verdicts)
        self.spend += report.spend
        self.stalled += report.stalled
        self.after_halt += report.after_halt
        self.saved += report.saved
        self.watchers.update({one.finding.watcher for one in report.verdicts})


class Replayer:
    def __init__(self, policy: Policy, on_crash: OnCrash, prices: Prices | None = None) -> None:
        # What shadow mode would only record is reported as if it had been done.
        fields = {name: getattr(policy, name) for name in Policy.model_fields}
        mode = Mode.OFF if policy.mode is Mode.OFF else Mode.ENFORCE
        self._policy = Policy.model_construct(**{**fields, "mode": mode})
        self._on_crash = on_crash
        self._prices = prices or Prices({})
        self._reading = Reading(AttemptReader(), tuning=policy.tuning)

    def judge(self, body: Json) -> Report:
        """Judges the run whose last request this is. Raises `Unreadable`."""
        return self.replay(self.digest(conversation_of(body)))

    def digest(self, conversation: Conversation) -> Recording:
        """Raises `Unreadable`."""
        return digest(conversation, self._reading, self._prices)

    def replay(self, recording: Recording) -> Report:
        supervisor = Supervisor(self._policy, self._on_crash, approvals=recording.approvals)
        run, entries = _Run(supervisor, self._reading), recording.entries
        verdicts: list[Judged] = []
        stalled, saved = [], []
        halted_at, halted_turn = 0, None
        for at, entry in enumerate(entries, 1):
            run.add(entry, recording.gaps[at - 1])
            following = entries[at] if at < len(entries) else None
            if entry.step < recording.copied or not _ends_a_request(entry, following):
                continue
            verdict = run.request(recording.asked.get(entry.step + 1, _NOT_LOGGED))
            if finding := verdict.finding:
                again = finding.action is Action.HALT and finding.since == halted_at
                halted_at = finding.since if finding.action is Action.HALT else 0
                halted_turn = supervisor.turn_began if halted_at else halted_turn
                verdicts.append(Judged(entry.step, finding, again))
            if following and verdict.stall:
                stalled.append(following.step)
            if following and halted_turn == supervisor.turn_began:
                saved.append(following.step)
        # A halt of ours that is in the log was no request to a model.
        halts = {entry.step for entry in entries if entry.ours and not entry.part}
        own = range(recording.copied + 1, recording.steps + 1)
        spend = (_spend(recording, set(steps) - halts) for steps in (own, stalled, saved))
        return Report(recording.steps, verdicts, *spend)


class _Run:
    """A recording as `serve` would have met it. It went on, so each hold is taken as approved."""

    def __init__(self, supervisor: Supervisor, reading: Reading) -> None:
        self._supervisor = supervisor
        self._reading = reading
        self._run = _RECORDED
        self._spend = NOTHING
        self._turn = -1
        self._entries: list[Entry] = []
        self._records: dict[str, Record] = {}

    def add(self, entry: Entry, seconds: float | None) -> None:
        self._entries.append(entry)
        self._supervisor.fold(entry, seconds)

    def request(self, asked: Asked) -> Verdict:
        """Judges the request that ends here, and the reply that it got."""
        entries = self._entries
        self._move_on(asked.time or self._run.updated)
        situation = Situation(
            supervisor=self._supervisor,
            run=self._run,
            records=self._records,
            entries=entries,
            latest=entries[previous_length(entries) :],
            position=Position(len(entries), entries[-1].step, gained=1),
            now=self._run.updated,
            readings=Readings(self._spend, context=asked.context, window=asked.window),
        )
        verdict = decide(situation)
        self._commit(verdict)
        self._spend += asked.spend
        if asked.reply and verdict.action is not Action.HALT and situation.policy.can_veto:
            checked = check_calls(situation, Offer([asked.reply], self._reading))
            self._commit(checked)
            # The refusal of a withheld call is a part of the remedy that has been reported.
            if checked.finding and checked.action is not Action.WITHHOLD:
                return Verdict(finding=checked.finding, stall=verdict.stall)
        return verdict

    def _move_on(self, now: float) -> None:
        run = self._run
        if self._turn != self._supervisor.turn_began:
            self._turn = self._supervisor.turn_began
            run = replace(run, turn_started=now, before_turn=self._spend)
        started, turn_started = run.started or now, run.turn_started or now
        self._run = replace(run, started=started, turn_started=turn_started, updated=now)

    def _commit(self, verdict: Verdict) -> None:
        self._records.update({**verdict.claims, **verdict.writes})
        if hold := verdict.hold:
            self._records[slots.hold(hold.id)] = hold
            self._records[slots.decision(hold.id)] = Decision(hold.id, 0, Outcome.CONTINUE)
            self._supervisor.approve(Approval(hold.at, hold.watcher))


def _spend(recording: Recording, steps: Iterable[int]) -> Spend:
    return sum((recording.asked.get(step, _NOT_LOGGED).spend for step in sorted(steps)), NOTHING)


def _ends_a_request(entry: Entry, following: Entry | None) -> bool:
    """Each reply answered a request. So would one more, unless the run has given its answer."""
    return entry.speech is None if following is None else following.part == 0
