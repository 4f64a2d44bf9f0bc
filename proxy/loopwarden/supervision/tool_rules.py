"""What a policy says about tools, and which calls it refuses."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, field_serializer, model_validator

from loopwarden.trajectory.messages import Call
from loopwarden.watchers.base import Section
from loopwarden.watchers.evidence import Evidence, named
from loopwarden.watchers.patterns import Regex, tool_matcher

TOOLS = "tools"
"""The name under which tool rules appear among the watchers."""


class Rule(Section, frozen=True):
    """A bare pattern is short for `{tool: pattern}`."""

    tool: str = Field(default="*", description="A shell-style pattern for the tool's name.")
    argument: str | None = Field(
        default=None, description="The argument that `matches` reads. Without it, any argument."
    )
    matches: Regex | None = Field(
        default=None, description="A regular expression that must be found in the argument."
    )
    message: str = Field(default="", description="What the model is told when a call is refused.")

    @model_validator(mode="before")
    @classmethod
    def _accept_a_pattern(cls, value: Any) -> Any:
        if not value:
            raise ValueError("must name a tool")
        return {"tool": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> "Rule":
        if self.argument and not self.matches:
            raise ValueError("`argument` needs `matches`")
        return self

    @cached_property
    def names(self) -> Callable[[str], bool]:
        return tool_matcher([self.tool])

    def covers(self, call: Call, *, to_deny: bool) -> bool:
        """Doubt goes against the call: one value is enough to deny, and all are needed to allow."""
        found = self._matched(call, joined=to_deny)
        if found is None:
            return to_deny
        return any(found) and (to_deny or all(found))

    def excuses(self, call: Call) -> bool:
        """Like a rule that denies, except that what cannot be read is not excused."""
        return any(self._matched(call, joined=True) or ())

    def _matched(self, call: Call, *, joined: bool) -> list[bool] | None:
        """Whether each of the call's values matches. None if they cannot be read in time."""
        if not self.names(call.tool.strip()):
            return [False]
        if self.matches is None:
            return [True]
        try:
            fields = json.loads(call.arguments or "{}")
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            # A custom tool takes free text. Broken JSON could mean anything to its client.
            is_free_text = not self.argument and not call.arguments.lstrip().startswith("{")
            return self.matches.found_in([call.arguments]) if is_free_text else None
        if self.argument:
            # A shell tool may take several commands at once.
            names = ("command", "commands") if self.argument == "command" else (self.argument,)
            fields = {name: fields.get(name) for name in names}
        return self.matches.found_in(list(_texts(fields, joined=joined)))


def by_arguments(rules: Sequence[Rule]) -> Callable[[Call], bool]:
    """Whether one of the rules that read arguments excuses a call."""
    reading = [rule for rule in rules if rule.matches]
    return lambda call: any(rule.excuses(call) for rule in reading)


def _by_name(rules: Sequence[Rule]) -> Callable[[str], bool]:
    return tool_matcher([rule.tool for rule in rules if not rule.matches])


def _texts(value: object, *, joined: bool) -> Iterator[str]:
    """Every value within `value`. With `joined`, also the command that a list of words spells."""
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as fields:
                pending.extend(fields.values())
            case list() as parts:
                pending.extend(parts)
                if joined:
                    yield " ".join(part for part in parts if isinstance(part, str))
            case str() as text:
                yield text
            case other if other is not None:
                yield json.dumps(other)


@dataclass(frozen=True, slots=True)
class Denied(Evidence):
    tool: str
    guidance: str

    def observation(self) -> str:
        return f"This call of {named(self.tool)} is not allowed by the policy"

    def remedy(self) -> str:
        return self.guidance


class ToolSettings(Section, frozen=True):
    exempt: tuple[Rule, ...] = Field(
        default=(), description="Calls that are never evidence of a stall."
    )
    polling: tuple[Rule, ...] = Field(
        default=(), description="Calls whose unchanged answer means waiting, unless it is an error."
    )
    allow: tuple[Rule, ...] | None = Field(
        default=None, description="If set, a call that matches none of these is vetoed."
    )
    deny: tuple[Rule, ...] = Field(
        default=(), description="A call that matches any of these is vetoed, even if allowed."
    )
    ask: tuple[Rule, ...] = Field(
        default=(), description="A call that matches any of these waits for a person's approval."
    )
    message: str = Field(
        default="", description="What the model is told, where no rule has a message of its own."
    )
    hide_denied: bool = Field(
        default=False,
        description="Also remove from each request the tools that could never be called.",
    )

    @field_serializer("exempt", "polling", mode="wrap")
    def _keep_bare_patterns(
        self, rules: tuple[Rule, ...], dump: SerializerFunctionWrapHandler
    ) -> Any:
        pairs = zip(rules, dump(rules), strict=True)
        return [whole if rule.matches else rule.tool for rule, whole in pairs]

    @cached_property
    def is_exempt(self) -> Callable[[str], bool]:
        return _by_name(self.exempt)

    @cached_property
    def is_polling(self) -> Callable[[str], bool]:
        return _by_name(self.polling)

    @property
    def has_rules(self) -> bool:
        return bool(self.deny or self.ask) or self.allow is not None

    def asks_about(self, call: Call) -> bool:
        return any(rule.covers(call, to_deny=True) for rule in self.ask)

    def refusal(self, call: Call, tool: str) -> Denied | None:
        """`tool` is the call's name as it may be shown."""
        is_named = any(rule.tool == call.tool for rule in (*(self.allow or ()), *self.ask))
        if self.has_rules and not (call.is_known or is_named):
            return Denied(tool, self.message)
        for rule in self.deny:
            if rule.covers(call, to_deny=True):
                return Denied(tool, rule.message or self.message)
        if self.allow is None or any(r.covers(call, to_deny=False) for r in self.allow):
            return None
        messages = (rule.message for rule in self.allow if rule.message and rule.names(call.tool))
        return Denied(tool, next(messages, self.message))

    def always_refuses(self, tool: str) -> bool:
        if any(rule.names(tool) and not rule.matches for rule in self.deny):
            return True
        return self.allow is not None and not any(rule.names(tool) for rule in self.allow)
