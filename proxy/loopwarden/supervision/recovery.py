"""Judges whether a stalled run has got going again, from its steps and its answer.

A recovery is counted once and never taken back, so doubt goes against it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from loopwarden.supervision.records import Ending
from loopwarden.trajectory.messages import Reply
from loopwarden.trajectory.status import Status
from loopwarden.trajectory.steps import Novelty, Seen, Step
from loopwarden.watchers.evidence import Evidence

SUSTAINED = 4
"""Steps of progress that make a recovery before the turn is over. Fewer may be a look around."""

MOST_NEEDED = 64

_CLOSING_TOOLS = ("final_answer", "finish", "respond", "submit", "attempt_completion")
_READ = 2_000
"""Characters at each end of an answer."""

_ADMISSION = re.compile(
    r"\b(I|we)(['’](m|re|ve)| am| are| was| were| have)? (still |simply |just )?"
    r"(can ?not|can['’]t|could not|couldn['’]t|wasn['’]t able|unable|not able|not been able"
    r"|stuck|blocked|give up|giving up|failed to)\b"
    r"|\b(unable to|can ?not|can['’]t|could not) (complete|continue|finish|proceed)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class _Error:
    seen_after: int
    """How many moves the turn had made when it last came."""
    laps: tuple[int, ...] = ()
    """The moves between its latest few sightings."""


class Headway:
    """Follows the progress that a turn has made since the last sign of its stall.

    A *move* is a step of progress, or a new call that worked though it told little.
    """

    def __init__(self) -> None:
        self._moves_made = 0
        self._errors: dict[int, _Error] = {}
        self._stalled_on: set[int] = set()
        self._failing_calls: set[int] = set()
        self._moves: list[int] = []
        """The `at` of each move since that sign."""
        self._gains: list[int] = []
        """The same, of the steps of progress alone."""
        self._cured_at = 0
        self._only_talks = False

    def see(self, step: Step, at: int, stalled: Sequence[Evidence]) -> None:
        """`stalled` is what the stall watchers have found at this step."""
        failed = [(seen, error) for seen in step.seen if (error := _error_of(seen))]
        if stalled:
            if self.has_recovered(since=0):  # This is another stall.
                self._stalled_on.clear()
            self._stalled_on.update(error for _, error in failed)
            self._stalled_on.update(one.failure.gist for one in stalled if one.failure)
            self._only_talks = not step.seen
        for error in {error for _, error in failed}:
            self._note(error)
        failing = {seen.attempt.call for seen, error in failed if error in self._stalled_on}
        if stalled or failing:
            self._moves.clear()
            self._gains.clear()
            self._cured_at = 0
            self._failing_calls = failing or self._failing_calls
        elif _is_a_move(step):
            self._move(step, at)

    def has_recovered(self, since: int) -> bool:
        """Whether the failing calls now work, or progress has far outlasted the error's laps."""
        needed = min(SUSTAINED + 2 * self._lap(), MOST_NEEDED)
        return self._cured_at > since or sum(at > since for at in self._gains) >= needed

    def ending_at_answer(self, words: str, since: int) -> Ending | None:
        """An answer is a recovery only after some moves. Its words cannot make it one."""
        if _ADMISSION.search(words[:_READ]) or _ADMISSION.search(words[-_READ:]):
            return Ending.GAVE_UP
        if self._cured_at > since or sum(at > since for at in self._moves) > self._lap():
            return Ending.RECOVERED
        # Where the stall is all talk, one more reply without a call ends nothing.
        return None if self._only_talks else Ending.GAVE_UP

    def _move(self, step: Step, at: int) -> None:
        self._moves_made += 1
        self._moves.append(at)
        if step.progressed:
            self._gains.append(at)
        del self._moves[:-MOST_NEEDED], self._gains[:-MOST_NEEDED]
        if self._failing_calls:
            self._failing_calls -= {seen.attempt.call for seen in step.seen if _worked(seen)}
            if not self._failing_calls:
                self._cured_at = at

    def _note(self, error: int) -> None:
        last = self._errors.get(error)
        laps = (*last.laps[-1:], self._moves_made - last.seen_after) if last else ()
        self._errors[error] = _Error(self._moves_made, laps)

    def _lap(self) -> int:
        """The most moves after which one of the stall's errors has lately come back."""
        known = (self._errors[error] for error in self._stalled_on if error in self._errors)
        return max((lap for error in known for lap in error.laps), default=0)


def closing_words(reply: Reply) -> str | None:
    """What a reply says if it ends the turn, by making no call or by a tool that is for that."""
    if any(call.tool not in _CLOSING_TOOLS for call in reply.calls):
        return None
    return " ".join([reply.text, *(call.arguments for call in reply.calls)])


def _error_of(seen: Seen) -> int:
    if seen.failure is None or seen.novelty is Novelty.EXEMPT:
        return 0
    return seen.failure.gist or seen.attempt.error


def _is_a_move(step: Step) -> bool:
    if step.seen and all(seen.attempt.is_idle for seen in step.seen):
        return False
    return step.progressed or any(map(_is_a_glance, step.seen))


def _is_a_glance(seen: Seen) -> bool:
    return seen.novelty is Novelty.SLIGHT and _worked(seen)


def _worked(seen: Seen) -> bool:
    result = seen.attempt.result
    is_open = result is None or result.status in (Status.STUB, Status.WAITING)
    return not (is_open or seen.failure)
