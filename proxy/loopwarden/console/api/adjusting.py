"""Reads a request to change one run's settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import field_validator, model_validator

from loopwarden.supervision.hold_settings import BreakpointSettings
from loopwarden.watchers.base import Section
from loopwarden.watchers.budget import BudgetSettings, Limits
from loopwarden.watchers.check_in import CheckInSettings

RUN_WATCHERS = ("check_in", "budget")
UNLIMITED = "unlimited"

Path = tuple[str, ...]

_SECTIONS: dict[Path, type[Section]] = {
    ("watchers", "check_in"): CheckInSettings,
    ("watchers", "budget"): BudgetSettings,
    ("watchers", "budget", "run"): Limits,
    ("watchers", "budget", "day"): Limits,
    ("breakpoints",): BreakpointSettings,
}
_SETTINGS = {
    ("tools", "ask"),
    *((*path, name) for path, section in _SECTIONS.items() for name in section.model_fields),
}


class AskBody(Section, frozen=True):
    ask: tuple[Any, ...] | None


class SettingsBody(Section, frozen=True):
    """What may be changed for one run. The policy's own models check the values."""

    check_in: dict[str, Any] | None = None
    budget: dict[str, Any] | None = None
    breakpoints: dict[str, Any] | None = None
    tools: AskBody | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_reads_steps(cls, body: Any) -> Any:
        tools = body.get("tools") if isinstance(body.get("tools"), dict) else {}
        named = [name for name in ("noise", "automatic_prompts") if name in body]
        named += [f"tools.{name}" for name in ("exempt", "polling") if name in tools]
        if named:
            raise ValueError(
                f"`{named[0]}` cannot change for one run, because steps are read before their run "
                "is known. Set it in the key's policy"
            )
        return body

    @field_validator(*RUN_WATCHERS, mode="before")
    @classmethod
    def _accept_a_switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value

    def change(self) -> tuple[dict[str, Any], tuple[Path, ...]]:
        """The layer to lay over the policy, and the settings that go back to the policy's."""
        layer: dict[str, Any] = {}
        resets: list[Path] = []
        for name, given in self.model_dump().items():
            if given is None:
                continue
            path = ("watchers", name) if name in RUN_WATCHERS else (name,)
            nulls = [one for one in _nulls(given, path) if one in _SETTINGS]
            resets += nulls
            values = _values(given, path)
            if nulls and not values:
                continue
            if name in RUN_WATCHERS:
                layer.setdefault("watchers", {})[name] = {"enabled": True, **values}
            else:
                layer[name] = values
        return layer, tuple(resets)


def _nulls(given: Mapping[str, Any], path: Path) -> Iterator[Path]:
    for name, value in given.items():
        if value is None:
            yield (*path, name)
        elif isinstance(value, dict):
            yield from _nulls(value, (*path, name))


def _values(given: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """What is set, as a policy spells it. A misspelt name stays, so that it is refused."""
    values: dict[str, Any] = {}
    for name, value in given.items():
        if isinstance(value, dict) and value:
            if inner := _values(value, (*path, name)):
                values[name] = inner
        elif value == UNLIMITED and name in Limits.model_fields:
            values[name] = None
        elif value is not None or (*path, name) not in _SETTINGS:
            values[name] = value
    return values
