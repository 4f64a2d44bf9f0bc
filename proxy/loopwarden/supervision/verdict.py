"""Findings, and the verdict that the strongest of them gives."""

from dataclasses import dataclass

from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence


@dataclass(frozen=True, slots=True)
class Finding:
    watcher: str
    action: Action
    evidence: Evidence
    priority: int = 0
    firm: bool = False
    """Whether this is the second nudge."""

    @property
    def reason(self) -> str:
        return self.evidence.sentence()


def strongest(*findings: Finding | None) -> Finding | None:
    """The verdict: None forwards the request. Of equal findings, the first wins."""
    return max(
        filter(None, findings),
        key=lambda finding: (finding.action.strength, finding.priority),
        default=None,
    )
