"""Reads the text of a reply that makes no call."""

import re
from collections import Counter

from xxhash import xxh3_64_intdigest

from loopwarden.trajectory.entries import Speech
from loopwarden.trajectory.noise import mask
from loopwarden.trajectory.outline import figures_in
from loopwarden.trajectory.text import encode

READ_FOR_CHANTS = 8_000
"""A chant runs on to the end of its reply, so the end is enough."""

BRIEF = 240
"""A reply of up to this many bytes is a remark, and no piece of work."""

OPENING = 120
FEWEST_CHANTS = 8
SHORTEST_CUT_OFF = 400
_ENDINGS = ".!?。！？`|)]}>*\"'"
_ENDS_OF_REASONING = ("</think>", "</thinking>", "</reasoning>", "[/THINK]")
_PROBE = 40
_WORD = re.compile(r"[^\W\d_]{2}")


def without_reasoning(text: str) -> str:
    """A reply without the reasoning that it opens with, which clients strip from older replies."""
    for closing in _ENDS_OF_REASONING:
        if closing in text:
            return text.partition(closing)[2].strip()
    return text.strip()


def read_speech(text: str) -> Speech:
    words = b" ".join(encode(text).split())
    if not words:
        return Speech(0)
    chants = _chants(text[-READ_FOR_CHANTS:].rstrip())
    unfinished = len(words) >= SHORTEST_CUT_OFF and text.rstrip()[-1] not in _ENDINGS
    opening = xxh3_64_intdigest(words[:OPENING])
    brief = len(words) <= BRIEF
    figures = figures_in(words) if brief else 0
    return Speech(xxh3_64_intdigest(mask(words)), opening, chants, unfinished, brief, figures)


def _chants(text: str) -> int:
    """How often the end of `text` repeats, if it is prose that comes round at a fixed distance.

    The rows of a table or a list share pieces, but differ somewhere in each round.
    """
    probe = text[-_PROBE:]
    if text.count(probe) < FEWEST_CHANTS or not _WORD.search(probe) or probe.endswith(("|", "```")):
        return 0
    rounds = Counter(text.split(probe)[1:-1])
    commonest = sum(count for _, count in rounds.most_common(2))
    return rounds.total() + 1 if commonest >= 0.8 * rounds.total() else 0
