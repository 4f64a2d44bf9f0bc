"""A nudge, then a firmer one, then the last resort. Real progress winds it back."""

from dataclasses import replace

from loopwarden.supervision.policy import EscalationSettings
from loopwarden.supervision.verdict import Finding
from loopwarden.watchers.base import Action

RELIEF = 2
"""Stalled steps that each step of sustained progress makes up for."""


class Escalation:
    """Each rung is reached by a count of stalled steps, and acts once until it is wound back."""

    def __init__(self, settings: EscalationSettings) -> None:
        firm = 1 + settings.firm_after
        self._rungs = (1, firm, firm + settings.halt_after)
        self._last_resort = Action(settings.last_resort)
        self._stalled = 0
        self._reached = 0
        self._has_doubted = False
        self._progressing = False

    def stall(self, finding: Finding, doubtful: bool = False) -> Finding | None:
        """What to do about a finding that asks for a nudge; None while the last is given time.

        A doubtful stall gets one nudge in a turn, and brings the run no closer to a halt.
        """
        self._progressing = False
        if doubtful:
            is_first, self._has_doubted = not (self._has_doubted or self._reached), True
            return finding if is_first else None
        self._stalled = min(self._stalled + 1, self._rungs[-1])
        rung = self._rung()
        is_new, self._reached = rung > self._reached, max(rung, self._reached)
        if rung == len(self._rungs) and (is_new or self._last_resort is not Action.NOTIFY):
            return replace(finding, action=self._last_resort)
        return replace(finding, firm=rung > 1) if is_new else None

    @property
    def calm(self) -> bool:
        return self._stalled == 0

    def progress(self) -> None:
        """A lone good step only offsets a stalled one, lest a limping run be nudged each lap."""
        self._stalled = max(0, self._stalled - (RELIEF if self._progressing else 1))
        if self._progressing:
            self._reached = min(self._reached, self._rung())
        self._progressing = True

    def _rung(self) -> int:
        return sum(self._stalled >= rung for rung in self._rungs)
