"""Shows a run's entries to the watchers, one by one, and keeps what they have found.

That depends on the entries, the policy and what people have approved, and on nothing else.
Keeping a `Supervisor` between requests only saves folding the same entries again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from loopwarden.supervision.escalation import Escalation
from loopwarden.supervision.gaps import gap_at
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.recovery import Headway
from loopwarden.supervision.steering import EVERYTHING, Approval
from loopwarden.supervision.stuck import Stuck
from loopwarden.supervision.verdict import Finding, finding_of, strongest
from loopwarden.trajectory.allowance import Allowance
from loopwarden.trajectory.entries import Attempt, Entry, Speech
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.steps import Step
from loopwarden.trajectory.turn import Habits, Turn, starts_turn
from loopwarden.watchers.base import Action, Watcher
from loopwarden.watchers.evidence import Evidence
from loopwarden.watchers.table import WATCHERS

OnCrash = Callable[[str, BaseException], None]
"""Told the name of a watcher that has raised. The watcher is skipped for that step."""

ByName = dict[str, Watcher[Any]]

_ESCALATING = (Action.NUDGE, Action.VETO)


class StandingFinding:
    """The standing finding of one group of watchers."""

    def __init__(self) -> None:
        self.finding: Finding | None = None
        self._announced: set[str] = set()

    @property
    def halt(self) -> Finding | None:
        return self.finding if self.finding and self.finding.action is Action.HALT else None

    def settle(self, findings: Iterable[Finding | None], at: int, progressed: bool) -> None:
        """A watcher notifies or asks when its finding begins, and not again while it lasts.

        A halt sticks: no model is asked after one, so only a recording can show progress.
        """
        found = list(filter(None, findings))
        if not (found or self.finding or self._announced):
            return
        halt, known = self.halt, self._announced
        self._announced = {
            one.watcher
            for one in found
            if one.action in (Action.NOTIFY, Action.ASK) and not one.evidence.is_momentary
        }
        fresh = (one for one in found if one.watcher not in known & self._announced)
        finding = strongest(*fresh, None if progressed else halt)
        since = halt.since if halt and finding and finding.action is Action.HALT else at
        self.finding = finding and replace(finding, since=since)


class Supervisor:
    def __init__(
        self, policy: Policy, on_crash: OnCrash, lost: int = 0, approvals: Sequence[Approval] = ()
    ) -> None:
        """`lost` is the number of the run's first entries that are not to be had."""
        self.policy = policy
        self.approvals = approvals
        self.folded = self.lost = lost
        """How far into the run's entries it is."""
        self.turn_began = 0
        """How many entries came before this turn's first step."""
        self.on_crash = on_crash
        self.limit_watchers = self._made(stalls=False)
        self._habits = Habits()
        self._begin_turn(Allowance())

    @property
    def finding(self) -> Finding | None:
        """The strongest finding, for a request that ends at the last entry."""
        return strongest(self.stalls.finding, self.limits.finding, self.remedy)

    @property
    def remedy(self) -> Finding | None:
        return self._escalation.remedies.finding

    @property
    def stuck(self) -> Stuck:
        return self._escalation.remedies.calls.now()

    def advance(self, entries: Sequence[Entry], gaps: bytes = b"") -> None:
        """Takes in those of the run's `entries` that are new, with their `gaps`."""
        for entry in entries[self.folded - self.lost :]:
            self.fold(entry, gap_at(gaps, self.folded))

    def fold(self, entry: Entry, seconds: float | None = None) -> None:
        """Takes in one entry. `seconds` is the gap before the request that added it, if known."""
        self.folded += 1
        if starts_turn(entry, seconds):
            if self._unanswered:
                self._consult(self.limit_watchers, lambda watcher: watcher.answered())
            self._begin_turn(Allowance(entry.asked_times, entry.asked))
        elif not entry.ours:
            self._fold_step(entry, seconds)
        for approval in self.approvals:
            if approval.at == self.folded:
                self.approve(approval)

    def vet(self, proposed: Attempt, copies: int) -> Finding | None:
        """Whether a watcher vetoes a call that the same reply has already made `copies` times."""
        if proposed.exempt or self.policy.tools.is_exempt(proposed.tool):
            return None
        proposed = self.essence(proposed)
        vetoing = {n: w for n, w in self._stalls.items() if w.settings.action == Action.VETO}
        return strongest(*self._consult(vetoing, lambda watcher: watcher.vet(proposed, copies)))

    def essence(self, proposed: Attempt) -> Attempt:
        return self._habits.conventions.essence(proposed)

    def _made(self, *, stalls: bool) -> ByName:
        watching, made = self.policy.watching, {}
        for name, kind in WATCHERS.items():
            if name in watching and kind.finds_stalls == stalls:
                try:
                    made[name] = kind(watching[name])
                except Exception as error:
                    self.on_crash(name, error)
        return made

    def _begin_turn(self, allowance: Allowance) -> None:
        tools = self.policy.tools
        self._turn = Turn(tools.is_exempt, tools.is_polling, self._habits, allowance)
        self._unanswered: Speech | None = None
        self.turn_began = self.folded
        self.headway = Headway()
        self._forgive_stalls()
        self.limits = StandingFinding()
        if spent := self._consult(self.limit_watchers, lambda watcher: watcher.begin_turn()):
            self.limits.settle(spent, self.folded, progressed=False)

    def _forgive_stalls(self) -> None:
        self._stalls = self._made(stalls=True)
        self._escalation = Escalation(self.policy.escalation)
        self.stalls = StandingFinding()

    def approve(self, approval: Approval) -> None:
        """Has a watcher count afresh from here."""
        stuck = self.stuck
        if approval.watcher == EVERYTHING or approval.watcher in self._stalls:
            self._forgive_stalls()
        if approval.remedy:
            self._escalation.choose(replace(approval.remedy, stuck=stuck))
        for name, watcher in self.limit_watchers.items():
            if approval.watcher in (EVERYTHING, name):
                self._consult(
                    {name: watcher},
                    lambda one: (one.adjusted if approval.adjusted else one.approved)(),
                )
                standing = self.limits.finding
                if standing is None or approval.watcher in (EVERYTHING, standing.watcher):
                    self.limits = StandingFinding()

    def _fold_step(self, entry: Entry, seconds: float | None) -> None:
        if entry.author is Author.COMPACTION:
            self._turn.forget(entry.step)
        speech, self._unanswered = self._unanswered, entry.speech
        if entry.part == 0:
            self.stalls.finding, self.limits.finding = self.stalls.halt, self.limits.halt
        if speech and not (entry.part and entry.attempts):
            number = entry.step if entry.part else entry.step - 1
            self._judge(self._turn.spoke(number, speech, entry, seconds))
        if entry.attempts:
            self._judge(self._turn.acted(entry.step, entry, seconds))
        if entry.caption:
            self._turn.captioned(entry.caption)
        if entry.reports_pause:
            self._turn.paused_after(entry.step)

    def _judge(self, step: Step) -> None:
        limits = self._consult(self.limit_watchers, lambda watcher: watcher.see(step))
        self.limits.settle(limits, self.folded, step.progressed)
        stalls = self._consult(self._stalls, lambda watcher: watcher.see(step))
        # It is too late to veto a call that has run, as one that was written as text always has.
        nudges = [replace(one, action=Action.NUDGE) for one in stalls if one.action in _ESCALATING]
        escalated = self._escalation.follow(step, nudges)
        self.headway.see(step, self.folded, [one.evidence for one in stalls])
        outright = (one for one in stalls if one.action not in _ESCALATING)
        self.stalls.settle((escalated, *outright), self.folded, step.progressed)

    def _consult(
        self, watchers: ByName, ask: Callable[[Watcher[Any]], Evidence | None]
    ) -> list[Finding]:
        findings = []
        for name, watcher in watchers.items():
            try:
                evidence = ask(watcher)
                if evidence is not None:
                    findings.append(finding_of(name, watcher.settings, evidence))
            except Exception as error:
                self.on_crash(name, error)
        return findings
