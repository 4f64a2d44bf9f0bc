"""A policy's regular expressions, which are written as for `re` and cannot stall the process.

RE2 runs them in linear time wherever it reads them as `re` does. The rest, such as look-arounds and
back-references, go to a backtracking engine with a time limit.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic, thread_time
from typing import Any

import re2
import regex

LIMIT_S = 0.1
"""The processor time that an expression may take over one call, result or message."""
SHARE = 0.1
"""An expression that has used its time earns it back at this rate, so many texts cost no more."""
LEAST_LIMIT_S = 0.002
"""Its limit in the meantime, which is ample for ordinary texts."""

LARGEST = 100_000
"""An expression's size with its counts spelt out, as the backtracking engine keeps it."""

_KNOWS_SCRIPTS = re.compile(r"\\[bBdDsSwW]|\(\?[a-zA-Z]*i")
_BEYOND_RE2 = re.compile(r"[^\x00-\x0a\x0c-\x1b\x20-\x7f]")
"""RE2's classes hold only ASCII, and its `\\s` lacks some control characters."""
_TOKEN = re.compile(r"\{(\d{1,20})(?:,\d*)?\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.DOTALL)


class Expression:
    def __init__(self, pattern: str) -> None:
        """Raises `ValueError`, which quotes none of the pattern."""
        # Within double quotes, YAML has turned each `\b` into a backspace.
        self.pattern = pattern.replace("\b", r"\b")
        if _size(self.pattern) > LARGEST:
            raise ValueError(
                f"must be a valid regular expression of at most {LARGEST:,} parts, counting repeats"
            )
        try:
            re.compile(self.pattern)
            self._backtracking = regex.compile(self.pattern)
        except (re.error, regex.error, OverflowError, RecursionError):
            raise ValueError("must be a valid regular expression") from None
        self._linear = _for_re2(self.pattern)
        self._knows_scripts = bool(_KNOWS_SCRIPTS.search(self.pattern))
        self._used, self._used_at = 0.0, 0.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.pattern == self.pattern

    def __hash__(self) -> int:
        return hash(self.pattern)

    def __repr__(self) -> str:
        return f"Expression({self.pattern!r})"

    def found_in(self, texts: Iterable[str]) -> list[bool] | None:
        """Whether each text holds a match. None if time ran out."""
        with suppress(TimeoutError), self._timed() as time_left:
            return [self._search(text, time_left) for text in texts]
        return None

    def removed_from(self, text: str) -> str:
        """`text` without the matches, or as it is if time ran out."""
        with suppress(TimeoutError), self._timed() as time_left:
            if not self._suits_re2(text):
                return self._backtracking.sub("", text, timeout=time_left())
            kept, end = [], 0
            for found in self._linear.finditer(text):
                time_left()  # Each search is linear, but each may read to the end of the text.
                kept.append(text[end : found.start()])
                end = found.end()
            return "".join(kept) + text[end:]
        return text

    def _search(self, text: str, time_left: Callable[[], float]) -> bool:
        if self._suits_re2(text):
            return self._linear.search(text.encode()) is not None
        return self._backtracking.search(text, timeout=time_left()) is not None

    def _suits_re2(self, text: str) -> bool:
        if self._linear is None or (self._knows_scripts and _BEYOND_RE2.search(text)):
            return False
        if "$" in self.pattern and text.endswith("\n"):  # Only in `re` does `$` match before it.
            return False
        try:
            text.encode()
        except UnicodeEncodeError:  # Half of a surrogate pair, which JSON can spell.
            return False
        return True

    @contextmanager
    def _timed(self) -> Iterator[Callable[[], float]]:
        """Gives a function that returns the seconds left, or raises `TimeoutError`."""
        used = max(0.0, self._used - (monotonic() - self._used_at) * SHARE)
        began, limit = thread_time(), max(LEAST_LIMIT_S, LIMIT_S - used)

        def time_left() -> float:
            if (left := began + limit - thread_time()) <= 0:
                raise TimeoutError
            return left

        try:
            yield time_left
        finally:
            self._used = min(LIMIT_S, used + thread_time() - began)
            self._used_at = monotonic()


def _size(pattern: str) -> int:
    groups = [[0]]
    for token in _TOKEN.finditer(pattern):
        if token[1]:
            groups[-1][-1] *= max(1, int(token[1]))
        elif token[0] == "(":
            groups.append([0])
        elif token[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size)
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))


def _for_re2(pattern: str) -> Any:
    """The pattern as RE2 compiles it, or None if it cannot, or would read it otherwise."""
    if "{," in pattern:
        return None
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeEncodeError):
        return None
