"""What a policy would have done to a recorded run. No I/O."""

from collections import Counter
from dataclasses import dataclass, field

from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.dialects.routes import dialect_of_body
from loopwarden.replay.gaps import read_gaps
from loopwarden.supervision.gaps import gap_at
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.supervisor import OnCrash, Supervisor
from loopwarden.supervision.verdict import Finding, strongest
from loopwarden.supervision.vetoes import vet
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.messages import Reply
from loopwarden.watchers.base import Action


@dataclass(frozen=True, slots=True)
class Verdict:
    step: int
    finding: Finding
    again: bool
    """It is the halt of an earlier request, which still holds."""


@dataclass(frozen=True, slots=True)
class Report:
    steps: int
    verdicts: list[Verdict]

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
        self._policy = policy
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
        calls = {one.at: one.calls for one in messages if isinstance(one, Reply)}
        supervisor = Supervisor(self._policy, self._on_crash)
        verdicts: list[Verdict] = []
        halted_at = 0
        for index, entry in enumerate(history.entries, 1):
            supervisor.fold(entry, gap_at(gaps, entry.step - 1))
            following = history.entries[index] if index < len(history.entries) else None
            if not _ends_a_request(entry, following):
                continue
            finding = supervisor.verdict
            if following and self._policy.can_veto and (place := history.places[index]):
                proposed = calls.get(place.first, ())
                finding = strongest(finding, *vet(proposed, supervisor, self._reading))
            if finding:
                again = finding.action is Action.HALT and finding.since == halted_at
                halted_at = finding.since if finding.action is Action.HALT else 0
                verdicts.append(Verdict(entry.step, finding, again))
        return Report(history.steps, verdicts)


def _ends_a_request(entry: Entry, following: Entry | None) -> bool:
    """Each reply answered a request. So would one more, unless the run has given its answer."""
    return entry.speech is None if following is None else following.part == 0
