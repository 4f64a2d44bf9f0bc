"""Findings, and the verdict that the strongest of them gives."""

from dataclasses import dataclass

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

    @property
    def reason(self) -> str:
        return self.evidence.sentence()


def finding_of(watcher: str, settings: WatcherSettings, evidence: Evidence) -> Finding:
    action = settings.verdict
    if evidence.is_warning or (evidence.is_doubtful and action is Action.HALT):
        action = Action.NUDGE
    return Finding(watcher, action, evidence, settings.priority)


def strongest(*findings: Finding | None) -> Finding | None:
    """The verdict: None forwards the request. Of equal findings, the first wins."""
    if not any(findings):
        return None
    return max(
        filter(None, findings), key=lambda finding: (finding.action.strength, finding.priority)
    )
