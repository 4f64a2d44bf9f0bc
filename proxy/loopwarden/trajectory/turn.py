"""Answers one question of each step in a turn: did it bring anything new?"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from loopwarden.trajectory.entries import Attempt, Entry, Result, Speech
from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.results import unpacked
from loopwarden.trajectory.status import Status
from loopwarden.trajectory.steps import Novelty, Seen, Step

ACKNOWLEDGEMENT = 80
"""A result of up to this many bytes can be the same for every call, and still be right."""

RECEIPT = 256
"""So can one of up to this many, if it lists no hits and each call names something new."""

GLANCE = 32
"""Arguments of up to this many characters, with so short a result, are only a look around."""

REMEMBERED = 32_768
"""Bytes of hashes, of lines and of words. Forgetting older ones can only make a result look new.

They are searched as bytes, since a set of them would take twenty times the memory.
"""

PASSING = (Cause.RATE_LIMIT, Cause.TRANSIENT)
"""Failures that waiting can cure."""

_ANSWERS = (Cause.NOT_FOUND, Cause.ALREADY)
_PROGRESS = (Novelty.MOVED, Novelty.NEW)


class _Sighting(NamedTuple):
    times: int
    step: int


class Turn:
    """`exempt` and `polling` say, by a tool's name, what a policy has declared about it.

    `asked_times` is how often the person has asked for something to be done.
    """

    def __init__(
        self, exempt: Callable[[str], bool], polling: Callable[[str], bool], asked_times: int = 0
    ) -> None:
        self._exempt = exempt
        self._polling = polling
        self._asked_times = asked_times
        self._pairs: dict[tuple[int, int], _Sighting] = {}
        self._calls: set[int] = set()
        self._results: dict[int, int] = {}
        self._errors: set[int] = set()
        self._lines = bytearray()
        self._words: dict[int, bytes] = {}
        self._speeches: set[int] = set()
        self._paused = self._progressed = self._unseen = -1  # Each is the number of a step.

    def acted(self, number: int, entry: Entry) -> Step:
        if entry.unseen > max(self._unseen, 0):
            self.forget(entry.unseen)
        distinct = {_pair(attempt): attempt for attempt in entry.attempts}
        copies = Counter(map(_pair, entry.attempts)) if len(distinct) < len(entry.attempts) else {}
        if any(attempt.pause for attempt in entry.attempts):
            self._paused = number
        # All are judged before any is remembered: a parallel batch is one try, however it fails.
        seen = tuple(self._judge(number, one, copies.get(at, 1)) for at, one in distinct.items())
        for one in seen:
            self._remember(number, one)
        progressed = any(one.novelty in _PROGRESS for one in seen)
        self._progressed = number if progressed else self._progressed
        return Step(number, seen, progressed, attempts=entry.attempts)

    def spoke(self, number: int, speech: Speech, cut_off: bool) -> Step:
        # A reply that is cut off and begins afresh ends somewhere else each time.
        identity = speech.opening if cut_off else speech.fingerprint
        fresh = bool(speech.fingerprint) and not speech.chants and identity not in self._speeches
        self._speeches.add(identity)
        return Step(number, (), fresh, speech, cut_off)

    def forget(self, step: int) -> None:
        """The model can no longer see the results up to `step`, so it may have to read again."""
        self._unseen = step
        self._lines.clear()

    def _judge(self, number: int, attempt: Attempt, copies: int) -> Seen:
        result = attempt.result
        if self._exempt(attempt.tool):
            return Seen(attempt, Novelty.EXEMPT)
        if result is None or result.status is Status.STUB:
            return Seen(attempt, Novelty.UNKNOWN)
        last = self._pairs.get(_pair(attempt))
        copies = 1 if copies <= self._asked_times else copies
        if last is None:
            since = number - self._results.get(result.fingerprint, number - 1)
            return Seen(attempt, self._novelty(number, attempt, result), 1, since, copies)
        novelty = self._repetition(attempt, result, last)
        return Seen(attempt, novelty, last.times + 1, number - last.step, copies)

    def _repetition(self, attempt: Attempt, result: Result, last: _Sighting) -> Novelty:
        if self._polling(attempt.tool) and not result.failure and result.status is not Status.ENDED:
            return Novelty.EXEMPT
        if self._is_waiting(attempt, result, paused=self._paused > last.step):
            return Novelty.WAITING
        had_lost_sight = last.step <= self._unseen and not result.failure
        if had_lost_sight and (last.times == 1 or self._progressed > last.step):
            return Novelty.UNKNOWN
        return Novelty.UNKNOWN if last.times < self._asked_times else Novelty.REPEAT

    def _is_waiting(self, attempt: Attempt, result: Result, paused: bool) -> bool:
        if result.failure:
            may_pass = result.failure.cause in PASSING or result.status is Status.WAITING
            return paused and may_pass
        if result.status is Status.SILENT:
            return attempt.pause and result.size <= ACKNOWLEDGEMENT
        return result.status is Status.WAITING

    def _novelty(self, number: int, attempt: Attempt, result: Result) -> Novelty:
        """Of an attempt that has not been made, with this result, before."""
        if attempt.pause and not result.failure and result.size <= ACKNOWLEDGEMENT:
            return Novelty.WAITING
        words, known_words = list(unpacked(attempt.words)), self._words.get(attempt.target, b"")
        shared = sum(word in known_words for word in words) if known_words else 0
        asks_anew = not words or shared < len(words)
        if result.failure and attempt.error in self._errors:
            if self._is_waiting(attempt, result, paused=self._paused >= number - 1):
                return Novelty.WAITING
            # "Not there" is an answer, if it is about something that had not been asked for.
            has_words = result.failure.headline or result.failure.withheld
            is_answer = result.failure.cause in _ANSWERS or not has_words
            return Novelty.NEW if is_answer and asks_anew else Novelty.SAME_ERROR
        is_known = result.fingerprint in self._results
        if result.size > ACKNOWLEDGEMENT and (is_known or self._has_read(result)):
            is_receipt = asks_anew and result.size <= RECEIPT
            is_alike = shared * 2 >= len(words) > 0 and not is_receipt
            if (is_alike or (result.hits and known_words)) and attempt.call not in self._calls:
                return Novelty.REWORDED
            if not is_known and attempt.call not in self._calls:
                return Novelty.REREAD
        if attempt.call in self._calls:
            return Novelty.MOVED
        is_short = result.size <= ACKNOWLEDGEMENT
        tells_little = not is_short if is_known else is_short and attempt.size <= GLANCE
        return Novelty.SLIGHT if result.failure or tells_little else Novelty.NEW

    def _has_read(self, result: Result) -> bool:
        return bool(result.lines) and all(line in self._lines for line in unpacked(result.lines))

    def _remember(self, number: int, seen: Seen) -> None:
        attempt, result = seen.attempt, seen.attempt.result
        if result is None or result.status is Status.STUB:
            return
        self._pairs[_pair(attempt)] = _Sighting(seen.times, number)
        self._calls.add(attempt.call)
        self._results[result.fingerprint] = number
        self._errors.add(attempt.error)
        if known_words := self._words.get(attempt.target):
            new_words = (word for word in unpacked(attempt.words) if word not in known_words)
            self._words[attempt.target] = (known_words + b"".join(new_words))[-REMEMBERED:]
        else:
            self._words[attempt.target] = attempt.words
        self._lines += result.lines
        del self._lines[:-REMEMBERED]


def _pair(attempt: Attempt) -> tuple[int, int]:
    return attempt.call, attempt.result.fingerprint if attempt.result else 0
