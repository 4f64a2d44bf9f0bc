"""Rounds that bring no new call and no new result, in any order.

A score rises with each stale round and decays with each fresh one, so that neither a cycle's
length nor an idle command between its laps hides it.
"""

from collections import deque
from dataclasses import dataclass

from pydantic import Field

from loopwarden.trajectory.entries import Attempt, Failure
from loopwarden.trajectory.failures import PASSING
from loopwarden.trajectory.knowledge import ACKNOWLEDGEMENT
from loopwarden.trajectory.steps import STALE, Novelty, Seen, Step
from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.evidence import Evidence, named

KEPT = {Novelty.MOVED: 0.3, Novelty.NEW: 0.6, Novelty.SLIGHT: 0.9}
"""The share of the score that outlasts a fresh round."""

ADDED = {
    Novelty.REREAD: 0.5,
    Novelty.REWORDED: 1.0,
    Novelty.SAME_PAGE: 0.75,
    Novelty.SAME_ERROR: 1.0,
}
"""What a stale round adds. An exact repeat adds 1, or one of the two below."""

SECOND_LOOK = 0.25
"""Agents that are doing well often go back to something once, to check it."""

FAILED_AGAIN = 1.75
"""They seldom send again, unchanged, a call that has failed."""

CLOSE = 2
"""A repeat within this many steps is no second look."""

WINDOW = 4
"""A drift is looked for in this many times as many rounds as make a finding."""

_WIDEST = 10_000
_REMEMBERED = 12
_SETTLED = 0.5  # Below this score, the rounds so far are no longer cited as evidence.


class NoProgressSettings(WatcherSettings, frozen=True):
    rounds: float = Field(
        default=3,
        gt=0,
        description="The score that makes a finding. A round of exact repeats adds about 1.",
    )
    plain: bool = Field(
        default=False, description="Count idle rounds in a row, even those spent waiting."
    )


@dataclass(frozen=True, slots=True)
class Idle(Evidence):
    tool: str
    rounds: int

    def observation(self) -> str:
        return f"{named(self.tool)} brought nothing new, in a stretch of {self.rounds} such rounds"

    def remedy(self) -> str:
        return "Say what you have learned so far, and choose a step that could tell you more."


@dataclass(frozen=True, slots=True)
class Cycling(Idle):
    def observation(self) -> str:
        return (
            f"{named(self.tool)} is part of a cycle: {self.rounds} recent rounds "
            "repeated earlier calls and got the earlier results"
        )

    def remedy(self) -> str:
        return "Another lap will give the same answers: decide from those that you have."


@dataclass(frozen=True, slots=True)
class Undoing(Idle):
    def observation(self) -> str:
        return f"{named(self.tool)} keeps making a change and undoing it, over {self.rounds} rounds"

    def advice(self) -> str:
        return "Both versions have been tried: work out why each fails before you edit again."


@dataclass(frozen=True, slots=True)
class SameHits(Idle):
    def observation(self) -> str:
        return f"{named(self.tool)} was reworded for {self.rounds} rounds, and found nothing new"

    def remedy(self) -> str:
        return "Rewording does not help: use what was found, or look somewhere else."


@dataclass(frozen=True, slots=True)
class SamePage(Idle):
    def observation(self) -> str:
        return f"{named(self.tool)} got one page from many addresses, in {self.rounds} rounds"

    def remedy(self) -> str:
        return "The site is not serving its content: another address will not change that."


@dataclass(frozen=True, slots=True)
class Rereading(Idle):
    def observation(self) -> str:
        return f"{named(self.tool)} returned what had already been read, in {self.rounds} rounds"

    def remedy(self) -> str:
        return "You have this content already: act on it."


@dataclass(frozen=True, slots=True)
class MostlyIdle(Idle):
    is_doubtful = True

    among: int

    def observation(self) -> str:
        return f"{self.rounds} of the last {self.among} rounds brought nothing new"


