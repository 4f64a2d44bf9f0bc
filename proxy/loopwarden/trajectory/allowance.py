"""What a person has allowed: "20 times" and "until it fails" excuse the repeats that they name."""

import re

from loopwarden.trajectory.entries import Asked, Attempt
from loopwarden.trajectory.failures import PASSING
from loopwarden.trajectory.intent import name_words
from loopwarden.trajectory.results import packed, unpacked
from loopwarden.trajectory.text import encode

LONGEST_REQUEST = 1_000
SHORTEST_NAME = 4

_SPELT = ["three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_NUMBERS = dict(zip(_SPELT, range(3, 13), strict=True))
_NUMBERS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "fifty": 50}
_COUNT = re.compile(
    rf"(?i)(?<![\d.])(\d{{1,3}}|\b(?:{'|'.join(_NUMBERS)})) ?(?:more |consecutive |separate )?"
    r"(?:(runs|repetitions|iterations)|times|раз|mal\b|fois|veces|vezes|volte|次|回|번)"
)
_UNTIL = re.compile(
    r"(?i)\b(?:re-?run|repeat|retry|poll|loop|again|over and over|keep (?!work|go)\w+ing)"
    r"[^.\n]{0,120}\b(?:until|till)\b"
    r"|\b(?:until|till)\b[^.\n]{0,40}\b(?:fail|break|crash|flake|reproduc)"
)
_WORD = re.compile(rf"\w{{{SHORTEST_NAME},}}")


def read_request(text: str) -> tuple[int, Asked | None]:
    """How many times a short request asks for something, or 0, and what it says of the thing."""
    if len(text) > LONGEST_REQUEST:
        return 0, None
    counts = [(_number(number), bool(noun)) for number, noun in _COUNT.findall(text)]
    times, is_a_quantity = max(counts, default=(0, False))
    until = _UNTIL.search(text) is not None
    if not (times or until):
        return 0, None
    words = packed(map(encode, _WORD.findall(text.lower())))
    return times, Asked(words, until, needs_naming=is_a_quantity and not until)


def _number(spelt: str) -> int:
    return int(spelt) if spelt.isdecimal() else _NUMBERS.get(spelt.casefold(), 0)


class Allowance:
    """What the request that began a turn excuses.

    It names a call by sharing a word with it. People also ask in words of their own, or in another
    language, so one call that it does not name may take it up, if that call works.
    """

    def __init__(self, times: int = 0, asked: Asked | None = None) -> None:
        self.times = times
        self._asked = asked or Asked()
        self._taken_by = 0

    def covers(self, attempt: Attempt, times: int) -> bool:
        """Whether this call was asked for so many times."""
        if times > self.times:
            return False
        if packed([b"%d" % self.times]) in unpacked(attempt.words):
            return False  # The call does the counting itself.
        return self._is_meant(attempt)

    def is_open_ended(self, attempt: Attempt) -> bool:
        """Whether this call is to be made until its result changes, which a lasting error won't."""
        return self._asked.until and _works(attempt) and self._is_meant(attempt)

    def _is_meant(self, attempt: Attempt) -> bool:
        words = attempt.words + packed(map(encode, name_words(attempt.tool)))
        is_named = not set(unpacked(words)).isdisjoint(unpacked(self._asked.words))
        is_free = not (self._taken_by or self._asked.needs_naming)
        if is_named or (is_free and _works(attempt)):
            self._taken_by = attempt.call
        return self._taken_by == attempt.call


def _works(attempt: Attempt) -> bool:
    failure = attempt.result and attempt.result.failure
    return not failure or failure.cause in PASSING
