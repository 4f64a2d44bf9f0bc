"""Pairs a call with its output, and remembers what it has read so that nothing is read twice."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from cachetools import FIFOCache
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from loopwarden.trajectory.calls import Arguments
from loopwarden.trajectory.entries import Attempt, Result
from loopwarden.trajectory.failures import Cause
from loopwarden.trajectory.messages import Call, Output
from loopwarden.trajectory.noise import mask
from loopwarden.trajectory.results import packed, read_result
from loopwarden.trajectory.text import encode, excerpt, fingerprint

CACHE_BYTES = 16 << 20
LONGEST_TOOL_NAME = 80

_LONGEST_ERROR = 4_000
_LONGEST_QUERY = 400
_SHORTEST_ECHO = 3
_MOST_ECHOES = 32
_SHORTEST_CUT_OFF = 200
_WORDS = re.compile(r"\w+")
_PAUSING_TOOL = re.compile(r"(?i)(?:\A|[_.\W])(?:sleep|wait|pause|delay)(?:\Z|[_.\W])")
_DURATION_FIELD = re.compile(r"(?i)se[ckg](?:s|o|u|$)|minut|^ms$|_ms$|delay|duration|сек|秒")
_READING_TOOL = re.compile(r"(?i)read|view|open|logs?\b|\bcat\b")
_SEARCH = re.compile(r"(?i)search|retriev|\A(?:q|query|question|keywords?)\Z")
_WRITING_TOOL = re.compile(
    r"(?:\A|[_.-])(?:add|append|create|insert|post|save|send|set|store|submit|update|upsert|write)"
    r"(?![a-z])"
)
_SQL = re.compile(r"(?i)\s*(?:select|with|insert|update|delete|explain) ")
_NAMES_A_THING = re.compile(r"\b\w*\d\w*")
_PAUSING_COMMAND = re.compile(r"(?i)\bsleep[ (]+\d")


def _footprint(attempt: Attempt) -> int:
    return 600 + len(attempt.words) + (len(attempt.result.lines) if attempt.result else 0)


class AttemptReader:
    def __init__(self) -> None:
        self._known: FIFOCache[tuple[int, int, int], Attempt] = FIFOCache(CACHE_BYTES, _footprint)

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
    arguments, tool = Arguments(call.arguments), fingerprint(call.tool)
    values = arguments.values()[:_MOST_ECHOES]
    is_short = len(call.arguments) <= _LONGEST_QUERY
    result = _result(call, arguments, output, key) if output else None
    return Attempt(
        tool=excerpt(call.tool, LONGEST_TOOL_NAME, key),
        call=fingerprint(arguments.canonical, tool),
        size=len(call.arguments),
        result=result,
        target=_target(call, values, tool) if is_short else 0,
        error=_error(arguments, output, result) if output and result else 0,
        words=packed(map(encode, _WORDS.findall(" ".join(values).lower()))) if is_short else b"",
        pause=is_short and _is_pause(call, arguments),
    )


def _result(call: Call, arguments: Arguments, output: Output, key: str) -> Result:
    result = read_result(output.text, output.flagged, key, _query(call, arguments))
    if result.failure is None:
        return result
    is_a_log = output.text.startswith("Traceback") and _READING_TOOL.search(call.tool)
    if is_a_log and not output.flagged:
        return replace(result, failure=None)
    if call.tool and not arguments.is_json and _looks_cut_off(call.arguments):
        return replace(result, failure=replace(result.failure, cause=Cause.CUT_OFF))
    return result


def _query(call: Call, arguments: Arguments) -> list[str]:
    """The phrases that a search asks for."""
    if len(call.arguments) > _LONGEST_QUERY:
        return []
    if not any(map(_SEARCH.search, (call.tool, *arguments.fields))):
        return []
    phrases = [value for value in arguments.fields.values() if isinstance(value, str)]
    return [phrase for phrase in phrases if _is_phrase(phrase) and not _SQL.match(phrase)]


def _is_phrase(value: str) -> bool:
    """Chinese and Japanese put no space between words."""
    return " " in value or max(value, default="") >= "\u3040"


def _looks_cut_off(text: str) -> bool:
    return len(text) >= _SHORTEST_CUT_OFF and text.startswith("{") and not text.endswith("}")


def _target(call: Call, values: list[str], tool: int) -> int:
    """A phrase can be reworded and still ask the same. An id, a path or a number cannot.

    Nor can what is written somewhere: in other words, it is another record.
    """
    if _WRITING_TOOL.search(call.tool):
        return fingerprint(" ".join(sorted(values)), tool)
    names = (n for v in values for n in (_NAMES_A_THING.findall(v) if _is_phrase(v) else [v]))
    return fingerprint(" ".join(sorted(names)), tool)


def _is_pause(call: Call, arguments: Arguments) -> bool:
    if _PAUSING_TOOL.search(call.tool) or _PAUSING_COMMAND.search(call.arguments):
        return True
    return len(arguments.fields) == 1 and bool(_DURATION_FIELD.search(next(iter(arguments.fields))))


def _error(arguments: Arguments, output: Output, result: Result) -> int:
    if result.failure is None:
        return 0
    if result.failure.cause is Cause.CUT_OFF:  # Its message names a position, which varies.
        return fingerprint(Cause.CUT_OFF)
    text = output.text.strip()
    if len(text) > _LONGEST_ERROR:
        return result.fingerprint
    echoes = sorted(islice(arguments.leaves(), _MOST_ECHOES), key=len, reverse=True)
    masked = mask(encode(text))
    for value in echoes:
        if len(value) >= _SHORTEST_ECHO:
            masked = masked.replace(mask(encode(value[:_LONGEST_ERROR])), b"")
        elif value.isascii() and value.isdecimal():
            masked = re.sub(rb"\b%b\b" % value.encode(), b"", masked)
    return xxh3_64_intdigest(masked)
