"""What people have made of a run's findings: each can be marked right or wrong."""

from loopwarden.supervision import steering
from loopwarden.supervision.records import PERSON, Intervention, Rating
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.text import fingerprint

MOST_RATINGS = 1_000
"""Of one run, changes of mind included."""


def findings_by_id(records: Records) -> dict[str, Intervention]:
    """The oldest first. An id is short enough to type, and the same on every replica."""
    found = [(slot, one) for slot, one in records.items() if isinstance(one, Intervention)]
    found.sort(key=lambda pair: pair[1].time)
    return {f"{fingerprint(slot) & 0xFFFF_FFFF:08x}": one for slot, one in found}


def can_be_rated(finding: Intervention) -> bool:
    return finding.watcher != PERSON


def standing(records: Records) -> dict[str, Rating]:
    """The latest rating of each finding, by its id, unless that takes the mark back."""
    latest = {one.finding: one for one in steering.by_time(records, Rating)}
    return {finding: one for finding, one in latest.items() if one.mark}


def next_number(records: Records) -> int:
    return 1 + max((one.number for one in steering.each(records, Rating)), default=0)
