"""What a hook is made of. It sees each call that a model proposes, before the client does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import Field, model_validator

from loopwarden.watchers.base import Section


class HookSettings(Section, frozen=True):
    enabled: bool = Field(default=True, description="Whether the hook runs.")

    @model_validator(mode="before")
    @classmethod
    def _accept_a_switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value


@dataclass(frozen=True, slots=True)
class ProposedCall:
    tool: str
    arguments: dict[str, Any] | None
    """None if `text` is no JSON object: a custom tool's free text, or broken JSON."""
    text: str
    key: str
    """The configured name of the client's key, or `unknown`."""
    run: str


@dataclass(frozen=True, slots=True)
class Block:
    """Vetoes the call. The model is told `message`, and asked again."""

    message: str = ""


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Gives the call these arguments in place of its own."""

    arguments: dict[str, Any]


H = TypeVar("H", bound=HookSettings)


class Hook(ABC, Generic[H]):
    """Made afresh for each call. It runs on the event loop, so it must not wait for anything."""

    Settings: ClassVar[type[HookSettings]] = HookSettings

    def __init__(self, settings: H) -> None:
        self.settings = settings

    @abstractmethod
    def check(self, call: ProposedCall) -> Block | Rewrite | None:
        """None lets the call pass."""
