"""What a turn has found out so far, and so what a call that is new, or has a new result, adds."""

from collections import Counter

from loopwarden.trajectory.entries import Attempt, Result
from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.intent import is_writing_tool
from loopwarden.trajectory.results import unpacked
from loopwarden.trajectory.steps import Novelty

ACKNOWLEDGEMENT = 80
"""A result with up to this many bytes of content can be the same for every call, and be right."""

RECEIPT = 256
"""So can one with up to this many, if it lists no hits and each call names something new."""

GLANCE = 32
"""Arguments of up to this many characters, with so short a result, are only a look around."""

ADDRESSES = 2
"""A page that so many other addresses have given is no address's own."""

REMEMBERED = 32_768
"""Bytes of hashes, of lines and of words. Forgetting older ones can only make a result look new.

They are searched as bytes, since a set of them would take twenty times the memory.
"""

_ANSWERS = (Cause.NOT_FOUND, Cause.ALREADY)


class Knowledge:
    def __init__(self) -> None:
        self._calls: set[int] = set()
        self._results: dict[int, int] = {}
        self._errors: set[int] = set()
        self._pages: Counter[int] = Counter()
        self._lines: dict[str, bytearray] = {}
        self._words: dict[int, bytes] = {}
        self._frame_lines: tuple[int, ...] = ()

    def last_seen(self, result: Result, default: int) -> int:
        """The number of the latest step that had this result."""
        return self._results.get(result.fingerprint, default)

    def is_a_change(self, attempt: Attempt, result: Result) -> bool:
        """Whether it is a new write that worked.

        A command may write a script and run it too. Then its output shows what it was worth.
        """
        if not attempt.writes or result.failure or attempt.call in self._calls:
            return False
        return result.size <= ACKNOWLEDGEMENT or is_writing_tool(attempt.tool)

    def novelty(self, attempt: Attempt, result: Result) -> Novelty:
        """Judges an attempt that has not been made, with this result, before."""
        words, known_words = list(unpacked(attempt.words)), self._words.get(attempt.target, b"")
        shared = sum(word in known_words for word in words) if known_words else 0
        asks_anew = not words or shared < len(words)
        if result.failure and attempt.error in self._errors:
            # "Not there" is an answer, if it is about something that had not been asked for.
            has_words = result.failure.headline or result.failure.withheld
            is_answer = result.failure.cause in _ANSWERS or not has_words
            return Novelty.NEW if is_answer and asks_anew else Novelty.SAME_ERROR
        if attempt.call in self._calls:
            return Novelty.MOVED
        is_known = result.fingerprint in self._results
        is_short = result.size <= ACKNOWLEDGEMENT and not result.image
        if not is_short and not self.is_a_change(attempt, result):
            if attempt.visits and self._pages[result.gist] >= ADDRESSES and not result.failure:
                return Novelty.SAME_PAGE
            if is_known or self._has_read(attempt.tool, result):
                is_receipt = asks_anew and result.size <= RECEIPT
                is_alike = shared * 2 >= len(words) > 0 and not is_receipt
                if is_alike or (result.hits and known_words):
                    return Novelty.REWORDED
                return Novelty.SLIGHT if is_known else Novelty.REREAD
        is_a_glance = is_short and attempt.size <= GLANCE and not is_known
        return Novelty.SLIGHT if result.failure or is_a_glance else Novelty.NEW

    def add(self, number: int, attempt: Attempt, result: Result) -> None:
        if attempt.visits and attempt.call not in self._calls:
            self._pages[result.gist] += 1
        self._calls.add(attempt.call)
        self._results[result.fingerprint] = number
        self._errors.add(attempt.error)
        self._frame_lines = result.frame
        known_words = self._words.get(attempt.target, b"")
        new_words = (word for word in unpacked(attempt.words) if word not in known_words)
        self._words[attempt.target] = (known_words + b"".join(new_words))[-REMEMBERED:]
        lines = self._lines.setdefault(attempt.tool, bytearray())
        lines += result.lines
        del lines[:-REMEMBERED]

    def forget_lines(self) -> None:
        self._lines.clear()

    def _has_read(self, tool: str, result: Result) -> bool:
        """Whether this tool has shown every line before, but for those of the client's frame."""
        if not result.lines:
            return False
        known = self._lines.get(tool, b"")
        spare = sum(line not in self._frame_lines for line in result.frame)
        for line in unpacked(result.lines):
            spare -= line not in known
            if spare < 0:
                return False
        return True
