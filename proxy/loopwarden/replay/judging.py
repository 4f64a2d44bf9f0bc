"""What a policy would have done to a recorded run. No I/O."""

from collections import Counter
from dataclasses import dataclass, field

from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.dialects.routes import dialect_of_body
from loopwarden.replay.gaps import read_gaps
from loopwarden.supervision import slots
from loopwarden.supervision.calls import Offer, check_calls
from loopwarden.supervision.decide import decide
from loopwarden.supervision.gaps import gap_at
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import Decision, Outcome, Record
from loopwarden.supervision.runs import Position, Run, previous_length
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.steering import Approval
from loopwarden.supervision.supervisor import OnCrash, Supervisor
from loopwarden.supervision.verdict import Finding, Verdict
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.messages import Reply
from loopwarden.watchers.base import Action

_RECORDED = Run(id="recorded", owner="", key="", started=0, updated=0)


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

    @property
    def saved(self) -> int:
        """The model requests that the recording shows from its first halt on."""
        halts = (one.step for one in self.verdicts if one.finding.action is Action.HALT)
        return self.steps - next(halts, self.steps)


@dataclass(slots=True)
class Summary:
    runs: int = 0
    requests: int = 0
    touched: int = 0
    halted: int = 0
    saved: int = 0
    watchers: Counter[str] = field(default_factory=Counter)
    """How many runs each has touched."""

    def add(self, report: Report) -> None:
        self.runs += 1
        self.requests += report.steps
        self.touched += bool(report.verdicts)
        self.halted += any(one.finding.action is Action.HALT for one in report.verdicts)
        self.saved += report.saved
        self.watchers.update({one.finding.watcher for one in report.verdicts})


class Replayer:
    def __init__(self, policy: Policy, on_crash: OnCrash) -> None:
        # What shadow mode would only record is reported as if it had been done.
        fields = {name: getattr(policy, name) for name in Policy.model_fields}
        mode = Mode.OFF if policy.mode is Mode.OFF else Mode.ENFORCE
        self._policy = Policy.model_construct(**{**fields, "mode": mode})
        self._on_crash = on_crash
        self._reading = Reading(AttemptReader(), tuning=policy.tuning)

    def judge(self, body: Json) -> Report:
        """Raises `Unreadable`."""
        dialect = dialect_of_body(body)
        items = dialect.items({dialect.history_field: body.get("messages")} | body)
        messages = list(dialect.read(items, 0, len(items)))
        history = extend(History(), messages, self._reading)
        if items and not messages:
            raise Unreadable("none of its messages has a role that is known")
        gaps = read_gaps(body, history.steps)
        replies = {one.at: one for one in messages if isinstance(one, Reply)}
        run = _Run(self._policy, self._on_crash, self._reading)
        verdicts: list[Judged] = []
        halted_at = 0
        for at, entry in enumerate(history.entries, 1):
            run.add(entry, gap_at(gaps, entry.step - 1))
            following = history.entries[at] if at < len(history.entries) else None
            if not _ends_a_request(entry, following):
                continue
            place = history.places[at] if following else None
            if finding := run.request(replies.get(place.first) if place else None):
                again = finding.action is Action.HALT and finding.since == halted_at
                halted_at = finding.since if finding.action is Action.HALT else 0
                verdicts.append(Judged(entry.step, finding, again))
        return Report(history.steps, verdicts)


class _Run:
    """A recording as `serve` would have met it. It went on, so each hold is taken as approved."""

    def __init__(self, policy: Policy, on_crash: OnCrash, reading: Reading) -> None:
        self._supervisor = Supervisor(policy, on_crash)
        self._reading = reading
        self._entries: list[Entry] = []
        self._records: dict[str, Record] = {}

    def add(self, entry: Entry, seconds: float | None) -> None:
        self._entries.append(entry)
        self._supervisor.fold(entry, seconds)

    def request(self, reply: Reply | None) -> Finding | None:
        """Judges the request that ends here, and the reply that it got. Returns what was done."""
        entries = self._entries
        situation = Situation(
            supervisor=self._supervisor,
            run=_RECORDED,
            records=self._records,
            entries=entries,
            latest=entries[previous_length(entries) :],
            position=Position(len(entries), entries[-1].step, gained=1),
            now=0,
        )
        verdict = decide(situation)
        self._commit(verdict)
        if reply and verdict.action is not Action.HALT and situation.policy.can_veto:
            checked = check_calls(situation, Offer([reply], self._reading))
            self._commit(checked)
            return checked.finding or verdict.finding
        return verdict.finding

    def _commit(self, verdict: Verdict) -> None:
        self._records.update({**verdict.claims, **verdict.writes})
        if hold := verdict.hold:
            self._records[slots.hold(hold.id)] = hold
            self._records[slots.decision(hold.id)] = Decision(hold.id, 0, Outcome.CONTINUE)
            self._supervisor.approve(Approval(hold.at, hold.watcher))


def _ends_a_request(entry: Entry, following: Entry | None) -> bool:
    """Each reply answered a request. So would one more, unless the run has given its answer."""
    return entry.speech is None if following is None else following.part == 0
