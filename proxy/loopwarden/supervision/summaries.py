"""Tells whether a request quotes a summary, of which only a sketch of hashes is kept.

Clients cut a summary short, strip its tags and put words of their own around it. So texts are
compared phrase by phrase, and a quotation is an unbroken stretch of the summary's phrases.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from math import ceil
from typing import NamedTuple

from xxhash import xxh32_digest

from loopwarden.trajectory.text import encode

SHORTEST_PHRASE = 8
SHORTEST_SUMMARY = 40
"""In characters. Two runs could easily be told the same in fewer."""

MOST_PHRASES = 64
MOST_READ = 500_000
"""The characters of a request's prompts that are searched for a quotation."""

LEAST_SHARE = 1 / 3
LEAST_UNBROKEN = 0.9

_HASH_BYTES = 4
_BREAK = re.compile(r"""[\n.,;:!?<>()\[\]"\u3001\u3002\uff0c\uff1a]""")

Phrases = Mapping[bytes, int]
"""By a phrase's hash, the index of the first message that holds it."""


class Quotation(NamedTuple):
    share: float
    """How much of the summary is quoted."""
    phrases: int
    at: int
    """The index of the message in which it ends."""


def phrases_of(texts: Iterable[tuple[int, str]]) -> Phrases:
    """Hashes the phrases of a request's texts, each of which comes with its message's index."""
    found: dict[bytes, int] = {}
    left = MOST_READ
    for at, text in texts:
        for phrase in _split(text[:left]):
            found.setdefault(_hash(phrase), at)
        left = max(0, left - len(text))
    return found


def sketch(reply: str, request: Phrases, earlier: bytes) -> bytes:
    """Hashes of a reply's own phrases, in order, or nothing if it has too few.

    What it repeats from the `request` is left out, since a rerun's task would seem to quote that.
    What it repeats from the `earlier` sketch, of the run's last summary, is still its own.
    """
    # Models are often asked to think first, and then only what is inside these tags is kept.
    summary = reply.rpartition("<summary>")[2].partition("</summary>")[0]
    before = set(_hashes(earlier))
    phrases = {_hash(phrase): phrase for phrase in _split(summary[:MOST_READ])}
    own = [one for one in phrases if one not in request or one in before]
    if sum(len(phrases[one]) for one in own) < SHORTEST_SUMMARY:
        return b""
    return b"".join(own[:: ceil(len(own) / MOST_PHRASES)])


def quotation(sketched: bytes, request: Phrases) -> Quotation | None:
    """How a request quotes the summary with this sketch, if it does."""
    hashes = _hashes(sketched)
    found = [index for index, one in enumerate(hashes) if one in request]
    if not found:
        return None
    share = len(found) / len(hashes)
    unbroken = len(found) / (found[-1] - found[0] + 1)
    if share < LEAST_SHARE or unbroken < LEAST_UNBROKEN:
        return None
    return Quotation(share, len(found), request[hashes[found[-1]]])


def _split(text: str) -> Iterator[str]:
    phrases = map(str.strip, _BREAK.split(text))
    return (phrase for phrase in phrases if len(phrase) >= SHORTEST_PHRASE)


def _hash(phrase: str) -> bytes:
    return xxh32_digest(encode(phrase))


def _hashes(sketched: bytes) -> list[bytes]:
    return [sketched[at : at + _HASH_BYTES] for at in range(0, len(sketched), _HASH_BYTES)]
