"""Whether a repeat is a wait: the agent slept or blocked, or a status says that work goes on."""

from enum import Enum, auto

from loopwarden.trajectory.entries import Attempt, Result
from loopwarden.trajectory.failures import PASSING, Cause
from loopwarden.trajectory.status import Status

SLOW_S = 5.0
"""A tool that takes this long has been waiting for something."""

SLOWER = 3
"""Unless the client is always slow: it must take this many times as long as the quickest call."""

_HOPELESS = (Cause.ACCESS, Cause.ARGUMENTS, Cause.CUT_OFF)


class Wait(Enum):
    NO = auto()
    MAYBE = auto()
    YES = auto()


class Pace:
    """How long a run's tools take."""

    def __init__(self) -> None:
        self._quickest: tuple[float, int] | None = None

    def is_slow(self, call: int, seconds: float | None) -> bool:
        """Notes the time of a step, which is known by its first call, and judges it."""
        if seconds is None:
            return False
        self._quickest = min(self._quickest or (seconds, call), (seconds, call))
        quickest, quickest_call = self._quickest
        return seconds >= SLOW_S and (call == quickest_call or seconds >= SLOWER * quickest)


def judge_wait(attempt: Attempt, result: Result, *, paused: bool, slow: bool) -> Wait:
    """Whether a repeat is a wait. `paused`: since the last look. `slow`: this one took long."""
    if result.status is Status.ENDED and not attempt.pause:
        return Wait.NO
    if result.failure is None:
        if result.status is Status.ENDED:
            return Wait.MAYBE
        has_waited = attempt.pause or ((paused or slow) and not attempt.writes)
        return Wait.YES if has_waited or result.status is Status.WAITING else Wait.NO
    cause = result.failure.cause
    if result.status is Status.WAITING and (paused or cause is Cause.OTHER):
        return Wait.YES
    if cause in _HOPELESS:
        return Wait.MAYBE if attempt.pause else Wait.NO
    if attempt.pause or (paused and cause in PASSING):
        return Wait.YES
    if paused and not attempt.writes:
        return Wait.YES if cause is Cause.NOT_FOUND else Wait.MAYBE
    return Wait.NO