class NoProgress(Watcher[NoProgressSettings]):
    Settings = NoProgressSettings

    def __init__(self, settings: NoProgressSettings) -> None:
        super().__init__(settings)
        self._score = 0.0
        self._rounds = 0
        self._stale: deque[Seen] = deque(maxlen=_REMEMBERED)
        self._recent: deque[Seen] = deque(maxlen=_REMEMBERED)
        self._was_idle: deque[bool] = deque(maxlen=round(min(WINDOW * settings.rounds, _WIDEST)))

    def see(self, step: Step) -> Evidence | None:
        stall, drift = self._stall(step), self._drift(step)
        return stall or drift

    def _drift(self, step: Step) -> Evidence | None:
        """A run that learns something now and then, and spends half of its rounds on nothing."""
        if any(seen.novelty is Novelty.MOVED for seen in step.seen):
            self._was_idle.clear()
        if not step.seen:
            return None
        is_idle = all(map(_is_wasted, step.seen))
        self._was_idle.append(is_idle)
        if not is_idle or 2 * sum(self._was_idle) < WINDOW * self.settings.rounds:
            return None
        tool, failure = step.seen[0].attempt.tool, self._recurring_failure()
        return MostlyIdle(tool, sum(self._was_idle), len(self._was_idle), failure=failure)

    def _stall(self, step: Step) -> Evidence | None:
        self._recent.extend(step.seen)
        stale = self._idle_plainly(step) if self.settings.plain else self._idle(step)
        if stale is None:
            if self._score < _SETTLED and self._rounds:
                self._rounds = 0
                self._stale.clear()
            return None
        self._rounds += 1
        self._stale.append(stale)
        return self._evidence(stale) if self._score >= self.settings.rounds else None

    def _idle(self, step: Step) -> Seen | None:
        if fresh := [KEPT[seen.novelty] for seen in step.seen if seen.novelty in KEPT]:
            # The score is capped, so that a long stall is forgotten as soon as a short one.
            self._score = min(self._score, self.settings.rounds) * min(fresh)
            return None
        stale = max(step.seen, key=_staleness, default=None)
        if stale is None or not _staleness(stale):
            return None
        self._score += _staleness(stale)
        return stale

    def _idle_plainly(self, step: Step) -> Seen | None:
        counted = [seen for seen in step.seen if seen.novelty is not Novelty.EXEMPT]
        if not counted:
            return None
        is_idle = all(seen.times > 1 for seen in counted)
        self._score = self._score + 1 if is_idle else 0
        return counted[0] if is_idle else None

    def _evidence(self, last: Seen) -> Evidence:
        attempts = {seen.attempt.call: seen.attempt for seen in self._stale}.values()
        kind: type[Idle] = Idle
        tool = last.attempt.tool
        if last.novelty is Novelty.REWORDED:
            kind = SameHits
        elif last.novelty is Novelty.SAME_PAGE:
            kind = SamePage
        elif last.times > 1 and (edit := self._remade_edit()):
            kind, tool = Undoing, edit.tool
        elif last.novelty is Novelty.REREAD:
            kind = Rereading
        elif last.novelty is Novelty.REPEAT and len(attempts) > 1:
            reads = len({a.tool for a in attempts}) == 1 and len(attempts) > CLOSE and tool
            kind = Rereading if reads and not last.failure else Cycling
        return kind(tool, self._rounds, failure=last.failure or self._recurring_failure())

    def _recurring_failure(self) -> Failure | None:
        """An error that keeps coming back is the likely cause of what is done in between."""
        return next((seen.failure for seen in reversed(self._stale) if seen.failure), None)

    def _remade_edit(self) -> Attempt | None:
        worked = [seen.attempt for seen in self._recent if not seen.failure]
        again = (seen.attempt for seen in self._stale if seen.times > 1 and not seen.failure)
        return next((one for one in again if any(_undoes(one, other) for other in worked)), None)


def _undoes(one: Attempt, other: Attempt) -> bool:
    """Two edits of the same words, with before and after swapped, or with one acknowledgement."""
    if one.tool != other.tool or one.call == other.call or not (one.result and other.result):
        return False
    is_swapped = bool(one.words) and one.words == other.words
    is_acknowledged_alike = one.result.fingerprint == other.result.fingerprint
    if one.writes and other.writes:
        return is_swapped or is_acknowledged_alike
    return is_swapped and is_acknowledged_alike and one.result.size <= ACKNOWLEDGEMENT


def _is_wasted(seen: Seen) -> bool:
    is_a_second_look = seen.times == 2 and not seen.failure
    return seen.novelty in STALE and not is_a_second_look


def _staleness(seen: Seen) -> float:
    if seen.novelty is Novelty.REWORDED and seen.since > CLOSE:
        return SECOND_LOOK
    if seen.novelty is not Novelty.REPEAT:
        return ADDED.get(seen.novelty, 0.0)
    if seen.failure:
        return 1.0 if seen.failure.cause in PASSING else FAILED_AGAIN
    return SECOND_LOOK if seen.times == 2 and seen.since > CLOSE else 1.0
