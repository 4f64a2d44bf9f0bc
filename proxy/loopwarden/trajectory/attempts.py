"""Pairs a call with its output, and remembers what it has read so that nothing is read twice."""

import re
from collections.abc import Iterator, Sequence
from weakref import WeakValueDictionary
from zlib import crc32

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from loopwarden.trajectory import intent
from loopwarden.trajectory.calls import MOST_VALUES, Arguments, is_phrase
from loopwarden.trajectory.entries import Attempt, Prose, Result
from loopwarden.trajectory.failures import PASSING, Cause
from loopwarden.trajectory.messages import ATTACHMENT, Call, Output
from loopwarden.trajectory.outline import Outline, outline_of
from loopwarden.trajectory.results import content_of, packed, read_result, without_echoes
from loopwarden.trajectory.text import encode, excerpt, fingerprint
from loopwarden.trajectory.tuning import UNTUNED, Tuning
from loopwarden.trajectory.wrappers import envelope_of, unwrap

LONGEST_TOOL_NAME = 80
LONGEST_SUBJECT = 100

_LONGEST_ERROR = 4_000
_SHORTEST_CUT_OFF = 200
_WORDS = re.compile(r"\w+")
_NAMES_A_THING = re.compile(r"\b\w*\d\w*")
_LACKS_AN_ARGUMENT = re.compile(r"(?i)required|missing")


class AttemptReader:
    """Remembers each attempt for as long as any history holds it."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[int, Attempt] = WeakValueDictionary()

    def read(
        self, call: Call, output: Output | None, key: str, tuning: Tuning = UNTUNED
    ) -> Attempt:
        """Reads a call and its output. The client's API `key` is redacted, and scopes the cache."""
        question = fingerprint(call.tool, fingerprint(key, tuning.digest))
        question = fingerprint(call.arguments, question)
        if output:
            question = fingerprint(output.text, question ^ output.flagged)
        attempt = self._known.get(question)
        if attempt is None:
            attempt = self._known[question] = _attempt(call, output, key, tuning)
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


def _attempt(call: Call, output: Output | None, key: str, tuning: Tuning) -> Attempt:
    arguments = Arguments(call.arguments)
    shows_image = output is not None and ATTACHMENT in output.text
    attempt = _read_call(call, arguments, shows_image, key, tuning)
    if output is None:
        return attempt
    text = content_of(output.text, tuning.noise)
    result = read_result(
        text, output.flagged, key, intent.query_of(attempt.tool, arguments), arguments
    )
    if result.failure:
        return _failed(attempt, arguments, text, result, flagged=output.flagged)
    if _is_idle(arguments, text):
        # Whatever it prints, or however far it has counted, it is one call with one result.
        prose = [] if arguments.command else list(arguments.prose.values())
        idle = fingerprint(f"{call.tool} {prose}")
        return replace(attempt, call=idle, prose=(), result=Result(idle, result.size))
    return replace(attempt, result=result)


def _read_call(
    call: Call, arguments: Arguments, shows_image: bool, key: str, tuning: Tuning
) -> Attempt:
    name, tool = excerpt(call.tool, LONGEST_TOOL_NAME, key), fingerprint(call.tool)
    values = arguments.values()[:MOST_VALUES]
    prose = {
        field: text for field, text in arguments.prose.items() if not intent.is_query_field(field)
    }
    is_short = len(call.arguments) <= intent.LONGEST_QUERY
    point = arguments.point()
    if point and not (shows_image or intent.points(name, arguments)):
        point = None
    bare = arguments.without([*prose, *(point.fields if point else ())]) if prose or point else ""
    writes = intent.writes(name, arguments)
    return Attempt(
        tool=name,
        call=fingerprint(arguments.canonical, tool),
        size=len(call.arguments),
        target=_target(name, values, tool) if is_short else 0,
        words=_words(" ".join(values)) if is_short else b"",
        pause=intent.sleeps(name, arguments) or intent.blocks(name, arguments),
        writes=writes,
        visits="://" in call.arguments and is_short,
        bare=fingerprint(bare, tool) if bare else 0,
        prose=tuple(_prose(field, text, is_short) for field, text in prose.items()),
        free_text=not arguments.is_json,
        has_more_than_prose=bare not in ("", "{}"),
        point=(point.x, point.y) if point else None,
        exempt=tuning.is_exempt(call),
        polling=tuning.is_polling(call),
        subject=excerpt(arguments.command or arguments.canonical.strip("{}"), LONGEST_SUBJECT, key),
        runs_a_command=bool(arguments.command),
    )


