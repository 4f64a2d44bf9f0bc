"""Agents that start agents, to too great a depth."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from loopwarden.watchers.base import WatcherSettings
from loopwarden.watchers.evidence import Evidence

SUB_AGENTS = "sub_agents"


class SubAgentSettings(WatcherSettings, frozen=True):
    action: Literal["notify", "nudge", "ask", "halt"] = Field(
        default="halt", description="What is done with a run that is too deep."
    )
    max_depth: int = Field(
        default=2,
        ge=0,
        description="The deepest level allowed. A run with no parent has depth 0, and its "
        "children 1.",
    )


@dataclass(frozen=True, slots=True)
class TooDeep(Evidence):
    depth: int
    limit: int

    def observation(self) -> str:
        return f"This sub-agent is at depth {self.depth}, and the policy allows {self.limit}"

    def message(self) -> str:
        return f"{self.sentence()} Do the work yourself, and start no more agents."


def too_deep(settings: SubAgentSettings, depth: int) -> Evidence | None:
    return TooDeep(depth, settings.max_depth) if depth > settings.max_depth else None
