"""Folds a run's entries into a verdict.

The verdict depends on the entries and the policy alone. Keeping a `Supervisor` between requests
saves folding the same entries again, and changes nothing else.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from loopwarden.supervision.escalation import Escalation
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.verdict import Finding, strongest
from loopwarden.trajectory.entries import Attempt, Entry, Speech
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.steps import Step
from loopwarden.trajectory.turn import Turn
from loopwarden.watchers.base import Action, Watcher
from loopwarden.watchers.evidence import Evidence
from loopwarden.watchers.table import WATCHERS

OnCrash = Callable[[str, Exception], None]
"""Told the name of a watcher that has raised. The watcher is skipped for that step."""


class Supervisor:
    def __init__(self, policy: Policy, on_crash: OnCrash, lost: int = 0) -> None:
        """`lost` is the number of the run's first entries that are not to be had."""
        self.policy = policy
        self.folded = self.lost = lost
        """How far into the run's entries it is."""
        self.verdict: Finding | None = None
        """For a request that ends at the last entry."""
        self.turn_began = 0
        """How many entries came before this turn's first step."""
        self.calm_at = 0
        """How many entries there were when progress last left nothing to escalate."""
        self.halted_at = 0
        """How many entries there were when the verdict last became a halt."""
        self._on_crash = on_crash
        self._begin_turn()

    def advance(self, entries: Sequence[Entry]) -> Finding | None:
        """`entries` are all of the run's, of which only the new ones are read."""
        for entry in entries[self.folded - self.lost :]:
            self.fold(entry)
        return self.verdict

    def vet(self, proposed: Attempt, copies: int) -> Finding | None:
        """Whether a watcher vetoes a call that the same reply has already made `copies` times."""
        if self.policy.tools.is_exempt(proposed.tool):
            return None
        vetoing = {n: w for n, w in self._watchers.items() if w.settings.action == Action.VETO}
        return strongest(*self._consult(vetoing, lambda watcher: watcher.vet(proposed, copies)))

    def _begin_turn(self, asked_times: int = 0) -> None:
        tools = self.policy.tools
        self._turn = Turn(tools.is_exempt, tools.is_polling, asked_times)
        self._escalation = Escalation(self.policy.escalation)
        self._watchers: dict[str, Watcher[Any]] = {
            name: WATCHERS[name](settings) for name, settings in self.policy.watching.items()
        }
        self._notified: set[str] = set()
        self._unanswered: Speech | None = None
        self.turn_began = self.folded
        self.verdict = None

    def fold(self, entry: Entry) -> None:
        self.folded += 1
        if entry.author is Author.PERSON:
            self._begin_turn(entry.asked_times)
            return
        if entry.ours:
            return
        if entry.author is Author.COMPACTION:
            self._turn.forget(entry.step)
        speech, self._unanswered = self._unanswered, entry.speech
        if entry.part == 0 and self.verdict and self.verdict.action is not Action.HALT:
            self.verdict = None
        if speech and not (entry.part and entry.attempts):
            number = entry.step if entry.part else entry.step - 1
            self._judge(self._turn.spoke(number, speech, entry.cut_off))
        if entry.attempts:
            self._judge(self._turn.acted(entry.step, entry))

    def _judge(self, step: Step) -> None:
        findings = self._watch(step)
        stall = strongest(*(found for found in findings if found.action is Action.NUDGE))
        outright = [found for found in findings if found.action is not Action.NUDGE]
        if step.progressed and not stall:
            self._escalation.progress()
            if self._escalation.calm:
                self.calm_at = self.folded
        # A halt sticks: no model is asked after one, so only a recording can show progress.
        halted = self.verdict if self.verdict and self.verdict.action is Action.HALT else None
        self.verdict = strongest(
            stall and self._escalation.stall(stall),
            *self._without_old_notices(outright),
            None if step.progressed else halted,
        )
        if self.verdict and self.verdict.action is Action.HALT and not halted:
            self.halted_at = self.folded

    def _watch(self, step: Step) -> list[Finding]:
        # It is too late to veto a call that has run, as one that was written as text always has.
        return [
            replace(found, action=Action.NUDGE) if found.action is Action.VETO else found
            for found in self._consult(self._watchers, lambda watcher: watcher.see(step))
        ]

    def _consult(
        self, watchers: dict[str, Watcher[Any]], ask: Callable[[Watcher[Any]], Evidence | None]
    ) -> list[Finding]:
        findings = []
        for name, watcher in watchers.items():
            try:
                evidence = ask(watcher)
            except Exception as error:
                self._on_crash(name, error)
                continue
            if evidence is not None:
                settings = watcher.settings
                findings.append(Finding(name, Action(settings.action), evidence, settings.priority))
        return findings

    def _without_old_notices(self, findings: list[Finding]) -> list[Finding]:
        """A watcher notifies when its finding begins, and not again while it lasts."""
        known = self._notified
        self._notified = {found.watcher for found in findings if found.action is Action.NOTIFY}
        return [found for found in findings if found.watcher not in known]
