"""Checks the calls in a reply before the client sees them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.tool_rules import TOOLS
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.history import Reading
from loopwarden.trajectory.messages import Call
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence


def vet(calls: Sequence[Call], supervisor: Supervisor, reading: Reading) -> list[Finding | None]:
    """For each call, the finding that vetoes it, if any."""
    attempts = [reading.read(call) for call in calls]
    findings: list[Finding | None] = []
    copies: Counter[int] = Counter()
    for index, call in enumerate(calls):
        denied = supervisor.policy.tools.refusal(call, attempts[index].tool)
        watched = supervisor.vet(attempts[index], copies[attempts[index].call])
        findings.append(Finding(TOOLS, Action.VETO, denied) if denied else watched)
        copies[attempts[index].call] += 1
    return findings


@dataclass(frozen=True, slots=True)
class Insisted(Evidence):
    vetoed: Evidence
    times: int

    def observation(self) -> str:
        return f"{self.vetoed.observation()}, and {self.times} replies in a row were refused"
