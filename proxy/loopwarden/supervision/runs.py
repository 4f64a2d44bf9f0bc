"""A run, and how a request moves it on. `matching.py` finds the run that a request belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from loopwarden.supervision.facts import NO_FACTS, Facts
from loopwarden.supervision.gaps import UNKNOWN, pack_gap
from loopwarden.supervision.records import Record
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.usage import NOTHING, Spend

RECENT_STEPS = 6
"""How many of a run's latest steps a trimmed history is compared with."""

SUMMARISED = 1
"""In place of a tip, what all runs are looked up by whose latest reply may be a summary."""


class State(StrEnum):
    RUNNING = "running"
    NUDGED = "nudged"
    HELD = "held"
    HALTED = "halted"
    ANSWERED = "answered"
    BYPASSED = "bypassed"
    """We halt it, and it goes on with replies from elsewhere."""
    FAILED = "failed"
    """Its latest request got an error from the upstream."""


class Group(StrEnum):
    """Under a policy with a control group, the side that a run is on."""

    CONTROL = "control"
    TREATED = "treated"


def group_of(run_id: str, share: float) -> Group | None:
    """A run's id is random, so this is a fair draw, and the same on every replica."""
    if not share:
        return None
    return Group.CONTROL if int(run_id[:8], 16) < share * 16**8 else Group.TREATED


class Run(Struct, frozen=True, omit_defaults=True):
    id: str
    owner: str
    """The digest of the key."""
    key: str
    """The key's name."""
    started: float
    updated: float
    name: str = ""
    """What the client calls it, if it does."""
    length: int = 0
    """How many entries it has."""
    steps: int = 0
    tip: int = 0
    """The link of its latest request."""
    recent: tuple[tuple[int, int], ...] = ()
    """The marks and outcomes of its latest steps."""
    tip_part: int = 0
    opening: int = 0
    """The outcome of the first prompt that a person wrote."""
    head: int = 0
    """The link of its first step."""
    rejoined: bool = False
    """Whether its requests have stopped showing all of its entries."""
    state: State = State.RUNNING
    watchers: tuple[str, ...] = ()
    """Those that have had a finding."""
    turn_started: float = 0
    before_turn: Spend = NOTHING
    """What it had spent when this turn began."""
    context: int = 0
    """The tokens of its latest request and reply."""
    size: int = 0
    """The bytes of that request."""
    parent: str = ""
    depth: int = 0
    beside: str = ""
    """The run that it is listed under, if it is a side request."""
    payer: str = ""
    """The digest of the key whose day it spends from, if that key has been refreshed since."""
    policy: str = ""
    """The name of the policy that its latest request came under."""
    policy_mode: str = ""
    policy_digest: int = 0
    group: Group | None = None
    before_stall: Spend | None = None
    """What it had spent when it first stalled, if it has."""
    stall_ended: bool = False
    replied: float = 0
    """When our reply to its latest request ended, if we saw that."""
    gaps: bytes = b""
    """For each entry, the gap before the request that added it. `gaps.gap_at` reads them."""
    unjudged: bool = False
    """Whether its latest entries have come only in a request for a compaction."""
    summary: bytes = b""
    """A sketch of the reply to its latest request, if that may be a summary."""
    summary_was_prompted: bool = False
    """Whether its last entry asked for that. Otherwise it is the provider's own compaction."""
    quoted: bytes = b""
    """The sketch of the summary that this lap opened with."""
    summary_prompts: tuple[int, ...] = ()
    """The positions of the prompts that have turned out to ask for a summary."""
    previous_turn: tuple[float, Spend] | None = None
    """`turn_started` and `before_turn` as they were, if its last entry has changed them."""
    first: int = 0
    """How many entries its first request had."""
    body: int = 0
    setting: int = 0
    """This and `body` are the `Digests` of its first request."""
    connected: str = ""
    """The process that has its latest request open, if one does."""
    answered: float = 0
    """When its latest request got a whole reply or a halt, if it has."""
    given: int = 0
    """The `said` of that reply, if it was read. It is, wherever runs could be confused."""
    other_choices: tuple[int, ...] = ()
    """The `said` of that reply's later choices, if the request asked for several."""
    given_items: tuple[int, ...] = ()
    """Hashes of the ids by which a client may refer to that reply, and not send it back."""
    facts: Facts = NO_FACTS

    def lacks_answer_of(self, other: "Run") -> bool:
        """Whether this copy was made before the other's request had been answered."""
        return self.updated == other.updated and bool(other.answered) and not self.answered

    def was_given(self, said: int) -> bool:
        return bool(said) and (said == self.given or said in self.other_choices)

    @property
    def tip_mark(self) -> int:
        return self.recent[-1][0] if self.recent else 0

    @property
    def is_at_opening(self) -> bool:
        """Whether it has had no request but its first, whose history we have had no part in."""
        return self.length == self.first

    def index(self) -> tuple[int | None, int | None]:
        """What it is looked up by: what its next request should show, and its latest mark.

        A store returns only so many runs for one value, and a fleet shares its tips. A named run
        has only its id.
        """
        if self.name:
            return None, None
        awaited = self.tip
        if self.summary and self.recent:
            awaited = SUMMARISED
        elif self.given:
            awaited = self.given ^ (self.tip if self.steps else self.opening)
        elif self.is_at_opening and not (self.answered or self.connected or self.unjudged):
            awaited = self.body
        mark = self.tip_mark if self.recent else self.tip
        by_tip, by_mark = all_indexed(self.owner, (awaited, mark))
        return by_tip, by_mark


