"""Answers one question of each step in a turn: did it bring anything new?"""

from collections.abc import Callable

from loopwarden.trajectory.entries import Attempt, Entry, Result, Speech
from loopwarden.trajectory.steps import Novelty, Seen, Step

ACKNOWLEDGEMENT = 80
"""A result of up to this many bytes can be the same for every call and still be right."""

_NEWS = {Novelty.NEW: 1.0, Novelty.ACKNOWLEDGED: 1.0, Novelty.KNOWN: 0.25}


class Turn:
    """`exempt` and `polling` say, by a tool's name, what a policy has declared about it."""

    def __init__(self, exempt: Callable[[str], bool], polling: Callable[[str], bool]) -> None:
        self._exempt = exempt
        self._polling = polling
        self._pairs: dict[tuple[int, int], tuple[int, int]] = {}
        self._results: set[int] = set()
        self._errors: set[int] = set()
        self._speeches: set[int] = set()

    def acted(self, number: int, entry: Entry) -> Step:
        distinct = {attempt.call: attempt for attempt in entry.attempts}.values()
        seen = tuple(self._judge(number, attempt) for attempt in distinct)
        for one in seen:
            self._remember(number, one)
        news = max((_NEWS.get(one.novelty, 0.0) for one in seen), default=0.0)
        return Step(number, seen, len(entry.attempts), news)

    def spoke(self, number: int, speech: Speech, cut_off: bool) -> Step:
        fresh = (
            speech.fingerprint and not speech.chants and speech.fingerprint not in self._speeches
        )
        self._speeches.add(speech.fingerprint)
        return Step(number, (), 0, 1.0 if fresh else 0.0, speech, cut_off)

    def _judge(self, number: int, attempt: Attempt) -> Seen:
        result = attempt.result
        if result is None or result.stub or self._exempt(attempt.tool):
            return Seen(attempt, Novelty.UNKNOWN)
        times, last = self._pairs.get((attempt.call, result.fingerprint), (0, number))
        return Seen(attempt, self._novelty(attempt, result, times), times + 1, number - last)

    def _novelty(self, attempt: Attempt, result: Result, times: int) -> Novelty:
        waits = result.waiting or attempt.pause or self._polling(attempt.tool)
        if times and waits and result.failure is None:
            return Novelty.WAITING
        if times:
            return Novelty.REPEAT
        if attempt.error in self._errors:
            return Novelty.SAME_ERROR
        if result.fingerprint not in self._results:
            return Novelty.NEW
        return Novelty.ACKNOWLEDGED if result.size <= ACKNOWLEDGEMENT else Novelty.KNOWN

    def _remember(self, number: int, seen: Seen) -> None:
        attempt, result = seen.attempt, seen.attempt.result
        if result is None or seen.novelty is Novelty.UNKNOWN:
            return
        self._pairs[attempt.call, result.fingerprint] = seen.times, number
        self._results.add(result.fingerprint)
        if attempt.error:
            self._errors.add(attempt.error)
