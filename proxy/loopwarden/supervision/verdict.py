"""Findings, and the verdict that the strongest of them gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopwarden.dialects.bodies import Changes
from loopwarden.supervision.records import Hold, Record
from loopwarden.supervision.runs import State
from loopwarden.supervision.stuck import NOT_STUCK, Stuck
from loopwarden.watchers.base import Action, WatcherSettings
from loopwarden.watchers.evidence import Evidence


@dataclass(frozen=True, slots=True)
class Finding:
    watcher: str
    action: Action
    evidence: Evidence
    priority: int = 0
    firm: bool = False
    """Whether this is the second nudge."""
    since: int = 0
    """How many entries the run had when it arose."""
    shadow: bool = False
    """It is recorded, and not acted on."""
    is_repeat: bool = False
    """It is recorded, and nobody is told of it again."""
    stuck: Stuck = NOT_STUCK
    """What a remedy withholds."""

    @property
    def reason(self) -> str:
        return self.evidence.sentence()


class Stall(NamedTuple):
    watcher: str
    shadow: bool


class Refusal(NamedTuple):
    """What the model is told of a vetoed reply."""

    earlier: int
    """How many replies to the request were vetoed before this one."""
    choice: int
    results: Sequence[str]
    """One for each call of that choice."""
    is_advice: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `decide` or `check_calls` wants done."""

    action: Action = Action.FORWARD
    """In shadow mode, or with the store down, this is less than the finding asks for."""
    finding: Finding | None = None
    writes: Mapping[str, Record] = field(default_factory=dict)
    """Records to write, by slot. They may be written behind."""
    claims: Mapping[str, Record] = field(default_factory=dict)
    """Records to store first. The verdict stands only if each is the first in its slot."""
    state: State | None = None
    """The run's new state."""
    stall: Stall | None = None
    hold: Hold | None = None
    """Wait here for a person."""
    refusal: Refusal | None = None
    is_spent: bool = False
    """The reply was approved, and another try of the request has had it. Ask the model again."""
    changes: Changes = field(default_factory=dict)
    """The arguments that hooks have given to calls."""
    confirm: Finding | None = None
    """There is no verdict until the reviewer has been asked about this halt."""
    review: Sequence[Finding] | None = None
    """Start a review, and show it these findings."""


def finding_of(watcher: str, settings: WatcherSettings, evidence: Evidence) -> Finding:
    action = settings.verdict
    if evidence.is_warning or (evidence.is_doubtful and action is Action.HALT):
        action = Action.NUDGE
    return Finding(watcher, action, evidence, settings.priority)


def strongest(*findings: Finding | None) -> Finding | None:
    """The first finding with the strongest action, and then the highest priority."""
    if not any(findings):
        return None
    return max(
        filter(None, findings), key=lambda finding: (finding.action.strength, finding.priority)
    )
