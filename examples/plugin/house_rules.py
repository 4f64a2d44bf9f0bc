"""A watcher for a tool that is used too much, and a hook that bounds what a query fetches."""

from dataclasses import dataclass

from pydantic import Field

from loopwarden.plugin import (
    Block,
    Evidence,
    Hook,
    HookSettings,
    ProposedCall,
    Rewrite,
    Step,
    Watcher,
    WatcherSettings,
)


class OveruseSettings(WatcherSettings, frozen=True):
    tool: str = Field(default="search", description="The tool to count.")
    calls: int = Field(default=20, ge=1, description="Calls in one turn that make a finding.")


@dataclass(frozen=True)
class Overused(Evidence):
    tool: str
    calls: int

    def observation(self) -> str:
        return f"`{self.tool}` has been called {self.calls} times"

    def remedy(self) -> str:
        return "Work with what you have found."


class Overuse(Watcher[OveruseSettings]):
    Settings = OveruseSettings

    def __init__(self, settings: OveruseSettings) -> None:
        super().__init__(settings)
        self._calls = 0

    def see(self, step: Step) -> Evidence | None:
        calls = sum(attempt.tool == self.settings.tool for attempt in step.attempts)
        self._calls += calls
        if calls and self._calls >= self.settings.calls:
            return Overused(self.settings.tool, self._calls)
        return None


class RowLimitSettings(HookSettings, frozen=True):
    tool: str = Field(default="query", description="The tool that takes a `limit`.")
    rows: int = Field(default=100, ge=1, description="The highest limit.")


class RowLimit(Hook[RowLimitSettings]):
    Settings = RowLimitSettings

    def check(self, call: ProposedCall) -> Block | Rewrite | None:
        if call.tool != self.settings.tool:
            return None
        arguments = call.arguments or {}
        limit = arguments.get("limit")
        if not isinstance(limit, int) or limit < 1:
            return Block("Give a `limit` of at least 1.")
        if limit > self.settings.rows:
            return Rewrite({**arguments, "limit": self.settings.rows})
        return None
