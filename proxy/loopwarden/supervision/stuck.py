"""Which calls a stalled run is stuck on, and whether it can do without their tool."""

from collections import Counter, deque
from typing import NamedTuple

from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.steps import STALE, Novelty, Seen, Step

REMEMBERED = 12
"""How many of the latest stale calls can be withheld. A longer cycle is broken by any of them."""

_MENDED_BY_THE_SAME_TOOL = (Cause.ARGUMENTS, Cause.CUT_OFF)


class Stuck(NamedTuple):
    calls: tuple[int, ...] = ()
    """Their hashes, without commentary. Empty if the agent writes its actions as text."""
    tool: str = ""
    """The tool to take away. Empty if the run needs it, so that only the calls are refused."""


NOT_STUCK = Stuck()


class StuckCalls:
    """Follows a turn's steps, to say at any of them what it is stuck on."""

    def __init__(self) -> None:
        self._stale: deque[Seen] = deque(maxlen=REMEMBERED)
        self._lap: deque[Seen] = deque(maxlen=REMEMBERED)
        """The stale calls since the run last tried something new, however little that brought."""
        self._latest: tuple[Seen, ...] = ()
        self._progress: Counter[str] = Counter()

    def see(self, step: Step) -> None:
        self._latest = step.seen
        if step.progressed:
            self._stale.clear()
        if step.progressed or any(one.novelty is Novelty.SLIGHT for one in step.seen):
            self._lap.clear()
        for seen in step.seen:
            if seen.novelty in STALE:
                self._stale.append(seen)
                self._lap.append(seen)
            elif seen.novelty in (Novelty.NEW, Novelty.MOVED):
                self._progress[seen.attempt.tool] += 1

    def now(self) -> Stuck:
        """The stale calls since the last progress or, if there are none, the latest step's."""
        latest = [one for one in self._latest if one.novelty is not Novelty.EXEMPT]
        suspects = [one for one in self._stale or latest if one.attempt.tool]
        if not (suspects and self._latest):
            return NOT_STUCK
        calls = tuple(dict.fromkeys(one.attempt.call for one in suspects))
        current = [one for one in self._lap if one.attempt.tool] or suspects
        last = next((one for one in reversed(current) if one.failure), current[-1])
        return Stuck(calls, "" if self._needs_the_tool(last) else last.attempt.tool)

    def _needs_the_tool(self, seen: Seen) -> bool:
        """A shell does everything, and so in effect does a tool that made most of the progress."""
        useful = self._progress[seen.attempt.tool]
        is_the_main_tool = useful > 1 and 2 * useful > self._progress.total()
        is_misused = seen.failure is not None and seen.failure.cause in _MENDED_BY_THE_SAME_TOOL
        return seen.attempt.runs_a_command or is_the_main_tool or is_misused
