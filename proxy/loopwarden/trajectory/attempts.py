"""Pairs a call with its output, and remembers what it has read so that nothing is read twice."""

import re
from collections.abc import Iterator, Sequence

from cachetools import LRUCache
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from loopwarden.trajectory import calls
from loopwarden.trajectory.entries import Attempt, Result
from loopwarden.trajectory.messages import Call, Output
from loopwarden.trajectory.noise import mask
from loopwarden.trajectory.results import packed, read_result
from loopwarden.trajectory.text import encode, excerpt, fingerprint

CACHE_BYTES = 16 << 20
LONGEST_TOOL_NAME = 80

_LONGEST_ERROR = 4_000
_LONGEST_QUERY = 400
_SHORTEST_ECHO = 3
_WORDS = re.compile(r"\w+")
_PAUSING_TOOL = re.compile(r"(?i)(?:\A|[_.\W])(?:sleep|wait|pause|delay)(?:\Z|[_.\W])")
_PAUSING_COMMAND = re.compile(r"(?i)\bsleep[ (]+\d")


def _footprint(attempt: Attempt) -> int:
    return 600 + len(attempt.words) + (len(attempt.result.lines) if attempt.result else 0)


class AttemptReader:
    def __init__(self) -> None:
        self._known: LRUCache[tuple[int, int, int], Attempt] = LRUCache(CACHE_BYTES, _footprint)

    def read(self, call: Call, output: Output | None, key: str) -> Attempt:
        """`key` is the client's API key: it is redacted, and keeps one key's cache from another."""
        question = (
            fingerprint(call.arguments, fingerprint(call.tool, fingerprint(key))),
            fingerprint(output.text) if output else 0,
            bool(output and output.flagged),
        )
        attempt = self._known.get(question)
        if attempt is None:
            attempt = self._known[question] = _attempt(call, output, key)
        return attempt


def paired(made: Sequence[Call], outputs: Sequence[Output]) -> Iterator[tuple[Call, Output | None]]:
    """Each call with its output: by id, and in order where ids repeat or are absent."""
    waiting: dict[str, list[Output]] = {}
    ids = {call.id for call in made}
    for output in reversed(outputs):
        waiting.setdefault(output.call_id if output.call_id in ids else "", []).append(output)
    for call in made:
        queue = waiting.get(call.id) or waiting.get("")
        yield call, queue.pop() if queue else None


def _attempt(call: Call, output: Output | None, key: str) -> Attempt:
    short = len(call.arguments) <= _LONGEST_QUERY
    attempt = Attempt(
        tool=excerpt(call.tool, LONGEST_TOOL_NAME, key),
        call=calls.identity(call),
        size=len(call.arguments),
        words=_words(call) if short else b"",
        pause=short and _is_pause(call),
    )
    if output is None:
        return attempt
    result = read_result(output.text, output.flagged, key)
    return replace(attempt, result=result, error=_error(call, output, result))


def _words(call: Call) -> bytes:
    text = " ".join(calls.values(call.arguments)).lower()
    return packed(map(encode, _WORDS.findall(text)))


def _is_pause(call: Call) -> bool:
    return bool(_PAUSING_TOOL.search(call.tool) or _PAUSING_COMMAND.search(call.arguments))


def _error(call: Call, output: Output, result: Result) -> int:
    if result.failure is None:
        return 0
    text = output.text.strip()
    if len(text) > _LONGEST_ERROR:
        return result.fingerprint
    for _, value in zip(range(32), calls.values(call.arguments), strict=False):
        if len(value) >= _SHORTEST_ECHO:
            text = text.replace(value, "")
    return xxh3_64_intdigest(mask(encode(text)))
