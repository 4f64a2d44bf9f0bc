"""Reads a tool's output, once, into a `Result`."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from zlib import crc32

from xxhash import xxh3_64_intdigest

from loopwarden.trajectory import failures
from loopwarden.trajectory.calls import MOST_VALUES, Arguments
from loopwarden.trajectory.entries import Failure, Result
from loopwarden.trajectory.expressions import Expression
from loopwarden.trajectory.messages import ATTACHMENT
from loopwarden.trajectory.noise import MASKED_AT_EACH_END, mask
from loopwarden.trajectory.outline import outline_of, shape_of
from loopwarden.trajectory.status import handles_in, status_of
from loopwarden.trajectory.text import encode, excerpt, without_key
from loopwarden.trajectory.wrappers import closing_note, without_reminders

HEADLINE = 160
LARGEST_ITEMISED = 16_384
"""A longer result is compared as a whole, not line by line."""

NO_ARGUMENTS = Arguments("")

_SEPARATORS = bytes.maketrans(b'"{}[]', b"\n" * 5)
_RANKING = re.compile(rb"\d(?:\d{0,2}+(?:\.\d++|[.)%]|(?=\]))|(?<=rank\": \d)|(?<=rank\":\d))")
_HEADING = 60
_NO_HITS = re.compile(rb"(?i)\b(?:no|0) (?:match|result|hit|record)|\[\]")
_LONGEST_WITH_ECHOES = 1_000
_SHORTEST_ECHO = 3
_LONGEST_ECHO = 4_000


def content_of(text: str, noise: Sequence[Expression] = ()) -> str:
    """`text` without the client's reminders, and without what a policy calls noise."""
    text = without_reminders(text)
    end = MASKED_AT_EACH_END
    for pattern in noise:
        if len(text) > 2 * end:
            head, tail = pattern.removed_from(text[:end]), pattern.removed_from(text[-end:])
            text = head + text[end:-end] + tail
        else:
            text = pattern.removed_from(text)
    return text.strip()


def read_result(
    text: str,
    flagged: bool,
    key: str = "",
    query: Sequence[str] = (),
    arguments: Arguments = NO_ARGUMENTS,
) -> Result:
    """Reads a tool's output. The client's API `key` is kept out of the excerpt of an error.

    `query` holds the phrases that were searched for, if the call was a search.
    """
    failure = _failure(without_key(text, key), flagged)
    status = status_of(text, arguments)
    masked = _masked(text, has_failed=failure is not None)
    handles = [] if failure else handles_in(masked, status, arguments)
    for handle in handles:
        masked = masked.replace(handle, b"#")
    outline = outline_of(masked)
    gist = outline.core
    if len(masked) <= _LONGEST_WITH_ECHOES and ATTACHMENT not in text:
        gist = xxh3_64_intdigest(shape_of(_without(masked, text, arguments)))
    return Result(
        fingerprint=xxh3_64_intdigest(masked),
        size=len(masked),
        lines=_lines(masked, query) if len(masked) <= LARGEST_ITEMISED else b"",
        failure=failure,
        status=status,
        hits=bool(query) and not _NO_HITS.search(masked, 0, HEADLINE),
        outline=outline,
        gist=gist,
        handle=xxh3_64_intdigest(b" ".join(handles)) if handles else 0,
        image=ATTACHMENT in text,
    )


def without_echoes(error: str, arguments: Arguments) -> bytes:
    """An error without the call's own arguments, which errors often quote."""
    return _without(_masked(error, has_failed=True), error, arguments)


def packed(pieces: Iterable[bytes]) -> bytes:
    return array("I", sorted(set(map(crc32, pieces)))).tobytes()


def unpacked(hashes: bytes) -> Iterator[bytes]:
    return (hashes[start : start + 4] for start in range(0, len(hashes), 4))


def _masked(text: str, has_failed: bool) -> bytes:
    """The text without its noise, or the numbers in a note that the client seems to have added."""
    note = closing_note(text, any_brackets=has_failed)
    if not note or failures.failure_in(note) is not None:
        return mask(encode(text))
    return mask(encode(text.removesuffix(note))) + shape_of(encode(note))


def _without(masked: bytes, text: str, arguments: Arguments) -> bytes:
    echoes = (value for value in islice(arguments.leaves(), MOST_VALUES) if value in text)
    for value in sorted(echoes, key=len, reverse=True):
        if _SHORTEST_ECHO <= len(value) <= _LONGEST_ECHO:
            masked = masked.replace(mask(encode(value)), b"")
        elif len(value) < _SHORTEST_ECHO and value.isascii() and value.isdecimal():
            masked = re.sub(rb"\b%b\b" % value.encode(), b"", masked)
    return masked


def _lines(masked: bytes, query: Sequence[str]) -> bytes:
    if query:
        # Only a heading is an echo of the query. Further down, its words belong to a hit.
        for phrase in map(encode, query):
            masked = masked.replace(phrase, b"", 0 <= masked.find(phrase) <= _HEADING)
        masked = _RANKING.sub(b"", masked)
    pieces = masked.replace(b"\\n", b"\n").translate(_SEPARATORS).split(b"\n")
    return array("I", set(map(crc32, filter(None, pieces)))).tobytes()


def _failure(text: str, flagged: bool) -> Failure | None:
    words = failures.failure_in(text)
    if words is None:
        if not flagged:
            return None
        words = failures.words_of(text)
    headline, exit_status = failures.headline(words), failures.exit_status(text)
    if exit_status == 1 and not headline:
        return None  # That is how `grep`, `test` and `pkill` say no.
    return Failure(
        cause=failures.cause_of(words),
        headline=excerpt(headline, HEADLINE),
        exit_status=exit_status or 0,
        gist=crc32(encode(headline)),
    )
