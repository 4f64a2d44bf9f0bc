"""Reads a tool's output, once, into a `Result`."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

from xxhash import xxh3_64_intdigest

from loopwarden.trajectory import failures
from loopwarden.trajectory.entries import Failure, Result
from loopwarden.trajectory.noise import mask
from loopwarden.trajectory.status import status_of
from loopwarden.trajectory.text import encode, excerpt

HEADLINE = 160
LARGEST_ITEMISED = 16_384
"""A longer result is compared as a whole, not line by line."""

_SEPARATORS = bytes.maketrans(b'"{}[]', b"\n" * 5)
_RANKING = re.compile(rb"\d(?:\d{0,2}+(?:\.\d++|[.)%]|(?=\]))|(?<=rank\": \d)|(?<=rank\":\d))")
_HEADING = 60
_NO_HITS = re.compile(rb"(?i)\b(?:no|0) (?:match|result|hit|record)|\[\]")


def read_result(text: str, flagged: bool, key: str = "", query: Sequence[str] = ()) -> Result:
    """`key` is the client's API key, which is kept out of the excerpt of an error.

    `query` holds the phrases that were searched for, if the call was a search.
    """
    text = text.strip()
    masked = mask(encode(text))
    lines = _lines(masked, query) if len(masked) <= LARGEST_ITEMISED else b""
    return Result(
        fingerprint=xxh3_64_intdigest(masked),
        size=len(masked),
        lines=lines,
        failure=_failure(text, flagged, key),
        status=status_of(text),
        hits=bool(query) and not _NO_HITS.search(masked, 0, HEADLINE),
    )


def packed(pieces: Iterable[bytes]) -> bytes:
    return array("I", sorted(set(map(crc32, pieces)))).tobytes()


def unpacked(hashes: bytes) -> Iterator[bytes]:
    return (hashes[start : start + 4] for start in range(0, len(hashes), 4))


def _lines(masked: bytes, query: Sequence[str]) -> bytes:
    if query:
        # Only a heading is an echo of the query. Further down, its words belong to a hit.
        for phrase in map(encode, query):
            masked = masked.replace(phrase, b"", 0 <= masked.find(phrase) <= _HEADING)
        masked = _RANKING.sub(b"", masked)
    pieces = masked.replace(b"\\n", b"\n").translate(_SEPARATORS).split(b"\n")
    return array("I", set(map(crc32, filter(None, pieces)))).tobytes()


def _failure(text: str, flagged: bool, key: str) -> Failure | None:
    words = failures.failure_in(text)
    if words is None:
        if not flagged:
            return None
        words = failures.words_of(text)
    return Failure(failures.cause_of(words), excerpt(failures.headline(words), HEADLINE, key))