def _failed(
    attempt: Attempt, arguments: Arguments, text: str, result: Result, flagged: bool
) -> Attempt:
    assert result.failure is not None
    if text.startswith("Traceback") and intent.is_reading_tool(attempt.tool) and not flagged:
        return replace(attempt, result=replace(result, failure=None))  # It has read a log.
    if attempt.tool and _is_cut_off(arguments, text):
        result = replace(result, failure=replace(result.failure, cause=Cause.CUT_OFF))
    assert result.failure is not None
    error, outline = _error(arguments, text, result)
    # A tool that was to wait, and refused, has not waited.
    has_paused = result.failure.cause in PASSING or intent.sleeps(attempt.tool, arguments)
    pause = attempt.pause and has_paused
    return replace(attempt, result=result, error=error, error_outline=outline, pause=pause)


def _error(arguments: Arguments, text: str, result: Result) -> tuple[int, Outline | None]:
    if result.failure and result.failure.cause is Cause.CUT_OFF:
        return fingerprint(Cause.CUT_OFF), None  # Its message names a position, which varies.
    if len(text) > _LONGEST_ERROR:
        return result.fingerprint, result.outline
    error = without_echoes(text, arguments)
    return xxh3_64_intdigest(error), outline_of(error)


def _is_cut_off(arguments: Arguments, error: str) -> bool:
    """Whether the arguments ran into the output limit. Some providers then pass on none at all."""
    text = arguments.canonical
    if arguments.is_json:
        return (
            not arguments.fields and _LACKS_AN_ARGUMENT.search(error, 0, _LONGEST_ERROR) is not None
        )
    return len(text) >= _SHORTEST_CUT_OFF and text.startswith("{") and not text.endswith("}")


def _is_idle(arguments: Arguments, text: str) -> bool:
    """Whether the result only gives the call back: its own words, or a number that counts calls."""
    if arguments.command:
        return intent.only_prints(arguments, unwrap(text).output)
    numbers = {name: value for name, value in arguments.fields.items() if type(value) is int}
    if not (numbers and arguments.prose) or len(text) > intent.LONGEST_QUERY:
        return False
    said = envelope_of(text) or {}
    added = [value for name, value in said.items() if name not in arguments.fields and value]
    is_echoed = all(said.get(name) == value for name, value in numbers.items())
    return (
        is_echoed and bool(added) and all(type(v) is int and v in numbers.values() for v in added)
    )


def _words(text: str) -> bytes:
    return packed(encode(" ".join(_WORDS.findall(text.lower()))).split())


def _prose(field: str, text: str, is_short: bool) -> Prose:
    words = _words(text) if is_short else b""
    return Prose(crc32(encode(field)), fingerprint(text), len(field) + len(text), words)


def _target(name: str, values: list[str], tool: int) -> int:
    """A phrase can be reworded and still ask the same. An id, a path or a number cannot.

    Nor can what is written somewhere: in other words, it is another record.
    """
    if intent.is_writing_tool(name):
        return fingerprint(" ".join(sorted(values)), tool)
    names = (n for v in values for n in (_NAMES_A_THING.findall(v) if is_phrase(v) else [v]))
    return fingerprint(" ".join(sorted(names)), tool)
