"""A nudge, a firmer one, the remedies, and then the last resort. Real progress winds it back."""

from collections.abc import Sequence
from dataclasses import replace

from loopwarden.supervision.escalation_settings import WITHHELD_STEPS, EscalationSettings
from loopwarden.supervision.stuck import Stuck, StuckCalls
from loopwarden.supervision.verdict import Finding, strongest
from loopwarden.trajectory.steps import Novelty, Step
from loopwarden.watchers.base import Action

RELIEF = 2
"""Stalled steps that each step of sustained progress makes up for."""

QUIET_STEPS = 6
"""A run has stopped limping once its error has stayed away for so many steps."""


class Escalation:
    """Each rung is reached by a count of stalled steps, and acts once until it is wound back."""

    def __init__(self, settings: EscalationSettings) -> None:
        self._firm = firm = 1 + settings.firm_after
        self._rungs = (1, firm, firm + settings.halt_after)
        self._last_resort = Action(settings.last_resort)
        self._stalled = 0
        self._reached = 0
        self._has_doubted = False
        self._progressing = False
        self._limp = _Limp()
        self.remedies = Remedies(settings)

    @property
    def calm(self) -> bool:
        return not (self._stalled or self._limp.setbacks)

    def follow(self, step: Step, nudges: Sequence[Finding]) -> Finding | None:
        """The nudge or the last resort for a step, given the findings that ask for a nudge."""
        stall = strongest(*(one for one in nudges if not one.evidence.is_doubtful))
        doubt = stall or strongest(*nudges)
        setback = next((one for one in nudges if one.evidence.is_setback), None)
        if step.doubtful:
            stall = setback = None
        self.remedies.calls.see(step)
        self._limp.see(step, is_setback=setback is not None)
        is_moving = step.progressed and not doubt
        has_moved = is_moving and self._progressing
        if is_moving:
            self._progress()
        elif doubt:
            self._progressing = False
        if stall:
            self._stalled = min(self._stalled + 1, self._rungs[-1])

        if stall and self._stalled > self._firm:
            if self.remedies.give(stall):
                return None
        elif setback and self._limp.setbacks > self._firm:
            self.remedies.give(setback, lasts=True)
        else:
            self.remedies.go_on(has_moved=has_moved, is_calm=self.calm)

        nudge = self._climb(stall) if stall else doubt and self._doubt(doubt)
        # A limp is never halted, so its second nudge does not say that it will be.
        return nudge or (setback if self._limp.setbacks == self._firm else None)

    def choose(self, remedy: Finding) -> None:
        """Begins the remedy that a person has chosen. Only later progress can end it."""
        self._progressing = False
        self.remedies.choose(remedy)

    def _climb(self, finding: Finding) -> Finding | None:
        """None while the last nudge is given time."""
        rung = self._rung()
        is_new, self._reached = rung > self._reached, max(rung, self._reached)
        if rung == len(self._rungs) and (is_new or self._last_resort is not Action.NOTIFY):
            return replace(finding, action=self._last_resort)
        return replace(finding, firm=rung > 1) if is_new else None

    def _doubt(self, finding: Finding) -> Finding | None:
        """A doubtful stall gets one nudge in a turn, and brings the run no closer to a halt."""
        is_first, self._has_doubted = not (self._has_doubted or self._reached), True
        return finding if is_first else None

    def _progress(self) -> None:
        """A lone good step only offsets a stalled one, lest a limping run be nudged each lap."""
        self._stalled = max(0, self._stalled - (RELIEF if self._progressing else 1))
        if self._progressing:
            self._reached = min(self._reached, self._rung())
        self._progressing = True

    def _rung(self) -> int:
        return sum(self._stalled >= rung for rung in self._rungs)


class _Limp:
    """Counts the returns of an error that keeps coming back. The steps between do not offset it."""

    def __init__(self) -> None:
        self.setbacks = 0
        self._quiet = 0
        self._failing: set[int] = set()

    def see(self, step: Step, is_setback: bool) -> None:
        if is_setback:
            self.setbacks, self._quiet = self.setbacks + 1, 0
            self._failing = {one.attempt.call for one in step.seen if one.failure}
        elif self.setbacks:
            self._quiet += 1
            moved = {one.attempt.call for one in step.seen if one.novelty is Novelty.MOVED}
            if self._quiet >= QUIET_STEPS or moved & self._failing:
                self.setbacks = 0


class Remedies:
    """Tries each remedy in turn, for its number of steps, and each once until the run is calm."""

    def __init__(self, settings: EscalationSettings) -> None:
        self._settings = settings
        self._tried = 0
        self._action = Action.FORWARD
        self._steps_left = 0
        self._lasts = False
        self.calls = StuckCalls()
        self.finding: Finding | None = None
        """The remedy for the request that follows the latest step."""

    def give(self, finding: Finding, lasts: bool = False) -> bool:
        """Gives a stalled step the remedy that is due, and says whether there is one.

        One that `lasts` goes on through steps of progress, which do not show that a limp has ended.
        """
        stuck, is_first = self.calls.now(), not self._steps_left
        if is_first:
            self._take_next(stuck)
        self._lasts = lasts
        given = replace(finding, action=self._action, stuck=stuck, is_repeat=not is_first)
        self.finding = given if self._steps_left else None
        self._steps_left = max(0, self._steps_left - 1)
        return self.finding is not None

    def go_on(self, *, has_moved: bool, is_calm: bool) -> None:
        """Follows any other step. It may have removed the cause, so the call is allowed again."""
        if self._action is Action.HAND_OFF and has_moved and not self._lasts:
            self._steps_left = 0
        goes_on = self._steps_left and (self._lasts or self._action is Action.HAND_OFF)
        if self.finding and goes_on and not (self._lasts and is_calm):
            self.finding = replace(self.finding, is_repeat=True)
            self._steps_left -= 1
            return
        self.finding = None
        if is_calm:
            self._tried = self._steps_left = 0

    def choose(self, finding: Finding) -> None:
        """Begins the remedy that a person has chosen. A call is withheld for one step."""
        self._action, self._lasts, self.finding = finding.action, False, finding
        is_hand_off = finding.action is Action.HAND_OFF
        self._steps_left = self._settings.hand_off.steps - 1 if is_hand_off else 0

    def _take_next(self, stuck: Stuck) -> None:
        for action in self._settings.ladder[self._tried :]:
            self._tried += 1
            if action is Action.HAND_OFF:
                self._action, self._steps_left = action, self._settings.hand_off.steps
                return
            if stuck.calls:
                self._action, self._steps_left = action, WITHHELD_STEPS
                return
