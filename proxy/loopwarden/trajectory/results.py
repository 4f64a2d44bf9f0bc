"""Reads a tool's output, once, into a `Result`."""

from array import array
from collections.abc import Iterable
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


def read_result(text: str, flagged: bool, key: str = "") -> Result:
    """`key` is the client's API key, which is kept out of the excerpt of an error."""
    text = text.strip()
    masked = mask(encode(text))
    return Result(
        fingerprint=xxh3_64_intdigest(masked),
        size=len(masked),
        lines=_lines(masked) if len(masked) <= LARGEST_ITEMISED else b"",
        failure=_failure(text, flagged, key),
        status=status_of(text),
    )


def packed(pieces: Iterable[bytes]) -> bytes:
    return array("I", sorted(map(crc32, set(pieces)))).tobytes()


def unpacked(hashes: bytes) -> memoryview:
    return memoryview(hashes).cast("I")


def _lines(masked: bytes) -> bytes:
    pieces = masked.replace(b"\\n", b"\n").translate(_SEPARATORS).split(b"\n")
    return packed(filter(None, pieces))


def _failure(text: str, flagged: bool, key: str) -> Failure | None:
    words = failures.failure_in(text)
    if words is None:
        if not flagged:
            return None
        words = failures.words_of(text)
    return Failure(failures.cause_of(words), excerpt(failures.headline(words), HEADLINE, key))
