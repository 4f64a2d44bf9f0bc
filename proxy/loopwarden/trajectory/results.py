"""Reads a tool's output, once, into a `Result`."""

import re
from array import array
from collections.abc import Iterable
from zlib import crc32

from xxhash import xxh3_64_intdigest

from loopwarden.trajectory import failures
from loopwarden.trajectory.entries import Failure, Result
from loopwarden.trajectory.noise import mask
from loopwarden.trajectory.text import encode, excerpt

HEADLINE = 160
LARGEST_ITEMISED = 16_384
"""A longer result is compared as a whole, not line by line."""

_SEPARATORS = bytes.maketrans(b'"{}[]', b"\n" * 5)

_LONGEST_STUB = 200
_STUB = re.compile(
    r"(?:(?:old |previous |earlier )?(?:environment |tool |command )?"
    r"(?:output|result|observation|content)s?:? ?)?[\[(<.…* ]*+[^\n]{0,80}"
    r"(?:omitted|elided|cleared|pruned|redacted|compacted|masked"
    r"|(?:removed|dropped|truncated|hidden) (?:to|for|from) (?:save|free|brevity|context|history))"
    r"[^\n]{0,100}"
)
_STUB_SUBJECT = re.compile(r"\A[\[(<.…]|\b(?:output|result|observation|content|lines|characters)\b")

_BUSY = (
    r"(?:running|pending|queued|in[ _-]?progress|processing|building|deploying|provisioning"
    r"|creating|starting|waiting|initiali[sz]ing|loading|syncing|not[ _]ready|containercreating)"
)
_WAITING = re.compile(
    r"(?:status|state|phase)\w{0,6}\W{1,8}(?:is )?" + _BUSY + r"\b"
    r"|\b(?:still|is|are|currently|job|task|process|build) " + _BUSY + r"\b"
    r"|\A\W{0,4}" + _BUSY + r"\W{0,4}(?:\Z|\n)"
    r"|\b(?:done|finished|ready|completed?)\W{1,4}false|\brunning\W{1,4}true"
    r"|\bnot (?:yet |been )?(?:ready|finished|done|completed?) yet"
    r"|\bnot yet (?:ready|finish|done|compl)"
    r"|\bno new output|\bcheck (?:back|again) (?:later|in)|\bplease wait|\bwaiting for\b"
    r"|выполняется|в процессе|в очереди|ожидани|运行中|进行中|处理中|排队中|実行中|処理中|진행 중"
    r"|\bläuft\b|in bearbeitung|\ben cours\b|\ben curso\b|\ben proceso\b|em andamento"
)
_ENDED = re.compile(
    r"(?:status|state|phase)\W{1,8}(?:exited|completed?|done|finished|succe|failed|cancel|killed)"
)
_LONGEST_STATUS = 1_200


def read_result(text: str, flagged: bool, key: str = "") -> Result:
    """`key` is the client's API key, which is kept out of the excerpt of an error."""
    masked = mask(encode(text.strip()))
    failure = _failure(text, flagged, key)
    lowered = text.strip().lower() if len(text) <= _LONGEST_STATUS else ""
    return Result(
        fingerprint=xxh3_64_intdigest(masked),
        size=len(masked),
        lines=_lines(masked) if len(masked) <= LARGEST_ITEMISED else b"",
        failure=failure,
        waiting=_says_waiting(lowered),
        stub=failure is None and _is_stub(lowered),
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


def _says_waiting(lowered: str) -> bool:
    return bool(_WAITING.search(lowered)) and not _ENDED.search(lowered)


def _is_stub(lowered: str) -> bool:
    return len(lowered) <= _LONGEST_STUB and bool(
        _STUB.fullmatch(lowered) and _STUB_SUBJECT.search(lowered)
    )
