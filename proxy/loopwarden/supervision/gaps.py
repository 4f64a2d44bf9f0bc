"""Gaps: the seconds from the end of one reply to the arrival of the run's next request.

A gap is how long the tools, or the person, took. A run keeps one byte for each of its entries, so
that every replica folds the same values. Gaps are rounded down, to a tenth of a second below 10 s,
to a second below 2 minutes, and to a fifth of themselves from there on.
"""

from bisect import bisect_right

UNKNOWN = b"\0"

_SECONDS = (
    *(tenths / 10 for tenths in range(100)),
    *map(float, range(10, 120)),
    *(float(round(120 * 1.2**power)) for power in range(45)),
)
"""What the bytes 1 to 255 stand for. The ledger stores those, so this is part of its format."""


def pack_gap(seconds: float | None) -> bytes:
    """One byte. A negative gap, from clocks that disagree, is unknown."""
    if seconds is None:
        return UNKNOWN
    return bytes([bisect_right(_SECONDS, round(seconds, 3))])


def gap_at(gaps: bytes, position: int) -> float | None:
    """The seconds at a position in packed gaps, or None if they are not known."""
    code = gaps[position] if 0 <= position < len(gaps) else 0
    return _SECONDS[code - 1] if code else None
