"""Reads the times that a recorded run may give for its steps."""

from loopwarden.dialects.bodies import Unreadable
from loopwarden.supervision.gaps import pack_gap


def read_gaps(gaps: object, steps: int) -> bytes:
    """Packs a run's `gaps` as the proxy would, one byte for each step. Raises `Unreadable`."""
    if gaps is None:
        return b""
    if not isinstance(gaps, list):
        raise Unreadable("`gaps` must be a list, with a number of seconds or null for each step")
    if len(gaps) != steps:
        raise Unreadable(f"`gaps` needs one item for each step: {steps}, not {len(gaps)}")
    for step, gap in enumerate(gaps, 1):
        is_seconds = type(gap) in (int, float) and gap >= 0
        if gap is not None and not is_seconds:
            raise Unreadable(f"the gap of step {step} must be null, or 0 or more seconds")
    return b"".join(map(pack_gap, gaps))
