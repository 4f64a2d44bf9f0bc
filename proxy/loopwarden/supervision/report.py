"""Adds tallies up into a report: in all, over time, and by key or by a label."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct, field

from loopwarden.supervision.records import Ending
from loopwarden.supervision.tallies import Amount, Findings, StallTally, Tally

HOUR_S = 3_600
DAY_S = 86_400

MOST_BARS = 100
MOST_GROUPS = 100
COSTLIEST = 10


class Cost(Struct, gc=False):
    """What `count` runs or stalls have spent in some part of their course."""

    count: int = 0
    tokens: int = 0
    usd: float = 0.0
    apportioned: int = 0
    """How many of them are estimated from their steps, since the spend was not noted."""

    def add(self, amount: Amount) -> None:
        self.count += 1
        self.tokens += amount.tokens
        self.usd += amount.usd
        self.apportioned += amount.is_apportioned


class Endings(Struct, gc=False):
    recovered: int = 0
    gave_up: int = 0
    stopped: int = 0
    stuck: int = 0
    unjudged: int = 0


class Sums(Struct, gc=False):
    runs: int = 0
    requests: int = 0
    tokens: int = 0
    usd: float = 0.0
    review_usd: float = 0.0
    unpriced: int = 0
    """Requests that `usd` leaves out."""
    estimated: int = 0
    """Requests whose tokens are estimated."""
    stalled_runs: int = 0
    stalls: Cost = field(default_factory=Cost)
    endings: Endings = field(default_factory=Endings)
    would_halt: Cost = field(default_factory=Cost)
    """Runs that shadow mode would have halted, and all that they have spent since."""
    wasted: Cost = field(default_factory=Cost)
    """Stalls that never recovered after a would-be halt, and their spend from it to their end."""
    recovered_after_would_halt: int = 0
    halted_stalls: int = 0
    findings: int = 0
    right: int = 0
    wrong: int = 0

    def add(self, tally: Tally) -> None:
        self.runs += not tally.is_side_request
        self.requests += tally.requests
        self.tokens += tally.tokens
        self.usd += tally.usd
        self.review_usd += tally.review_usd
        self.unpriced += tally.unpriced
        self.estimated += tally.estimated
        if tally.findings:
            self._add_findings(tally.findings)

    def _add_findings(self, findings: Findings) -> None:
        self.stalled_runs += bool(findings.stalls)
        self.findings += findings.count
        self.right += findings.right
        self.wrong += findings.wrong
        if findings.after_would_halt:
            self.would_halt.add(findings.after_would_halt)
        for stall in findings.stalls:
            self.stalls.add(stall.cost)
            setattr(self.endings, stall.ending, getattr(self.endings, stall.ending) + 1)
            self.halted_stalls += stall.was_halted
            if stall.after_would_halt and stall.ending is Ending.RECOVERED:
                self.recovered_after_would_halt += 1
            elif stall.after_would_halt and stall.ending is not Ending.UNJUDGED:
                self.wasted.add(stall.after_would_halt)


class Saving(Struct):
    """An estimate: each real halt is taken to have saved what a would-be halt has, on average."""

    tokens: int
    usd: float
    halts: int
    sample: int
    """The would-be halts that the average rests on."""


class Costly(NamedTuple):
    tally: Tally
    stall: StallTally


class Totals:
    """Takes the tallies of the runs that started from `since` up to `until`."""

    def __init__(self, since: float, until: float, group_of: Callable[[Tally], str]) -> None:
        self.bar_s = _bar_width(until - since)
        """Bars begin on whole hours or days, in UTC."""
        self.all = Sums()
        first, last = int(since // self.bar_s), math.ceil(until / self.bar_s)
        self.bars = {number: Sums() for number in range(first, last)}
        self.groups: defaultdict[str, Sums] = defaultdict(Sums)
        self.costliest: list[Costly] = []
        self._group_of = group_of

    def add(self, tallies: Iterable[Tally]) -> None:
        stalls = self.costliest
        for tally in tallies:
            self.all.add(tally)
            self.bars[int(tally.started // self.bar_s)].add(tally)
            self.groups[self._group_of(tally)].add(tally)
            if tally.findings:
                stalls += [Costly(tally, stall) for stall in tally.findings.stalls]
        self.costliest = heapq.nlargest(COSTLIEST, stalls, key=_cost)

    def largest_groups(self) -> list[tuple[str, Sums]]:
        return heapq.nlargest(MOST_GROUPS, self.groups.items(), key=_size)

    def saving(self) -> Saving | None:
        """What real halts have saved cannot be seen, and without shadow runs not even estimated."""
        wasted, halts = self.all.wasted, self.all.halted_stalls
        sample = wasted.count + self.all.recovered_after_would_halt
        if not (halts and sample):
            return None
        scale = halts / sample
        return Saving(round(scale * wasted.tokens), scale * wasted.usd, halts, sample)


def _bar_width(seconds: float) -> int:
    if seconds <= 2 * DAY_S:
        return HOUR_S
    return DAY_S * math.ceil(seconds / DAY_S / MOST_BARS)


def _cost(one: Costly) -> tuple[float, int]:
    return one.stall.cost.usd, one.stall.cost.tokens


def _size(group: tuple[str, Sums]) -> tuple[float, int, int]:
    return group[1].usd, group[1].tokens, group[1].runs
