"""Every watcher, by its name in a policy. Of two equal findings, the earlier row wins."""

from typing import Any

from loopwarden.watchers.base import Watcher, WatcherSettings
from loopwarden.watchers.budget import Budget
from loopwarden.watchers.check_in import CheckIn
from loopwarden.watchers.context import CONTEXT, ContextSettings
from loopwarden.watchers.duplicates import Duplicates
from loopwarden.watchers.error_streak import ErrorStreak
from loopwarden.watchers.failed_rounds import FailedRounds
from loopwarden.watchers.installed import discover
from loopwarden.watchers.monologue import Monologue
from loopwarden.watchers.no_progress import NoProgress
from loopwarden.watchers.repeat import Repeat
from loopwarden.watchers.reviewer import REVIEWER, ReviewerSettings
from loopwarden.watchers.sub_agents import SUB_AGENTS, SubAgentSettings
from loopwarden.watchers.waiting import Waiting

WATCHERS: dict[str, type[Watcher[Any]]] = {
    "repeat": Repeat,
    "error_streak": ErrorStreak,
    "duplicates": Duplicates,
    "monologue": Monologue,
    "no_progress": NoProgress,
    "failed_rounds": FailedRounds,
    "waiting": Waiting,
    "budget": Budget,
    "check_in": CheckIn,
}

INFORMED: dict[str, type[WatcherSettings]] = {
    CONTEXT: ContextSettings,
    SUB_AGENTS: SubAgentSettings,
    REVIEWER: ReviewerSettings,
}
"""The watchers that need more than a trajectory. The gateway runs them. All are off at first."""

INSTALLED = discover([*WATCHERS, *INFORMED])
WATCHERS |= INSTALLED.watchers


def finds_stalls(name: str) -> bool:
    return name == REVIEWER or (name in WATCHERS and WATCHERS[name].finds_stalls)