class Digests(NamedTuple):
    body: int
    """A hash of a request's body, but for whether it streams, with the client's session ids."""
    setting: int
    """The same without its history."""


@dataclass(slots=True)
class StoredRun:
    """A run with its records, by slot."""

    run: Run
    records: dict[str, Record] = field(default_factory=dict)
    spend: Spend = NOTHING


class Probe(Struct, frozen=True):
    """What to look up, to find every run that a request might belong to."""

    owner: str
    tips: Sequence[int] = ()
    marks: Sequence[int] = ()
    ids: Sequence[str] = ()


class Position(Struct, frozen=True):
    """Where a request stands in its run. The run itself may move on while the request is open."""

    at: int
    """How many entries the run has at this request."""
    step: int
    """How many replies the run has at this request."""
    trimmed: int = 0
    """How many of the run's first steps the request no longer holds."""
    gained: int = 0
    """How many of the request's last entries are new to the run."""
    resends: int = 0
    """How often a request has been judged at this place before."""


class Match(Struct, frozen=True):
    run: Run
    known: int
    """How many of the request's entries the run already has."""
    exact: bool = True
    sure: bool = True
    """False if the history holds another reply than the one that we gave to the run."""
    contested: bool = False
    """Identical runs wait for this request, so another replica may pick the same one."""

    def trimmed(self, entries: Sequence[Entry]) -> int:
        """How many of the run's steps the request no longer holds."""
        return self.run.steps - (entries[self.known - 1].step if self.known else 0)


def indexed(owner: str, value: int) -> int:
    """A link or a mark as one key's own, in the 63 bits that any store can index."""
    return all_indexed(owner, (value,))[0]


def all_indexed(owner: str, values: Sequence[int]) -> list[int]:
    salt = int(owner[:16], 16)
    return [(value ^ salt) >> 1 for value in values]


def previous_length(entries: Sequence[Entry]) -> int:
    """How many entries the request before this one held, if the run went on in the usual way."""
    return max(0, len(entries) - 1 - entries[-1].part) if entries[-1].step else 0


def advanced(found: Match, entries: Sequence[Entry], now: float) -> tuple[Run, Sequence[Entry]]:
    """The run at this request, and the entries that it gains, numbered from the run's start."""
    run, trimmed = found.run, found.trimmed(entries)
    gained = entries[found.known :]
    if trimmed or not found.exact:
        unseen = trimmed + max((entry.step for entry in entries if entry.stubbed), default=0)
        gained = [replace(entry, step=entry.step + trimmed, unseen=unseen) for entry in gained]
    has_new_turn = begins_turn(gained)
    replies = tuple((entry.mark, entry.outcome) for entry in gained if entry.part == 0)
    run = replace(
        run,
        updated=now,
        length=run.length + len(gained),
        steps=entries[-1].step + trimmed,
        tip=entries[-1].link,
        recent=(run.recent + replies)[-RECENT_STEPS:],
        tip_part=entries[-1].part,
        opening=run.opening or opening_of(entries),
        head=run.head or head_of(entries),
        turn_started=now if has_new_turn or not run.length else run.turn_started,
        rejoined=run.rejoined or not found.exact,
        answered=0,
    )
    if gained:
        run = replace(run, given=0, other_choices=(), given_items=())
        opens_turn = has_new_turn and not begins_turn(gained[:-1])
        previous = found.run.turn_started, found.run.before_turn
        is_undoable = opens_turn and found.run.length > 0
        run = replace(run, summary=b"", previous_turn=previous if is_undoable else None)
    elif run.is_at_opening and found.run.state is State.FAILED:
        # Nothing has happened yet, and this may be the next job with the same body.
        run = replace(run, started=now, turn_started=now)
    return run, gained


def timed(before: Run, after: Run, arrived: float) -> Run:
    """Gives the entries that a request has added their gap. A resend has added none."""
    gained = after.length - before.length
    if not gained:
        return after
    is_known = before.replied and after.steps - before.steps <= 1
    gap = pack_gap(arrived - before.replied if is_known else None)
    return replace(after, replied=0, gaps=before.gaps.ljust(before.length, UNKNOWN) + gap * gained)


def begins_turn(entries: Sequence[Entry]) -> bool:
    return any(entry.author is Author.PERSON for entry in entries)


def opening_of(entries: Sequence[Entry]) -> int:
    return next((entry.outcome for entry in entries if entry.author is Author.PERSON), 0)


def head_of(entries: Sequence[Entry]) -> int:
    return next((entry.link for entry in entries if entry.step), 0)
